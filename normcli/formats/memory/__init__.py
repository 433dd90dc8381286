"""Arrow tables and pandas DataFrames as input and output."""
