"""Times normcli against Polars, DuckDB and pandas + scikit-learn: `python -m benchmarks -h`."""
