"""`normcli demo-net`"""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument

from normcli.cli import console
from normcli.cli.context import CommandContext
from normcli.cli.options.common import (
    Columns,
    Exclude,
    Na,
    NotNa,
    Quiet,
    ReadingFlags,
    Suffix,
    create_option,
)
from normcli.cli.options.fit import Methods
from normcli.cli.options.groups import Group
from normcli.cli.output_checks import reject_output_in_input_directory
from normcli.column_names import ColumnIndex
from normcli.demo_net import files, pipeline
from normcli.demo_net.input_table import read_numeric_columns
from normcli.demo_net.task import Task, build_classic_task, build_default_task, build_table_task
from normcli.demo_net.training import DEFAULT_EPOCHS, EpochCallback, TrainingConfig
from normcli.errors import DataError, UsageError
from normcli.fitting.options import FitOptions
from normcli.formats.reading import Reading
from normcli.formats.registry import ReaderFactory
from normcli.messages import format_name_list, pluralize, quote_text
from normcli.option_syntax import parse_cell_options
from normcli.scan.dataset import discover_sources
from normcli.storage.atomic_file import reject_overwrite
from normcli.storage.discovery import STANDARD_STREAM, spool_pipes
from normcli.storage.urls import format_location, is_url

MAX_HIDDEN_UNITS = 4096


def _build_training_config(
    norm: Annotated[
        Literal["batch", "layer", "none"] | None,
        create_option("--norm", help="The normalization layer before each tanh. Default: batch."),
    ] = None,
    hidden: Annotated[
        str | None,
        create_option(
            "--hidden", metavar="N[,N...]", help="Units in each hidden layer. Default: 16,16."
        ),
    ] = None,
    epochs: Annotated[
        int | None,
        create_option(
            "--epochs",
            metavar="N",
            min=1,
            help=f"Training epochs. Default: {DEFAULT_EPOCHS}, fewer for a large table.",
        ),
    ] = None,
    seed: Annotated[
        int,
        create_option(
            "--seed",
            metavar="N",
            min=0,
            help="Random seed for the data, split and weights. Default: 0.",
        ),
    ] = 0,
    classic: Annotated[
        bool,
        create_option(
            "--classic", help="The textbook example: a 2-3-1 net and Levenberg-Marquardt."
        ),
    ] = False,
) -> TrainingConfig:
    if not classic:
        return TrainingConfig(
            _parse_hidden_sizes("16,16" if hidden is None else hidden),
            norm or "batch",
            epochs,
            seed,
        )
    if hidden not in (None, "3") or norm not in (None, "none"):
        raise UsageError("--classic is a fixed 2-3-1 net. Leave out --hidden and --norm.")
    return TrainingConfig((3,), "none", epochs, seed, classic=True)


def _parse_hidden_sizes(text: str) -> tuple[int, ...]:
    sizes = tuple(
        int(item) if re.fullmatch(r" *[0-9]{1,9} *", item) else 0 for item in text.split(",")
    )
    if not all(1 <= size <= MAX_HIDDEN_UNITS for size in sizes):
        raise UsageError(
            f"--hidden needs integers from 1 to {MAX_HIDDEN_UNITS}, such as 16,16, not "
            f"{quote_text(text)}."
        )
    return sizes


@dataclass(frozen=True)
class InputOptions:
    """The options that select a table to train on, instead of the built-in formula."""

    location: Annotated[
        str | None,
        Argument(
            metavar="INPUT",
            help="A table to train on. Default: standard input with --target, else a formula.",
            show_default=False,
        ),
    ] = None
    target: Annotated[
        str | None, create_option("--target", metavar="COL", help="The column of INPUT to predict.")
    ] = None
    columns: Columns = None
    exclude: Exclude = None
    na: Na = None
    not_na: NotNa = None
    suffix: Suffix = None


def demo_net(
    *,
    input_options: Annotated[InputOptions, Group(InputOptions)],
    method: Methods = None,
    config: Annotated[TrainingConfig, Group(_build_training_config)],
    compare: Annotated[
        bool,
        create_option("--compare", help="Also train on raw and normalized data with each --norm."),
    ] = False,
    output_directory: Annotated[
        str | None,
        create_option(
            "--out", metavar="DIR", help="Write params, predictions, weights and a plot."
        ),
    ] = None,
    as_json: Annotated[
        bool,
        create_option(
            "--json", help="Print the error metrics as JSON, and the report on standard error."
        ),
    ] = False,
    reading: ReadingFlags,
    quiet: Quiet = False,
) -> None:
    """Train a tiny neural network: normalize, train, predict, denormalize.

    With no table it learns y = sin(x1) + 0.2 * x2^2, scaled by minmax unless -m is given. Here
    minmax always maps to [-1, 1]. A fifth of the rows is held out to measure the error.

    \b
    Example:
      normcli demo-net --compare
      normcli demo-net penguins.csv --target body_mass_g --out run
    """
    _validate_options(input_options, config, compare, reading)
    if output_directory is not None:
        _validate_output_directory(output_directory, input_options)
    context = CommandContext(None, None, quiet)
    task = _build_task(input_options, config, reading, context)
    if output_directory is not None:
        files.validate_column_names(task)
    if input_options.target is not None:
        dropped = f"Dropped {pluralize(task.dropped_row_count, 'row')} with missing values."
        inputs = f"Inputs: {format_name_list(task.input_names, 12)}."
        context.print_summary(inputs, dropped if task.dropped_row_count else "")

    methods = method or (["minmax"] if input_options.target is None else [])
    params = pipeline.fit_scalers(task, methods, input_options.not_na or ())
    with _show_epoch_progress(quiet) as on_epoch:
        result = pipeline.run_pipeline(task, params, config, on_epoch)
        comparison = (
            pipeline.compare_norms(task, params, config, result, on_epoch) if compare else None
        )
    notices = (
        []
        if output_directory is None
        else files.write_files(Path(output_directory), task, params, result)
    )

    if not (as_json and quiet):
        from normcli.demo_net import report  # imports rich, which --help does not need

        report_console = console.create_console(stderr=as_json)
        report.print_report(report_console, task, params, config, result)
        if comparison:
            report.print_comparison(report_console, comparison)
    if as_json:
        metric_names = ("train_mse_normalized", "test_rmse", "test_r2")
        print(json.dumps({name: getattr(result, name) for name in metric_names}))
    if not quiet:
        console.print_status(notices)


def _validate_options(
    input_options: InputOptions, config: TrainingConfig, compare: bool, reading: Reading
) -> None:
    if config.classic and compare:
        raise UsageError("--classic holds no rows out, so --compare has nothing to measure.")
    if input_options == InputOptions() and reading == Reading():
        return
    if config.classic:
        raise UsageError("--classic uses built-in data. Leave out INPUT and the options for it.")
    if input_options.target is None:
        raise UsageError("a table needs --target COL, the column to predict.")


def _validate_output_directory(output_directory: str, input_options: InputOptions) -> None:
    if (
        output_directory in ("", STANDARD_STREAM)
        or is_url(output_directory)
        or Path(output_directory).is_file()
    ):
        raise UsageError(
            f"--out needs a local directory, not {quote_text(format_location(output_directory))}."
        )
    if input_options.target is not None:
        sources = discover_sources([input_options.location or STANDARD_STREAM])
        reject_output_in_input_directory(
            str(Path(output_directory, files.PREDICTIONS_FILE)), "--out", sources
        )
        inputs = [source.location for source in sources]
        for name in files.OUTPUT_FILES:
            reject_overwrite(
                str(Path(output_directory, name)), "--out: writing", inputs, "the input table"
            )


def _build_task(
    input_options: InputOptions, config: TrainingConfig, reading: Reading, context: CommandContext
) -> Task:
    # A separate random stream, so that the rows are independent of the initial weights.
    rng = np.random.default_rng(config.seed).spawn(1)[0]
    if input_options.target is None:
        return build_classic_task() if config.classic else build_default_task(rng)
    options = FitOptions(
        columns=[*input_options.columns, input_options.target] if input_options.columns else (),
        exclude=input_options.exclude or (),
        target=[input_options.target],
        cells=parse_cell_options(input_options.na, input_options.not_na, input_options.suffix),
    )
    sources = spool_pipes(discover_sources([input_options.location or STANDARD_STREAM]))
    factory = ReaderFactory(reading, options.sniffer_hints)
    with context.open_dataset(sources, factory, None, ()) as dataset:
        numeric_columns = read_numeric_columns(dataset, options)
    target_index = ColumnIndex(numeric_columns, "").find(input_options.target)
    if target_index is None:
        raise DataError(
            f"--target {quote_text(input_options.target)} is not one of the numeric columns: "
            f"{format_name_list(list(numeric_columns), 12)}. Ids, labels, codes and 0/1 flags are "
            "used only with -c."
        )
    return build_table_task(numeric_columns, list(numeric_columns)[target_index], rng)


@contextlib.contextmanager
def _show_epoch_progress(quiet: bool) -> Iterator[EpochCallback]:
    if quiet or not (sys.stderr and sys.stderr.isatty()):
        yield lambda epoch, epochs, loss: None
        return
    from rich import progress as rich_progress

    columns = (
        "Training",
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        "{task.description}",
    )
    with rich_progress.Progress(
        *columns, console=console.create_console(stderr=True), transient=True
    ) as bar:
        task_id = bar.add_task("", total=None)
        yield lambda epoch, epochs, loss: bar.update(
            task_id, completed=epoch, total=epochs, description=f"epochs, loss {loss:.2e}"
        )
