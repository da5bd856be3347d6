"""Approximate nearest neighbour search."""
