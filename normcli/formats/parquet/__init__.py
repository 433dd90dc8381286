"""Parquet. Kernels decode and encode primitive numeric columns; pyarrow handles the other types."""
