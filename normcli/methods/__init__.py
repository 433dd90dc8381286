"""The normalization methods. This package is the only one with formulas."""
