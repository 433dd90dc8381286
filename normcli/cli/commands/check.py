"""`normcli check`"""

from typing import Annotated

import orjson
import typer

from normcli.cli import console
from normcli.cli.context import load_params
from normcli.cli.options.common import (
    CellFlags,
    Columns,
    ConfigFile,
    ContextFlags,
    Exclude,
    Inputs,
    ParamsFile,
    ReadingFlags,
    Unseen,
    create_option,
)
from normcli.cli.options.groups import Group
from normcli.config import load_config
from normcli.drift.findings import format_row
from normcli.drift.report import CheckOptions, Report, check_dataset
from normcli.drift.threshold_config import resolve_thresholds
from normcli.drift.thresholds import FLAGS, DriftThresholds, validate_threshold
from normcli.formats.registry import ReaderFactory
from normcli.messages import format_name_list, pluralize
from normcli.scan.dataset import build_sniffer_hints, discover_sources
from normcli.storage.atomic_file import write_file
from normcli.storage.discovery import STANDARD_STREAM

EXIT_CHECK_FAILED = 3


def _parse_threshold_flags(
    max_outside: Annotated[
        float | None,
        create_option(
            "--max-outside",
            metavar="FRACTION",
            help="Limit on the fraction of values outside the fitted range. "
            f"Default: {DriftThresholds.outside:g}.",
        ),
    ] = None,
    max_missing_increase: Annotated[
        float | None,
        create_option(
            "--max-missing-increase",
            metavar="FRACTION",
            help="Limit on the increase in the fraction of missing values. "
            f"Default: {DriftThresholds.missing:g}.",
        ),
    ] = None,
    max_shift: Annotated[
        float | None,
        create_option(
            "--max-shift",
            metavar="STDS",
            help="Limit on the shift of the mean, in fitted standard deviations. "
            f"Default: {DriftThresholds.shift:g}.",
        ),
    ] = None,
    max_spread_ratio: Annotated[
        float | None,
        create_option(
            "--max-spread-ratio",
            metavar="RATIO",
            help="Limit on the ratio of the standard deviations, in either direction. "
            f"Default: {DriftThresholds.spread:g}.",
        ),
    ] = None,
) -> dict[str, float]:
    """Return the thresholds whose flags were given, by metric."""
    values = (max_outside, max_missing_increase, max_shift, max_spread_ratio)
    given = {m: value for m, value in zip(FLAGS, values, strict=True) if value is not None}
    for metric, value in given.items():
        validate_threshold(metric, value, FLAGS[metric])
    return given


def check(
    *,
    params_location: ParamsFile,
    inputs: Inputs = None,
    threshold_flags: Annotated[dict[str, float], Group(_parse_threshold_flags)],
    config_path: ConfigFile = None,
    as_json: Annotated[
        bool, create_option("--json", help="Report as JSON, not as a table.")
    ] = False,
    columns: Columns = None,
    exclude: Exclude = None,
    cells: CellFlags,
    unseen: Unseen = "error",
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Test whether data has drifted from the fitted data.

    Exits with 3 if it has. A column fails when it exceeds a limit and the excess is statistically
    significant for the row count. A limit of 0 (a ratio of 1) skips the significance test.

    \b
    Example:
      normcli check params.json today.csv --max-shift 0.25
    """
    config = load_config(config_path)
    params, sources = load_params(params_location, inputs), discover_sources(inputs)
    thresholds = resolve_thresholds(
        params, threshold_flags, config.check, config.check_columns, config.label
    )
    options = CheckOptions(thresholds, columns or (), exclude or (), cells, unseen)
    context.thread_count = config.merge_threads(context.thread_count)
    factory = ReaderFactory(config.merge_reading(reading), build_sniffer_hints(params))
    with context.open_dataset(sources, factory, "Checking", [params_location]) as dataset:
        report = check_dataset(params, dataset, options)
    if as_json:
        document = {"passed": not report.findings, **vars(report)}
        json_options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        write_file(STANDARD_STREAM, orjson.dumps(document, option=json_options))
    elif report.findings:
        headers = ["column", "finding", "fitted", "seen", "flag"]
        console.print_table(headers, list(map(format_row, report.findings)), no_wrap=["finding"])
    context.print_summary(*_describe_report(report))
    if report.findings:
        raise typer.Exit(EXIT_CHECK_FAILED)


def _describe_report(report: Report) -> list[str]:
    size = f"{pluralize(report.columns, 'column')} in {pluralize(report.rows, 'row')}"
    if report.findings:
        return [f"Failed: {pluralize(len(report.findings), 'finding')}, on {size}."]
    allowed = list(dict.fromkeys(finding.column or "" for finding in report.allowed))
    return [
        f"Passed: {size}.",
        f"Past a limit, but within chance for so many rows: {format_name_list(allowed)}."
        if allowed
        else "",
    ]
