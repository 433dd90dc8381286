"""Replaces, appends and drops fields, and copies all other bytes of a batch unchanged."""

from collections.abc import Sequence

import numpy as np

from normcli.array_types import Bytes, IntMatrix, Ints, Mask, OffsetMatrix, Offsets
from normcli.formats.base import TransformedBatch
from normcli.formats.csv.numbers.formatter import (
    NEEDS_SLOW_PATH,
    NUMBER_BUFFER_BYTES,
    TILE_SIZE,
    WORK_SIZE,
    format_digits,
    write_fixed_point,
    write_number,
)
from normcli.formats.csv.numbers.shortest_digits import (
    EMPTY,
    EMPTY_QUOTES,
    FORMAT_CODE,
    KEEP,
    compute_shortest_digits,
)
from normcli.formats.csv.tokenizer import QUOTE, SPACE, FieldIndex, trim_field
from normcli.formats.schema import OutputSchema
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import allocate_padded, copy_16_bytes, copy_32_bytes, unlikely

_REPLACE, _APPEND, _DROP = range(3)
# The fields of an action.
_POSITION, _ACTION_TYPE, _OUTPUT_INDEX, _SEPARATOR, _MIN_DECIMALS, _MIN_POINT_POSITION = range(6)
U = np.uint64


class FieldRewriter:
    """Applies one `OutputSchema` to each batch of a file."""

    def __init__(
        self,
        output_schema: OutputSchema,
        decimal_separators: Sequence[int],
        delimiter: int,
        width: int,
    ) -> None:
        """`decimal_separators` has a byte value for each column of `output_schema`."""
        actions = [
            (
                width - 1 if output.position is None else output.position,
                _APPEND if output.position is None else _REPLACE,
                index,
                separator,
                output.min_decimals,
                min(-3, 1 - output.max_decimals),
            )
            for index, (output, separator) in enumerate(
                zip(output_schema.columns, decimal_separators, strict=True)
            )
        ]
        actions += [(position, _DROP, 0, 0, 0, 0) for position in output_schema.dropped]
        self._actions = np.array(sorted(actions), np.int64).reshape(-1, 6).T.copy()
        self._max_row_growth = sum(
            40 + min_decimals - min_point_position
            for *_, min_decimals, min_point_position in actions
        )
        # The number of rows whose buffers fit in the CPU cache.
        self._tile_size = TILE_SIZE if len(actions) < 128 else 32
        self._delimiter = delimiter
        self._width, self._dropped_positions = width, list(output_schema.dropped)
        self._replaced_positions = [
            output.position for output in output_schema.columns if output.position is not None
        ]

    def rewrite_batch(
        self, data: Bytes, size: int, field_index: FieldIndex, transformed: TransformedBatch
    ) -> Bytes:
        digits = compute_shortest_digits(transformed.values)
        if transformed.na_mask is not None:
            format_codes = digits[FORMAT_CODE, : transformed.values.size].reshape(
                transformed.values.shape
            )
            # In space-delimited text, an empty cell would disappear without quotes.
            format_codes[transformed.na_mask] = EMPTY_QUOTES if self._delimiter == SPACE else EMPTY
            rows = self._find_emptied_rows(field_index, transformed.na_mask)
            format_codes[transformed.na_mask[:, rows].argmax(axis=0), rows] = EMPTY_QUOTES
        out = allocate_padded(size + len(field_index.row_starts) * self._max_row_growth)
        number_buffers = allocate_padded(
            NUMBER_BUFFER_BYTES
            * min(self._tile_size, len(field_index.row_starts))
            * len(self._actions[_ACTION_TYPE])
        )
        rewrite_args = (digits, self._actions, self._delimiter, self._tile_size)
        work = np.empty(WORK_SIZE, np.uint8)
        return out[
            : rewrite_fields(
                data,
                size,
                field_index.field_offsets,
                field_index.row_starts,
                *rewrite_args,
                work,
                number_buffers,
                out,
            )
        ]

    def _find_emptied_rows(self, field_index: FieldIndex, na_mask: Mask) -> Ints:
        """Return the rows that `na_mask` would reduce to delimiters, which parse as blank lines."""
        rows = np.flatnonzero(na_mask.any(axis=0))
        field_offsets = field_index.field_offsets[
            field_index.row_starts[rows, None] + np.arange(self._width + 1)
        ]
        is_filled = np.diff(field_offsets) > 1
        is_filled[:, self._replaced_positions] &= ~na_mask[: len(self._replaced_positions), rows].T
        is_filled[:, self._dropped_positions] = False
        return rows[~is_filled.any(axis=1)]


@kernel
def rewrite_fields(
    data: Bytes,
    size: int,
    field_offsets: Offsets,
    row_starts: Offsets,
    digits: OffsetMatrix,
    actions: IntMatrix,
    delimiter: int,
    tile_size: int,
    work: Bytes,
    number_buffers: Bytes,
    out: Bytes,
) -> int:
    """Write `data[:size]` to `out` with `actions` applied. Return the number of bytes written.

    `actions` has the shape (action fields, actions) and is sorted by position.
    """
    read_offset = write_offset = 0
    positions, row_count = actions[_POSITION], len(row_starts)
    for start_row in range(0, row_count, tile_size):
        tile_rows = min(tile_size, row_count - start_row)
        for index in range(len(positions)):
            separator = actions[_SEPARATOR, index]
            needs_slow_path = (actions[_ACTION_TYPE, index] != _REPLACE) | (separator == delimiter)
            options = (
                separator,
                actions[_MIN_DECIMALS, index],
                actions[_MIN_POINT_POSITION, index],
                needs_slow_path,
            )
            column_buffers = number_buffers[NUMBER_BUFFER_BYTES * tile_rows * index :]
            format_digits(
                digits,
                actions[_OUTPUT_INDEX, index] * row_count + start_row,
                tile_rows,
                options,
                work,
                column_buffers,
            )
        for row in range(start_row, start_row + tile_rows):
            first_field = row_starts[U(row)]
            buffer_offset = NUMBER_BUFFER_BYTES * (row - start_row - tile_rows)
            for index in range(len(positions)):
                field = U(first_field + positions[index])
                buffer_offset = buffer_offset + NUMBER_BUFFER_BYTES * tile_rows
                start, end = field_offsets[field] + 1, field_offsets[field + U(1)] + 0
                if not unlikely(
                    number_buffers[U(buffer_offset + NEEDS_SLOW_PATH)] != 0
                    or data[U(start)] <= QUOTE
                    or data[U(max(end - 1, 0))] <= QUOTE
                ):
                    write_offset = write_fixed_point(
                        out,
                        _copy_range(out, write_offset, data, read_offset, start),
                        number_buffers,
                        buffer_offset,
                    )
                    read_offset = end
                    continue
                action_type = actions[_ACTION_TYPE, index]
                separator = actions[_SEPARATOR, index]
                adds_quotes = False
                format_code = (
                    digits[FORMAT_CODE, U(actions[_OUTPUT_INDEX, index] * row_count + row)] + 0
                )
                # Also drop the preceding delimiter, or the next if that one is already consumed.
                if action_type == _DROP:
                    drops_previous = positions[index] > 0 and start > read_offset
                    start = start - drops_previous
                    end = end + (not drops_previous)
                    format_code = KEEP
                elif action_type == _APPEND:
                    start = end = max(end, read_offset)
                    adds_quotes = separator == delimiter
                elif format_code == KEEP:
                    continue
                else:
                    start, end, is_quoted = trim_field(data, start, end)
                    needs_quotes = (
                        separator == delimiter
                        if format_code < KEEP
                        else format_code == EMPTY_QUOTES
                    )
                    adds_quotes = needs_quotes and not is_quoted
                write_offset = _copy_range(out, write_offset, data, read_offset, start)
                read_offset = end
                if action_type == _APPEND:
                    out[U(write_offset)], write_offset = delimiter, write_offset + 1
                if adds_quotes:
                    out[U(write_offset)], write_offset = QUOTE, write_offset + 1
                if format_code < KEEP:
                    write_offset = write_number(
                        out, write_offset, number_buffers, buffer_offset, format_code
                    )
                if adds_quotes:
                    out[U(write_offset)], write_offset = QUOTE, write_offset + 1
    return _copy_range(out, write_offset, data, read_offset, size)


@inline_function
def _copy_range(out: Bytes, write_offset: int, data: Bytes, start: int, end: int) -> int:
    """Copy `data[start:end]` and return the new `write_offset`. May write into the padding."""
    copy_16_bytes(out, write_offset, data, start)
    copied_count = 16
    while copied_count < end - start:
        copy_32_bytes(out, write_offset + copied_count, data, start + copied_count)
        copied_count += 32
    return write_offset + end - start
