"""The z-score job in DuckDB."""

import json
import sys
from pathlib import Path

import duckdb

job = json.loads(sys.argv[1])
table = (duckdb.read_parquet if job["format"] == "parquet" else duckdb.read_csv)(job["input"])

if job["op"] == "fit":
    types = zip(table.columns, map(str, table.types), strict=True)
    names = [name for name, dtype in types if dtype in ("DOUBLE", "BIGINT") and name != "id"]
    [stats] = table.aggregate(", ".join(f"[avg({x}), stddev_pop({x})]" for x in names)).fetchall()
    Path(job["output"]).write_text(json.dumps(dict(zip(names, stats, strict=True))))
else:
    # The exponent makes a literal a DOUBLE, not a DECIMAL.
    formula = "({0} - {1:.17e}) / {2:.17e}" if job["op"] == "apply" else "{0} * {2:.17e} + {1:.17e}"
    fitted = json.loads(Path(job["params"]).read_text())
    replacements = ", ".join(f"{formula.format(x, *stats)} AS {x}" for x, stats in fitted.items())
    result = table.project(f"* REPLACE ({replacements})")
    if job["output"].endswith(".parquet"):
        result.write_parquet(job["output"], compression=job["codec"])
    else:
        result.write_csv(job["output"])
