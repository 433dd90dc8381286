"""Runs the jobs of a cell in interleaved rounds, as processes, and compares their outputs."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

import polars as pl

from .agreement import OutputMismatchError, OutputSample, assert_outputs_match, sample_output
from .cells import Cell, Job
from .tables import CODEC, LIST_LENGTH, TableCache

SCRIPTS = Path(__file__).parent / "scripts"
# By default a job runs three times. Short jobs are noisier, and long jobs would take too long.
REPEATS, SHORT_REPEATS = 3, 11
SHORT_SECONDS, LONG_SECONDS = 1.5, 8
TOLERANCES = {"robust": 1e-12, "boxcox": 1e-5, "yeojohnson": 1e-5}
FLOAT32_TOLERANCE = 1e-6
OPTION_ARGUMENTS = {"fill": ["--fill", "mean"], "clip": ["--clip"], "weights": ["--weights", "id"]}


@dataclass
class Timing:
    runs: list[float] = field(default_factory=list)
    peak_mb: float = 0
    output_bytes: int = 0

    @property
    def seconds(self) -> float:
        return median(self.runs)


@dataclass
class Result:
    """The measurements of a cell. The field names are keys in the --json output.

    `rows` is the row count, and `floor` the seconds that `cat` takes for the same bytes.
    """

    cell: Cell
    rows: int = 0
    ours: Timing = field(default_factory=Timing)
    rivals: dict[str, Timing] = field(default_factory=dict)
    floor: float | None = None
    error: str = ""

    @property
    def fastest_rival_seconds(self) -> float:
        return min(rival.seconds for rival in self.rivals.values())


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def get_size_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def time_command(command: str, **environment: str) -> tuple[float, float]:
    """Return a shell command's seconds and peak MB. A time that it prints replaces wall time."""
    arguments = [sys.executable, "-IS", SCRIPTS / "stopwatch.py", command]
    # The peers are installed with their bytecode, so a checkout may cache bytecode too.
    environment |= {"PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | environment
    )
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"exit status {process.returncode}: {last_line}")
    measurements = process.stdout.split()
    return float(measurements[0]), float(measurements[-1]) / 1e6


def verify_samples(ours: Job, samples: dict[Job, OutputSample]) -> None:
    """Require the jobs with the `option` of `ours` to match it, and the other jobs to differ."""
    tolerance = FLOAT32_TOLERANCE if ours.shape == "lists" else TOLERANCES.get(ours.method, 1e-9)
    for job, sample in samples.items():
        try:
            assert_outputs_match(samples[ours], sample, tolerance)
        except OutputMismatchError:
            if job.option == ours.option:
                raise
        else:
            if job.option != ours.option:
                raise OutputMismatchError(f"option {ours.option} did not change the output")


class Runner:
    def __init__(self, tables: TableCache, temp_directory: Path, repeats: int | None) -> None:
        self.tables, self.temp_directory, self.repeats = tables, temp_directory, repeats
        self.kernel_cache = tables.directory / "kernels"
        self.output_paths: dict[Job, Path] = {}
        self.scheduler = ""

    def measure_cell(self, cell: Cell) -> Result:
        result = Result(
            cell, self.tables.count_rows(cell.ours.shape, cell.ours.size) * cell.ours.listed
        )
        try:
            self.run_rounds(result)
        except Exception as error:
            result.error = f"{type(error).__name__}: {error}"
        return result

    def run_rounds(self, result: Result) -> None:
        cell, ours = result.cell, result.cell.ours
        result.rivals = {label: Timing() for label in cell.rivals}
        # normcli runs last, so that its output still exists for the `cat` baseline and `invert`.
        timed_jobs = [*zip(cell.rivals.values(), result.rivals.values(), strict=True)]
        timed_jobs.append((ours, result.ours))
        source = self.ensure_input(ours)
        for job, _ in timed_jobs:
            self.build_command(job, self.ensure_input(job))  # Creates its inputs and params.
        self.remove_outputs(keep=source)
        os.sync()  # Otherwise their writeback would overlap a timed run.
        for path in {self.ensure_input(job) for job, _ in timed_jobs}:
            time_command(f"find {shlex.quote(str(path))} -type f -exec cat {{}} + > /dev/null")
        self.touch_memory(get_size_bytes(source) * (3 if ours.op == "apply" else 1))

        samples: dict[Job, OutputSample] = {}
        repeats = self.repeats or cell.repeats
        for round_index in range(repeats or SHORT_REPEATS):
            is_short = all(sum(timing.runs[:1]) < SHORT_SECONDS for _, timing in timed_jobs)
            if round_index >= REPEATS and not is_short and not repeats:
                break
            for job, timing in timed_jobs:
                is_long = job.size != "small" and sum(timing.runs[:1]) > LONG_SECONDS
                if is_long and not repeats:
                    continue
                with self.start_cluster(job):
                    self.remove_outputs(keep=source)
                    seconds, peak_mb = self.time_job(job)
                timing.runs.append(seconds)
                timing.peak_mb = max(timing.peak_mb, peak_mb)
                timing.output_bytes = get_size_bytes(self.get_output_path(job))
                if job not in samples:
                    samples[job] = self.sample_job_output(job)
        if cell.reference:
            self.ensure_output(cell.reference)
            samples[cell.reference] = self.sample_job_output(cell.reference)
        verify_samples(ours, samples)
        if cell.name.startswith("main/") and ours.size == "1gb":
            result.floor = self.time_io_baseline(ours)

    def time_job(self, job: Job) -> tuple[float, float]:
        kernel_cache = self.temp_directory / "empty-cache" if job.cold else self.kernel_cache
        command = self.build_command(job, self.ensure_input(job))
        for _ in range(2):
            remove_path(self.get_output_path(job))
            remove_path(self.temp_directory / "empty-cache")
            cached_files = set(self.kernel_cache.rglob("*"))
            measurements = time_command(command, NORMCLI_CACHE_DIR=str(kernel_cache))
            # A run that added to the cache compiled kernels, so it was not warm.
            if set(self.kernel_cache.rglob("*")) == cached_files:
                break
        return measurements

    def time_io_baseline(self, job: Job) -> float:
        """Return the seconds that `cat` takes to read the same input and write the same output."""
        copy = self.temp_directory / "copy"
        source, output, target = (
            shlex.quote(str(path))
            for path in (self.ensure_input(job), self.get_output_path(job), copy)
        )
        self.touch_memory(get_size_bytes(self.get_output_path(job)))
        seconds, _ = time_command(f"cat {source} > /dev/null && cat {output} > {target}")
        remove_path(copy)
        return seconds

    def touch_memory(self, byte_count: int) -> None:
        """Write and delete `byte_count` bytes, as the previous job does for all but the first.

        A virtual machine returns idle memory to its host, and the next process pays to fault it in:
        without this, identical Polars jobs differed by a fifth.
        """
        zeros = self.temp_directory / "zeros"
        time_command(
            f"dd if=/dev/zero of={shlex.quote(str(zeros))} bs=1048576 count={byte_count >> 20}"
        )
        remove_path(zeros)

    def sample_job_output(self, job: Job) -> OutputSample:
        if job.op != "fit":
            return sample_output(self.get_output_path(job))
        # Each tool saves its fit in a different format, so fits are compared by applying them.
        head = self.temp_directory / "head.parquet"
        is_parquet = job.format == "parquet"
        table = self.tables.ensure_table(job.shape, job.size, "parquet" if is_parquet else "csv")
        (pl.scan_parquet if is_parquet else pl.scan_csv)(table).head(1000).sink_parquet(head)
        probe = Job("apply", "head", job.tool, job.shape, "parquet", method=job.method, by=job.by)
        time_command(
            self.build_command(probe, head, self.get_output_path(job)),
            NORMCLI_CACHE_DIR=str(self.kernel_cache),
        )
        return sample_output(self.get_output_path(probe))

    def remove_outputs(self, keep: Path) -> None:
        """Delete the output tables other than `keep`, before their writeback starts."""
        for job, path in self.output_paths.items():
            if job.op != "fit" and path != keep:
                remove_path(path)

    def get_output_path(self, job: Job) -> Path:
        suffix = {"fit": ".params", "check": ".json"}.get(job.op, f".{job.to or job.format}")
        suffix = "" if job.files > 1 and job.op != "fit" else suffix
        return self.output_paths.setdefault(
            job, self.temp_directory / f"{len(self.output_paths)}{suffix}"
        )

    def ensure_output(self, job: Job) -> Path:
        """Return the output of a prerequisite `job`, running it unless an earlier cell did."""
        if not self.get_output_path(job).exists():
            time_command(
                self.build_command(job, self.ensure_input(job)),
                NORMCLI_CACHE_DIR=str(self.kernel_cache),
            )
        return self.get_output_path(job)

    def ensure_input(self, job: Job) -> Path:
        if job.op == "invert":  # Every tool inverts the same bytes.
            return self.ensure_output(replace(job, op="apply", tool="normcli", cold=False))
        return self.tables.ensure_table(job.shape, job.size, job.format, job.files)

    def build_condition(self, job: Job) -> tuple[str, str, str | float] | None:
        has_condition = job.option.startswith("where-")
        return self.tables.build_condition(job.shape, job.option) if has_condition else None

    def build_fit_arguments(self, job: Job) -> list[str]:
        arguments = ["-m", job.method, *OPTION_ARGUMENTS.get(job.option, [])]
        arguments += ["--by", job.by] if job.by else []
        arguments += ["-c", "vector"] if job.shape == "lists" else []
        if condition := self.build_condition(job):
            arguments += ["--where", " ".join(map(str, condition))]
        return arguments

    def build_command(self, job: Job, source: Path, params: Path | None = None) -> str:
        output = self.get_output_path(job)
        stateless = job.method == "unit" and job.tool != "normcli"
        if not (params or stateless or job.op in ("fit", "frame")):
            params = self.ensure_output(
                replace(job, op="fit", to="", size=job.fit_size or job.size)
            )
        if job.tool == "normcli" and job.op != "frame":
            arguments = [sys.executable, "-m", "normcli", job.op, "-q"]
            arguments += self.build_fit_arguments(job) if job.op == "fit" else [params]
            arguments += ["-j", job.threads] if job.threads else []
            arguments += ["--scheduler", self.scheduler] if self.scheduler else []
            arguments += [] if job.pipe else [source] * job.listed
            arguments += ["--json"] if job.op == "check" else [] if job.pipe else ["-o", output]
            redirect = job.pipe or job.op == "check"
        else:
            script = "in_memory.py" if job.op == "frame" else f"with_{job.tool}.py"
            script = f"lists_{script}" if job.shape == "lists" else script
            task = asdict(job) | {"input": source, "params": params, "output": output}
            task |= {"codec": CODEC, "list_length": LIST_LENGTH, "where": self.build_condition(job)}
            arguments = [sys.executable, SCRIPTS / script, json.dumps(task, default=str)]
            redirect = job.pipe and job.op != "fit"
        command = shlex.join(map(str, arguments))
        if job.pipe:
            command = f"cat {shlex.quote(str(source))} | {command}"
        return f"{command} > {shlex.quote(str(output))}" if redirect else command

    @contextmanager
    def start_cluster(self, job: Job) -> Iterator[None]:
        """Start a Dask cluster for one timed run only: an idle one uses a tenth of a core."""
        if not job.workers:
            yield
            return
        from distributed import LocalCluster

        cluster = LocalCluster(
            n_workers=job.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=str(self.temp_directory),
            env={"NORMCLI_CACHE_DIR": str(self.kernel_cache)},
        )
        with cluster:
            self.scheduler = cluster.scheduler_address
            try:
                self.time_job(replace(job, size="small"))  # Warm up the workers' imports.
                yield
            finally:
                self.scheduler = ""
