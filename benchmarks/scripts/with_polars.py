"""The job as a streaming Polars script."""

import json
import operator
import sys
from pathlib import Path

import polars as pl

job = json.loads(sys.argv[1])
op, method, by, output = job["op"], job["method"], job["by"], job["output"]
source = sys.stdin.buffer if job["pipe"] else job["input"]
table = pl.scan_parquet(source) if job["format"] == "parquet" else pl.scan_csv(source)
names = [
    name for name, dtype in table.collect_schema().items() if dtype.is_numeric() and name != "id"
]
x = pl.col(names).log1p() if method == "log1p" else pl.col(names)
if job["where"]:
    column, symbol, value = job["where"]
    table = table.filter({">=": operator.ge, "!=": operator.ne}[symbol](pl.col(column), value))


def fit():
    center, scale = {
        "zscore": (x.mean(), x.std(ddof=0)),
        "log1p": (x.mean(), x.std(ddof=0)),
        "minmax": (x.min(), x.max() - x.min()),
        "mean": (x.mean(), x.max() - x.min()),
        "robust": (x.median(), x.quantile(0.75, "linear") - x.quantile(0.25, "linear")),
        "maxabs": (None, x.abs().max()),
    }[method]
    if job["option"] == "weights":
        weight = pl.col("id").cast(pl.Float64)
        weight_sum = (x.is_not_null() * weight).sum()
        center = (x * weight).sum() / weight_sum
        scale = (((x - center) ** 2 * weight).sum() / weight_sum).sqrt()
    stats = [scale.name.suffix(".scale")]
    if center is not None:
        stats.append(center.name.suffix(".center"))
    if job["for_check"] or job["option"] == "clip":
        stats += [x.min().name.suffix(".min"), x.max().name.suffix(".max")]
        stats.append(x.is_null().mean().name.suffix(".missing"))
    if by:
        table.group_by(by).agg(stats).sink_parquet(output)
    else:
        fitted = table.select(stats).collect(engine="streaming").row(0, named=True)
        Path(output).write_text(json.dumps(fitted))


def check():
    fitted = json.loads(Path(job["params"]).read_text())
    checks = []
    for name in names:
        x, scale = pl.col(name), fitted[f"{name}.scale"]
        inside = x.is_between(fitted[f"{name}.min"], fitted[f"{name}.max"])
        checks.append(
            (inside.mean() < 0.99).alias(name)
            | (x.is_null().mean() > fitted[f"{name}.missing"] + 0.05)
            | ((x.mean() - fitted[f"{name}.center"]).abs() > 0.5 * scale)
            | ~x.std(ddof=0).is_between(scale / 2, scale * 2)
        )
    failed = table.select(checks).collect(engine="streaming").row(0, named=True)
    findings = [{"column": name} for name in names if failed[name]]
    Path(output).write_text(json.dumps({"findings": findings}))


def rescale_column(name, fitted):
    x, center, scale = pl.col(name), fitted.get(f"{name}.center"), fitted[f"{name}.scale"]
    if op == "apply":
        if job["option"] == "clip":
            x = x.cast(pl.Float64).clip(fitted[f"{name}.min"], fitted[f"{name}.max"])
        elif job["option"] == "fill":
            x = x.fill_null(center)
        x = x.log1p() if method == "log1p" else x
        return x / scale if center is None else (x - center) / scale
    x = x * scale if center is None else x * scale + center
    return x.exp() - 1 if method == "log1p" else x


def transform():
    if method == "unit":
        result = table.with_columns(x / pl.sum_horizontal(x * x).sqrt())
    elif by:
        groups = pl.scan_parquet(job["params"])
        fitted = {name: pl.col(name) for name in groups.collect_schema() if name != by}
        result = table.join(groups, on=by, how="left", maintain_order="left")
        result = result.with_columns(rescale_column(name, fitted) for name in names).drop(*fitted)
    else:
        fitted = json.loads(Path(job["params"]).read_text())
        result = table.with_columns(rescale_column(name, fitted) for name in names)
    if output.endswith(".parquet"):
        result.sink_parquet(output, compression=job["codec"])
    elif output.endswith(".gz"):
        result.sink_csv(output, compression="gzip", compression_level=1)
    else:
        result.sink_csv(sys.stdout.buffer if job["pipe"] else output)


{"fit": fit, "check": check, "apply": transform, "invert": transform}[op]()
