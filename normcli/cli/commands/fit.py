"""`normcli fit`"""

from collections.abc import Mapping, Sequence
from typing import Annotated

from normcli.cli.context import CommandContext
from normcli.cli.options.common import ContextFlags, Inputs, ReadingFlags, create_option
from normcli.cli.options.fit import FitArguments, FitFlags
from normcli.cli.output_checks import validate_params_output
from normcli.fitting.pipeline import FitResult, fit_dataset
from normcli.formats.reading import Reading
from normcli.formats.registry import ReaderFactory
from normcli.messages import NOTICE_NAME_LIMIT, format_name_list, format_reasons, pluralize
from normcli.params.json_writer import iter_json
from normcli.scan.dataset import discover_sources
from normcli.storage.atomic_file import open_sink, reject_overwrite
from normcli.storage.discovery import Source


def fit(
    *,
    inputs: Inputs = None,
    output: Annotated[
        str, create_option("-o", "--output", metavar="FILE", help="Default: standard output.")
    ] = "-",
    fit_arguments: FitFlags,
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Fit normalization parameters to a table, and write them as JSON.

    Several inputs are read as one table. Text, ids, labels, codes, dates and flags are excluded.

    \b
    Example:
      normcli fit train.csv --target price -m price=minmax -o params.json
    """
    options, sources = fit_arguments.options, discover_sources(inputs)
    factory = configure_input(fit_arguments, reading, context, {"-o": output})
    reject_unsafe_params_output(output, "-o", sources)
    with open_sink(output) as sink:  # opened first, so that a bad path fails before fitting
        with context.open_dataset(sources, factory, "Fitting", [output]) as dataset:
            result = fit_dataset(dataset, options)
        for chunk in iter_json(result.params):
            sink.write(sink.compress(chunk))
    context.print_summary(*describe_fit(result))


def configure_input(
    fit_arguments: FitArguments,
    reading: Reading,
    context: CommandContext,
    outputs: Mapping[str, str | None],
) -> ReaderFactory:
    """Return the reader factory, and apply the config's thread count to `context`.

    `outputs` has the location that each flag names, none of which may be the config.
    """
    options, config = fit_arguments
    for flag, location in outputs.items():
        if location and config.location:
            reject_overwrite(location, flag, [config.location], "the config")
    context.thread_count = config.merge_threads(context.thread_count)
    return ReaderFactory(config.merge_reading(reading), options.sniffer_hints)


def reject_unsafe_params_output(output: str, flag: str, sources: Sequence[Source]) -> None:
    """Reject a params `output`, the value of `flag`, that is invalid or would replace an input."""
    reject_overwrite(output, flag, [source.location for source in sources], "an input table")
    validate_params_output(output, flag, sources)


def describe_fit(result: FitResult) -> list[str]:
    params, names_by_method = result.params, dict[str, list[str]]()
    for column in params.columns.values():
        names_by_method.setdefault(column.method.name, []).append(column.name)
    groups = f" in {pluralize(len(params.group_keys), 'group')}" if params.by else ""
    methods = "; ".join(
        f"{method} for {format_name_list(names)}" for method, names in names_by_method.items()
    )
    rows = pluralize(params.row_count, "row")
    size = f"{pluralize(len(params.columns), 'column')} on {rows}{groups}"
    lines = [f"Fitted {size}: {methods}."]
    if params.mapped_columns:
        sources = {name: f"as {c.source}" for name, c in params.mapped_columns.items()}
        lines.append(f"Mapped: {format_reasons(sources)}.")
    if result.unfilled_columns:
        unfilled = format_name_list(result.unfilled_columns, NOTICE_NAME_LIMIT)
        lines.append(
            f"Not fitted, so missing cells stay: {unfilled}. Pass --fill NAME=VALUE to fit and "
            "fill one."
        )
    if result.left_out:
        lines.append(f"Left alone: {format_reasons(result.left_out)}.")
    if result.constant_columns:
        constant = format_name_list(result.constant_columns, NOTICE_NAME_LIMIT)
        lines.append(f"Constant, or with no spread to scale by (the scale is 1): {constant}.")
    if counts := result.constant_group_counts:
        lines.append(
            f"Constant in a group, which takes the overall scale: "
            f"{pluralize(sum(counts.values()), 'group')} of "
            f"{format_name_list(list(counts), NOTICE_NAME_LIMIT)}."
        )
    return lines
