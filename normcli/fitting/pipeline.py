"""The steps of a fit: select columns, accumulate statistics, screen the columns, and estimate."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from normcli.column_types import TypeKind
from normcli.errors import DataError
from normcli.fitting.accumulator import FitAccumulator, FitStatistics
from normcli.fitting.candidate_checks import validate_indicators
from normcli.fitting.column_profile import ColumnProfiles
from normcli.fitting.column_selection import ColumnSelection, select_columns
from normcli.fitting.estimator import Estimator
from normcli.fitting.options import FitOptions
from normcli.fitting.screening import TEXT_COLUMN, screen_columns
from normcli.formats.schema import TableSchema
from normcli.messages import format_reasons
from normcli.params.model import FittedParams
from normcli.scan.dataset import Dataset
from normcli.scan.type_inference import infer_type_from_stats
from normcli.stats.moments import Moments

_PASSTHROUGH_TYPES = {
    TypeKind.INTEGER: "int64",
    TypeKind.FLOAT: "float64",
    TypeKind.STRING: "string",
}


class FitResult(NamedTuple):
    params: FittedParams
    left_out: dict[str, str]  # the reason for each column that was left out by default
    constant_columns: list[str]
    constant_group_counts: dict[str, int]  # by column: groups that took the overall scale
    unfilled_columns: list[str]  # left out, and so not filled, although they have missing numbers


def fit_dataset(dataset: Dataset, options: FitOptions) -> FitResult:
    selection = select_columns(dataset, options)
    schema, candidates = selection.schema, selection.candidates + selection.list_candidates
    if not candidates:
        raise _build_no_column_error(schema, selection.left_out)
    statistics = FitAccumulator(selection).accumulate(dataset)

    label = schema.label if len(dataset.fragments) == 1 else "the input"
    screened = _screen_matrices(label, selection, statistics)
    left_out = selection.left_out | screened
    indices = [index for index, column in enumerate(candidates) if column.name not in left_out]
    if not indices:
        raise _build_no_column_error(schema, left_out)
    options.require_used([candidates[index].method for index in indices])

    estimator = Estimator(dataset, selection, statistics)
    estimates = list(estimator.estimate_columns(indices, options.shared))
    columns = _sort_by_position(schema, {e.column.name: e.column for e in estimates})
    validate_indicators(list(columns.values()), schema, options.norm_column)
    reasons = left_out | selection.deselected
    fitted_lists = {
        schema.names[item.list_position]: item.length
        for item in schema.list_items.values()
        if item.name in columns
    }
    params = FittedParams(
        row_count=statistics.row_count,
        columns={name: column for name, column in columns.items() if not column.source},
        input_names=dataset.schema.names,
        input_has_header=schema.has_header,
        na=options.cells.common_na,
        by=list(selection.keys),
        group_keys=statistics.group_keys,
        shared=options.shared,
        norm_column=options.norm_column,
        left_out=_sort_by_position(schema, reasons),
        input_types=_get_passthrough_types(dataset, selection, statistics.profiles[0], reasons),
        mapped_columns={name: column for name, column in columns.items() if column.source},
        list_lengths=fitted_lists,
        weights=schema.names[selection.weights.position] if selection.weights else None,
        conditions=[str(condition) for condition in options.conditions],
    )
    counts = Moments(statistics.moments.state[:1]).count[:, 0]
    unfilled_columns = [
        candidate.name
        for candidate, count in zip(candidates, counts, strict=True)
        if candidate.settings.fill is not None
        and screened.get(candidate.name, TEXT_COLUMN) != TEXT_COLUMN
        and count < statistics.row_count
    ]
    return FitResult(
        params,
        _sort_by_position(schema, left_out),
        [estimate.column.name for estimate in estimates if estimate.is_constant],
        {
            estimate.column.name: estimate.constant_group_count
            for estimate in estimates
            if estimate.constant_group_count and not estimate.is_constant
        },
        unfilled_columns,
    )


def _screen_matrices(
    label: str, selection: ColumnSelection, statistics: FitStatistics
) -> dict[str, str]:
    """Return the reason for each candidate that its cells leave out."""
    matrices = [selection.candidates, *([candidate] for candidate in selection.list_candidates)]
    reasons, start = dict[str, str](), 0
    for candidates, profiles in zip(matrices, statistics.profiles, strict=True):
        overall = Moments(statistics.moments.state[:1, start : (start := start + len(candidates))])
        reasons |= screen_columns(label, candidates, profiles, overall)
    return reasons


def _get_passthrough_types(
    dataset: Dataset, selection: ColumnSelection, profiles: ColumnProfiles, names: Container[str]
) -> dict[str, str]:
    """Return the type that each of the columns `names` keeps when untyped input is converted."""
    schema, parse_stats = dataset.schema, dataset.first_reader.get_prefix_stats().copy()
    if not schema.is_typed:
        parse_stats[[candidate.position for candidate in selection.candidates]] = (
            profiles.parse_stats
        )
    types = {
        name: _PASSTHROUGH_TYPES.get(column_type.kind)
        if schema.is_typed
        else infer_type_from_stats(counts)
        for name, column_type, counts in zip(schema.names, schema.types, parse_stats, strict=True)
        if name in names
    }
    return {name: type_name for name, type_name in types.items() if type_name}


def _sort_by_position[Value](schema: TableSchema, values: Mapping[str, Value]) -> dict[str, Value]:
    """The positions of a list take the position of its column."""
    items = schema.list_items
    positions = sorted(
        range(len(schema.names)), key=lambda p: items[p].list_position if p in items else p
    )
    return {name: values[name] for p in positions if (name := schema.names[p]) in values}


def _build_no_column_error(schema: TableSchema, left_out: dict[str, str]) -> DataError:
    if not schema.names:
        return DataError(f"{schema.label} has no column to fit: it has none at all.")
    reasons = format_reasons(_sort_by_position(schema, left_out))
    return DataError(
        f"{schema.label} has no column to fit. Left out: {reasons or 'all, by -x'}. "
        "Pass -c NAME to fit a column of numbers anyway."
    )
