"""Mergeable column statistics: moments and exact order statistics."""
