"""Formats decimal digits as text, identically to `repr`.

`format_digits` computes the layout of many numbers in a vectorized loop. It fills one fixed-size
buffer per number, so that `write_fixed_point` only has to copy bytes.
"""

import numpy as np

from normcli.array_types import Bytes, OffsetMatrix
from normcli.decimal_conversion import convert_small_integer
from normcli.formats.csv.numbers.shortest_digits import FORMAT_CODE, KEEP, LEAD, LOWER, UPPER
from normcli.jit.decorators import inline_function
from normcli.jit.intrinsics import (
    copy_16_bytes,
    copy_32_bytes,
    float_to_bits,
    load_uint64,
    store_uint64,
    to_signed,
    write_ascii_digits,
)

TILE_SIZE = 144  # the maximum `count` of `format_digits`
WORK_SIZE = 16 * TILE_SIZE
# A buffer holds 24 zero-padded ASCII digits, and then the layout fields. _FIRST, the index of the
# first digit to write, and _LENGTH, the length without the sign, take two bytes each.
NUMBER_BUFFER_BYTES, _DIGIT_COUNT = 32, 24
_FIRST, _LENGTH, _INTEGER_DIGITS, _SEPARATOR, _NEGATIVE, NEEDS_SLOW_PATH = 24, 26, 28, 29, 30, 31
_MINUS, _PLUS, _ZERO, _E = b"-+0e"
U = np.uint64
_ZEROS = U(int.from_bytes(b"0" * 8))


@inline_function
def format_digits(
    digits: OffsetMatrix,
    start: int,
    count: int,
    options: tuple[int, int, int, bool],
    work: Bytes,
    number_buffers: Bytes,
) -> None:
    """Fill a buffer for each of the `count` numbers from column `start` of `digits`.

    `options` is (decimal separator, `min_decimals`, `min_point_position`, `forces_slow_path`). A
    number below 10^(min_point_position - 1) gets an exponent, and `forces_slow_path` sets
    NEEDS_SLOW_PATH in every buffer.
    """
    separator, min_decimals, min_point_position, forces_slow_path = options
    for i in range(0, count, 8):
        write_ascii_digits(work, 8 * i, digits[UPPER], start + i)
        write_ascii_digits(work, 8 * (TILE_SIZE + i), digits[LOWER], start + i)
    for i in range(count):
        lead, format_code = digits[LEAD, U(start + i)] + 0, digits[FORMAT_CODE, U(start + i)] + 0
        upper, lower = load_uint64(work, 8 * i), load_uint64(work, 8 * (TILE_SIZE + i))
        # Digit indices: `first` and `stop` bound the significant digits, and `point` is the
        # position of the decimal separator.
        first, point = 7 if lead else 8, _DIGIT_COUNT - (format_code >> 1)
        stop = 8 if lower == _ZEROS else 16
        stop += _count_significant_bytes((upper if lower == _ZEROS else lower) ^ _ZEROS)
        has_exponent = (point - first < min_point_position) | (point - first > 16)
        point = first + 1 if has_exponent else point
        first = min(first, point - 1)
        stop = max(stop, point if has_exponent else point + min_decimals)
        needs_slow_path = (
            forces_slow_path
            | has_exponent
            | (first < 0)
            | (stop > _DIGIT_COUNT)
            | (format_code >= KEEP)
        )
        fields = first & 0xFFFF | (stop - first + (stop > point)) << 16 | (point - first) << 32
        fields |= separator << 40 | (format_code & 1) << 48 | needs_slow_path << 56
        store_uint64(number_buffers, NUMBER_BUFFER_BYTES * i, _ZEROS | U(lead << 56))
        store_uint64(number_buffers, NUMBER_BUFFER_BYTES * i + 8, upper)
        store_uint64(number_buffers, NUMBER_BUFFER_BYTES * i + 16, lower)
        store_uint64(number_buffers, NUMBER_BUFFER_BYTES * i + _DIGIT_COUNT, U(fields))


@inline_function
def _count_significant_bytes(word: np.uint64) -> int:
    """Return the byte count up to the highest nonzero byte of `word`. No byte may exceed 15.

    Counting leading zeros does not vectorize, so this uses the exponent of a float.
    """
    magnitude = convert_small_integer(to_signed(word >> U(8))) + (2.0**-8 if word else 2.0**-16)
    return to_signed(U(float_to_bits(magnitude) + (1 << 52)) >> U(55)) - 126


@inline_function
def write_fixed_point(
    out: Bytes, write_offset: int, number_buffers: Bytes, buffer_offset: int
) -> int:
    """Write a buffer that does not have NEEDS_SLOW_PATH. Return the new `write_offset`."""
    first = buffer_offset + number_buffers[U(buffer_offset + _FIRST)]
    integer_digits = number_buffers[U(buffer_offset + _INTEGER_DIGITS)] + 0
    length = number_buffers[U(buffer_offset + _LENGTH)]
    separator = number_buffers[U(buffer_offset + _SEPARATOR)]
    negative = number_buffers[U(buffer_offset + _NEGATIVE)]
    out[U(write_offset)] = _MINUS
    write_offset += negative
    copy_16_bytes(out, write_offset, number_buffers, first)
    copy_32_bytes(out, write_offset + integer_digits + 1, number_buffers, first + integer_digits)
    out[U(write_offset + integer_digits)] = separator
    return write_offset + length


@inline_function
def write_number(
    out: Bytes, write_offset: int, number_buffers: Bytes, buffer_offset: int, format_code: int
) -> int:
    """Write any buffer, including an exponent or extra zeros. Return the new `write_offset`."""
    fields = to_signed(load_uint64(number_buffers, buffer_offset + _DIGIT_COUNT))
    integer_digits = number_buffers[U(buffer_offset + _INTEGER_DIGITS)] + 0
    first, length = fields << 48 >> 48, fields >> 16 & 0xFFFF
    if first >= 0 and first + length <= _DIGIT_COUNT + 1:
        write_offset = write_fixed_point(out, write_offset, number_buffers, buffer_offset)
    else:  # more zeros than the buffer holds
        out[U(write_offset)] = _MINUS
        write_offset += format_code & 1
        written_count = 0
        while written_count < length:
            digit_index = first + written_count - (written_count > integer_digits)
            out[U(write_offset + written_count)] = (
                number_buffers[U(buffer_offset + digit_index)]
                if 0 <= digit_index < _DIGIT_COUNT
                else _ZERO
            )
            written_count += 1
        out[U(write_offset + integer_digits)] = number_buffers[U(buffer_offset + _SEPARATOR)]
        write_offset += length
    exponent = _DIGIT_COUNT - (format_code >> 1) - first - integer_digits
    if exponent:
        magnitude = abs(exponent)
        out[U(write_offset)], out[U(write_offset + 1)] = _E, _MINUS if exponent < 0 else _PLUS
        out[U(write_offset + 2)] = _ZERO + magnitude // 100
        write_offset += 4 + (magnitude > 99)
        out[U(write_offset - 2)], out[U(write_offset - 1)] = (
            _ZERO + magnitude // 10 % 10,
            _ZERO + magnitude % 10,
        )
    return write_offset
