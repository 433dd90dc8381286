"""Correctly rounded decimal conversion for the kernels that parse, format and round float64.

A power of ten is stored as a double-double (the sum of two floats), so a product with it is
accurate to about 100 bits. That determines the rounding of all but a few numbers; callers fall back
to Python's `float` and `repr` for those.
"""

import math

import numpy as np

from normcli.array_types import IntMatrix, Ints, Matrix
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import bits_to_float, float_to_bits, fma

MAX_DECIMAL_EXPONENT = 280  # beyond this, the low half of a product would underflow
MAX_EXACT_EXPONENT = 22  # the largest power of ten that is exact in float64


def _split_power_of_ten(exponent: int) -> tuple[float, float]:
    """Return 10^`exponent` as a double-double: the nearest float64, and the remainder."""
    numerator, denominator = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    high = numerator / denominator
    high_numerator, high_denominator = high.as_integer_ratio()
    return high, (numerator * high_denominator - high_numerator * denominator) / (
        denominator * high_denominator
    )


POWER_HIGH, POWER_LOW = np.array(
    [
        _split_power_of_ten(exponent)
        for exponent in range(-MAX_DECIMAL_EXPONENT, MAX_DECIMAL_EXPONENT + 1)
    ]
).T.copy()


@inline_function
def convert_small_integer(integer: int) -> float:
    """Return `float(integer)` for 0 <= `integer` < 2^52. Unlike `float`, this vectorizes."""
    return bits_to_float(integer | float_to_bits(2.0**52)) - 2.0**52


@inline_function
def multiply_by_power_of_ten(exponent: int, high: float, low: float, uncertainty: float) -> float:
    """Return the float64 nearest to (high + low +- uncertainty) * 10^exponent.

    Returns infinity if the error bound leaves the rounding undetermined.
    """
    index = np.uint64(exponent + MAX_DECIMAL_EXPONENT)
    power = POWER_HIGH[index]
    product = high * power
    residual = fma(low, power, fma(high, POWER_LOW[index], fma(high, power, -product)))
    error_bound = product * 2.0**-96 + (uncertainty * power if uncertainty else 0.0)
    nearest = product + (residual + error_bound)
    return nearest if nearest == product + (residual - error_bound) else math.inf


@inline_function
def decimal_to_float(significand: int, exponent: int, uncertainty: float) -> float:
    """Return the float64 nearest to (significand +- uncertainty) * 10^exponent.

    Returns infinity if the rounding is undetermined or `exponent` is out of range.
    """
    if not -MAX_DECIMAL_EXPONENT <= exponent <= MAX_DECIMAL_EXPONENT:
        return math.inf
    return multiply_by_power_of_ten(
        exponent, float(significand), float(significand - int(float(significand))), uncertainty
    )


def round_to_decimal_places(values: Matrix, decimal_places: Ints) -> Matrix:
    """Round each column to its entry in `decimal_places`, as Python's `round` does."""
    result = np.empty_like(values)
    round_cells(values, decimal_places.reshape(-1, 1), np.zeros(0, np.int64), math.inf, result)
    return result


def round_to_digits(
    values: Matrix, digit_count: int, magnitudes: IntMatrix, groups: Ints
) -> Matrix:
    """Round to `digit_count` digits below 10^`magnitudes[column, group]`.

    A value larger than that power is rounded to `digit_count` significant digits.
    """
    result = np.empty_like(values)
    round_cells(values, digit_count - magnitudes, groups, 10.0**digit_count, result)
    return result


@kernel
def round_cells(
    values: Matrix, decimal_places: IntMatrix, groups: Ints, max_significand: float, result: Matrix
) -> int:
    """Round `values` to `decimal_places[column, group]` into `result`.

    A value gets fewer decimal places if its significand would exceed `max_significand`. A single
    row of `decimal_places` applies to all columns. An empty `groups` means group 0 for every row.
    """
    for column in range(values.shape[0]):
        source, target, column_decimals = (
            values[column],
            result[column],
            decimal_places[min(column, len(decimal_places) - 1)],
        )
        # The common case, which vectorizes.
        if len(groups) == 0 and 0 <= column_decimals[0] <= MAX_EXACT_EXPONENT:
            power, exceeds_max = POWER_HIGH[column_decimals[0] + MAX_DECIMAL_EXPONENT], False
            for row in range(len(source)):
                integer = _round_product(source[row], power)
                target[row] = integer / power + 0.0 if abs(integer) < 2.0**52 else source[row]
                exceeds_max |= abs(integer) > max_significand
            if not exceeds_max:
                continue
        for row in range(len(source)):
            value, decimals = (
                source[row],
                min(column_decimals[groups[row] if len(groups) else 0], MAX_DECIMAL_EXPONENT),
            )
            while (
                decimals > -MAX_DECIMAL_EXPONENT
                and abs(value) * POWER_HIGH[decimals + MAX_DECIMAL_EXPONENT] > max_significand
            ):
                decimals -= 1
            integer = _round_product(value, POWER_HIGH[max(decimals + MAX_DECIMAL_EXPONENT, 0)])
            magnitude = (
                decimal_to_float(int(abs(integer)), -decimals, 0.0)
                if abs(integer) < 2.0**52
                else math.inf
            )
            target[row] = (
                value if magnitude == math.inf else -magnitude if integer < 0 else magnitude
            )
    return 0


@inline_function
def _round_product(value: float, power: float) -> float:
    """Return the integer nearest to the exact product `value * power`, with ties to even."""
    product = value * power
    integer = np.rint(product)
    # If the product was rounded to a half, the sign of its rounding error breaks the tie.
    is_past_half = (product - integer) * fma(value, power, -product) > 0
    return (
        integer + 2 * (product - integer)
        if abs(product - integer) == 0.5 and is_past_half
        else integer
    )
