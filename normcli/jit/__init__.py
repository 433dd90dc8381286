"""Compiles kernels with Numba, caches their object code, and calls them."""
