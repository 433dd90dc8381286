"""`normcli show`"""

import contextlib
import importlib.util
import sys
from pathlib import PurePosixPath
from typing import Annotated

from typer import Argument

from normcli.cli import console
from normcli.cli.context import load_params
from normcli.cli.options.common import (
    ContextFlags,
    OptionalStrings,
    ParamsFile,
    ReadingFlags,
    create_option,
)
from normcli.cli.options.transform import TransformFlags
from normcli.errors import NormcliError, UsageError
from normcli.formats.registry import ReaderFactory
from normcli.messages import quote_text
from normcli.params.json_reader import read_params
from normcli.params.model import FittedParams
from normcli.scan.dataset import build_sniffer_hints, discover_sources
from normcli.storage.atomic_file import open_sink, reject_overwrite
from normcli.storage.discovery import spool_pipes
from normcli.storage.urls import format_location
from normcli.transform.column_pairing import select_fitted_columns
from normcli.visualization import histograms, overview, settings_table, text_histograms

MAX_LISTED_COLUMNS, MAX_PLOTTED_COLUMNS = 2000, 24


def show(
    *,
    params_location: ParamsFile,
    inputs: Annotated[
        OptionalStrings,
        Argument(
            metavar="INPUT",
            help="Data to plot: files, directories, URLs, or - for standard input.",
            show_default=False,
        ),
    ] = None,
    plot: Annotated[
        str | None,
        create_option("--plot", metavar="FILE", help="Save the histograms as a .png or an .svg."),
    ] = None,
    group: Annotated[
        str | None,
        create_option(
            "--group",
            metavar="KEY",
            help="List this group's fit; separate several keys with commas.",
        ),
    ] = None,
    transform_flags: TransformFlags,
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """List the fitted parameters, and plot their effect on data.

    With an input, each column gets a histogram before and after apply. Apply's options work here.

    \b
    Example:
      normcli show params.json train.csv --plot histograms.png
    """
    image_format = _resolve_image_format(plot, bool(inputs)) if plot is not None else ""
    params = load_params(params_location, inputs) if inputs else read_params(params_location)
    group_index = overview.find_slot(params, group)
    options = transform_flags.build_options(params)
    names = list(select_fitted_columns(params, options.columns, options.exclude))
    sources, histogram_pairs = discover_sources(inputs) if inputs else [], []
    if plot:
        reject_overwrite(
            plot, "--plot", [params_location, *(source.location for source in sources)], "an input"
        )
    with open_sink(plot) if plot else contextlib.nullcontext() as sink:
        if sources:
            with context.open_dataset(
                spool_pipes(sources),
                ReaderFactory(reading, build_sniffer_hints(params)),
                "Reading",
                [params_location, plot],
            ) as dataset:
                histogram_pairs = histograms.compute_histograms(params, dataset, options)
        if sink:
            from normcli.visualization.plot import plot_histograms

            sink.write(plot_histograms(histogram_pairs[:MAX_PLOTTED_COLUMNS], image_format))
    _print_fit(params, names[:MAX_LISTED_COLUMNS], group_index, group)
    if histogram_pairs:
        console.print_lines([""])
        rows = text_histograms.build_rows(
            histogram_pairs[:MAX_LISTED_COLUMNS], sys.stdout.encoding if sys.stdout else "ascii"
        )
        console.print_table(
            text_histograms.HEADERS,
            rows,
            right_aligned=["min"],
            no_wrap=text_histograms.HEADERS[1:],
        )
    context.print_summary(
        _describe_truncation("Listed", MAX_LISTED_COLUMNS, len(names)),
        _describe_truncation("Plotted", MAX_PLOTTED_COLUMNS, len(histogram_pairs)) if plot else "",
        f"Saved {format_location(plot)}." if plot else "",
    )


def _resolve_image_format(plot: str, has_data: bool) -> str:
    """Return the image format that the extension of `plot` names, if plotting is possible."""
    image_format = PurePosixPath(format_location(plot)).suffix.lower().removeprefix(".")
    if image_format not in ("png", "svg"):
        raise UsageError(f"--plot needs a name that ends in .png or .svg, not {quote_text(plot)}.")
    if not has_data:
        raise UsageError("--plot needs input data. Name an INPUT, or - for standard input.")
    if not importlib.util.find_spec("matplotlib"):
        raise NormcliError("--plot needs matplotlib. Run: pip install 'normcli[plot]'")
    return image_format


def _print_fit(params: FittedParams, names: list[str], group_index: int, group: str | None) -> None:
    scope = "all groups together; --group KEY lists one" if group is None else quote_text(group)
    caption = [f"The table is for {scope}."] if params.by else []
    console.print_lines([*overview.format_summary(params), *caption, ""])
    all_columns = params.all_columns
    columns = [all_columns[name] for name in names]
    sources = dict.fromkeys(column.source or column.name for column in columns)
    headers, rows = overview.build_table([params.columns[name] for name in sources], group_index)
    optional_groups = [*overview.PARAMETER_GROUPS, ["count"]]
    console.print_table(
        headers,
        rows,
        right_aligned=headers[2:],
        no_wrap=headers[1:],
        optional_groups=optional_groups,
    )
    headers, rows = settings_table.build_table(columns, group_index)
    if rows:
        console.print_lines([""])
        console.print_table(headers, rows)


def _describe_truncation(verb: str, limit: int, count: int) -> str:
    if count <= limit:
        return ""
    return f"{verb} the first {limit:,} of {count:,} columns. Choose others with -c."
