"""Detects input that is normalized where raw values are expected, or the reverse."""

from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, Mask, Matrix

MIN_ROWS, SAMPLE_ROWS = 20, 512
MIN_FRACTION_OUTSIDE_EXPECTED, MIN_FRACTION_INSIDE_OPPOSITE = 0.25, 0.9
FAR_RANGE_WIDTHS = 10


class Distribution(NamedTuple):
    """The fitted values of some columns, either raw or normalized. Each field is per column."""

    low: Floats
    high: Floats
    std: Floats


def find_opposite_columns(values: Matrix, expected: Distribution, opposite: Distribution) -> Mask:
    """Return which columns of `values` evidently follow `opposite` rather than `expected`.

    Such values lie outside the expected range and inside the opposite one. Drifted data and
    extrapolating forecasts can do that too, so the values must also have the opposite spread, or
    lie far from the expected range.
    """
    result = np.zeros(len(values), bool)
    sample = values[:, :: -(-values.shape[1] // SAMPLE_ROWS) or 1]
    outside = (sample < expected.low[:, None]) | (sample > expected.high[:, None])
    is_candidate = outside.sum(axis=1) >= MIN_FRACTION_OUTSIDE_EXPECTED * MIN_ROWS
    for column in np.flatnonzero(is_candidate).tolist():
        present = sample[column, np.isfinite(sample[column])]
        if len(present) < MIN_ROWS or present.min() == present.max():
            continue
        low, high, expected_std = (field[column] for field in expected)
        opposite_low, opposite_high, opposite_std = (field[column] for field in opposite)
        is_inside_opposite = (opposite_low <= present) & (present <= opposite_high)
        if (
            outside[column].sum() >= MIN_FRACTION_OUTSIDE_EXPECTED * len(present)
            and is_inside_opposite.mean() >= MIN_FRACTION_INSIDE_OPPOSITE
        ):
            log_ratios = np.abs(np.log(present.std() / np.array([expected_std, opposite_std])))
            gap = max(present.min() - high, low - present.max())
            is_far = gap > FAR_RANGE_WIDTHS * (high - low)
            result[column] = low < high and (is_far or log_ratios[1] < log_ratios[0])
    return result
