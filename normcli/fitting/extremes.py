"""Tracks each column's most extreme distinct values, and finds the no-data codes among them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, Matrix
from normcli.jit.decorators import inline_function, kernel
from normcli.stats.no_data import (
    FAR_GAP_RATIO,
    HIGHEST_NEGATIVE_CODE,
    LOWEST_FILL_VALUE,
    is_accepted,
    is_conventional_code,
)

DEPTH = 4  # distinct values at each end: up to three codes, and the end of the other values
MIN_NEGATIVE_REPEATS, MIN_POSITIVE_REPEATS = 3, 2


class Extreme(NamedTuple):
    value: float
    occurrences: int


class Extremes:
    """The `DEPTH` lowest and highest distinct values of each column, with their counts.

    The state has two rows per column, for its low end and its negated high end. A row holds
    ascending values and then their counts. It is exact up to the first value that cannot be a
    code, so a batch whose minimum and maximum are ordinary is not scanned.
    """

    def __init__(self, column_count: int) -> None:
        self._state = np.full((2 * column_count, 2 * DEPTH), np.inf)

    def add_batch(self, values: Matrix, low: Floats, high: Floats) -> None:
        """`low` and `high` are the minimum and maximum of each column of `values`."""
        add_extremes(values, low, high, self._state)

    def merge(self, other: Extremes) -> None:
        _merge_extremes(self._state, other._state)

    def find_codes(self, column: int, accepted: Sequence[float]) -> list[Extreme]:
        """Return the no-data codes of a column, apart from the `accepted` values."""
        low, high = self._get_end(2 * column, 1), self._get_end(2 * column + 1, -1)
        codes = list[Extreme]()
        while depths := _find_outer_codes(low, high):
            codes += low[: depths[0]] + high[: depths[1]]
            low, high = low[depths[0] :], high[depths[1] :]
        return [code for code in codes if not is_accepted(np.array([code.value]), accepted)]

    def _get_end(self, row: int, sign: int) -> list[Extreme]:
        values, counts = self._state[row].reshape(2, DEPTH).tolist()
        pairs = zip(values, counts, strict=True)
        return [Extreme(sign * value, int(count)) for value, count in pairs if value < math.inf]


def _find_outer_codes(low: list[Extreme], high: list[Extreme]) -> tuple[int, int] | None:
    """Return how many values at the start of `low` and of `high` are codes, if any are.

    Several codes can hide each other, as -999 and 999 do. They are taken together only if each is
    conventional.
    """
    for depths in sorted(itertools.product(range(len(low)), range(len(high))), key=sum)[1:]:
        outer = low[: depths[0]] + high[: depths[1]]
        rest = low[depths[0]].value, high[depths[1]].value
        are_eligible = len(outer) == 1 or all(is_conventional_code(code.value) for code in outer)
        if are_eligible and rest[0] < rest[1] and all(_is_code(code, *rest) for code in outer):
            return depths[0], depths[1]
    return None


def _is_code(extreme: Extreme, rest_min: float, rest_max: float) -> bool:
    value, occurrences = extreme
    is_far = max(rest_min - value, value - rest_max) >= FAR_GAP_RATIO * (rest_max - rest_min)
    if value > rest_max:
        is_repeated = occurrences >= MIN_POSITIVE_REPEATS or value >= LOWEST_FILL_VALUE
        return value > 0 and is_conventional_code(value) and is_far and is_repeated
    is_repeated = value.is_integer() and occurrences >= MIN_NEGATIVE_REPEATS
    is_candidate = value <= HIGHEST_NEGATIVE_CODE and (is_repeated or is_conventional_code(value))
    return is_candidate and (is_far or rest_min >= 0)


@kernel
def add_extremes(values: Matrix, low: Floats, high: Floats, state: Matrix) -> int:
    for row in range(len(state)):
        column, sign, end = row >> 1, -1.0 if row & 1 else 1.0, state[row]
        outermost = high[column] if row & 1 else low[column]
        is_negative_integer = (
            outermost <= HIGHEST_NEGATIVE_CODE and np.floor(outermost) == outermost
        )
        if is_conventional_code(outermost) or (is_negative_integer and sign > 0):
            for value in values[column]:
                if sign * value <= end[DEPTH - 1]:
                    _insert_extreme(end, sign * value, 1.0)
        else:
            _insert_extreme(end, sign * outermost, 1.0)
    return 0


@kernel
def _merge_extremes(state: Matrix, other: Matrix) -> int:
    for row in range(len(state)):
        for index in range(DEPTH):
            _insert_extreme(state[row], other[row, index], other[row, DEPTH + index])
    return 0


@inline_function
def _insert_extreme(end: Floats, value: float, count: float) -> None:
    for index in range(DEPTH):
        if value == end[index]:
            end[DEPTH + index] += count
            return
        if value < end[index]:  # the displaced value moves on to the next slot
            end[index], value = value, end[index]
            end[DEPTH + index], count = count, end[DEPTH + index]
