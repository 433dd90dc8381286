"""What a pass receives for each batch: the requested columns of the rows that match its filters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Mask, Matrix
from normcli.column_types import ColumnType
from normcli.formats import parse_stats as ps
from normcli.formats.base import Batch, ListColumn
from normcli.formats.schema import ListItem, TableSchema
from normcli.messages import format_cell


class Cell(NamedTuple):
    """One cell, for a message."""

    location: str
    name: str
    text: str

    def __str__(self) -> str:
        return format_cell(*self)


class FileColumns(NamedTuple):
    """Where one file has the columns of the data set's first file."""

    schema: TableSchema
    positions: Sequence[int]  # by position in the first file
    has_first_schema: bool
    list_items: Mapping[int, ListItem]  # the columns that are positions of a list

    def get_type(self, position: int) -> ColumnType:
        """Return the type of a column's values, which for a list is that of its items."""
        item = self.list_items.get(position)
        column_type = self.schema.types[self.positions[item.list_position if item else position]]
        return column_type.item_type or column_type


class ScanBatch(NamedTuple):
    """Methods take the first file's positions, and rows as they are numbered in `values`."""

    file: FileColumns
    reader_batch: Batch  # the format's own batch, for a writer
    values: Matrix  # (requested columns, rows); NaN is missing or not a number; may be overwritten
    parse_stats: IntMatrix  # a row per requested column; see `normcli.formats.parse_stats`
    na_mask: Mask | None  # the cells that a numeric NA token matched
    lists: Mapping[int, ListColumn]  # by position, with all the rows of `reader_batch`
    group_ids: Ints | None = None
    weights: Floats | None = None
    batch_rows: Ints | None = (
        None  # each row's index in `reader_batch`, unless all rows are present
    )

    @property
    def row_count(self) -> int:
        return self.values.shape[1]

    def flatten_list(self, position: int) -> ScanBatch:
        """Return a batch with one column, and a row for each item of a list column."""
        column, parse_stats = self.lists[position], ps.create_empty(1)
        parse_stats[0, ps.FLAGS] = column.flags
        rows = np.arange(self.row_count) if self.batch_rows is None else self.batch_rows
        lengths, values = column.lengths[rows], column.values
        if self.batch_rows is not None:
            values = values[
                np.repeat(np.bincount(rows, None, len(column.is_null)) > 0, column.lengths)
            ]
        return ScanBatch(
            self.file,
            self.reader_batch,
            values[None],
            parse_stats,
            None,
            {},
            None if self.group_ids is None else self.group_ids.repeat(lengths),
            None if self.weights is None else self.weights.repeat(lengths),
            rows.repeat(lengths),
        )

    def get_location(self, row: int) -> str:
        return self.reader_batch.get_location(self._get_batch_row(row))

    def get_text(self, row: int, position: int) -> str:
        batch_row = self._get_batch_row(row)
        if item := self.file.list_items.get(position):
            items = self.reader_batch.get_text(batch_row, self.file.positions[item.list_position])
            return items.strip("[]").split(", ")[item.item_index] if "[" in items else ""
        return self.reader_batch.get_text(batch_row, self.file.positions[position])

    def get_cell(self, row: int, position: int, value: float | None = None) -> Cell:
        """Describe a cell. In a list, `value` is the item meant. Counting the lines is slow."""
        if item := self.file.list_items.get(position):
            return Cell(self.get_location(row), item.name, self.get_text(row, position))
        schema, file_position = self.file.schema, self.file.positions[position]
        is_item = value is not None and schema.types[file_position].is_list
        text = repr(value) if is_item else self.get_text(row, position)
        return Cell(self.get_location(row), schema.names[file_position], text)

    def _get_batch_row(self, row: int) -> int:
        return row if self.batch_rows is None else int(self.batch_rows[row])
