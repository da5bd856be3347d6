"""The in-memory types: a data set, its events, and the histories that models learn from."""
