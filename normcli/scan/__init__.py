"""The one loop over the batches of a data set."""
