"""The job as a pandas + scikit-learn script."""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn import preprocessing

job = json.loads(sys.argv[1])
table = (pd.read_parquet if job["format"] == "parquet" else pd.read_csv)(job["input"])
names = table.select_dtypes("number").columns.drop("id", errors="ignore")

if job["op"] == "fit":
    scaler = {
        "zscore": preprocessing.StandardScaler(),
        "robust": preprocessing.RobustScaler(),
        "quantile": preprocessing.QuantileTransformer(subsample=None),
        "boxcox": preprocessing.PowerTransformer("box-cox"),
        "yeojohnson": preprocessing.PowerTransformer("yeo-johnson"),
    }[job["method"]]
    Path(job["output"]).write_bytes(pickle.dumps(scaler.fit(table[names])))
else:
    scaler = pickle.loads(Path(job["params"]).read_bytes())
    convert = scaler.transform if job["op"] == "apply" else scaler.inverse_transform
    table[names] = convert(table[names])
    if job["output"].endswith(".parquet"):
        table.to_parquet(job["output"], compression=job["codec"], index=False)
    else:
        table.to_csv(job["output"], index=False)
