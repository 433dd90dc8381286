"""The benchmark matrix. Each cell outside `main` varies one factor from the `main` cells.

The field names of `Job` and `Cell` are keys in the --json output.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

PEERS = ("polars", "duckdb", "pandas")
FIT_APPLY = ("fit", "apply")
ROUND_TRIP = ("fit", "apply", "invert")
# The op whose time each value of `Job.option` affects.
OPTION_OPS = {
    "fill": "apply",
    "clip": "apply",
    "where-number": "fit",
    "where-text": "fit",
    "weights": "fit",
}


@dataclass(frozen=True)
class Job:
    """One process to time. The op `frame` is fit and apply on a DataFrame."""

    op: str
    size: str
    tool: str = "normcli"
    shape: str = "numeric"
    format: str = "csv"
    to: str = ""  # The output's format, where it is not the input's.
    method: str = "zscore"
    by: str = ""
    pipe: bool = False
    files: int = 1
    listed: int = 1  # How many times the input is repeated on a fit's command line.
    threads: int = 0
    workers: int = 0  # The worker count of a Dask cluster.
    cold: bool = False  # Whether the kernel cache starts empty.
    for_check: bool = False  # A peer's fit then saves what its check needs too.
    option: str = ""  # A key of `OPTION_OPS`.
    fit_size: str = ""  # The size of the table that the params come from, where it is not `size`.


@dataclass(frozen=True)
class Cell:
    """A normcli job (`ours`), and the jobs that it is compared with (`rivals`), by label."""

    name: str
    ours: Job
    rivals: dict[str, Job]
    repeats: int | None = None  # For a target whose margin is within the noise of three runs.
    reference: Job | None = None  # An untimed job whose output must match that of `ours`.


def get_cells(sizes: list[str] | None = None) -> Iterator[Cell]:
    """Yield every cell, at `sizes` or else at default sizes that keep the run under an hour."""

    def build_cells(
        name, ops, default_sizes, peers=("polars",), variants=None, repeats=None, **settings
    ):
        """Yield a cell per size and op. `variants` maps a label to overrides of `settings`."""
        for size in sizes or default_sizes:
            for op in ops:
                ours = Job(op, size, **settings)
                rivals = {
                    label: replace(ours, **overrides)
                    for label, overrides in (variants or {}).items()
                }
                for peer in peers:
                    # The slower peers would add minutes here.
                    skip_slow_peers = size == "1gb" or (size != "small" and op == "invert")
                    if peer == peers[0] or not skip_slow_peers:
                        rivals[peer] = replace(ours, tool=peer, cold=False)
                yield Cell(f"{name}/{op}/{size}", ours, rivals, repeats)

    small = {"default_sizes": ["small"], "peers": ("pandas",), "shape": "mixed"}
    yield from build_cells("start/warm/csv", ROUND_TRIP, **small)
    yield from build_cells("start/warm/parquet", ["apply"], **small, format="parquet")
    yield from build_cells("start/cold/csv", ROUND_TRIP, **small, cold=True)
    yield from build_cells("start/cold/parquet", FIT_APPLY, **small, format="parquet", cold=True)

    for format in ("csv", "parquet"):
        for shape in ("numeric", "mixed"):
            name, job_settings = f"main/{format}/{shape}", {"shape": shape, "format": format}
            yield from build_cells(name, ROUND_TRIP, ["100mb", "1gb"], PEERS, **job_settings)

    for format in ("csv", "parquet"):
        yield from build_cells(f"gate/{format}", ["check"], ["1gb"], format=format, for_check=True)
    yield from build_cells("io/pipe", FIT_APPLY, ["1gb"], pipe=True)
    yield from build_cells("io/gzip", ["fit"], ["1gb"], format="csv.gz")
    yield from build_cells("io/gzip", ["apply"], ["100mb"], format="csv.gz")
    yield from build_cells("io/to-parquet", ["apply"], ["1gb"], to="parquet")
    for shape in ("digits17", "wide"):
        yield from build_cells(f"shape/{shape}", FIT_APPLY, ["1gb"], shape=shape)
    yield from build_cells("shape/pyarrow", FIT_APPLY, ["1gb"], shape="pyarrow", format="parquet")

    # On Parquet, where the cost of parsing text does not hide that of the method.
    for method in ("minmax", "mean", "maxabs", "robust", "unit"):
        ops = ["apply"] if method == "unit" else FIT_APPLY
        default_sizes = [
            "100mb" if method in ("mean", "maxabs") else "1gb"
        ]  # The same work as minmax.
        yield from build_cells(
            f"method/{method}", ops, default_sizes, format="parquet", method=method
        )
    for method in ("log1p", "quantile", "boxcox", "yeojohnson"):
        peers = ("polars",) if method == "log1p" else ("pandas",)
        job_settings = {"shape": "skewed", "format": "parquet", "method": method}
        default_sizes = [
            "1m" if method == "boxcox" else "5m"
        ]  # scikit-learn's Box-Cox fit is very slow.
        yield from build_cells(f"method/{method}", ROUND_TRIP, default_sizes, peers, **job_settings)
    job_settings = {"shape": "column", "format": "parquet", "method": "robust"}
    yield from build_cells("spill/robust", ["fit"], ["1gb"], **job_settings)

    for shape in ("groups1k", "groups100k"):
        for format in ("csv", "parquet"):
            job_settings = {"shape": shape, "format": format, "by": "key"}
            yield from build_cells(
                f"by/{shape}/{format}", FIT_APPLY, ["5m"], repeats=11, **job_settings
            )

    # `mixed` has missing cells, text, and an `id` that serves as the weights. `numeric` has none of
    # those, but more values per byte. Params from 100 rows leave 2% of the values out of range.
    for format in ("csv", "parquet"):
        for shape, options in (("mixed", OPTION_OPS), ("numeric", ["clip", "where-number"])):
            for option in options:
                op = OPTION_OPS[option]
                job_settings = {"shape": shape, "format": format, "option": option}
                job_settings["fit_size"] = "tiny" if op == "apply" else ""
                name, plain = f"step/{format}/{shape}/{option}", {"plain": {"option": ""}}
                for cell in build_cells(name, [op], ["1gb"], (), plain, 11, **job_settings):
                    yield replace(cell, reference=replace(cell.ours, tool="polars"))
    job_settings = {"shape": "lists", "format": "parquet"}
    yield from build_cells("lists/parquet", FIT_APPLY, ["1gb"], repeats=11, **job_settings)

    for method in ("zscore", "robust"):
        job_settings = {"shape": "frame", "format": "parquet", "method": method}
        yield from build_cells(f"api/{method}", ["frame"], ["5m"], ("pandas",), **job_settings)

    one_thread = {"one thread": {"threads": 1}}
    yield from build_cells("threads/csv", FIT_APPLY, ["1gb"], (), one_thread, threads=2)
    many_files = {"peers": (), "variants": {"one file": {"files": 1}}, "files": 1000, "repeats": 11}
    yield from build_cells("files/csv", FIT_APPLY, ["1gb"], **many_files)
    yield from build_cells("files/parquet", FIT_APPLY, ["1gb"], **many_files, format="parquet")
    many_files["shape"] = "mixed"
    for format in ("csv", "parquet"):
        yield from build_cells(
            f"files/{format}-mixed", FIT_APPLY, ["1gb"], **many_files, format=format
        )
    one_worker = {"one worker": {"workers": 1}}
    cluster = {"peers": (), "variants": one_worker, "files": 16, "workers": 2, "repeats": 7}
    yield from build_cells("dask/long", ["fit"], ["1gb"], **cluster, listed=8)
    yield from build_cells("dask/long", ["apply"], ["1gb"], **cluster)
