"""From scores to lists: filters, the best k, and the fallback chain. Written once, for all models."""
