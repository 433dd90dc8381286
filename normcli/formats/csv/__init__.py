"""Delimited text. Output keeps every input byte except the rewritten numbers."""
