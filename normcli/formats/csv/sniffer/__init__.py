"""Detects the dialect and the number formats from the start of a file."""
