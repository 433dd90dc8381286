"""Binds `--where` and `--weights` to the columns of a table."""

import math
from collections.abc import Sequence

from normcli.cell_rules import CellRules
from normcli.column_names import ColumnIndex
from normcli.column_types import UNTYPED
from normcli.conditions import Condition
from normcli.errors import UsageError
from normcli.formats.schema import KeySource, TableSchema
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.scan.request import ScanColumn
from normcli.scan.row_filter import RowFilter


def bind_condition(
    condition: Condition, schema: TableSchema, rules: Sequence[CellRules]
) -> RowFilter:
    """`rules` has an entry per position."""
    source = _find_source(schema, condition.column, "--where")
    if isinstance(source, str):
        return RowFilter(condition, source, CellRules(), UNTYPED)
    column_type, flag = schema.types[source], f"--where {shell_quote(str(condition))}"
    if column_type.is_list:
        raise UsageError(f"{flag} cannot compare lists. Name a column of single values.")
    if column_type.is_numeric and condition.value and math.isnan(condition.number):
        raise UsageError(
            f"{flag} compares a column of type {column_type.name} with text. Give a number."
        )
    return RowFilter(condition, source, rules[source], column_type)


def bind_weights(name: str, schema: TableSchema, rules: Sequence[CellRules]) -> ScanColumn:
    source = _find_source(schema, name, "--weights")
    if isinstance(source, str) or not schema.types[source].is_scalar:
        raise UsageError(f"--weights {quote_text(name)} is not a column of numbers.")
    return ScanColumn(source, rules[source])


def _find_source(schema: TableSchema, name: str, flag: str) -> KeySource:
    if (source := schema.find_key(name)) is None:
        index = ColumnIndex([*schema.names, *schema.partition_keys], schema.index.where)
        hint = (
            index.suggest_names(name).strip() or f"There are {format_name_list(index.names, 12)}."
        )
        raise UsageError(f"{flag} {quote_text(name)} matches no column {index.where}. {hint}")
    return source
