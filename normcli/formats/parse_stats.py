"""Parse statistics: an int64 matrix with a row per column of a batch, and these fields."""

import numpy as np

from normcli.array_types import IntMatrix, Ints
from normcli.column_types import MAX_DECIMALS as MAX_DECIMALS
from normcli.jit.decorators import inline_function

FLAGS = 0  # the flags below
NON_NUMERIC_COUNT = 1  # cells that are neither numbers nor missing
FORMAT_MISMATCH_COUNT = 2  # numbers that contradict the column's decimal separator or sign
SIGNED_COUNT = 3  # numbers with a currency or percent sign
HASH_BITS_SET, HASH_BITS_CLEAR = 4, 5  # of the texts' hashes: disjoint if all texts are equal
FIRST_NON_NUMERIC_ROW, FIRST_MISMATCH_ROW = 6, 7
SIGN = 8  # the last currency or percent sign
FIELD_COUNT = 9

# The field SIGN holds FIRST_SIGN plus an index into SIGNS.
FIRST_SIGN, SIGNS = 64, "%$€£¥₹₩₽₪₺₴₫₦₱¢"

# Bit n of FLAGS means that a number had n decimals. Bit MAX_DECIMALS also stands for more.
DECIMALS = (2 << MAX_DECIMALS) - 1
FLOATING = 1 << 40  # an exponent, or a floating-point type
ZERO_PADDED = 1 << 41
EXCEEDS_FLOAT64 = 1 << 42  # an integer past 2^53
EXCEEDS_INT64 = 1 << 43
DECORATED = 1 << 44  # a plus, a currency or percent sign, or thousands separators
NEEDS_EXACT_PARSE = 1 << 45  # a value that is left as infinity for `float` to read
WRONG_SIGN = 1 << 46
UNPARSED = 1 << 47  # cells that are not plain numbers
# The next three are for the point. Shifted left by one, they are for the comma.
DECIMAL_SEPARATOR = 1 << 48  # as in 1.5
THOUSANDS_SEPARATOR = 1 << 50  # as in 1.234.567
AMBIGUOUS_SEPARATOR = 1 << 52  # as in 1.234
NEEDS_TRIMMING = 1 << 55  # the latest cells may have quotes, padding or an exponent
NEEDS_LOCALIZED_PARSE = 1 << 54  # cells that are not plain numbers, but may be numbers
PHONE_LIKE = 1 << 58  # a plus and 8 or more digits, as in +15550100123
CODE_LIKE = 1 << 59  # digits on both sides of an E, as in 12E3


@inline_function
def has_integer_format(flags: int) -> bool:
    return flags & (DECIMALS | FLOATING) == 1  # only the bit for no decimals


def create_empty(column_count: int) -> IntMatrix:
    return np.zeros((column_count, FIELD_COUNT), np.int64)


def get_sign(counts: Ints) -> str:
    """Return the currency or percent sign in one column's row of the statistics."""
    return SIGNS[counts[SIGN] - FIRST_SIGN]


def has_decimals(flags: int) -> bool:
    return bool(flags & DECIMALS > 1)
