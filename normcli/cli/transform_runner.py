"""The transform step that apply, invert and fit-apply share."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from normcli.cli.context import ROUNDING_KERNELS, CommandContext
from normcli.cli.output_checks import validate_table_output
from normcli.errors import UsageError
from normcli.formats.registry import DEFAULT_FORMAT, ReaderFactory, get_format_by_extension
from normcli.messages import NOTICE_NAME_LIMIT, format_name_list, pluralize
from normcli.params.model import FittedParams
from normcli.storage.atomic_file import reject_overwrite
from normcli.storage.discovery import STANDARD_STREAM, Source, is_directory, spool_pipes
from normcli.transform.dataset_writer import Destination, write_dataset
from normcli.transform.options import TransformOptions
from normcli.transform.transformer import TransformCounts, Transformer


class TransformSummary(NamedTuple):
    """Lines for standard error. An empty one is not printed."""

    transformed: str
    passed_through: str
    notes: str


def resolve_destination(
    destination: Destination,
    inputs: Sequence[str],
    sources: Sequence[Source],
    params_location: str | None,
) -> Destination:
    """Validate the output, and decide whether it is a directory."""
    has_several_inputs = len(inputs) > 1 or any(map(is_directory, inputs))
    if has_several_inputs and destination.location == STANDARD_STREAM:
        raise UsageError("several inputs need -o DIRECTORY, where each gets a separate file.")
    params_files = [params_location] if params_location else []
    reject_overwrite(destination.location, "-o", params_files, "the params file")
    validate_table_output(destination.location, destination.format_name, sources)
    protected = [*inputs, *(source.location for source in sources), *params_files]
    return destination._replace(is_directory=has_several_inputs, protected_locations=protected)


def run_transform(
    params: FittedParams,
    options: TransformOptions,
    sources: Sequence[Source],
    factory: ReaderFactory,
    destination: Destination,
    context: CommandContext,
) -> TransformSummary:
    output_format = destination.requested_format
    if output_format and output_format.is_typed:  # untyped input is read twice, first for its types
        sources = spool_pipes(sources)
    output_format = output_format or get_format_by_extension(sources[0].name) or DEFAULT_FORMAT
    needs_rounding = options.is_inverse or options.decimals is not None or options.dtype is not None
    kernels = output_format.write_kernels + ROUNDING_KERNELS * needs_rounding
    writes_to_terminal = (
        destination.location == STANDARD_STREAM and sys.stdout and sys.stdout.isatty()
    )
    label = None if writes_to_terminal else "Inverting" if options.is_inverse else "Normalizing"
    locations = [destination.location, *destination.protected_locations]
    with context.open_dataset(sources, factory, label, locations, kernels) as dataset:
        transformer = Transformer(params, dataset.schema, options)
        counts = write_dataset(transformer, dataset, destination)
    return _summarize_transform(transformer, counts, len(sources))


def _summarize_transform(
    transformer: Transformer, counts: TransformCounts, file_count: int
) -> TransformSummary:
    options, schema, names = (
        transformer.options,
        transformer.output_schema,
        transformer.schema.names,
    )
    outputs = [*schema.columns, *schema.list_columns]
    changed = [options.as_column or c.name for c in outputs if c.position is not None]
    unchanged = [names[position] for position in schema.get_passthrough_positions(len(names))]
    verb = "Inverted" if options.is_inverse else "Normalized"
    size = pluralize(counts.row_count, "row")
    size += f" of {pluralize(file_count, 'file')}" if file_count > 1 else ""
    clipped = {transformer.is_clipped(column) for column in transformer.pairs.values()}
    relation = "clipped to" if clipped == {True} else "outside"
    remark = ", clipped where fit stored --clip" if len(clipped) > 1 else ""
    notes = [
        f"{pluralize(count, noun)} {description}"
        for count, noun, description in (
            (counts.outside_count, "value", f"{relation} the fitted range{remark}"),
            (counts.filled_count, "missing cell", "filled"),
            (counts.emptied_count, "cell", "emptied by --na"),
            (counts.unseen_count, "row", "of unseen groups given the overall fit"),
        )
        if count
    ]
    return TransformSummary(
        f"{verb} {pluralize(len(changed), 'column')} in {size}: {format_name_list(changed)}.",
        f"Left alone: {format_name_list(unchanged, NOTICE_NAME_LIMIT)}." if unchanged else "",
        f"Note: {'; '.join(notes)}." if notes else "",
    )
