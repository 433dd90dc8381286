"""Fit and apply on a pandas DataFrame; print the seconds that the calls alone took."""

import json
import sys
import time

import pandas as pd

job = json.loads(sys.argv[1])

if job["tool"] == "normcli":
    import normcli

    def normalize_table(table):
        return normcli.fit(table, method=job["method"]).apply(table)
else:
    from sklearn.preprocessing import RobustScaler, StandardScaler

    def normalize_table(table):
        scaler = {"zscore": StandardScaler, "robust": RobustScaler}[job["method"]]()
        return scaler.fit_transform(table)


table = pd.read_parquet(job["input"])
normalize_table(table.head(100))  # Lazy imports are start-up, which other cells measure.
start = time.perf_counter()
result = normalize_table(table)
print(time.perf_counter() - start)
pd.DataFrame(result, columns=table.columns, copy=False)[::97].to_parquet(job["output"], index=False)
