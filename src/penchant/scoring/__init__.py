"""Scores that are computed only when the best k, or given pairs, are asked for."""
