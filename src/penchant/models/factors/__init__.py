"""Matrix factorisation models, and their solvers."""
