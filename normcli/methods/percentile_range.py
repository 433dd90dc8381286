"""Exact percentiles, and the robust center and scale that several methods derive from them."""

from typing import Any

import numpy as np

from normcli.array_types import Mask, Matrix
from normcli.methods.base import Parameters, declare_option
from normcli.stats.noise import compute_noise_tolerance, is_exact_integer
from normcli.stats.order_statistics import bracket_quantiles
from normcli.stats.retained_values import FitData

QUARTILES = (25.0, 75.0)
MAX_CANCELLATION_NOISE = 1e-14  # absolute, so that a large outlier cannot turn spread into noise
MIN_INTERPOLATION_WEIGHT = 1e-7  # a smaller weight is the rounding error of a percentile's rank


def declare_percentiles(default: tuple[float, float]) -> Any:
    """Return the dataclass field of the option `percentiles`."""
    return declare_option(default, "the percentiles whose distance is the scale", "LO HI")


def fit_robust_scale(data: FitData, percentiles: tuple[float, float]) -> Parameters:
    """Return the median as `center`, and the distance between `percentiles` as `scale`."""
    (lower, upper, median), is_zero = compute_percentiles(data, (*percentiles, 50))
    half_range = data.moments.max / 2 - data.moments.min / 2
    return {"center": median, "scale": np.where(is_zero, half_range, upper - lower)}


def compute_percentiles(data: FitData, percentiles: tuple[float, ...]) -> tuple[np.ndarray, Mask]:
    """Return the values at `percentiles`, of shape (percentiles, columns, 1 + groups), and a mask.

    The mask has the slots in which the first two values differ by at most rounding noise.
    """
    has_values, percentile_count = data.moments.count > 0, len(percentiles)
    slots, probabilities = np.flatnonzero(has_values), np.array(percentiles) / 100
    brackets = bracket_quantiles(
        data, slots.repeat(percentile_count), np.tile(probabilities, len(slots))
    )
    slot_brackets = np.zeros((3, *has_values.shape, percentile_count))
    slot_brackets[:, has_values] = brackets.reshape(3, -1, percentile_count)
    low, high = data.moments.min, data.moments.max
    is_zero = np.empty(has_values.shape, bool)
    for dtype, columns in data.group_columns_by_dtype().items():
        tolerance = compute_noise_tolerance(low[columns, :1], high[columns, :1], dtype)
        is_zero[columns] = _find_zero_iqrs(slot_brackets[..., :2][:, columns], tolerance, dtype)
    return np.moveaxis(slot_brackets[0], -1, 0), is_zero


def _find_zero_iqrs(brackets: np.ndarray, column_tolerance: Matrix, dtype: str) -> Mask:
    """Return a mask of the slots whose interquartile range is at most rounding noise.

    `brackets` holds `bracket_quantiles` of the two quartiles: (3, columns, 1 + groups, 2).
    `column_tolerance` is the noise at each column's largest magnitude: (columns, 1).
    """
    quartiles, below, above = brackets
    rank_error = MIN_INTERPOLATION_WEIGHT * (above - below)
    quartiles = np.where(quartiles - below <= rank_error, below, quartiles)
    quartiles = np.where(above - quartiles <= rank_error, above, quartiles)
    lower, upper = quartiles[..., 0], quartiles[..., 1]
    iqr = upper - lower
    are_integers = is_exact_integer(brackets[1:], dtype).all(axis=(0, -1))
    is_noise = (iqr <= compute_noise_tolerance(lower, upper, dtype)) & ~are_integers
    # A difference that should be 0 has a rounding error relative to its operands, not to itself.
    return (iqr == 0) | is_noise | (iqr < np.minimum(MAX_CANCELLATION_NOISE, column_tolerance))
