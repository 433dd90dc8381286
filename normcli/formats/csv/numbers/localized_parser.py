"""Parses numbers with currency signs, thousands separators, exponents or many digits."""

import math

import numpy as np

from normcli.array_types import Bytes, IntMatrix, Ints, Matrix, Offsets
from normcli.decimal_conversion import decimal_to_float
from normcli.formats import parse_stats as stats
from normcli.formats.csv.tokenizer import trim_field
from normcli.formats.parse_stats import FIRST_SIGN, SIGNS
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import load_uint64, to_signed

# The fields of a column's number format: its decimal separator, whether that was detected or
# specified rather than assumed, and its currency or percent sign (0 for none).
SEPARATOR, IS_RESOLVED, SIGN = range(3)
ANY_SIGN = -1

# Character classes. Each currency or percent sign has a separate class.
POINT, COMMA = b".,"
OTHER, DIGIT, PLUS, MINUS, WHITESPACE, APOSTROPHE, EXPONENT = range(7)
_CHARACTER_CLASSES = {
    **dict.fromkeys("0123456789", DIGIT),
    **dict.fromkeys("-\N{MINUS SIGN}", MINUS),
    **dict.fromkeys(" \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", WHITESPACE),
    **dict.fromkeys("'\N{RIGHT SINGLE QUOTATION MARK}", APOSTROPHE),
    **dict.fromkeys("eE", EXPONENT),
    **{"+": PLUS, ".": POINT, ",": COMMA},
    **{sign: FIRST_SIGN + index for index, sign in enumerate(SIGNS)},
}
# Classes of single bytes in cp1252, which Windows spreadsheets write, and of UTF-8 sequences.
_BYTE_CLASSES = np.array(
    [_CHARACTER_CLASSES.get(c, OTHER) for c in bytes(range(256)).decode("cp1252", "replace")]
)
_MULTIBYTE_CLASSES = np.array(
    [
        (int.from_bytes(character.encode(), "little"), len(character.encode()), char_class)
        for character, char_class in _CHARACTER_CLASSES.items()
        if not character.isascii()
    ]
)
# Row 0 has the bytes that can start a number, and row 1 those that can follow its first digits.
IS_NUMBER_BYTE = (np.arange(256) > 127) | np.array(
    [~np.isin(_BYTE_CLASSES, (OTHER, EXPONENT)), ~np.isin(_BYTE_CLASSES, (OTHER, PLUS, MINUS))]
)
PENDING = -math.inf  # in `values`, a cell that awaits `parse_localized_numbers`
_UPPERCASE_E, _MIN_PHONE_DIGITS = ord("E"), 8
_NUMBER, _TEXT, _FORMAT_MISMATCH = range(3)
U = np.uint64


@kernel
def parse_localized_numbers(
    data: Bytes,
    field_offsets: Offsets,
    row_starts: Offsets,
    positions: Ints,
    number_formats: IntMatrix,
    values: Matrix,
    parse_stats: IntMatrix,
) -> int:
    """Parse each PENDING cell in the columns that are flagged NEEDS_LOCALIZED_PARSE."""
    for column in range(len(positions)):
        column_stats = parse_stats[column]
        for row in range(
            len(row_starts) if column_stats[stats.FLAGS] & stats.NEEDS_LOCALIZED_PARSE else 0
        ):
            if values[column, row] != PENDING:
                continue
            field = row_starts[row] + positions[column]
            start, end, _ = trim_field(data, field_offsets[field] + 1, field_offsets[field + 1] + 0)
            status, values[column, row] = parse_number(
                data, start, end, number_formats[column], column_stats
            )
            if status == _TEXT:
                count_non_numeric(data, start, end, row, column_stats)
            elif status == _FORMAT_MISMATCH:
                if column_stats[stats.FORMAT_MISMATCH_COUNT] == 0:
                    column_stats[stats.FIRST_MISMATCH_ROW] = row
                column_stats[stats.FORMAT_MISMATCH_COUNT] += 1
    return 0


@inline_function
def count_non_numeric(data: Bytes, start: int, end: int, row: int, column_stats: Ints) -> None:
    """Record a non-numeric cell, and its FNV-style hash, in `column_stats`."""
    if (
        column_stats[stats.NON_NUMERIC_COUNT] == 0
        or row < column_stats[stats.FIRST_NON_NUMERIC_ROW]
    ):
        column_stats[stats.FIRST_NON_NUMERIC_ROW] = row
    column_stats[stats.NON_NUMERIC_COUNT] += 1
    # Hashing stops once two texts differ.
    if not column_stats[stats.HASH_BITS_SET] & column_stats[stats.HASH_BITS_CLEAR]:
        text_hash = U(0)
        for offset in range(start, end):
            text_hash = (text_hash ^ data[U(offset)]) * U(0x100000001B3)
        column_stats[stats.HASH_BITS_SET] |= to_signed(text_hash)
        column_stats[stats.HASH_BITS_CLEAR] |= ~to_signed(text_hash)


@inline_function
def _classify_character(data: Bytes, offset: int) -> tuple[int, int]:
    """Return the class and the byte length of the character at `offset`."""
    if data[U(offset)] >= 0xC2:
        next_bytes = to_signed(load_uint64(data, offset))
        for index in range(len(_MULTIBYTE_CLASSES)):
            if (
                next_bytes & ((1 << 8 * _MULTIBYTE_CLASSES[index, 1]) - 1)
                == _MULTIBYTE_CLASSES[index, 0]
            ):
                return _MULTIBYTE_CLASSES[index, 2], _MULTIBYTE_CLASSES[index, 1]
    return _BYTE_CLASSES[data[U(offset)]], 1


@inline_function
def parse_number(
    data: Bytes, offset: int, end: int, number_format: Ints, column_stats: Ints
) -> tuple[int, float]:
    """Parse `data[offset:end]` and update `column_stats`. Return (status, value).

    The grammar is: [signs] digits with optional separators [exponent] [currency or percent sign].
    """
    mantissa = dropped_digits = digit_count = group_length = exponent = sign = leading_sign = (
        flags
    ) = 0
    separator_count = first_separator = last_separator = previous_group_length = 0
    starts_with_zero, digits_ended, has_valid_groups = False, False, True
    while offset < end:
        char_class, length = _classify_character(data, offset)
        offset += length
        is_digit_next = offset < end and _BYTE_CLASSES[data[U(offset)]] == DIGIT
        if char_class == DIGIT and not digits_ended:
            digit = data[U(offset - 1)] - 48
            starts_with_zero |= digit_count == 0 and digit == 0
            if mantissa < 10**17:
                mantissa = 10 * mantissa + digit
            else:
                dropped_digits += 1
            digit_count, group_length = digit_count + 1, group_length + 1
        elif not digits_ended and (
            char_class == POINT
            or (
                is_digit_next
                and (
                    char_class == COMMA or (digit_count and WHITESPACE <= char_class <= APOSTROPHE)
                )
            )
        ):
            if separator_count == 0:
                first_separator = char_class
                has_valid_groups = 1 <= group_length <= 3 and not starts_with_zero
                flags |= stats.ZERO_PADDED * (starts_with_zero and group_length > 1)
            else:  # Indian grouping has two digits per group, before the last three
                has_valid_groups &= last_separator == first_separator and (
                    group_length == 3 or (group_length == 2 and first_separator == COMMA)
                )
            separator_count = separator_count + 1
            last_separator = char_class
            previous_group_length = group_length
            group_length = 0
        elif char_class == EXPONENT and digit_count and not digits_ended:
            next_class = _BYTE_CLASSES[data[offset]] if offset < end else OTHER
            is_unsigned_integer = next_class == DIGIT and separator_count + leading_sign == 0
            # One digit and a lowercase e, as in 1e6, is a round number rather than a code.
            flags |= stats.CODE_LIKE * (
                is_unsigned_integer and (digit_count > 1 or data[U(offset - 1)] == _UPPERCASE_E)
            )
            offset += next_class == PLUS or next_class == MINUS
            while offset < end and _BYTE_CLASSES[data[offset]] == DIGIT:
                exponent = min(10 * exponent + data[offset] - 48, 1 << 20)
                offset = offset + 1
                digits_ended = True
            if not digits_ended:
                return _TEXT, math.nan
            exponent, flags = -exponent if next_class == MINUS else exponent, flags | stats.FLOATING
        elif PLUS <= char_class <= MINUS and digit_count + separator_count + leading_sign == 0:
            leading_sign = char_class
        elif char_class == WHITESPACE or (char_class >= FIRST_SIGN and sign == 0):
            sign = sign if char_class == WHITESPACE else char_class
            digits_ended = digit_count + separator_count > 0
        else:
            return _TEXT, math.nan

    is_point_or_comma = last_separator == POINT or last_separator == COMMA
    may_be_decimal = is_point_or_comma and (
        separator_count == 1
        or (has_valid_groups and last_separator != first_separator and previous_group_length == 3)
    )
    may_be_thousands = (
        has_valid_groups
        and last_separator == first_separator
        and group_length == 3
        and not flags & stats.FLOATING
    )
    if digit_count == 0 or (separator_count and not may_be_decimal and not may_be_thousands):
        return _TEXT, math.nan
    if is_point_or_comma and group_length:
        separator_flag = stats.AMBIGUOUS_SEPARATOR if may_be_decimal else stats.THOUSANDS_SEPARATOR
        column_stats[stats.FLAGS] |= (
            separator_flag if may_be_thousands else stats.DECIMAL_SEPARATOR
        ) << (last_separator == COMMA)
    if sign:
        column_stats[stats.SIGNED_COUNT], column_stats[stats.SIGN] = (
            column_stats[stats.SIGNED_COUNT] + 1,
            sign,
        )
    decimals = group_length if last_separator == number_format[SEPARATOR] else 0
    if last_separator == number_format[SEPARATOR]:
        if not may_be_decimal:
            return _TEXT, math.nan
    elif is_point_or_comma and not (may_be_thousands and number_format[IS_RESOLVED]):
        return _FORMAT_MISMATCH, math.nan
    if sign != number_format[SIGN] and number_format[SIGN] != ANY_SIGN:
        column_stats[stats.FLAGS] |= stats.WRONG_SIGN
        return _FORMAT_MISMATCH, math.nan

    if separator_count == 0 and starts_with_zero and digit_count > 1:
        flags |= stats.ZERO_PADDED
    if (
        last_separator != number_format[SEPARATOR]
        and not flags & stats.FLOATING
        and mantissa > 1 << 53
    ):
        # Only 18 of 19 digits were kept, so the last few int64 values count as too large.
        too_large = dropped_digits > 1 or (dropped_digits == 1 and mantissa >= (1 << 63) // 10)
        flags |= stats.EXCEEDS_FLOAT64 | stats.EXCEEDS_INT64 * too_large
    flags |= stats.PHONE_LIKE * (
        leading_sign == PLUS and digit_count >= _MIN_PHONE_DIGITS and not is_point_or_comma
    )
    value = decimal_to_float(
        mantissa, exponent + dropped_digits - decimals, 1.0 * (dropped_digits > 0)
    )
    flags |= stats.DECORATED * (
        sign > 0
        or leading_sign == PLUS
        or separator_count > (last_separator == number_format[SEPARATOR])
    )
    column_stats[stats.FLAGS] |= (
        flags
        | 1 << min(decimals, stats.MAX_DECIMALS)
        | stats.NEEDS_EXACT_PARSE * (value == math.inf)
    )
    return _NUMBER, -value if leading_sign == MINUS else value
