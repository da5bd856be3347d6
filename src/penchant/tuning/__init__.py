"""The automatic choice: validation, search and blending."""
