"""Pairs each column's fitted statistics with those of the new data."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from normcli.drift.accumulator import DriftState
from normcli.drift.matrix_inspector import OUTSIDE_DOMAIN
from normcli.drift.significance import SummaryStatistics
from normcli.drift.thresholds import ROUNDING_TOLERANCE, ColumnSample, Comparison
from normcli.params.model import ColumnParams, FittedParams


def build_comparisons(
    params: FittedParams, columns: Sequence[ColumnParams], state: DriftState
) -> Iterator[Comparison]:
    """Yield a comparison for each of `columns`, which have the order of those in `state`."""
    moments, present_slots = state.moments, np.flatnonzero(state.slot_row_counts)
    statistics = np.hstack(
        [moments.count, moments.min, moments.max, moments.mean, moments.compute_std()]
    )
    # Cells with these errors count neither as values nor as missing.
    valid_counts = (state.cell_counts - state.error_counts[:OUTSIDE_DOMAIN].sum(axis=0)).tolist()
    for index, column in enumerate(columns):
        values = SummaryStatistics(*statistics[index].tolist())
        # A mapped column has its own missing count, and the value count of its source.
        fitted = ColumnSample(_summarize_fitted(column), column.missing, params.row_count)
        new = ColumnSample(values, valid_counts[index] - values.value_count, state.row_count)
        outside_count = float(state.outside_counts[index])
        fitted_counts = column.arrays["count"][present_slots]
        if column.type.is_list:
            if column.method.is_row_wise and not column.missing:
                # Older params store 0 for every list, so the fitted fraction is unknown.
                new = new._replace(missing_count=0)
            fitted = _scale_to_rows(fitted, column.count + column.missing)
            new = _scale_to_rows(new, int(state.cell_counts[index]))
            outside_count = outside_count / max(values.value_count, 1) * new.values.value_count
            fitted_counts = np.ceil(fitted_counts * (fitted.values.value_count / column.count))
        group_counts = state.slot_row_counts[present_slots], fitted_counts
        yield Comparison(
            fitted,
            new,
            outside_count,
            group_counts if len(present_slots) else None,
            column.type.name,
            column.method.fixed_range,
        )


def _summarize_fitted(column: ColumnParams) -> SummaryStatistics:
    """Return the statistics of the values as they were read, without weights or winsorizing.

    Under a fixed range the extremes are unknown, and `min` and `max` are bounds on them.
    """
    mean, std = column.raw_mean_and_std or (column.mean, column.std)
    low, high = column.min, column.max
    if column.method.fixed_range:
        # The Bhatia-Davis inequality holds unless some values were outside the fixed range.
        max_std = math.sqrt(max(high - mean, 0)) * math.sqrt(max(mean - low, 0))
        if not (low <= mean <= high and std <= max_std * (1 + ROUNDING_TOLERANCE)):
            low, high = -math.inf, math.inf
        max_distance = std * math.sqrt(column.count - 1)  # Samuelson's inequality
        low, high = max(low, mean - max_distance), min(high, mean + max_distance)
    return SummaryStatistics(column.count, low, high, mean, std)


def _scale_to_rows(sample: ColumnSample, item_count: int) -> ColumnSample:
    """The items of a list are correlated, so the effective sample size is the row count."""
    values, missing_count, row_count = sample
    missing_fraction = missing_count / item_count if values.value_count else 1
    values = values._replace(value_count=min(row_count, values.value_count))
    return ColumnSample(values, missing_fraction * row_count, row_count)
