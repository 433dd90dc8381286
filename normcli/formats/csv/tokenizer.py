"""Tokenizes CSV in two stages, with a simdjson-style structural index.

`build_structural_index` must process a file sequentially, because the quote state depends on all
preceding bytes, so it does little more than compare bytes. `build_field_index` does the rest, on
any thread.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Bitmap, Bytes, Ints, Offsets
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import (
    PADDING_BYTES,
    count_leading_zeros,
    count_trailing_zeros,
    match_bytes,
    popcount,
    prefetch,
)

TAB, LF, CR, SPACE, QUOTE = b'\t\n\r "'
NO_BITS, ONE, ALL_BITS = np.uint64(0), np.uint64(1), ~np.uint64(0)
_LINE_COUNT, _OPEN_QUOTE, _HAS_RUNAWAY_QUOTE = range(3)


class StructuralIndex(NamedTuple):
    """Bitmaps with one bit per byte, set for delimiters and line breaks outside quotes."""

    field_boundaries: Bitmap  # delimiters and line breaks
    line_breaks: Bitmap
    field_count: int  # the number of set bits in `field_boundaries`
    line_count: int  # line terminators, including those inside quotes
    open_quote_offset: int  # the offset of an opening quote that is not closed, or -1
    has_runaway_quote: bool  # whether that quote is malformed regardless of further input

    def find_line_start(self, offset: int) -> int:
        """Return the offset after the last line break before `offset`, or 0."""
        word_index = offset // 64
        bits = int(self.line_breaks[word_index]) & ((1 << offset % 64) - 1)
        while not bits and word_index:
            word_index -= 1
            bits = int(self.line_breaks[word_index])
        return 64 * word_index + bits.bit_length()

    def find_line_end(self, offset: int) -> int:
        """Return the offset of the first line break at or after `offset`."""
        word_index = offset // 64
        bits = int(self.line_breaks[word_index]) >> offset % 64 << offset % 64
        while not bits:
            word_index += 1
            bits = int(self.line_breaks[word_index])
        return 64 * word_index + (bits & -bits).bit_length() - 1


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def quote_field(text: bytes, delimiters: bytes) -> bytes:
    """Quote `text` if it contains a quote, a line break or any of `delimiters`."""
    special_bytes = {*delimiters, QUOTE, CR, LF}.intersection(text)
    return b'"' + text.replace(b'"', b'""') + b'"' if special_bytes else text


def unquote_field(cell: bytes) -> bytes:
    """Remove the enclosing quotes of `cell`, if any, and unescape doubled quotes."""
    inner = cell.strip(b" ")
    if len(inner) > 1 and inner[0] == inner[-1] == QUOTE:
        return inner[1:-1].replace(b'""', b'"')
    return cell


def build_structural_index(data: Bytes, size: int, delimiter: int) -> StructuralIndex:
    """Index `data[:size]`, which must start at a row boundary.

    Writes a line feed to `data[size]` as a sentinel that terminates the last row.
    """
    data[size], data[size + 1 : size + PADDING_BYTES] = LF, 0
    field_boundaries, line_breaks = np.empty((2, size // 64 + 1), np.uint64)
    results = np.zeros(3, np.int64)
    field_count = _scan_structure(data, size, delimiter, field_boundaries, line_breaks, results)
    line_count, open_quote_offset, has_runaway_quote = results.tolist()
    return StructuralIndex(
        field_boundaries,
        line_breaks,
        field_count,
        line_count,
        open_quote_offset,
        bool(has_runaway_quote),
    )


@kernel
def _scan_structure(
    data: Bytes,
    size: int,
    delimiter: int,
    field_boundaries: Bitmap,
    line_breaks: Bitmap,
    results: Ints,
) -> int:
    """Fill both bitmaps and `results`, 64 bytes at a time. Return the number of separators."""
    field_count, line_count, in_quotes, open_offset, close_offset = 0, 0, NO_BITS, -1, -2
    results[_OPEN_QUOTE] = -1
    cr_carry, whitespace_carry = NO_BITS, ONE
    for word_index in range(len(field_boundaries)):
        base = 64 * word_index
        quoted_mask = in_quotes
        quotes = match_bytes(data, base, QUOTE)
        cr_mask, lf_mask = match_bytes(data, base, CR), match_bytes(data, base, LF)
        delimiters = match_bytes(data, base, delimiter)
        # After the first quote, always take this branch: a test per word would mispredict.
        if quotes or open_offset >= 0:
            # Fast path: if every quote is at a field boundary or doubled, each toggles the state.
            parity = _prefix_xor(quotes) ^ in_quotes
            boundaries = delimiters | cr_mask | lf_mask | quotes
            opening, closing = quotes & parity, quotes & ~parity
            if not (opening & ~(boundaries << ONE) | closing & ~(boundaries >> ONE)):
                opening &= ~(quotes << ONE)
                open_offset = base + 63 - count_leading_zeros(opening) if opening else open_offset
                quotes = NO_BITS
                quoted_mask = parity
                in_quotes = NO_BITS - (parity >> np.uint64(63))
        while quotes:
            bit = count_trailing_zeros(quotes)
            quotes &= quotes - ONE
            offset = base + bit
            if in_quotes:
                close_offset = offset
                next_byte = data[offset + 1]
                if (
                    next_byte > QUOTE
                    and next_byte != delimiter
                    and results[_HAS_RUNAWAY_QUOTE] == 0
                ):
                    # A multi-line field that closes in mid-word has consumed other rows.
                    for scan_offset in range(open_offset, offset):
                        if data[scan_offset] == LF or data[scan_offset] == CR:
                            results[_OPEN_QUOTE], results[_HAS_RUNAWAY_QUOTE] = open_offset, 1
            elif offset != close_offset + 1:  # otherwise it is the second of a doubled quote
                scan_offset = offset - 1
                while scan_offset >= 0 and data[scan_offset] == SPACE and delimiter != SPACE:
                    scan_offset -= 1
                previous_byte = data[scan_offset] if scan_offset >= 0 else LF
                previous_byte = (
                    SPACE if previous_byte == TAB and delimiter == SPACE else previous_byte
                )
                if previous_byte != delimiter and previous_byte != LF and previous_byte != CR:
                    continue  # a stray quote, as in 5'10"
                open_offset = offset
            in_quotes = ~in_quotes
            quoted_mask ^= ALL_BITS << np.uint64(bit)
        # Consecutive whitespace is one delimiter, and leading whitespace is none.
        if delimiter == SPACE:
            delimiters |= match_bytes(data, base, TAB)
            whitespace = delimiters | cr_mask | lf_mask
            delimiters &= ~(whitespace << ONE | whitespace_carry)
            whitespace_carry = whitespace >> np.uint64(63)
        line_count += popcount(cr_mask | lf_mask & ~(cr_mask << ONE | cr_carry))
        cr_carry = cr_mask >> np.uint64(63)
        line_breaks[word_index] = (cr_mask | lf_mask) & ~quoted_mask
        field_boundaries[word_index] = (cr_mask | lf_mask | delimiters) & ~quoted_mask
        field_count += popcount(field_boundaries[word_index])
    if in_quotes and results[_HAS_RUNAWAY_QUOTE] == 0:
        results[_OPEN_QUOTE] = open_offset
    # Exclude the sentinel line feed.
    results[_LINE_COUNT] = line_count - (size == 0 or data[size - 1] != CR)
    return field_count


@inline_function
def _prefix_xor(bits: np.uint64) -> np.uint64:
    """Return the running XOR of `bits`, from the least significant bit up."""
    for step in range(6):
        bits ^= bits << np.uint64(1 << step)
    return bits


@dataclass(frozen=True)
class FieldIndex:
    """The separator offsets of a batch, and each row's first index into them.

    Field `c` of row `r` lies strictly between `field_offsets[row_starts[r] + c]` and the next
    offset.
    """

    field_offsets: Offsets
    row_starts: Offsets
    ragged_row: tuple[int, int] | None  # (byte offset, field count) of a row of the wrong width
    empty_row_offset: int = -1  # of the first skipped line that has a full row of empty fields

    def get_spans(self, position: int) -> tuple[Ints, Ints]:
        """Return the start and end byte offsets of the column at `position`, for each row."""
        indices = self.row_starts + position
        starts = self.field_offsets[indices].astype(np.int64) + 1
        return starts, self.field_offsets[indices + 1].astype(np.int64)


def build_field_index(
    data: Bytes,
    index: StructuralIndex,
    stop: int,
    delimiter: int,
    width: int,
    min_fields: int,
    max_fields: int,
) -> FieldIndex:
    """Index the rows that end before the byte offset `stop`, up to the first ragged row.

    A row must have `min_fields` to `max_fields` fields, and those past `width` must be blank.
    """
    field_offsets = np.empty(index.field_count + 65, np.int32)
    row_starts = np.empty(index.line_count + 1, np.int32)
    ragged_row, empty_row = np.zeros(2, np.int64), np.full(1, -1)
    row_shape = np.array([width, min_fields, max_fields])
    row_count = _index_fields(
        data,
        index.field_boundaries,
        index.line_breaks,
        stop,
        delimiter,
        row_shape,
        field_offsets,
        row_starts,
        ragged_row,
        empty_row,
    )
    return FieldIndex(
        field_offsets,
        row_starts[:row_count],
        (int(ragged_row[0]), int(ragged_row[1])) if ragged_row[1] else None,
        int(empty_row[0]),
    )


@kernel
def _index_fields(
    data: Bytes,
    field_boundaries: Bitmap,
    line_breaks: Bitmap,
    stop: int,
    delimiter: int,
    row_shape: Ints,
    field_offsets: Offsets,
    row_starts: Offsets,
    ragged_row: Ints,
    empty_row: Ints,
) -> int:
    """Fill `field_offsets`, `row_starts`, `ragged_row` and `empty_row`. Return the row count."""
    width, min_fields, max_fields = row_shape[0], row_shape[1], row_shape[2]
    field_offsets[0] = -1
    offset_count, first_field, row_count = 1, 0, 0
    # Slightly more than the average number of separators per 64-byte word.
    min_writes = min(len(field_offsets) * 80 // (stop + 1), 60)
    for word_index in range((stop + 63) // 64):
        base = 64 * word_index
        prefetch(data, base + 1024)
        bits = field_boundaries[word_index]
        slot = offset_count
        # Write surplus entries, because an exact trip count would mispredict.
        while (slot < offset_count + min_writes) | (bits != 0):
            for step in range(4):
                field_offsets[np.uint64(slot + step)] = base + count_trailing_zeros(bits)
                bits &= bits - ONE
            slot += 4
        bits = line_breaks[word_index]
        while bits:
            end = base + count_trailing_zeros(bits)
            if end >= stop:
                return row_count
            end_field = offset_count + popcount(field_boundaries[word_index] & ~bits & (bits - ONE))
            bits &= bits - ONE
            start, field_count = field_offsets[first_field] + 1, end_field - first_field
            if _is_blank(data, start, end, delimiter):
                # With one column, a blank line is a missing cell, unless it is half of a CRLF.
                is_row = width == 1 and not (end > 0 and data[end - 1] == CR and data[end] == LF)
                if field_count == width > 1 and delimiter != SPACE and empty_row[0] < 0:
                    empty_row[0] = start
            else:
                is_row = True
                extra_start = field_offsets[end_field - 1] + 1 if field_count > width else end
                if not (
                    min_fields <= field_count <= max_fields
                    and _is_blank(data, extra_start, end, delimiter)
                ):
                    ragged_row[0], ragged_row[1] = start, field_count
                    return row_count
            if is_row:
                row_starts[row_count] = first_field
                row_count += 1
            first_field = end_field
        offset_count += popcount(field_boundaries[word_index])
    return row_count


@inline_function
def _is_blank(data: Bytes, start: int, end: int, delimiter: int) -> bool:
    for offset in range(start, end):
        if data[offset] != delimiter and data[offset] != SPACE and data[offset] != TAB:
            return False
    return True


@inline_function
def trim_field(data: Bytes, start: int, end: int) -> tuple[int, int, bool]:
    """Return a field's range without padding and quotes, and whether it was quoted."""
    if start == end:
        return start, end, False
    # Quoting is hard to predict, so the outermost quotes are removed without a branch.
    is_quoted = (
        (data[np.uint64(start)] == QUOTE) & (data[np.uint64(end - 1)] == QUOTE) & (end - start > 1)
    )
    start, end = start + is_quoted, end - is_quoted
    while start < end:
        first_byte, last_byte = data[np.uint64(start)], data[np.uint64(end - 1)]
        if min(first_byte, last_byte) > QUOTE:
            break
        if first_byte == SPACE or first_byte == TAB:
            start += 1
        elif last_byte == SPACE or last_byte == TAB:
            end -= 1
        elif first_byte == QUOTE and last_byte == QUOTE and end - start > 1 and not is_quoted:
            start, end, is_quoted = start + 1, end - 1, True
        else:
            break
    return start, end, is_quoted
