"""Formats results as lines and Markdown tables, and evaluates the performance targets."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from .runner import Result

PACKAGES = ("normcli", "numpy", "numba", "pyarrow", "cramjam")
PACKAGES += ("polars", "duckdb", "pandas", "scikit-learn")
LINEAR_METHODS = ("zscore", "minmax", "mean", "maxabs", "unit")
# The glob of `Job.option` for each flag that the `step` cells time.
OPTION_GLOBS = {
    "--fill mean": "fill",
    "--clip": "clip",
    "--where": "where-*",
    "--weights": "weights",
}

# (description, cell globs, rival, aggregate of the ratios (rival's time / ours), minimum ratio)
SPEED_TARGETS = [
    ("CSV, 1 GB: geometric mean", ["main/csv/*/1gb"], "polars", geometric_mean, 2.0),
    ("CSV, 1 GB: worst", ["main/csv/*/1gb"], "polars", min, 1.0),
    (
        "Parquet, as many rows: geometric mean",
        ["main/parquet/*/1gb"],
        "polars",
        geometric_mean,
        1.3,
    ),
    ("Parquet, as many rows: worst", ["main/parquet/*/1gb"], "polars", min, 1.0),
    (
        "Other cells, 1 GB: worst",
        [f"{group}/*/1gb" for group in ("gate", "io", "shape", "method", "spill", "by", "api")],
        "the fastest peer",
        min,
        0.8,
    ),
    ("1,000 rows, warm: worst", ["start/warm/*/small"], "pandas", min, 3.5),
    ("1,000 rows, empty kernel cache: worst", ["start/cold/*/small"], "pandas", min, 1 / 3),
    ("`quantile` fit, 5 million rows", ["method/quantile/fit/5m"], "pandas", min, 3.0),
    ("`yeojohnson` fit, 5 million rows", ["method/yeojohnson/fit/5m"], "pandas", min, 3.0),
    ("`--by`, 5 million rows: worst", ["by/*/5m"], "polars", min, 1.0),
    ("DataFrame, 5 million rows by 16: worst", ["api/*/5m"], "pandas", min, 2.0),
    ("Lists of 32 floats, 1 GB: worst", ["lists/*/1gb"], "polars", min, 1.0),
    ("Two threads: worst", ["threads/*"], "one thread", min, 1.7),
    ("1,000 files: worst", ["files/*"], "one file", min, 1 / 1.5),
    ("Two Dask workers, long `fit`", ["dask/long/fit/*"], "one worker", min, 1.6),
    ("Two Dask workers, long `apply`", ["dask/long/apply/*"], "one worker", min, 1.6),
]


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    core_count = os.process_cpu_count()
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cpu = model[1] if model else platform.machine()
    return {
        "hardware": f"{cpu}, {core_count} cores, {memory_gib:.0f} GiB",
        "versions": f"{platform.system()}, Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES),
    }


def format_result_line(result: Result) -> str:
    if result.error:
        return f"{result.cell.name:42} FAILED  {result.error}"
    ours = result.ours
    text = f"{result.cell.name:42} {ours.seconds:6.2f} s {ours.peak_mb:5.0f} MB"
    for label, rival in result.rivals.items():
        ratio = rival.seconds / ours.seconds
        text += f" | {label} {rival.seconds:.2f} s {rival.peak_mb:.0f} MB {ratio:.2f}x"
    return text if result.floor is None else f"{text} | cat {result.floor:.2f} s"


def format_table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [" | ".join(map(str, row)) for row in rows]
    separator = " | ".join("---" for _ in header.split("|"))
    return "\n".join(f"| {text} |" for text in [header, separator, *lines]) if lines else ""


def build_matrix_rows(results: list[Result]) -> Iterator[list[object]]:
    for result in results:
        ours, prefix = result.ours, [result.cell.name, f"{result.rows:,}"]
        if result.error:
            yield [*prefix, "failed", *[""] * 6]
            continue
        prefix += [len(ours.runs), f"{ours.seconds:.2f}", f"{ours.peak_mb:.0f}"]
        for label, rival in result.rivals.items():
            ratio = f"{rival.seconds / ours.seconds:.2f}x"
            yield [*prefix, label, f"{rival.seconds:.2f}", f"{rival.peak_mb:.0f}", ratio]
            prefix = [""] * len(prefix)
        if not result.rivals:
            yield [*prefix, *[""] * 4]


def build_target_rows(results: list[Result]) -> Iterator[list[object]]:
    """Yield a table row for each target that covers a cell in `results`."""

    def select_results(*globs):
        return [
            result for result in results if any(fnmatch(result.cell.name, glob) for glob in globs)
        ]

    def evaluate_target(description, cells, metric, aggregate, bound, limit, template="{:.2f}x"):
        goal = f"{bound} {template.format(limit)}"
        if any(result.error for result in cells):
            yield [description, len(cells), goal, "a cell failed", "not reached"]
        elif cells:
            value = aggregate([metric(result) for result in cells])
            reached = value >= limit if bound == "at least" else value <= limit
            outcome = "reached" if reached else "not reached"
            yield [description, len(cells), goal, template.format(value), outcome]

    for description, globs, rival, aggregate, limit in SPEED_TARGETS:
        any_peer = rival == "the fastest peer"
        cells = [
            result
            for result in select_results(*globs)
            if rival in result.rivals or (any_peer and result.rivals)
        ]

        def compute_speedup(result, rival=rival):
            return (
                result.rivals[rival].seconds
                if rival in result.rivals
                else result.fastest_rival_seconds
            ) / result.ours.seconds

        yield from evaluate_target(
            f"{description}, against {rival}", cells, compute_speedup, aggregate, "at least", limit
        )

    def get_peak_mb(result):
        return result.ours.peak_mb

    def compute_size_ratio(result):
        return result.ours.output_bytes / result.rivals["polars"].output_bytes

    def compute_memory_growth(result):
        return result.ours.peak_mb / results_at_100mb[result.cell.name].ours.peak_mb

    def compute_time_ratio(result):
        return result.ours.seconds / result.rivals["plain"].seconds

    for flag, option in OPTION_GLOBS.items():
        description = f"`{flag}`, 1 GB: worst, time over the plain run's"
        cells = select_results(f"step/*/{option}/*/1gb")
        yield from evaluate_target(description, cells, compute_time_ratio, max, "at most", 1.25)

    cells = select_results("main/parquet/*/apply/1gb", "main/parquet/*/invert/1gb")
    cells = [result for result in cells if "polars" in result.rivals]
    yield from evaluate_target(
        "Parquet file size over Polars': worst", cells, compute_size_ratio, max, "at most", 1.1
    )
    # A DataFrame is in memory anyway, and a cluster's peak memory covers only its client.
    cells = [
        result for result in select_results("*/1gb") if result.cell.ours.method in LINEAR_METHODS
    ]
    cells = [
        result
        for result in cells
        if result.cell.ours.op != "frame" and not result.cell.ours.workers
    ]
    yield from evaluate_target(
        "Peak memory, linear methods", cells, get_peak_mb, max, "at most", 350, "{:.0f} MB"
    )
    cells = select_results("step/*/1gb", "lists/*/1gb")
    yield from evaluate_target(
        "Peak memory, fit options and lists", cells, get_peak_mb, max, "at most", 350, "{:.0f} MB"
    )
    results_at_100mb = {
        result.cell.name.replace("100mb", "1gb"): result
        for result in select_results("main/*/100mb")
        if not result.error
    }
    description = "Peak memory at ten times the rows: worst"
    yield from evaluate_target(
        description, select_results(*results_at_100mb), compute_memory_growth, max, "at most", 1.1
    )
    description = "Peak memory, quartiles of 80 million values"
    yield from evaluate_target(
        description, select_results("spill/*/1gb"), get_peak_mb, max, "at most", 512, "{:.0f} MB"
    )


def format_markdown(results: list[Result], seed: int) -> str:
    machine_info = describe_machine()
    baseline_rows = (
        [
            result.cell.name,
            f"{result.ours.seconds:.2f}",
            f"{result.floor:.2f}",
            f"{result.floor / result.ours.seconds:.0%}",
        ]
        for result in results
        if result.floor
    )
    sections = [
        f"{machine_info['hardware']}. {machine_info['versions']}. Seed {seed}.",
        "Times are medians. A ratio is the peer's time over normcli's, so above 1 normcli is "
        "faster. `pandas` is pandas + scikit-learn.",
        format_table(
            "Cell | Rows | Runs | Seconds | MB | Peer | Seconds | MB | Ratio",
            build_matrix_rows(results),
        ),
        format_table("Cell | Seconds | `cat` of the same bytes | Share", baseline_rows),
        format_table("Work | Cells | Target | Measured | Result", build_target_rows(results)),
    ]
    return "\n\n".join(filter(None, sections))
