"""The base reader and batch for Arrow data: Parquet files and in-memory tables."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from normcli.array_types import IntMatrix, Ints, Mask
from normcli.errors import DataError
from normcli.formats import batch_size
from normcli.formats import parse_stats as ps
from normcli.formats.arrow.arrays import (
    flatten_lists,
    format_strings,
    get_null_mask,
    read_floats,
    to_list_column,
    to_string_column,
)
from normcli.formats.arrow.schema import ArrowSchemaInfo
from normcli.formats.base import (
    ArrowView,
    BatchLoader,
    ListColumn,
    NumericBatch,
    NumericColumns,
    StringColumn,
    StringView,
)
from normcli.formats.schema import FragmentSchema, TableSchema
from normcli.messages import quote_text

SAMPLE_ROWS = 1024  # of a string column


class ArrowProjection(NamedTuple):
    """The columns that a pass reads, and the subsets that it reads only as numbers or as keys."""

    positions: list[int]
    numeric_positions: Sequence[int]
    key_positions: Sequence[int]  # read as strings, unless they are lists
    list_lengths: Mapping[int, int] = {}  # see `NumericColumns`


@dataclass
class ArrowBatch:
    reader: ArrowReader
    numeric_positions: Sequence[int]
    first_row: int
    row_count: int
    arrays: Mapping[int, pa.Array]  # by column position

    @property
    def size(self) -> int:
        return self.row_count

    def get_array(self, position: int) -> pa.Array:
        return self.arrays[position]

    def get_null_mask(self, position: int) -> Mask | None:
        """Return a numeric column's null mask, or None if it has no nulls.

        Call this only after `read_numbers`.
        """
        return get_null_mask(self.arrays[position]) if self.arrays[position].null_count else None

    def read_numbers(self) -> NumericBatch:
        values = np.empty((len(self.numeric_positions), self.row_count))
        parse_stats = ps.create_empty(len(self.numeric_positions))
        for index, position in enumerate(self.numeric_positions):
            if position in self.arrays:
                parse_stats[index, ps.FLAGS] = read_floats(self.arrays[position], values[index])
        return NumericBatch(values, parse_stats)

    def compute_parse_stats(self, columns: Sequence[int], rows: Ints) -> IntMatrix:
        raise TypeError("a typed column has no invalid cells to count")

    def read_lists(self, position: int) -> ListColumn:
        return to_list_column(self.get_array(position))

    def read_strings(self, position: int) -> StringColumn:
        with self._translate_format_errors(position) as array:
            return to_string_column(array)

    def format_column(self, position: int, time_zone: str | None = None) -> pa.Array:
        """`time_zone` is that of a timestamp column whose Arrow type lacks it."""
        with self._translate_format_errors(position) as array:
            if time_zone:
                array = array.view(pa.timestamp(array.type.unit, time_zone))
            return format_strings(array)

    @contextlib.contextmanager
    def _translate_format_errors(self, position: int) -> Iterator[pa.Array]:
        """Yield the column, and convert a failure to format it as text to `DataError`."""
        array = self.get_array(position)
        try:
            yield array
        except pa.ArrowException as error:
            name = quote_text(self.reader.names[position])
            raise DataError(
                f"{self.reader.label}, column {name}: values of type {array.type} cannot be "
                "written as text, as CSV output and group keys need."
            ) from error

    def get_text(self, row: int, position: int) -> str:
        return str(self.get_array(position)[row].as_py())

    def get_location(self, row: int) -> str:
        return f"{self.reader.label} row {self.first_row + row + 1}"


class ArrowReader:
    """A `TableReader` for typed tables. A subclass supplies the batches, in `iter_batches`."""

    format_name: str
    has_header = True

    def __init__(self, label: str, schema_info: ArrowSchemaInfo, row_count: int) -> None:
        (
            self.arrow_schema,
            self.names,
            self.types,
            self.index_positions,
            self._class_label_positions,
        ) = schema_info
        self.label = label
        self.size: int | None = row_count

    @functools.cached_property
    def schema(self) -> TableSchema:
        return TableSchema(
            self.label,
            self.names,
            self.types,
            self.has_header,
            index_positions=self.index_positions,
            class_label_positions=self._class_label_positions,
        )

    def get_template(self) -> object:
        return None

    def get_decimal_separator(self, position: int) -> str | None:
        return None

    def get_prefix_stats(self) -> IntMatrix:
        return ps.create_empty(len(self.names))

    def sample_strings(self, positions: Sequence[int]) -> dict[int, list[str]]:
        arrays = self.read_head(list(positions), SAMPLE_ROWS) if positions else {}
        samples = {}
        for position, array in arrays.items():
            distinct = dict.fromkeys(filter(None, array.slice(0, SAMPLE_ROWS).to_pylist()))
            samples[position] = [text.strip() for text in distinct if text.strip()]
        return samples

    def find_list_length(self, position: int) -> int | None:
        for batch in self.iter_batches(ArrowProjection([position], [], []), SAMPLE_ROWS):
            array = batch.get_array(position)
            lengths = flatten_lists(array)[1] * ~get_null_mask(array)
            if lengths.any():
                return int(lengths[lengths.nonzero()[0][0]])
        return None

    def get_fragment_schema(self, positions: Sequence[int]) -> FragmentSchema:
        foreign_types = (None,) * len(self.names)
        return FragmentSchema(
            self.label, positions, self.names, self.arrow_schema, foreign_types, True
        )

    def open_string_view(self, key_positions: Sequence[int]) -> StringView:
        return lambda batch, position: cast(ArrowBatch, batch).format_column(position)

    def open_arrow_view(self, types: Mapping[int, str], na_tokens: Sequence[str]) -> ArrowView:
        return ArrowView(
            self.arrow_schema, lambda batch: list(map(cast(ArrowBatch, batch).get_array, types))
        )

    def iter_batches(self, projection: ArrowProjection, batch_rows: int) -> Iterator[ArrowBatch]:
        """Yield the projected columns in batches of about `batch_rows` rows."""
        raise NotImplementedError

    def read_head(self, positions: list[int], row_count: int) -> Mapping[int, pa.Array]:
        """Return about the first `row_count` rows of the columns at `positions`."""
        batch = next(self.iter_batches(ArrowProjection(positions, [], []), row_count), None)
        return batch.arrays if batch else {}

    def estimate_cells_per_row(self, positions: list[int]) -> float:
        """Return the approximate decoded size of a row, in units of one float64."""
        return len(positions)

    def read_batches(
        self, numeric_columns: NumericColumns, other_positions: Sequence[int] | None
    ) -> Iterator[BatchLoader]:
        if other_positions is None:
            projection = ArrowProjection(
                list(range(len(self.names))), numeric_columns.positions, []
            )
        else:
            projection = ArrowProjection(
                sorted({*numeric_columns.positions, *other_positions}) or [0],
                numeric_columns.positions,
                other_positions,
                numeric_columns.list_lengths,
            )
        batch_rows = batch_size.get_typed_batch_rows(
            len(projection.positions),
            self.estimate_cells_per_row(projection.positions),
            # Lists are transposed twice, which is faster if the batch fits in the CPU cache.
            other_positions is None or bool(numeric_columns.list_lengths),
        )
        return map(_wrap_in_loader, self.iter_batches(projection, batch_rows))


def _wrap_in_loader(batch: ArrowBatch) -> BatchLoader:
    return lambda: batch
