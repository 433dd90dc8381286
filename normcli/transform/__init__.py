"""From parameters and a data set to a normalized one, and back."""
