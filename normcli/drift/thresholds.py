"""Finds the drift thresholds that a column exceeds, and tests each violation for significance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from normcli.array_types import Ints
from normcli.drift import significance
from normcli.drift.significance import SummaryStatistics
from normcli.errors import UsageError
from normcli.stats.noise import is_constant_range, widen_constant_range

FAMILY_WISE_ERROR_RATE = 0.01  # the fraction of checks on data without drift that may fail

# A sample entirely this many widths beyond the fitted range is significant without a test. The
# reduced gap applies if both samples have at least MIN_SAMPLE_SIZE values.
DISJOINT_GAP_WIDTHS, REDUCED_GAP_WIDTHS, MIN_SAMPLE_SIZE = 10, 2, 3
# The same values, summed in another order, must pass the minimum thresholds.
ROUNDING_TOLERANCE = 1e-9
MIN_COLLAPSE_RATIO = 100  # of the fitted range to a new one that counts as having become constant

FLAGS = {
    "outside": "--max-outside",
    "missing": "--max-missing-increase",
    "shift": "--max-shift",
    "spread": "--max-spread-ratio",
}
THRESHOLD_NAMES = [
    flag.removeprefix("--").replace("-", "_") for flag in FLAGS.values()
]  # config keys
MIN_THRESHOLDS = {"outside": 0, "missing": 0, "shift": 0, "spread": 1}


@dataclass(frozen=True)
class DriftThresholds:
    outside: float = 0.01
    missing: float = 0.05
    shift: float = 0.5
    spread: float = 2.0

    def __post_init__(self) -> None:
        for metric, threshold in vars(self).items():
            validate_threshold(metric, threshold, FLAGS[metric])


def validate_threshold(metric: str, threshold: float, subject: str) -> None:
    """Raise `UsageError` if `threshold` is out of range. `subject` names its flag or config key."""
    if metric in ("outside", "missing") and not 0 <= threshold <= 1:
        raise UsageError(f"{subject} needs a fraction from 0 to 1, not {threshold:g}.")
    if not threshold >= MIN_THRESHOLDS[metric]:
        raise UsageError(
            f"{subject} needs a number of at least {MIN_THRESHOLDS[metric]}, not {threshold:g}."
        )


class ColumnSample(NamedTuple):
    values: SummaryStatistics
    missing_count: float
    row_count: int


@dataclass
class Comparison:
    """The fitted and the new values of one column. Rounding noise is removed on construction."""

    fitted: ColumnSample
    new: ColumnSample
    outside_count: float  # new values outside the fitted range
    group_counts: tuple[Ints, Ints] | None = None  # new and fitted, if each has its own range
    dtype: str = "float64"  # the column's type at fit, which sets the size of rounding noise
    # If this is set, the fitted `min` and `max` are only bounds on the observed extremes.
    fixed_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        fitted, new = self.fitted.values, self.new.values
        if (
            self.fixed_range
            and is_constant_range(fitted.mean, fitted.mean + fitted.std, self.dtype)
            and is_constant_range(new.min, new.max, self.dtype)
        ):
            fitted = _make_constant(fitted.value_count, fitted.mean)
        if is_constant_range(fitted.min, fitted.max, self.dtype):
            low, high = widen_constant_range(fitted.min, fitted.max, self.dtype)
            fitted = _make_constant(fitted.value_count, fitted.mean)
            if low <= new.min and new.max <= high:
                new, self.outside_count = _make_constant(new.value_count, fitted.mean), 0.0
        has_collapsed = fitted.max - fitted.min > MIN_COLLAPSE_RATIO * (new.max - new.min)
        if (has_collapsed or not fitted.std) and is_constant_range(new.min, new.max, self.dtype):
            new = _make_constant(new.value_count, new.mean)
        self.fitted, self.new = self.fitted._replace(values=fitted), self.new._replace(values=new)


def _make_constant(count: float, value: float) -> SummaryStatistics:
    return SummaryStatistics(count, min=value, max=value, mean=value, std=0.0)


class ThresholdViolation(NamedTuple):
    metric: str  # a key of FLAGS
    value: float
    threshold: float
    is_insignificant: bool


def find_violations(
    comparison: Comparison, thresholds: DriftThresholds, column_count: int
) -> Iterator[ThresholdViolation]:
    """Yield each metric of `comparison` that exceeds its threshold.

    The significance level has a Bonferroni correction for all metrics of `column_count` columns.
    The violation of a threshold that is at its minimum is always significant.
    """
    critical_score = math.log(len(FLAGS) * column_count / FAMILY_WISE_ERROR_RATE)
    for metric, value in _compute_metrics(comparison).items():
        threshold = getattr(thresholds, metric)
        if value > threshold + (
            ROUNDING_TOLERANCE if metric in ("shift", "spread") else threshold * ROUNDING_TOLERANCE
        ):
            is_insignificant = (
                threshold > MIN_THRESHOLDS[metric]
                and _compute_neg_log_p_value(metric, comparison) < critical_score
            )
            yield ThresholdViolation(metric, value, threshold, is_insignificant)


def _compute_metrics(comparison: Comparison) -> dict[str, float]:
    fitted, new = comparison.fitted, comparison.new
    metrics = {
        "missing": new.missing_count / new.row_count - fitted.missing_count / fitted.row_count
    }
    if new.values.value_count:
        min_std, max_std = sorted((fitted.values.std, new.values.std))
        metrics["outside"] = comparison.outside_count / new.values.value_count
        metrics["shift"] = _divide_or_infinity(
            abs(new.values.mean - fitted.values.mean), fitted.values.std
        )
        metrics["spread"] = _divide_or_infinity(max_std, min_std) if max_std else 1.0
    return metrics


def _divide_or_infinity(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf if numerator else 0.0


def _compute_neg_log_p_value(metric: str, comparison: Comparison) -> float:
    if metric == "missing":
        if (
            not comparison.fitted.missing_count
            and MIN_SAMPLE_SIZE <= comparison.new.missing_count == comparison.new.row_count
        ):
            return math.inf
        return significance.score_proportions(*comparison.fitted[1:], *comparison.new[1:])
    fitted, new = comparison.fitted.values, comparison.new.values
    if metric == "shift":
        return (
            math.inf if _is_far_outside(fitted, new) else significance.score_mean_shift(fitted, new)
        )
    if metric == "outside":
        return math.inf if _is_far_outside(fitted, new) else _score_outside(comparison)
    if not comparison.fixed_range and _has_become_constant(fitted, new):
        return significance.score_constant(
            max(fitted.value_count / 2, significance.compute_min_outside_count(fitted, new)),
            fitted.value_count,
            new.value_count,
        )
    # With heavy tails, a test on the ranges has power where one on the moments has little.
    range_score = (
        _score_outside(comparison)
        if new.std > fitted.std
        else significance.score_narrowing(fitted, new)
    )
    return max(range_score, significance.score_spread_change(fitted, new))


def _score_outside(comparison: Comparison) -> float:
    if comparison.group_counts:
        return significance.score_outside_group_ranges(
            comparison.outside_count, *comparison.group_counts
        )
    counts = comparison.new.values.value_count, comparison.fitted.values.value_count
    return significance.score_outside_range(comparison.outside_count, *counts)


def _is_far_outside(fitted: SummaryStatistics, new: SummaryStatistics) -> bool:
    gap = max(new.min - fitted.max, fitted.min - new.max)
    if min(fitted.value_count, new.value_count) >= MIN_SAMPLE_SIZE:
        return gap > REDUCED_GAP_WIDTHS * (fitted.max - fitted.min)
    return gap > DISJOINT_GAP_WIDTHS * (fitted.max - fitted.min) > 0


def _has_become_constant(fitted: SummaryStatistics, new: SummaryStatistics) -> bool:
    """Return whether the new values are a constant that is unlikely to be the fitted majority.

    A value that legitimately dominates a column is its minimum, its maximum or a small integer such
    as 0.
    """
    value = new.min
    if value != new.max or not fitted.min < value < fitted.max or value in range(-9, 10):
        return False
    return significance.compute_min_outside_count(fitted, new) >= 3
