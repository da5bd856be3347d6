"""Simple models that others are measured against."""
