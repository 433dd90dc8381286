"""Cheap tests on a file prefix, which let many small files skip full number format detection."""

import numpy as np

from normcli.array_types import Bitmap, Bytes, Ints
from normcli.formats import parse_stats as stats
from normcli.formats.csv.numbers.localized_parser import ANY_SIGN, COMMA, POINT, parse_number
from normcli.formats.csv.tokenizer import ALL_BITS, LF, ONE, build_structural_index, trim_field
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import (
    copy_to_padded_buffer,
    count_leading_zeros,
    count_trailing_zeros,
    match_bytes,
    match_non_ascii,
)

# The flags of a number with a comma or a thousands separator.
_LOCALIZED_FLAGS = (
    stats.DECIMAL_SEPARATOR | stats.THOUSANDS_SEPARATOR | stats.AMBIGUOUS_SEPARATOR
) << 1 | stats.THOUSANDS_SEPARATOR
_PERMISSIVE_FORMAT = np.array([POINT, False, ANY_SIGN])
_DOLLAR, _PERCENT = b"$%"
U = np.uint64


def lacks_localized_bytes(text: bytes, delimiter: int) -> bool:
    """Return whether `text` lacks every byte that a number with a comma or a sign would need."""
    indicator_bytes = b'$%"' if delimiter == COMMA else b"$%,"
    return text.isascii() and not any(map(text.__contains__, indicator_bytes))


def has_grouped_points(prefix: bytes, delimiter: int) -> bool:
    """Return whether two points are four bytes apart in one cell, as in 1.234.567."""
    return bool(_has_grouped_points(copy_to_padded_buffer(prefix), len(prefix), delimiter))


@kernel
def _has_grouped_points(data: Bytes, size: int, delimiter: int) -> int:
    for base in range(0, size - 4, 64):
        pairs = match_bytes(data, base, POINT) & match_bytes(data, base + 4, POINT)
        if pairs:
            for gap in range(1, 4):
                pairs &= ~match_bytes(data, base + gap, delimiter)
                pairs &= ~match_bytes(data, base + gap, LF)
            if pairs and base + count_trailing_zeros(pairs) + 4 < size:
                return 1
    return 0


def has_localized_number(prefix: bytes, delimiter: int) -> bool:
    """Return whether a number has a comma, a thousands separator, or a currency or percent sign."""
    data = copy_to_padded_buffer(prefix)
    separators = build_structural_index(data, len(prefix), delimiter).field_boundaries
    return bool(
        _has_localized_number(
            data, len(prefix), separators, _PERMISSIVE_FORMAT, stats.create_empty(1)[0]
        )
    )


@kernel
def _has_localized_number(
    data: Bytes, size: int, separators: Bitmap, number_format: Ints, column_stats: Ints
) -> int:
    """Parse only the cells that contain a candidate byte."""
    end = -1
    for word_index in range(len(separators)):
        base, separator_bits = 64 * word_index, separators[word_index]
        # Two points four bytes apart in one cell, as in 1.234.567.
        grouped = match_bytes(data, base, POINT) & match_bytes(data, base + 4, POINT)
        candidates = grouped & ~(
            separator_bits >> U(1) | separator_bits >> U(2) | separator_bits >> U(3)
        ) | match_non_ascii(data, base)
        candidates |= match_bytes(data, base, _DOLLAR) | match_bytes(data, base, _PERCENT)
        candidates = (candidates | match_bytes(data, base, COMMA)) & ~separator_bits
        while candidates:
            offset = base + count_trailing_zeros(candidates)
            candidates &= candidates - ONE
            if offset > end:
                start = _find_field_start(separators, offset)
                end = _find_field_end(separators, offset, size)
                first, last, _ = trim_field(data, start, end)
                parse_number(data, first, last, number_format, column_stats)
                if column_stats[stats.FLAGS] & _LOCALIZED_FLAGS or column_stats[stats.SIGNED_COUNT]:
                    return 1
    return 0


@inline_function
def _find_field_start(separators: Bitmap, offset: int) -> int:
    word_index = offset // 64
    bits = separators[word_index] & ~(ALL_BITS << U(offset % 64))
    while word_index and not bits:
        word_index -= 1
        bits = separators[word_index]
    return 64 * word_index + 64 - count_leading_zeros(bits)


@inline_function
def _find_field_end(separators: Bitmap, offset: int, size: int) -> int:
    word_index = offset // 64
    bits = separators[word_index] & ALL_BITS << U(offset % 64)
    while word_index + 1 < len(separators) and not bits:
        word_index += 1
        bits = separators[word_index]
    return min(64 * word_index + count_trailing_zeros(bits), size)
