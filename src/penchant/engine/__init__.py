"""The recommender: fitting, answering, updating and saving."""
