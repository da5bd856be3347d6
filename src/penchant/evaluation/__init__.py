"""Splits, metrics, comparisons and the report."""
