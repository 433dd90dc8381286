"""Computes the shortest round-trip decimal digits of float64 values, identically to `repr`."""

import numpy as np

from normcli.array_types import Floats, Ints, Matrix, OffsetMatrix
from normcli.decimal_conversion import (
    MAX_DECIMAL_EXPONENT,
    POWER_HIGH,
    POWER_LOW,
    convert_small_integer,
)
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import bits_to_float, float_to_bits, fma, to_signed

# The rows of a digit matrix. A number has 17 digits, of which only the first may be a leading zero:
# 1 in LEAD, 8 in UPPER and 8 in LOWER. FORMAT_CODE is twice the number of decimal places, plus 1 if
# the number is negative.
LEAD, UPPER, LOWER, FORMAT_CODE = range(4)
# Sentinel format codes, which represent no number.
KEEP, EMPTY, EMPTY_QUOTES, _UNPROVEN = range(10_000, 10_004)
_ZERO_FORMAT_CODE = 2 * 15
_TILE_SIZE = 256
# Sections of one work array: constant offsets let the compiler prove that they do not alias.
_UPPER, _LOWER, _FRACTION, _HALF_ULP, _FORMAT_CODE = range(0, 5 * _TILE_SIZE, _TILE_SIZE)
U = np.uint64


@inline_function
def _get_decimal_scale(biased_exponent: float | Ints) -> Floats:
    """Return the decimal exponent that scales one ULP into [1, 10), for a scalar or an array."""
    return -np.floor((biased_exponent - 1075.0) * 0.30102999566398120)


# Outside the table of powers the entry is 0, which makes the result _UNPROVEN.
_POWER_HIGH, _POWER_LOW = (
    np.pad(half, 50)[
        _get_decimal_scale(np.arange(2048)).astype(np.int64) + MAX_DECIMAL_EXPONENT + 50
    ]
    for half in (POWER_HIGH, POWER_LOW)
)


def compute_shortest_digits(values: Matrix) -> OffsetMatrix:
    """Return a digit matrix with a column per value, in row-major order, padded for SIMD loads.

    NaN gets the format code KEEP.
    """
    flat, digits = values.ravel(), np.empty((4, values.size + 8), np.int32)
    if find_shortest_digits(flat, np.empty(5 * _TILE_SIZE), digits):
        for index in np.flatnonzero(digits[FORMAT_CODE, : flat.size] == _UNPROVEN).tolist():
            mantissa, _, exponent = np.format_float_scientific(abs(flat[index])).partition("e")
            lead, _, rest = mantissa.ljust(18, "0").partition(".")
            format_code = 2 * (16 - int(exponent)) + (flat[index] < 0)
            digits[:, index] = int(lead), int(rest[:8]), int(rest[8:]), format_code
    return digits


@kernel
def find_shortest_digits(values: Floats, work: Floats, digits: OffsetMatrix) -> int:
    """Fill `digits`, and return whether any value is _UNPROVEN and needs the exact fallback.

    Each value is scaled by the power of ten that puts its ULP in [1, 10). At most one multiple of
    ten then rounds to the value; if none does, the nearest integer is shortest. The steps are short
    loops that vectorize, over floats that hold eight digits each.
    """
    has_unproven = False
    for start in range(0, len(values), _TILE_SIZE):
        count = min(_TILE_SIZE, len(values) - start)
        for i in range(count):
            value = values[U(start + i)]
            magnitude, biased_exponent = abs(value), U(float_to_bits(value)) >> U(52) & U(2047)
            power = _POWER_HIGH[biased_exponent]
            power_of_two = bits_to_float(to_signed(biased_exponent) << 52)
            product = magnitude * power
            residual = fma(magnitude, _POWER_LOW[biased_exponent], fma(magnitude, power, -product))
            work[_UPPER + i] = upper = np.floor(product * 1e-8)
            work[_LOWER + i] = fma(upper, -1e8, product) + np.floor(residual)
            work[_FRACTION + i] = residual - np.floor(residual)
            # Half an ULP. It is negated at a power of two, below which the ULP is half as large.
            work[_HALF_ULP + i] = (
                power_of_two * power * (2.0**-53 if power_of_two != magnitude else -(2.0**-53))
            )
            work[_FORMAT_CODE + i] = 2 * _get_decimal_scale(
                convert_small_integer(to_signed(biased_exponent))
            ) + (1.0 if value < 0 else 0.0)
        for i in range(count):
            fraction, upper_radius = work[_FRACTION + i], abs(work[_HALF_ULP + i])
            is_symmetric = work[_HALF_ULP + i] > 0
            lower_radius = upper_radius * (1.0 if is_symmetric else 0.5)
            last_digit = fma(np.floor(fma(work[_LOWER + i], 0.1, 0.05)), -10.0, work[_LOWER + i])
            down_margin = (lower_radius - fraction) - last_digit
            up_margin = (upper_radius + fraction - 10) + last_digit
            step = 1.0 if fraction > 0.5 else 0.0
            step = -last_digit if down_margin > 0 else step
            work[_LOWER + i] += 10 - last_digit if up_margin > 0 else step
            is_proven = (
                (down_margin > 0) | (up_margin > 0) | ((abs(fraction - 0.5) > 1e-9) & is_symmetric)
            )
            is_proven &= (abs(down_margin) > 1e-9) & (abs(up_margin) > 1e-9)
            format_code = work[_FORMAT_CODE + i]
            work[_FORMAT_CODE + i] = format_code if is_proven else 1.0 * _UNPROVEN
        for i in range(count):
            index, value, format_code = U(start + i), values[U(start + i)], work[_FORMAT_CODE + i]
            format_code = format_code if value == value else 1.0 * KEEP
            digits[FORMAT_CODE, index] = format_code = (
                format_code if value != 0 else 1.0 * _ZERO_FORMAT_CODE
            )
            has_unproven |= format_code == _UNPROVEN
            carry = np.floor(fma(work[_LOWER + i], 1e-8, 0.5e-8))
            digits[LEAD, index] = lead = np.floor(fma(work[_UPPER + i] + carry, 1e-8, 0.5e-8))
            digits[UPPER, index] = fma(lead, -1e8, work[_UPPER + i] + carry)
            digits[LOWER, index] = fma(carry, -1e8, work[_LOWER + i])
    return int(has_unproven)
