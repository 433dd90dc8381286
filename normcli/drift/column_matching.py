"""Matches the fitted columns to an input's schema, with a finding where `apply` would fail."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from normcli.cell_rules import CellOptions, CellRules
from normcli.column_names import ColumnIndex, get_item_names
from normcli.column_types import ColumnType
from normcli.drift.findings import Finding
from normcli.formats.schema import KeySource, ListItem, TableSchema
from normcli.messages import pluralize, quote_text, shell_quote
from normcli.params.model import ColumnParams, FittedParams, get_setting_parameters
from normcli.transform.column_pairing import (
    describe_expected_type,
    expand_fitted_lists,
    find_fitted_columns,
    is_compatible,
)
from normcli.transform.indicators import get_indicator_names
from normcli.transform.norms import get_norm_column_names

MAX_SUGGESTION_COUNT = 20  # of findings with similar names, because fuzzy matching is slow


class CheckedColumn(NamedTuple):
    """A fitted column, with its position and cell rules in the input."""

    column: ColumnParams
    position: int
    rules: CellRules


class ColumnMatch(NamedTuple):
    columns: list[CheckedColumn]  # those that can be compared
    keys: list[KeySource]  # empty if a group key is absent, or if no column needs the groups
    list_items: Mapping[int, ListItem]
    findings: list[Finding]


def match_columns(
    params: FittedParams, schema: TableSchema, selected: Mapping[str, bool], cells: CellOptions
) -> ColumnMatch:
    """`selected` is the result of `select_fitted_columns`."""
    widths, columns = (len(params.input_names), len(schema.names)), list[CheckedColumn]()
    if not schema.has_header and not params.input_has_header and widths[0] != widths[1]:
        fitted_text, seen_text = (f"{pluralize(width, 'column')}, no header" for width in widths)
        findings = [Finding(None, "width", fitted_text, seen_text)]
    else:
        schema = expand_fitted_lists(params, schema)
        columns, findings = _find_columns(params, schema, selected, cells)
        findings += _find_name_conflicts(params, schema, columns)
    keys = []
    if not columns or any(_needs_groups(checked.column) for checked in columns):
        keys = [key for name in params.by if (key := schema.find_key(name)) is not None]
        absent = [name for name in params.by if schema.find_key(name) is None]
        findings += [Finding(name, "absent", "group key", "no such column") for name in absent]
        keys = [] if absent else keys
    return ColumnMatch(columns, keys, schema.list_items, findings)


def get_list_names(params: FittedParams) -> dict[str, str]:
    """Return the name of the list column for the name of each list position."""
    return {
        item_name: name
        for name, length in params.list_lengths.items()
        for item_name in get_item_names(name, length)
    }


def _needs_groups(column: ColumnParams) -> bool:
    return not column.method.is_row_wise or bool(get_setting_parameters(column.settings))


def _find_columns(
    params: FittedParams, schema: TableSchema, selected: Mapping[str, bool], cells: CellOptions
) -> tuple[list[CheckedColumn], list[Finding]]:
    """All the positions of a list share one finding, under the name of the list."""
    positions = find_fitted_columns(params, schema, list(selected))
    list_positions = find_fitted_columns(params, schema, list(params.list_lengths))
    all_columns, list_names = params.all_columns, get_list_names(params)
    given_rules = cells.resolve_rules(schema.index)
    fitted_names = {*params.input_names, *list_names}
    unfitted_names = ColumnIndex((name for name in schema.names if name not in fitted_names), "")
    columns, findings = list[CheckedColumn](), dict[str, Finding]()
    for name, is_explicit in selected.items():
        column, position = all_columns[name], positions.get(name)
        if position is not None and is_compatible(schema.types[position], column):
            columns.append(CheckedColumn(column, position, column.rules | given_rules[position]))
            continue
        expected_type = describe_expected_type(column)
        if position is None and column.is_target and not is_explicit:
            continue
        if position is None and name in list_names:
            name, expected_type = list_names[name], "lists of numbers"
            position = list_positions.get(name)
        if name in findings:
            continue
        if position is None:
            has_hint = len(findings) < MAX_SUGGESTION_COUNT
            hint = unfitted_names.suggest_names(name) if has_hint else ""
            kind, seen_text = "absent", f"no such column. {hint}".strip(". ")
        else:
            kind, seen_text = "non-numeric", _describe_type(schema.types[position])
        findings[name] = Finding(name, kind, expected_type, seen_text, f"-x {shell_quote(name)}")
    return columns, list(findings.values())


def _describe_type(column_type: ColumnType) -> str:
    if column_type.is_list:
        return "lists"
    return "no lists" if column_type.is_scalar else "another type"


def _find_name_conflicts(
    params: FittedParams, schema: TableSchema, columns: Sequence[CheckedColumn]
) -> Iterator[Finding]:
    """Yield a finding for each column that `apply` would append and that the input has already."""
    pairs = {checked.position: checked.column for checked in columns}
    roles = {
        name: f"the missing indicator of {quote_text(pairs[position].name)}"
        for position, name in get_indicator_names(params, schema, pairs).items()
        if schema.find_key(name) is not None
    }
    norm_names = get_norm_column_names(params, params.norm_column)
    for column in pairs.values():
        if (name := norm_names.get(column.name)) and schema.index.find(name) is not None:
            roles[name] = "the norm column"
    for name, role in roles.items():
        yield Finding(name, "name-conflict", role, "an input column")
