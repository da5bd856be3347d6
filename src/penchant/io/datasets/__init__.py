"""Data sets that need no file of your own: MovieLens, and a simulated shop."""
