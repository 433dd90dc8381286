"""Runs a task over many items on threads, forked processes or a Dask cluster."""
