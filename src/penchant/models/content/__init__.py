"""Models that learn from the features of items and users."""
