"""The fast path for plain decimals such as `-12.5`, which covers nearly all cells.

Each tile of cells passes through two branchless loops. The first handles one cell at a time: it
parses all its digits with SIMD and looks up a descriptor by the cell's shape. The second converts
the digits to float64, and is vectorized across cells.
"""

import math

import numpy as np

from normcli.array_types import Bytes, Floats, IntMatrix, Ints, Matrix, Offsets
from normcli.decimal_conversion import (
    MAX_DECIMAL_EXPONENT,
    POWER_HIGH,
    convert_small_integer,
    multiply_by_power_of_ten,
)
from normcli.formats import parse_stats as stats
from normcli.formats.csv.tokenizer import trim_field
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import (
    bits_to_float,
    count_leading_zeros,
    float_to_bits,
    fma,
    load_uint64,
    match_bytes_32,
    parse_digits_before,
    to_signed,
)

PLUS, COMMA, MINUS, ZERO, E = b"+,-0e"
_TILE_SIZE = 128
# Sections of one work array: constant offsets let the compiler prove that they do not alias.
_DESCRIPTOR, _EXPONENT, _RETRY, _DIGIT_GROUPS = range(0, 4 * _TILE_SIZE, _TILE_SIZE)
WORK_SIZE = _DIGIT_GROUPS + 4 * _TILE_SIZE
_LENGTH_LIMIT = 31  # in bytes, excluding the sign; exclusive
# The low bits of a cell's descriptor are its `parse_stats` flags. For a plain decimal, the high
# bits hold whether it has over 15 digits or an exponent, 1 + its decimal places, and its sign.
_IS_LONG, _DECIMALS_SHIFT, _NEGATIVE = 1 << 56, 57, -(1 << 63)
_POWERS = np.append(math.nan, POWER_HIGH[MAX_DECIMAL_EXPONENT:][:63])
_DIVISORS = np.append(_POWERS, -_POWERS)  # indexed by a descriptor's decimal places and sign
U = np.uint64


def _build_descriptors() -> Ints:
    """Build the descriptor table, indexed by the shape of a cell.

    It applies to cells that have only digits besides a minus sign and the last decimal separator.
    `length` excludes the minus sign.
    """
    length, trailing_digits, has_exponent, starts_with_zero, is_negative = np.ogrid[
        :32, :32, :2, :2, :2
    ]
    has_separator = trailing_digits < length
    decimals = trailing_digits * has_separator
    integer_digits = length - has_separator - decimals
    is_plain = (integer_digits > 0) & (integer_digits < np.where(starts_with_zero, 2, 16))
    is_plain &= (trailing_digits > 0) & (length < _LENGTH_LIMIT)
    is_ambiguous = (decimals == 3) & (integer_digits < 4) & (starts_with_zero + has_exponent == 0)
    flags = 1 << decimals | has_separator * np.where(
        is_ambiguous, stats.AMBIGUOUS_SEPARATOR, stats.DECIMAL_SEPARATOR
    )
    flags |= (
        has_exponent * (stats.FLOATING | _IS_LONG) | (integer_digits + decimals > 15) * _IS_LONG
    )
    descriptors = flags | (decimals + 1) << _DECIMALS_SHIFT | is_negative * _NEGATIVE
    return np.where(is_plain, descriptors, stats.UNPARSED * (length + is_negative > 0)).ravel()


_DESCRIPTORS = _build_descriptors()


@kernel
def parse_floats_fast(
    data: Bytes,
    field_offsets: Offsets,
    row_starts: Offsets,
    positions: Ints,
    separators: Ints,
    work: Ints,
    values: Matrix,
    parse_stats: IntMatrix,
) -> int:
    """Parse the columns at `positions` into `values`, of shape (columns, rows).

    A cell that is not a plain decimal becomes NaN and, unless it is empty, sets UNPARSED for its
    column. A column whose entry in `separators` is 0 is skipped and flagged UNPARSED.
    """
    for start_row in range(0, len(row_starts), _TILE_SIZE):
        count = min(_TILE_SIZE, len(row_starts) - start_row)
        for column in range(len(positions)):
            column_offsets = field_offsets[positions[column] :]
            separator = separators[column]
            tile_starts = row_starts[start_row : start_row + count]
            if not separator:
                for i in range(count):
                    values[column, U(start_row + i)] = math.nan
                parse_stats[column, stats.FLAGS] = stats.UNPARSED
                continue
            # Handling quotes, padding and exponents is slower, so it is done only for cells that
            # fail without it, unless most cells of the previous tile needed it.
            needs_trimming = parse_stats[column, stats.FLAGS] & stats.NEEDS_TRIMMING != 0
            flags = (
                stats.UNPARSED
                if needs_trimming
                else _scan_untrimmed(data, column_offsets, tile_starts, separator, work)
            )
            if flags & stats.UNPARSED:
                flags = flags & ~stats.UNPARSED | _scan_trimmed(
                    data, column_offsets, tile_starts, separator, needs_trimming, work
                )
            if flags & _IS_LONG:
                flags |= _convert_long(work, count, values[column, start_row:])
            else:
                _convert_short(work, count, values[column, start_row:])
            if separator == COMMA:  # shift each flag to its bit for the comma
                flags += flags & (stats.AMBIGUOUS_SEPARATOR | stats.DECIMAL_SEPARATOR)
            parse_stats[column, stats.FLAGS] = parse_stats[
                column, stats.FLAGS
            ] & ~stats.NEEDS_TRIMMING | flags & (_IS_LONG - 1)
    return 0


@inline_function
def _scan_untrimmed(
    data: Bytes, field_offsets: Offsets, tile_starts: Offsets, separator: int, work: Ints
) -> int:
    flags = 0
    for i in range(len(tile_starts)):
        start, end = field_offsets[U(tile_starts[i])] + 1, field_offsets[U(tile_starts[i] + 1)] + 0
        flags |= _scan_field(data, start, end, separator, False, work, i)
    return flags


@inline_function
def _scan_trimmed(
    data: Bytes,
    field_offsets: Offsets,
    tile_starts: Offsets,
    separator: int,
    scans_all: bool,
    work: Ints,
) -> int:
    """Rescan the UNPARSED cells with trimming, or all if `scans_all`. Return their flags.

    The flags include NEEDS_TRIMMING if most cells of the tile were trimmed.
    """
    flags = retry_count = trimmed_count = 0
    for i in range(len(tile_starts)):
        work[U(_RETRY + retry_count)] = i
        retry_count += scans_all | (work[_DESCRIPTOR + i] == stats.UNPARSED)
    for retry in range(retry_count):
        i = work[_RETRY + retry]
        raw_start = field_offsets[U(tile_starts[i])] + 1
        raw_end = field_offsets[U(tile_starts[i] + 1)] + 0
        start, end, work[_EXPONENT + i], has_exponent = _trim_and_split_exponent(
            data, raw_start, raw_end
        )
        flags |= _scan_field(data, start, end, separator, has_exponent, work, i)
        trimmed_count += end - start != raw_end - raw_start
    return flags | stats.NEEDS_TRIMMING if 2 * trimmed_count > len(tile_starts) else flags


@inline_function
def _trim_and_split_exponent(data: Bytes, start: int, end: int) -> tuple[int, int, int, bool]:
    """Return (start, end, exponent, has_exponent); the range omits padding, quotes and exponent."""
    start, end, _ = trim_field(data, start, end)
    # Only exponents such as e-05 are handled: small normalized numbers end that way.
    tail = to_signed(load_uint64(data, end - 8) >> U(32))
    sign, tens, ones = tail >> 8 & 255, (tail >> 16 & 255) ^ ZERO, (tail >> 24) ^ ZERO
    has_exponent = (tail & 255 | 32 == E) & ((sign == MINUS) | (sign == PLUS))
    if has_exponent and (end - start > 4) & (tens < 10) & (ones < 10):
        return start, end - 4, (10 * tens + ones) * (-1 if sign == MINUS else 1), True
    return start, end, 0, False


@inline_function
def _scan_field(
    data: Bytes, start: int, end: int, separator: int, has_exponent: bool, work: Ints, i: int
) -> int:
    """Store the digits and the descriptor of cell `i` in `work`, and return the descriptor."""
    is_negative = data[U(start)] == MINUS
    starts_with_zero = data[U(start + is_negative)] == ZERO
    length = min(U(end - start - is_negative), U(_LENGTH_LIMIT))
    trailing_digits = min(
        U(count_leading_zeros(match_bytes_32(data, end - 32, separator) << U(32))), length
    )
    shape = (
        8 * to_signed(length * U(32) + trailing_digits)
        + 4 * has_exponent
        + 2 * starts_with_zero
        + is_negative
    )
    are_digits = parse_digits_before(
        data, end, to_signed(length), to_signed(trailing_digits), work, _DIGIT_GROUPS + 4 * i
    )
    # The last table entry is UNPARSED. Selecting it with a mask avoids a branch that text cells
    # would mispredict.
    work[_DESCRIPTOR + i] = descriptor = _DESCRIPTORS[
        U(shape | (are_digits - 1) & (len(_DESCRIPTORS) - 1))
    ]
    return descriptor


@inline_function
def _convert_short(work: Ints, count: int, values: Floats) -> None:
    """Convert up to 15 digits by Clinger's fast path: exact operands, so correct rounding."""
    for i in range(count):
        offset = _DIGIT_GROUPS + 4 * i
        digits = fma(
            convert_small_integer(work[offset + 2]), 1e8, convert_small_integer(work[offset + 3])
        )
        values[i] = digits / _DIVISORS[U(work[_DESCRIPTOR + i]) >> U(_DECIMALS_SHIFT)]


@inline_function
def _convert_long(work: Ints, count: int, values: Floats) -> int:
    """Convert with double-double arithmetic.

    Returns UNPARSED if a cell has too many digits or its rounding cannot be proven correct.
    """
    flags = 0
    for i in range(count):
        descriptor, exponent = work[_DESCRIPTOR + i], work[_EXPONENT + i]
        exponent = exponent if descriptor & stats.FLOATING else 0
        work[_EXPONENT + i] = exponent + 1 - (descriptor >> _DECIMALS_SHIFT & 63)
    for i in range(count):
        descriptor, offset = work[_DESCRIPTOR + i], _DIGIT_GROUPS + 4 * i
        upper = fma(
            convert_small_integer(work[offset + 1]), 1e8, convert_small_integer(work[offset + 2])
        )
        lower = convert_small_integer(work[offset + 3])
        digits = fma(upper, 1e8, lower)
        magnitude = multiply_by_power_of_ten(
            work[_EXPONENT + i], digits, fma(upper, 1e8, -digits) + lower, 0.0
        )
        is_parsed = (work[offset] == 0) & (upper < 1e12) & (magnitude < math.inf)
        magnitude = bits_to_float(float_to_bits(magnitude) | descriptor & _NEGATIVE)
        values[i] = magnitude if is_parsed & (descriptor & stats.DECIMALS != 0) else math.nan
        flags |= 0 if is_parsed else stats.UNPARSED
    return flags
