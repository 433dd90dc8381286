"""Describes the columns of an input table, and how an output table differs from it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from normcli.column_names import ColumnIndex, get_item_names
from normcli.column_types import MAX_COLUMNS, UNTYPED, ColumnType
from normcli.errors import DataError
from normcli.messages import quote_text

if TYPE_CHECKING:
    import pyarrow as pa

type KeySource = int | str  # of a group key: a column's position, or a Hive partition's name


class ListItem(NamedTuple):
    """One position of a list column, which is treated as a column."""

    name: str
    list_position: int
    item_index: int
    length: int


@dataclass(frozen=True, eq=False)
class TableSchema:
    label: str  # names the table in messages
    names: list[str]
    types: list[ColumnType]
    has_header: bool = True
    delimiter: str | None = None  # None for a typed table
    index_positions: frozenset[int] = frozenset()  # columns that are declared as row labels
    class_label_positions: frozenset[int] = frozenset()  # columns that are declared as classes
    partition_keys: Sequence[str] = ()
    list_items: Mapping[int, ListItem] = field(default_factory=dict)  # see `expand_lists`

    @property
    def is_typed(self) -> bool:
        return self.delimiter is None

    @functools.cached_property
    def index(self) -> ColumnIndex:
        return ColumnIndex(self.names, f"in {self.label}", self.list_lengths)

    @property
    def list_lengths(self) -> dict[str, int]:
        """The length of each expanded list column, by name."""
        return {self.names[item.list_position]: item.length for item in self.list_items.values()}

    def expand_lists(self, lengths: Mapping[int, int]) -> TableSchema:
        """Append a column `NAME[i]` for each item of the list columns at the keys of `lengths`."""
        if not lengths:
            return self
        if len(self.names) + sum(lengths.values()) > MAX_COLUMNS:
            raise DataError(
                f"{self.label} has more than {MAX_COLUMNS:,} columns and list positions, which is "
                "the limit. Pass --shared to pool the positions."
            )
        items = [
            ListItem(name, position, index, length)
            for position, length in sorted(lengths.items())
            for index, name in enumerate(get_item_names(self.names[position], length))
        ]
        for name in sorted(set(self.names).intersection(item.name for item in items)):
            raise DataError(
                f"{self.label} has a column {quote_text(name)}, which is also the name of a list "
                "position. Rename the column."
            )
        types = [self.types[item.list_position].item_type or UNTYPED for item in items]
        return replace(
            self,
            names=[*self.names, *(item.name for item in items)],
            types=[*self.types, *types],
            list_items=dict(enumerate(items, len(self.names))),
        )

    def find_key(self, name: str) -> KeySource | None:
        """Return the column or else the partition that supplies the group key `name`."""
        if (position := self.index.find(name)) is not None:
            return position
        partition = ColumnIndex(self.partition_keys, "").find(name)
        return None if partition is None else self.partition_keys[partition]


@dataclass(frozen=True)
class FragmentSchema:
    """The stored schema of one input file. Files with equal ones have equal output schemas."""

    label: str = field(compare=False)
    positions: Sequence[int] = field(compare=False)  # of each column of the first file
    names: list[str]
    schema: pa.Schema | None = None  # None for an untyped file
    foreign_types: tuple[str | None, ...] = ()  # per column: a type that can only be copied
    has_arrow_schema: bool = field(default=False, compare=False)


@dataclass(frozen=True, eq=False)
class UnifiedSchema:
    """The schema of all files in an output directory, in the first file's column order."""

    schema: pa.Schema
    has_arrow_schema: bool  # whether the files' metadata stores it


class OutputColumn(NamedTuple):
    """A column that receives new numbers."""

    name: str
    position: int | None  # None appends it
    dtype: str | None = None  # None is float64, except that float32 stays float32
    min_decimals: int = 1
    max_decimals: int = 0  # numbers down to this many places are written without an exponent
    is_filled: bool = False  # whether its missing cells receive numbers too


@dataclass(frozen=True, eq=False)
class OutputSchema:
    """How the output table differs from the input table. Positions are the input's."""

    columns: Sequence[OutputColumn]
    list_columns: Sequence[OutputColumn] = ()
    dropped: Sequence[int] = ()
    keys: Sequence[int] = ()  # group keys, whose text must survive a change of format
    may_add_nulls: bool = (
        False  # whether NA tokens or missing indicators can turn values into nulls
    )

    def get_passthrough_positions(self, column_count: int) -> list[int]:
        changed = {column.position for column in [*self.columns, *self.list_columns]}
        return [p for p in range(column_count) if p not in changed and p not in self.dropped]
