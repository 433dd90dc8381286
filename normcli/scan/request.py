"""What a pass reads, and whether a file has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from normcli.array_types import Ints
from normcli.cell_rules import CellRules
from normcli.column_names import ColumnIndex
from normcli.column_types import ColumnType, TypeKind
from normcli.errors import DataError
from normcli.formats.schema import KeySource, ListItem, TableSchema
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.scan.row_filter import RowFilter


class ScanColumn(NamedTuple):
    position: int
    rules: CellRules


@dataclass(frozen=True)
class ScanRequest:
    """The projection of a pass. Positions are those of the data set's first file."""

    columns: Sequence[ScanColumn]  # read as numbers: the rows of `ScanBatch.values`, in this order
    lists: Sequence[ScanColumn] = ()  # read as flat values with offsets
    keys: Sequence[KeySource] = ()
    list_items: Mapping[int, ListItem] = field(default_factory=dict)  # of an expanded schema
    filters: Sequence[RowFilter] = ()  # a row must match all of them
    weights: ScanColumn | None = None  # rows of weight 0 are skipped
    fills_missing: bool = False  # whether a skipped row would leave missing cells unfilled
    matches_numeric_na: bool = True  # False for normalized input, where -999 is just a number
    requires_same_types: bool = True  # whether later files must match the first in kind of type

    def get_item_rows(self) -> dict[int, Ints]:
        """Return, for each unpacked list column, each item's index in `columns` or else -1."""
        item_rows = dict[int, Ints]()
        for row, column in enumerate(self.columns):
            if item := self.list_items.get(column.position):
                if item.list_position not in item_rows:
                    item_rows[item.list_position] = np.full(item.length, -1)
                item_rows[item.list_position][item.item_index] = row
        return item_rows


def align_columns(expected: TableSchema, actual: TableSchema) -> Sequence[int]:
    """Return the position in `actual` of each column of `expected`, which must be the same set."""
    names = expected.names
    if actual.names == names:
        return range(len(names))
    positions = ColumnIndex(actual.names, "").match(names, set(names))
    matched = set(positions.values())
    absent = [name for name in names if name not in positions]
    extra = [name for position, name in enumerate(actual.names) if position not in matched]
    if absent or extra:
        differences = " and ".join(
            f"{verb} {format_name_list(differing)}"
            for verb, differing in (("lacks", absent), ("adds", extra))
            if differing
        )
        raise DataError(
            f"{actual.label} does not have the columns of {expected.label}: it {differences}."
        )
    return [positions[name] for name in names]


def validate_types(
    request: ScanRequest, expected: TableSchema, actual: TableSchema, positions: Sequence[int]
) -> None:
    """`positions` is the result of `align_columns(expected, actual)`."""
    columns = [*request.columns, *request.lists, *filter(None, [request.weights])]
    requested = [p for p, _ in columns if p not in request.list_items] + [*request.get_item_rows()]
    requested += [int(each.source) for each in request.filters if each.reads_numbers]
    for position in requested if request.requires_same_types else ():
        if not _are_compatible(expected.types[position], actual.types[positions[position]]):
            name = expected.names[position]
            raise DataError(
                f"{actual.label}, column {quote_text(name)}: its type differs from that in "
                f"{expected.label}. Pass -x {shell_quote(name)} to exclude it."
            )


def _are_compatible(first: ColumnType, second: ColumnType) -> bool:
    """Numbers of any type can be mixed, but not with booleans, lists or anything else."""
    are_numbers = all(t.is_scalar and t.kind is not TypeKind.BOOLEAN for t in (first, second))
    return first.kind is second.kind or are_numbers
