"""Measures the shape of a column's distribution from the knots of a `quantile` fit."""

import math
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats
from normcli.params.model import ColumnParams

KNOT_COUNT = 1001  # a column with no more values than this is measured exactly
NORMAL_IQR = 1.349  # in standard deviations


class Shape(NamedTuple):
    value_count: int
    min: float
    fifth_percentile: float
    is_constant: bool
    is_binary: bool  # every knot is 0 or 1
    skewness: float
    excess_kurtosis: float
    log_skewness: float  # of log1p(x), or NaN if the column has a negative value
    spread_ratio: float  # std / IQR, scaled to 1 for a normal distribution; infinite if IQR is 0


def measure_shape(column: ColumnParams, is_constant: bool) -> Shape:
    """`column` is a `quantile` fit without groups."""
    knots = column.arrays["quantiles"]
    # The first and last knots are single values. The others share the remaining probability.
    weights = np.full(len(knots), (1 - 2 / column.count) / max(len(knots) - 2, 1))
    weights[[0, -1]] = 1 / column.count
    skewness, excess_kurtosis = _compute_standardized_moments(knots, weights)
    log_skewness = math.nan
    if column.min >= 0:
        log_skewness, _ = _compute_standardized_moments(np.log1p(knots), weights)
    fifth_percentile, lower, upper = np.percentile(knots, [5, 25, 75]).tolist()
    return Shape(
        value_count=column.count,
        min=column.min,
        fifth_percentile=fifth_percentile,
        is_constant=is_constant,
        is_binary=bool(np.isin(knots, (0, 1)).all()),
        skewness=skewness,
        excess_kurtosis=excess_kurtosis,
        log_skewness=log_skewness,
        spread_ratio=NORMAL_IQR * column.std / (upper - lower) if lower < upper else math.inf,
    )


def _compute_standardized_moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the skewness and excess kurtosis of the ascending `values`, or zeros if constant."""
    if values[0] == values[-1]:
        return 0.0, 0.0
    scaled = (values - values[0]) / (values[-1] - values[0])  # so that no power overflows
    deviations = scaled - (weights * scaled).sum()
    second, third, fourth = (float((weights * deviations**power).sum()) for power in (2, 3, 4))
    return third / second**1.5, fourth / second**2 - 3
