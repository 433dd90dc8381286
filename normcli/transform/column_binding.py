"""Decides, from a schema alone, which columns a transform reads and what it writes."""

import itertools
from typing import NamedTuple

from normcli.cell_rules import CellRules
from normcli.errors import DataError, UsageError
from normcli.formats.schema import KeySource, OutputColumn, OutputSchema, TableSchema
from normcli.messages import format_name_list, quote_text
from normcli.missing_values import get_text_tokens
from normcli.params.model import ColumnParams, FittedParams, get_setting_parameters
from normcli.scan.request import ScanColumn, ScanRequest
from normcli.transform import indicators, norms
from normcli.transform.column_pairing import (
    ColumnPairs,
    expand_fitted_lists,
    find_unpaired_sources,
    pair_columns,
)
from normcli.transform.options import TransformOptions


class MethodGroup(NamedTuple):
    """Columns that one call of a method transforms: its scalar columns, or one list column."""

    pairs: ColumnPairs
    span: slice | None  # their rows in the matrix of values; None for a list column
    norm_row: int | None = None  # for the inverse: the row of that matrix that holds the norms
    appends_norms: bool = False


class ColumnBinding(NamedTuple):
    schema: TableSchema  # with a column for each position of the lists that are fitted so
    # The matrix of values has the scalar groups' rows, then any norms and indicators that the
    # inverse reads, and then `unpaired_sources`.
    request: ScanRequest
    groups: list[MethodGroup]
    unpaired_sources: ColumnPairs  # read only to test whether they are still normalized
    # For each row of the matrix that has a missing indicator: in the inverse, the indicator's row.
    indicator_rows: dict[int, int | None]
    output_schema: OutputSchema


def bind_columns(
    params: FittedParams, schema: TableSchema, options: TransformOptions
) -> ColumnBinding:
    norm_names = norms.get_norm_column_names(params, options.norm_column or params.norm_column)
    schema = expand_fitted_lists(params, schema, options.mappings)
    appended_count = len(set(norm_names.values())) + len(params.indicator_names)
    pairs = pair_columns(params, schema, options, appended_count)
    keys = _find_group_keys(params, schema, options, pairs)
    groups = _group_by_method(params, pairs)
    scalar_positions = [position for group in groups if group.span for position in group.pairs]
    list_positions = [position for group in groups if not group.span for position in group.pairs]

    positions, appended, dropped = list(scalar_positions), list[OutputColumn](), list[int]()
    for index, group in enumerate(groups):
        columns = list(group.pairs.values())
        if not columns[0].method.is_row_wise:
            continue
        norm_name = norm_names.get(columns[0].name)
        if options.is_inverse:
            groups[index] = group._replace(norm_row=len(positions))
            positions.append(norms.find_norm_position(params, schema, columns, norm_name))
            if norms.can_drop_norms(params, schema, columns):
                dropped.append(positions[-1])
        else:
            norms.validate_forward_columns(params, schema, columns, norm_name)
            if norm_name:
                groups[index] = group._replace(appends_norms=True)
                appended.append(OutputColumn(norm_name, None, "float64"))
    indicator_rows = dict[int, int | None]()
    indicator_names = indicators.get_indicator_names(params, schema, pairs)
    names = list(indicator_names.values())
    for position, name in indicator_names.items():
        row = scalar_positions.index(position)
        if not options.is_inverse:
            indicators.reject_existing_indicators(schema, [name])
            indicator_rows[row] = None
            appended.append(OutputColumn(name, None, "int8", min_decimals=0))
        elif (found := indicators.find_indicator_position(params, schema, name, names)) is not None:
            indicator_rows[row] = len(positions)
            positions.append(found)
            dropped.append(found)
    unpaired_sources = find_unpaired_sources(params, schema, options, pairs)

    given_rules, items = options.cells.resolve_rules(schema.index), schema.list_items
    scalars, lists = (
        [
            ScanColumn(p, (pairs[p].rules if p in pairs else CellRules()) | given_rules[p])
            for p in each
        ]
        for each in ([*positions, *unpaired_sources], list_positions)
    )
    may_add_nulls = bool(indicator_rows)
    if not options.is_inverse:
        may_add_nulls = any(get_text_tokens(rules.na) != rules.na for _, rules in scalars + lists)
    outputs = {p: _build_output(schema.names[p], p, column, options) for p, column in pairs.items()}
    request = ScanRequest(
        scalars,
        lists,
        keys,
        items,
        fills_missing=any(output.is_filled for output in outputs.values()),
        matches_numeric_na=not options.is_inverse,
    )
    packed_lists = []
    for position, matrix_rows in request.get_item_rows().items():
        parts = [outputs.get(scalars[row].position) for row in matrix_rows if row >= 0]
        if transformed := [part for part in parts if part]:
            # When a null list is filled, its untransformed items become null.
            is_partial = len(transformed) < len(matrix_rows)
            may_add_nulls |= is_partial and any(part.is_filled for part in transformed)
            dtypes = {part.dtype for part in transformed}
            packed_lists.append(
                OutputColumn(
                    schema.names[position], position, dtypes.pop() if len(dtypes) == 1 else None
                )
            )
    output_schema = OutputSchema(
        columns=[outputs[p] for p in scalar_positions if p not in items] + appended,
        list_columns=[outputs[position] for position in list_positions] + packed_lists,
        dropped=dropped,
        keys=[key for key in map(schema.find_key, params.by) if isinstance(key, int)],
        may_add_nulls=may_add_nulls,
    )
    return ColumnBinding(schema, request, groups, unpaired_sources, indicator_rows, output_schema)


def _find_group_keys(
    params: FittedParams, schema: TableSchema, options: TransformOptions, pairs: ColumnPairs
) -> list[KeySource]:
    """Return the sources of the group keys, or none if the rows do not need their groups."""
    if all(c.method.is_row_wise and not get_setting_parameters(c.settings) for c in pairs.values()):
        return []
    if options.as_column is not None:
        if params.by and options.unseen != "global":
            raise UsageError(
                f"--as reads bare numbers, but the fit is grouped by {format_name_list(params.by)}."
                " Use --map on a table that has the keys, or pass --unseen global for the overall "
                "fit."
            )
        return []
    keys = []
    for name in params.by:
        if (key := schema.find_key(name)) is None:
            raise DataError(
                f"{schema.label} lacks the column {quote_text(name)}, which the fit is grouped by. "
                "Add it, so that each row has its key."
            )
        if isinstance(key, int) and key in pairs:
            raise UsageError(
                f"{quote_text(schema.names[key])} is a group key, so it cannot be transformed."
            )
        keys.append(key)
    return keys


def _group_by_method(params: FittedParams, pairs: ColumnPairs) -> list[MethodGroup]:
    """Within a group, the columns have the order of the fit. List columns come last."""
    order = {name: index for index, name in enumerate(params.all_columns)}
    scalars = sorted(
        (pair for pair in pairs.items() if not pair[1].type.is_list),
        key=lambda pair: (repr(pair[1].method), order[pair[1].name]),
    )
    groups, start = [], 0
    for _, members in itertools.groupby(scalars, lambda pair: pair[1].method):
        group_pairs = dict(members)
        groups.append(MethodGroup(group_pairs, slice(start, start := start + len(group_pairs))))
    return groups + [MethodGroup({p: c}, None) for p, c in pairs.items() if c.type.is_list]


def _build_output(
    name: str, position: int, column: ColumnParams, options: TransformOptions
) -> OutputColumn:
    min_decimals, max_decimals = (
        column.decimals if options.is_inverse and column.decimals else (1, 0)
    )
    if options.decimals is not None:
        min_decimals, max_decimals = min(min_decimals, options.decimals), options.decimals
    dtype = get_output_dtype(column, options)
    is_filled = column.settings.fill is not None and not options.is_inverse
    return OutputColumn(name, position, dtype, min_decimals, max_decimals, is_filled)


def get_output_dtype(column: ColumnParams, options: TransformOptions) -> str | None:
    if options.dtype == "fitted":
        return None if column.type.is_list else column.type.name
    return options.dtype
