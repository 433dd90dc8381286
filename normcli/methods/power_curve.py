"""The Box-Cox and Yeo-Johnson curve, its inverse, and the sums for its log-likelihood.

The textbook formula (x^lambda - 1) / lambda overflows, or rounds every value to the same number, on
data as ordinary as calendar years. Here x is taken relative to an anchor near the center of the
data. That changes the result only by an affine map, which a z-score removes.

`offset` is added to a value's magnitude: 0 for Box-Cox and 1 for Yeo-Johnson.
"""

import math

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Matrix
from normcli.jit.decorators import inline_function, kernel
from normcli.stats.retained_values import BatchValues, PartialResult

SUM_COUNT = 5  # of y, y^2, dy/dlambda, y dy/dlambda and the log of the Jacobian's base


def compute_likelihood_sums(
    lambdas: Floats, anchors: Floats, offset: float, batch: BatchValues
) -> PartialResult:
    """Return (indices, amounts) for `FitData.map_sum`, with `SUM_COUNT` sums per slot.

    `lambdas` and `anchors` have a value per slot. A slot whose lambda is NaN is skipped.
    """
    sums = np.zeros((batch.slots.size, SUM_COUNT))
    _accumulate_sums(*batch, lambdas, anchors, offset, sums)
    slots = np.maximum(batch.slots, 0).reshape(-1, 1)
    return (SUM_COUNT * slots + np.arange(SUM_COUNT)).ravel(), sums.ravel()


@inline_function
def _get_sign(x: float, anchor: float) -> float:
    """Return the sign of `x`. Zero takes the sign of `anchor`."""
    return -1.0 if x < 0 or (x == 0 and anchor < 0) else 1.0


@inline_function
def _compute_log_ratio(magnitude: float, anchor: float, offset: float) -> float:
    """Return log((magnitude + offset) / (anchor + offset)), accurately near a ratio of 1."""
    relative_difference = (magnitude - anchor) / (anchor + offset)
    return (
        math.log1p(relative_difference)
        if relative_difference > -0.5
        else math.log((magnitude + offset) / (anchor + offset))
    )


@inline_function
def _apply_box_cox(log_ratio: float, exponent: float) -> float:
    """Return (ratio^exponent - 1) / exponent, given the logarithm of the ratio."""
    return (
        math.expm1(exponent * log_ratio) / exponent
        if abs(exponent * log_ratio) > 1e-30
        else log_ratio
    )


@inline_function
def _invert_box_cox(y: float, exponent: float) -> float:
    """Return the `log_ratio` that `_apply_box_cox` maps to `y`."""
    return math.log1p(exponent * y) / exponent if abs(exponent * y) > 1e-30 else y


@inline_function
def _get_exponent(sign: float, lambda_: float) -> float:
    return lambda_ if sign > 0 else 2 - lambda_


@inline_function
def _evaluate_at_zero(lambda_: float, anchor: float) -> tuple[float, float]:
    """Return the curve's value and slope at 0, where the branch opposite to `anchor` starts."""
    sign = _get_sign(anchor, 0.0)
    log_ratio, exponent = -math.log1p(abs(anchor)), _get_exponent(sign, lambda_)
    return sign * _apply_box_cox(log_ratio, exponent), math.exp(exponent * log_ratio)


@kernel
def forward(
    x: Matrix, lambdas: Matrix, anchors: Matrix, groups: Ints, offset: float, y: Matrix
) -> int:
    for column in range(x.shape[0]):
        for row in range(x.shape[1]):
            group = groups[row] if len(groups) else 0
            value, lambda_, anchor = x[column, row], lambdas[column, group], anchors[column, group]
            sign, intercept, slope = _get_sign(value, anchor), 0.0, 1.0
            if sign * anchor < 0:
                (intercept, slope), anchor = _evaluate_at_zero(lambda_, anchor), 0.0
            log_ratio = _compute_log_ratio(abs(value), abs(anchor), offset)
            y[column, row] = intercept + slope * sign * _apply_box_cox(
                log_ratio, _get_exponent(sign, lambda_)
            )
    return 0


@kernel
def inverse(
    y: Matrix, lambdas: Matrix, anchors: Matrix, groups: Ints, offset: float, x: Matrix
) -> int:
    for column in range(x.shape[0]):
        cached_group, intercept, slope = -1, 0.0, 1.0
        for row in range(x.shape[1]):
            group = groups[row] if len(groups) else 0
            value, lambda_, anchor = y[column, row], lambdas[column, group], anchors[column, group]
            if offset and group != cached_group:
                cached_group, (intercept, slope) = group, _evaluate_at_zero(lambda_, anchor)
            sign = _get_sign(value - intercept, anchor) if offset else 1.0
            if sign * anchor < 0:
                value, anchor = (value - intercept) / slope, 0.0
            log_ratio, base = (
                _invert_box_cox(sign * value, _get_exponent(sign, lambda_)),
                abs(anchor) + offset,
            )
            magnitude = (
                abs(anchor) + base * math.expm1(log_ratio)
                if log_ratio > -0.7
                else base * math.exp(log_ratio) - offset
            )
            x[column, row] = sign * magnitude
    return 0


@kernel
def _accumulate_sums(
    values: Matrix,
    bounds: Ints,
    slots: IntMatrix,
    lambdas: Floats,
    anchors: Floats,
    offset: float,
    sums: Matrix,
) -> int:
    for column in range(slots.shape[0]):
        for segment in range(slots.shape[1]):
            slot, totals = slots[column, segment], sums[column * slots.shape[1] + segment]
            if slot < 0 or math.isnan(lambdas[slot]):
                continue
            for row in range(bounds[segment], bounds[segment + 1]):
                value = values[column, row]
                if math.isnan(value):
                    continue
                sign = _get_sign(value, anchors[slot])
                log_ratio, exponent = (
                    _compute_log_ratio(abs(value), abs(anchors[slot]), offset),
                    _get_exponent(sign, lambdas[slot]),
                )
                y, log_power = _apply_box_cox(log_ratio, exponent), exponent * log_ratio
                if abs(log_power) > 1e-3:
                    dy_dlambda = (log_ratio * (1 + exponent * y) - y) / exponent
                else:  # the closed form has catastrophic cancellation, so use its Taylor series
                    dy_dlambda = (
                        log_ratio * log_ratio * (1 / 2 + log_power * (1 / 3 + log_power / 8))
                    )
                totals[0] += sign * y
                totals[1] += y * y
                totals[2] += dy_dlambda
                totals[3] += sign * y * dy_dlambda
                totals[4] += sign * log_ratio
    return 0
