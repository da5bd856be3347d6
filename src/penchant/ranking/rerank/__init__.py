"""The stages after scoring, which reorder the best candidates."""
