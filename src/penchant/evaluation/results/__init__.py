"""The outcomes of evaluating and comparing, as objects, text and files."""
