"""Models that score through similar items or users."""
