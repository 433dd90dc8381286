"""Arrow arrays and schemas: the generic route between formats."""
