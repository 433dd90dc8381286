"""Converts the pass-through columns of CSV batches to Arrow arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from normcli.array_types import Bytes, Floats, IntMatrix, Ints, Mask, Offsets
from normcli.errors import DataError
from normcli.formats.arrow.arrays import build_validity_buffer, from_numpy
from normcli.formats.base import NumericColumns
from normcli.formats.csv.batch import CsvBatch, NumberParser
from normcli.formats.csv.tokenizer import QUOTE, SPACE
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import allocate_padded
from normcli.messages import format_cell


def read_string_array(names: Sequence[str], batch: CsvBatch, position: int) -> pa.Array:
    """Return the column at `position`, unquoted. An empty cell is null unless it was quoted."""
    starts, ends = batch.field_index.get_spans(position)
    text = allocate_padded(int((ends - starts).sum()))
    offsets = np.zeros(batch.row_count + 1, np.int32)
    is_space_delimited = batch.delimiter == SPACE
    _unquote_fields(batch.data, starts, ends, is_space_delimited, text, offsets)
    buffers = [
        build_validity_buffer(starts == ends),
        pa.py_buffer(offsets),
        pa.py_buffer(text[: offsets[-1]]),
    ]
    array = pa.Array.from_buffers(pa.string(), batch.row_count, buffers)
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        cells = array.view(pa.binary()).to_pylist()
        row = next(row for row, cell in enumerate(cells) if cell and not _is_utf8(cell))
        cell = format_cell(batch.get_location(row), names[position], batch.get_text(row, position))
        raise DataError(
            f"{cell} is not UTF-8. Pass --encoding, such as --encoding cp1252."
        ) from None
    return array


def _is_utf8(cell: bytes) -> bool:
    return cell.decode(errors="ignore").encode() == cell


@kernel
def _unquote_fields(
    data: Bytes, starts: Ints, ends: Ints, is_space_delimited: int, text: Bytes, offsets: Offsets
) -> int:
    """Copy the unquoted fields to `text`, fill the Arrow `offsets` and return the byte count."""
    write_offset = 0
    for row in range(len(starts)):
        first, last = starts[row], ends[row]
        while first < last and data[first] <= SPACE:
            first += 1
        while first < last and data[last - 1] == SPACE:
            last -= 1
        is_quoted = last - first > 1 and data[first] == QUOTE and data[last - 1] == QUOTE
        read_offset, end = (
            (first + is_quoted, last - is_quoted)
            if is_quoted or is_space_delimited
            else (starts[row], ends[row])
        )
        while read_offset < end:
            text[np.uint64(write_offset)] = byte = data[np.uint64(read_offset)]
            write_offset += 1
            read_offset += (
                2 if byte == QUOTE and is_quoted and data[read_offset + 1] == QUOTE else 1
            )
        offsets[row + 1] = write_offset
    return write_offset


class ArrowConverter:
    """Converts the columns in `types`, which maps positions to inferred Arrow type names."""

    def __init__(
        self,
        names: Sequence[str],
        number_formats: IntMatrix,
        is_text_only: Mask,
        types: Mapping[int, str],
        na_tokens: Sequence[str],
    ) -> None:
        self._names, self._types = names, types
        self._numeric_positions = [
            position for position, type_name in types.items() if type_name != "string"
        ]
        numeric_columns = NumericColumns(
            self._numeric_positions, [na_tokens] * len(self._numeric_positions)
        )
        self._parser = NumberParser(numeric_columns, number_formats, is_text_only)
        self.schema = pa.schema(
            (name, pa.type_for_alias(types.get(position, "float64")))
            for position, name in enumerate(names)
        )

    def __call__(self, batch: CsvBatch) -> list[pa.Array]:
        columns = {
            position: read_string_array(self._names, batch, position)
            for position, type_name in self._types.items()
            if type_name == "string"
        }
        numbers = self._parser.parse_batch(batch).values if self._numeric_positions else ()
        for position, values in zip(self._numeric_positions, numbers, strict=True):
            if self._types[position] == "float64":
                columns[position] = from_numpy(values, np.isnan(values))
            else:
                columns[position] = self._build_integer_array(batch, position, values)
        return [columns[position] for position in self._types]

    def _build_integer_array(self, batch: CsvBatch, position: int, values: Floats) -> pa.Array:
        null_mask = np.isnan(values)
        if not (np.abs(values) >= 2**53).any():
            return from_numpy(np.where(null_mask, 0, values).astype(np.int64), null_mask)

        import pyarrow.compute as pc

        # float64 is inexact from 2^53 on, so parse the integers from the text.
        digits = pc.replace_substring_regex(
            read_string_array(self._names, batch, position), r"[^-0-9]", ""
        )
        buffers = [build_validity_buffer(null_mask), *digits.buffers()[1:]]
        return pa.Array.from_buffers(pa.string(), len(null_mask), buffers).cast(pa.int64())
