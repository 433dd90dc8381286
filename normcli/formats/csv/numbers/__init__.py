"""Parses and formats numbers."""
