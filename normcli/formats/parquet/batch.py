"""A batch whose primitive numeric columns and group keys are decoded directly from pages."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from normcli.array_types import Floats, Mask, Matrix
from normcli.column_types import TypeKind
from normcli.errors import DataError
from normcli.formats import parse_stats as ps
from normcli.formats.arrow.arrays import NO_DECIMALS, from_numpy
from normcli.formats.arrow.reader import ArrowBatch
from normcli.formats.base import ListColumn, NumericBatch, StringColumn
from normcli.formats.parquet import list_pages, page_decoder
from normcli.formats.parquet.column_reader import PageBatchSlice
from normcli.formats.parquet.floats import NULL_BITS, decode_floats
from normcli.formats.parquet.keys import decode_keys
from normcli.formats.parquet.list_pages import ListSlices
from normcli.messages import quote_text


@dataclass
class ParquetBatch(ArrowBatch):
    """`arrays` holds only the remaining columns, which pyarrow has decoded."""

    reader: Any  # a `ParquetReader`; importing it would create an import cycle
    row_group_index: int
    start_row: int  # the batch's first row, relative to the row group
    numeric_slices: Sequence[PageBatchSlice]
    key_slices: Mapping[int, Sequence[PageBatchSlice]]  # by column position
    list_slices: Mapping[int, ListSlices]
    _null_masks: dict[int, Mask] = field(default_factory=dict)
    _original_values: Matrix | None = None

    def read_numbers(self) -> NumericBatch:
        numbers, decoders = super().read_numbers(), self.reader.layout.decoders
        with self.reader.translate_read_errors():
            decode_flags = decode_floats(self.numeric_slices, numbers.values).tolist()
        for index, (position, flags) in enumerate(
            zip(self.numeric_positions, decode_flags, strict=True)
        ):
            if position not in self.arrays:
                is_float = decoders[position][0] in (page_decoder.DOUBLE, page_decoder.FLOAT)
                integer_flags = NO_DECIMALS | ps.EXCEEDS_FLOAT64 * flags[page_decoder.IS_ROUNDED]
                numbers.parse_stats[index, ps.FLAGS] = ps.FLOATING if is_float else integer_flags
                if flags[page_decoder.HAS_NULLS]:
                    self._null_masks[position] = numbers.values[index].view(np.int64) == NULL_BITS
        return numbers

    def get_null_mask(self, position: int) -> Mask | None:
        return (
            super().get_null_mask(position)
            if position in self.arrays
            else self._null_masks.get(position)
        )

    def get_array(self, position: int) -> pa.Array:
        if position in self.arrays:
            return self.arrays[position]
        if position in self.list_slices:
            return self._read_again(position)
        dtype = self.reader.types[position].name
        return from_numpy(
            self._get_original_values(position).astype(dtype), self._null_masks.get(position)
        )

    def _get_original_values(self, position: int) -> Floats:
        # The caller of `read_numbers` may have overwritten its result.
        if self._original_values is None:
            self._original_values = self.read_numbers().values
        return self._original_values[self.numeric_positions.index(position)]

    def read_lists(self, position: int) -> ListColumn:
        if lists := self.list_slices.get(position):
            values = np.empty(self.row_count * lists.length)
            with self.reader.translate_read_errors():
                status = lists.decode(values)
            if status == list_pages.RAGGED:  # although their mean length is right
                raise DataError(
                    f"{self.reader.label}, column {quote_text(self.reader.names[position])}: not "
                    f"every list has {lists.length} items. Lists of differing lengths need a fit "
                    "with --shared, which pools their positions."
                )
            if status == list_pages.DECODED:
                offsets = np.arange(0, len(values) + 1, lists.length)
                no_nulls = np.zeros(self.row_count, bool), np.zeros(len(values), bool)
                return ListColumn(values, offsets, *no_nulls, ps.FLOATING)
        return super().read_lists(position)

    def read_strings(self, position: int) -> StringColumn:
        if position not in self.key_slices:
            return super().read_strings(position)
        with self.reader.translate_read_errors():
            return decode_keys(
                self.key_slices[position],
                self.row_count,
                self.reader.layout.physical_types[position],
            )

    def get_text(self, row: int, position: int) -> str:
        is_integer = (
            position not in self.arrays and self.reader.types[position].kind is TypeKind.INTEGER
        )
        if not is_integer or not abs(self._get_original_values(position)[row]) >= 2**53:
            return super().get_text(row, position)
        return str(self._read_again(position)[row].as_py())  # float64 has rounded the integer

    def _read_again(self, position: int) -> pa.Array:
        """Decode this batch's rows of a column with pyarrow, from the start of the row group."""
        with self.reader.translate_read_errors():
            arrow_reader = self.reader.file.create_arrow_reader()
            leaf_indices = self.reader.get_leaf_indices([position])
            batches = arrow_reader.iter_batches(
                self.row_count, [self.row_group_index], leaf_indices
            )
            batch_index, row = divmod(self.start_row, self.row_count)
            arrays = [
                each.column(0) for each in itertools.islice(batches, batch_index, batch_index + 2)
            ]
            return pa.concat_arrays(arrays).slice(row, self.row_count)
