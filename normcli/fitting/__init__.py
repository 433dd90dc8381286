"""From a data set to its parameters."""
