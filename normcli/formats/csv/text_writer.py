"""Writes CSV when the input bytes cannot be reused."""

from collections.abc import Buffer, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from normcli.array_types import Bytes, Ints
from normcli.errors import DataError
from normcli.formats.arrow.arrays import get_null_mask, view_values
from normcli.formats.base import Batch, StringView, TransformedBatch
from normcli.formats.csv.field_rewriter import FieldRewriter
from normcli.formats.csv.tokenizer import (
    LF,
    QUOTE,
    build_field_index,
    build_structural_index,
    quote_field,
)
from normcli.formats.schema import OutputSchema, TableSchema
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import PADDING_BYTES
from normcli.messages import quote_text
from normcli.storage.atomic_file import Sink


class _EncodedColumn(NamedTuple):
    """A column's output fields, as byte ranges of `text`."""

    text: Bytes
    starts: Ints
    lengths: Ints


class TextWriter:
    """Writes CSV from Parquet, or from CSV with another delimiter.

    The pass-through columns are joined into CSV text with a placeholder for each new number.
    `FieldRewriter` then processes it like any CSV batch, so that numbers are formatted identically
    in every output.
    """

    reads_all_columns = True

    def __init__(
        self,
        schema: TableSchema,
        string_view: StringView,
        output_schema: OutputSchema,
        decimal_separators: Sequence[int],
        delimiter: int,
        sink: Sink,
        column_order: Sequence[int],
    ) -> None:
        """`column_order` lists the positions in `schema` in output order."""
        if output_schema.list_columns:
            raise DataError(
                "CSV cannot hold the list column "
                f"{quote_text(output_schema.list_columns[0].name)}. Write Parquet."
            )
        self._string_view, self._delimiter, self._sink = string_view, delimiter, sink
        self._kept_positions = [p for p in column_order if p not in output_schema.dropped]
        self._output_index_by_position = {
            output.position: index
            for index, output in enumerate(output_schema.columns)
            if output.position is not None
        }
        new_positions: dict[int | None, int] = {
            p: new_position for new_position, p in enumerate(self._kept_positions)
        }
        outputs = [
            output._replace(position=new_positions.get(output.position))
            for output in output_schema.columns
        ]
        self._rewriter = FieldRewriter(
            OutputSchema(outputs), decimal_separators, delimiter, len(self._kept_positions)
        )

        names = [schema.names[position] for position in self._kept_positions]
        names += [output.name for output in outputs if output.position is None]
        # A single-column header has no delimiter, so the sniffer would detect any candidate in it.
        special_bytes = bytes([delimiter]) if len(names) > 1 else b",;|\t"
        header = (
            bytes([delimiter]).join(quote_field(name.encode(), special_bytes) for name in names)
            + b"\n"
        )
        sink.write(sink.compress(header if schema.has_header else b""))

    def encode(self, batch: Batch, transformed: TransformedBatch) -> Buffer:
        if not batch.row_count:
            return b""
        columns = [
            self._encode_column(batch, position, transformed) for position in self._kept_positions
        ]
        data, size = _join_columns(columns, self._delimiter)
        index, width = build_structural_index(data, size, self._delimiter), len(columns)
        field_index = build_field_index(
            data, index, size, self._delimiter, width, min_fields=width, max_fields=width
        )
        return self._sink.compress(
            self._rewriter.rewrite_batch(data, size, field_index, transformed)
        )

    def _encode_column(
        self, batch: Batch, position: int, transformed: TransformedBatch
    ) -> _EncodedColumn:
        output_index = self._output_index_by_position.get(position)
        if output_index is None or np.isnan(transformed.values[output_index]).any():
            return self._quote_strings(self._string_view(batch, position))
        # Every cell is replaced, so use the placeholder 0 and skip formatting the old values.
        zero = np.frombuffer(b"0", np.uint8)
        return _EncodedColumn(
            zero, np.zeros(batch.row_count, np.int64), np.ones(batch.row_count, np.int64)
        )

    def _quote_strings(self, strings: pa.Array) -> _EncodedColumn:
        import pyarrow.compute as pc

        strings = strings.cast(pa.large_string())
        needs_quotes = f'(?s)\\A(.*["\\r\\n\\x{self._delimiter:02x}].*|[ \\t]+)\\z'
        text = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
        if ((text <= QUOTE) | (text == self._delimiter)).any():
            escaped = pc.replace_substring(strings, '"', '""')
            strings = pc.replace_substring_regex(escaped, needs_quotes, r'"\1"')
            text = np.frombuffer(strings.buffers()[2], np.uint8)
        offsets = view_values(strings, np.int64, extra_count=1)
        return _EncodedColumn(
            text, offsets[:-1], np.where(get_null_mask(strings), 0, np.diff(offsets))
        )

    def write(self, encoded: Buffer) -> None:
        self._sink.write(encoded)

    def finish(self) -> None:
        pass


def _join_columns(columns: Sequence[_EncodedColumn], delimiter: int) -> tuple[Bytes, int]:
    """Return the rows as CSV lines in a padded buffer, and their size in bytes."""
    lengths = np.array([column.lengths for column in columns])
    # A row of empty cells would parse as a blank line, so it gets a pair of quotes.
    quote_bytes = 2 * ~lengths.any(axis=0)
    line_ends = np.cumsum(lengths.sum(axis=0) + len(columns) + quote_bytes)
    size = int(line_ends[-1])
    data = np.full(size + PADDING_BYTES, QUOTE, np.uint8)
    write_offsets = np.append(0, line_ends[:-1]) + quote_bytes
    terminators = [delimiter] * (len(columns) - 1) + [LF]
    for column, terminator in zip(columns, terminators, strict=True):
        _append_fields(column.text, column.starts, column.lengths, terminator, write_offsets, data)
    return data, size


@kernel
def _append_fields(
    text: Bytes, starts: Ints, lengths: Ints, terminator: int, write_offsets: Ints, out: Bytes
) -> int:
    """Append one field and `terminator` to each row, and advance `write_offsets`."""
    for row in range(len(starts)):
        write_offset = write_offsets[row]
        for step in range(lengths[row]):
            out[np.uint64(write_offset + step)] = text[np.uint64(starts[row] + step)]
        out[write_offset + lengths[row]] = terminator
        write_offsets[row] = write_offset + lengths[row] + 1
    return 0
