"""Presentation: text formatting, plots and HTML templates."""
