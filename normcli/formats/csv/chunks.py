"""Splits a stream into chunks of complete rows, and rejects unterminated or oversized rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from normcli.array_types import Bytes
from normcli.errors import DataError
from normcli.formats.csv.tokenizer import StructuralIndex, build_structural_index, count_lines
from normcli.jit.intrinsics import allocate_padded
from normcli.storage.input_stream import InputStream

MAX_ROW_BYTES = 64 << 20


class Chunk(NamedTuple):
    data: Bytes
    size: int  # the number of bytes of `data` that belong to this chunk
    stop: int  # its rows end before this byte offset
    structural_index: StructuralIndex
    first_line: int
    is_last: bool


def split_chunks(
    stream: InputStream,
    target_bytes: int,
    delimiter: int,
    line_number: int,
    footer_line_count: int,
    reserve_bytes: int,
) -> Iterator[Chunk]:
    """Yield chunks of about `target_bytes`, whose boundaries depend only on byte offsets.

    The last non-blank line is always deferred to the last chunk, together with `footer_line_count`
    more lines and the `reserve_bytes` before them, so that only that chunk has to handle the end of
    the file.
    """
    remainder = allocate_padded(0)[:0]
    while True:
        requested_size = len(remainder) + min(max(target_bytes, len(remainder)), MAX_ROW_BYTES // 4)
        data = allocate_padded(requested_size)
        data[: len(remainder)] = remainder
        size = len(remainder) + stream.readinto(data[len(remainder) : requested_size])
        index, is_last = build_structural_index(data, size, delimiter), size < requested_size
        if size > MAX_ROW_BYTES:
            reject_long_rows(data, size, index, stream.label, line_number)
        if index.open_quote_offset >= 0 and (is_last or index.has_runaway_quote):
            raise build_unclosed_quote_error(
                stream.label, line_number + _count_buffer_lines(data[: index.open_quote_offset])
            )
        split_offset = size
        for _ in range(footer_line_count + 1):
            end = _find_content_end(data, split_offset, delimiter)
            split_offset = index.find_line_start(end - 1) if end else 0
            if not end:
                break
        if is_last:
            yield Chunk(
                data, size, index.find_line_end(end - 1) + 1 if end else 0, index, line_number, True
            )
            return
        if reserve_bytes and split_offset:
            # Measure from the end of the content: neither blank lines nor a CRLF may be split.
            reserve_start = _find_content_end(data, max(end - reserve_bytes, 0), delimiter)
            split_offset = index.find_line_start(reserve_start - 1) if reserve_start else 0
        remainder = data[split_offset:size]
        if split_offset:
            yield Chunk(data, split_offset, split_offset, index, line_number, False)
            line_number += index.line_count - _count_buffer_lines(remainder)
        elif size - _find_content_end(data, size, delimiter) > MAX_ROW_BYTES:
            raise DataError(
                f"{stream.label} has over 64 MiB of blank lines after line {line_number}."
            )


def reject_long_rows(
    data: Bytes, size: int, index: StructuralIndex, label: str, line_number: int
) -> None:
    """Raise `DataError` if a row exceeds `MAX_ROW_BYTES`, measured to the nearest 64 bytes.

    `data` starts at a row boundary, on line `line_number`.
    """
    break_offsets = np.append(64 * np.flatnonzero(index.line_breaks), size)
    too_long = np.flatnonzero(np.diff(break_offsets, prepend=0) > MAX_ROW_BYTES + 64)
    if not len(too_long):
        return
    start = index.find_line_start(int(break_offsets[too_long[0]]) - 1)
    if start <= index.open_quote_offset < start + MAX_ROW_BYTES:
        line_number += _count_buffer_lines(data[: index.open_quote_offset])
        raise build_unclosed_quote_error(label, line_number, " within 64 MiB, the limit for a row")
    line_number += _count_buffer_lines(data[:start])
    raise DataError(f"{label} line {line_number} is longer than 64 MiB, the limit for a row.")


def build_unclosed_quote_error(label: str, line_number: int, limit_clause: str = "") -> DataError:
    return DataError(
        f"{label} line {line_number}: a quote opens here and is not closed{limit_clause}. Close "
        'it, and write a quote inside a quoted cell as "".'
    )


def _count_buffer_lines(data: Bytes) -> int:
    return count_lines(data.tobytes())


def _find_content_end(data: Bytes, end: int, delimiter: int) -> int:
    """Return `end` moved back over whitespace, delimiters and the DOS end-of-file character."""
    ignored_bytes = b"\r\n \t\x1a" + bytes([delimiter])
    while end:
        start = max(end - 4096, 0)
        if content_length := len(data[start:end].tobytes().rstrip(ignored_bytes)):
            return start + content_length
        end = start
    return 0
