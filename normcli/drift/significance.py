"""Two-sample significance tests on summary statistics.

The null hypothesis is that the fitted and the new values are a random split of one table. Each
`score_*` function returns -log(p), where p is the p-value or a bound on it. All tests are
distribution-free, so heavy tails, ties and sparse columns cause no false positives.
"""

import math
from typing import NamedTuple

import numpy as np

from normcli.array_types import Ints


class SummaryStatistics(NamedTuple):
    """The statistics of one sample that the tests use in place of its values."""

    value_count: float
    min: float
    max: float
    mean: float
    std: float

    def compute_mean_square(self, point: float) -> float:
        """Return the mean squared distance of the values from `point`."""
        return self.std**2 + (self.mean - point) ** 2

    def compute_max_distance(self, point: float) -> float:
        return max(self.max - point, point - self.min)


def score_outside_range(outside_count: float, new_count: float, fitted_count: float) -> float:
    """Score `outside_count` or more new values lying outside the range of the fitted ones.

    This is the exact hypergeometric tail: counting inward from both extremes of the pooled sample,
    at most one of the first `outside_count + 1` values is a fitted one.
    """
    log_combinations = _compute_log_binomial(new_count, outside_count) + math.log(
        fitted_count + (new_count - outside_count) / (outside_count + 1)
    )
    return _compute_log_binomial(new_count + fitted_count, outside_count + 1) - log_combinations


def score_outside_group_ranges(
    outside_count: float, new_counts: Ints, fitted_counts: Ints
) -> float:
    """Like `score_outside_range` with a range and counts per group, by a Chernoff bound.

    The fraction of a group's values outside its range is at most Gamma(2) / (fitted_count - 1). For
    small groups, a tighter bound lets all of a group's values fall outside together, with the
    probability that a single one does.
    """
    rate, best_score = new_counts / np.maximum(fitted_counts - 1, 1e-9), 0.0
    outside_probability = np.minimum(2 / (fitted_counts + 1), 1)
    for tilt in np.geomspace(1e-5, 8, 48):
        with np.errstate(divide="ignore"):
            gamma_log_mgf = -2 * np.log(np.maximum(1 - rate * math.expm1(tilt), 0))
            all_or_none_log_mgf = np.logaddexp(
                np.log1p(-outside_probability), np.log(outside_probability) + tilt * new_counts
            )
        best_score = max(
            best_score, tilt * outside_count - np.minimum(gamma_log_mgf, all_or_none_log_mgf).sum()
        )
    return best_score


def score_proportions(
    successes: float, count: float, other_successes: float, other_count: float
) -> float:
    """Score the difference between two samples' proportions: half the G-test statistic."""
    pooled_proportion = (successes + other_successes) / (count + other_count)
    cells = (
        (successes, count * pooled_proportion),
        (count - successes, count * (1 - pooled_proportion)),
        (other_successes, other_count * pooled_proportion),
        (other_count - other_successes, other_count * (1 - pooled_proportion)),
    )
    return sum(
        observed * math.log(observed / expected)
        for observed, expected in cells
        if observed > 0 and expected > 0
    )


def score_mean_shift(fitted: SummaryStatistics, new: SummaryStatistics) -> float:
    """Score the difference of the means, by Bennett's inequality on the permutation variance."""
    fitted, new, pooled_mean, max_distance = _rescale_and_pool(fitted, new)
    new_fraction = new.value_count / (fitted.value_count + new.value_count)
    sum_of_squares = fitted.value_count * fitted.compute_mean_square(
        pooled_mean
    ) + new.value_count * new.compute_mean_square(pooled_mean)
    variance, deviation = (
        new_fraction * (1 - new_fraction) * sum_of_squares,
        new.value_count * abs(new.mean - pooled_mean),
    )
    if not variance:
        return 0.0
    # One outlier can move the mean of a small sample. For equal counts the effect is symmetric.
    increment_bound = max_distance * max(abs(1 - 2 * new_fraction), 1e-3)
    ratio = increment_bound * deviation / variance
    return variance / increment_bound**2 * ((1 + ratio) * math.log1p(ratio) - ratio)


def score_spread_change(fitted: SummaryStatistics, new: SummaryStatistics) -> float:
    """Score how unevenly the squared deviations are divided between the two samples.

    Assumes the worst case, in which they come from as few values as possible, each at the maximum
    distance from the pooled mean.
    """
    fitted, new, pooled_mean, max_distance = _rescale_and_pool(fitted, new)
    if not max_distance:
        return 0.0
    fitted_squares, new_squares = (
        sample.value_count * sample.compute_mean_square(pooled_mean) / max_distance**2
        for sample in (fitted, new)
    )
    return score_proportions(fitted_squares, fitted.value_count, new_squares, new.value_count)


def score_narrowing(fitted: SummaryStatistics, new: SummaryStatistics) -> float:
    """Score the number of fitted values that must lie outside the new range."""
    outside_count = compute_min_outside_count(fitted, new)
    if new.min == new.max:
        return score_constant(outside_count, fitted.value_count, new.value_count)
    return score_outside_range(outside_count, fitted.value_count, new.value_count)


def score_constant(differing_count: float, fitted_count: float, new_count: float) -> float:
    """Score a constant new sample, given that `differing_count` fitted values differ from it."""
    return _compute_log_binomial(fitted_count + new_count, differing_count) - _compute_log_binomial(
        fitted_count, differing_count
    )


def compute_min_outside_count(fitted: SummaryStatistics, new: SummaryStatistics) -> float:
    """Return a lower bound on the number of fitted values outside the new range."""
    fitted, new, _, _ = _rescale_and_pool(fitted, new)
    midpoint, half_width = (new.min + new.max) / 2, (new.max - new.min) / 2
    nearest = min(max(fitted.mean, new.min), new.max)

    def compute_bound_product(value: float) -> float:
        return (value - fitted.min) * (fitted.max - value)

    # Each bound is a fraction of the fitted values. Those inside the new range cannot account for
    # the fitted mean, the fitted mean square, or the fitted mean of (x - min) * (max - x).
    min_product = min(compute_bound_product(new.min), compute_bound_product(new.max))
    bounds = (
        ((fitted.mean - nearest) ** 2, fitted.compute_mean_square(nearest)),
        (
            fitted.compute_mean_square(midpoint) - half_width**2,
            fitted.compute_max_distance(midpoint) ** 2 - half_width**2,
        ),
        (min_product - (compute_bound_product(fitted.mean) - fitted.std**2), min_product),
    )
    fraction = max(
        (
            numerator / denominator
            for numerator, denominator in bounds
            if numerator > 0 and denominator > 0
        ),
        default=0,
    )
    return min(fraction, 1) * fitted.value_count


def _rescale_and_pool(
    fitted: SummaryStatistics, new: SummaryStatistics
) -> tuple[SummaryStatistics, SummaryStatistics, float, float]:
    """Return both samples, their pooled mean and the maximum distance of a value from it.

    All are rescaled by a power of two, so that squaring neither overflows nor underflows.
    """
    exponent = math.frexp(max(fitted.compute_max_distance(0), new.compute_max_distance(0)))[1]
    fitted, new = (
        SummaryStatistics(
            sample.value_count, *(math.ldexp(number, -exponent) for number in sample[1:])
        )
        for sample in (fitted, new)
    )
    pooled_mean = fitted.mean + (new.mean - fitted.mean) * new.value_count / (
        fitted.value_count + new.value_count
    )
    return (
        fitted,
        new,
        pooled_mean,
        max(fitted.compute_max_distance(pooled_mean), new.compute_max_distance(pooled_mean)),
    )


def _compute_log_binomial(total: float, chosen: float) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
