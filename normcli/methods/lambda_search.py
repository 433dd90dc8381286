"""Chooses the lambda of a Box-Cox or Yeo-Johnson transform.

The search starts from the maximum likelihood estimate, and shrinks it toward a neutral lambda until
values in and near the fitted range are invertible and have results of moderate magnitude.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, Ints, Mask, Matrix
from normcli.methods import power_curve as curve
from normcli.methods.base import Parameters
from normcli.stats.moments import Moments
from normcli.stats.retained_values import FitData

ROUND_TRIP_TOLERANCE = 1e-9
Z_SCORE_ROUNDING_ERROR = 1e-15  # the largest relative error of a z-score followed by its inverse
MAX_SHRINK_STEPS, LAMBDA_SHRINK_FACTOR = 400, 0.9
MAX_ORDINARY_LAMBDA = 5.0
MIN_LAMBDA_DISTANCE = 0.01  # from the neutral lambda; shrinking any further changes too little
MAX_LINEAR_RATIO = 4.0  # a result is always moderate up to this multiple of a linear method's


class Margin(NamedTuple):
    """An extension of the fitted range at both ends, which never crosses zero."""

    widths: float  # its length, in widths of the fitted range
    min_fraction: float  # its minimum length, as a fraction of the end's magnitude
    max_outward_ratio: float  # the largest factor by which `offset + abs(end)` grows
    max_inward_ratio: float  # the largest factor by which it shrinks


class Requirement(NamedTuple):
    """What a lambda must achieve beyond the fitted range."""

    invertible_margins: tuple[Margin, ...]
    moderate_margin: Margin
    max_result: float  # the largest moderate magnitude of a result


# A lambda up to MAX_ORDINARY_LAMBDA in magnitude is kept if it meets NARROW_REQUIREMENT. Any other
# one is shrunk until it meets WIDE_REQUIREMENT, because data that gives such a lambda poorly
# constrains its tails.
NARROW_REQUIREMENT = Requirement(
    (Margin(1, 0, 2, 2), Margin(0.5, 0, 2, 32)), Margin(1, 0, 2, 2), 1000
)
WIDE_REQUIREMENT = Requirement(
    (Margin(10, 0.1, 10, 10), Margin(1, 0, 2, 32)), Margin(2, 0.1, 3, 3), 100
)


@dataclass(frozen=True)
class LambdaSearch:
    """The search for one method. Each field is the `Power` attribute of the same name."""

    offset: float
    standardize: bool
    build_z_score: Callable[[Matrix, Matrix], Parameters]

    def fit(self, data: FitData, anchors: Matrix) -> Parameters:
        """Return `lambda`, `anchor`, `center` and `scale`, given a central value per slot."""
        low, has_spread = data.moments.min, ~data.find_constant_slots()
        anchors = np.where(has_spread, anchors, low)
        lambdas = np.ones_like(anchors)
        lambdas[has_spread] = self._maximize_likelihood(data, anchors, np.flatnonzero(has_spread))
        # A constant group does not determine a lambda, so it uses the column's overall fit.
        lambdas = np.where(has_spread, lambdas, lambdas[:, :1])
        anchors = np.where(has_spread, anchors, anchors[:, :1])
        if not self.standardize:
            anchors = np.full_like(anchors, 1 - self.offset)
        fitted = self._fit_invertible(data, lambdas, anchors)
        return self._bound_lambdas(data, fitted, has_spread)

    def _fit_invertible(self, data: FitData, lambdas: Matrix, anchors: Matrix) -> Parameters:
        """Return the parameters, with `lambdas` shrunk until every fitted value is invertible."""
        low, high, count = data.moments.min, data.moments.max, data.moments.count
        neutral = _get_neutral_lambdas(low, high)
        for _ in range(MAX_SHRINK_STEPS):
            fitted = self._fit_z_score(data, lambdas, anchors)
            probes = [low, high, np.clip(0, low, high)]
            is_non_invertible = self._find_non_invertible_slots(fitted, probes, low, high)
            is_non_invertible &= count > 0
            if not is_non_invertible.any():
                break
            lambdas = np.where(
                is_non_invertible, neutral + LAMBDA_SHRINK_FACTOR * (lambdas - neutral), lambdas
            )
        return fitted

    def _bound_lambdas(self, data: FitData, fitted: Parameters, has_spread: Mask) -> Parameters:
        """Return `fitted`, refitted with smaller lambdas where new values need them."""
        moments = data.moments
        statistics = {"min": moments.min, "max": moments.max}
        statistics |= {"mean": moments.mean, "std": moments.compute_std()}
        is_extreme = np.abs(fitted["lambda"]) > MAX_ORDINARY_LAMBDA
        is_bounded = has_spread & (
            is_extreme | self._find_violations(fitted | statistics, NARROW_REQUIREMENT)
        )
        # Each refit reads all the values, and changes `center` and `scale`. One or two suffice.
        for _ in range(MAX_SHRINK_STEPS):
            lambdas = self._shrink_lambdas(fitted | statistics, is_bounded)
            is_changed = is_bounded & (lambdas != fitted["lambda"])
            if not is_changed.any():
                break
            lambdas = np.where(~has_spread & is_changed[:, :1], lambdas[:, :1], lambdas)
            fitted = self._fit_invertible(data, lambdas, fitted["anchor"])
        return fitted

    def _shrink_lambdas(self, arrays: Parameters, is_selected: Mask) -> Matrix:
        """Return the lambdas, with the selected ones shrunk until they meet `WIDE_REQUIREMENT`.

        This reads no values: it estimates that `center` and `scale` grow with the curve's range.
        """
        flat = {name: values.ravel() for name, values in arrays.items()}
        flat["lambda"] = lambdas = flat["lambda"].copy()
        neutral = _get_neutral_lambdas(flat["min"], flat["max"])
        slots, initial_range = (
            np.flatnonzero(is_selected),
            self._compute_curve_range(arrays).ravel(),
        )
        for _ in range(MAX_SHRINK_STEPS):
            slots = slots[np.abs(lambdas[slots] - neutral[slots]) > MIN_LAMBDA_DISTANCE]
            if not len(slots):
                break
            selected = {name: values[slots][None] for name, values in flat.items()}
            if self.standardize:
                growth = self._compute_curve_range(selected) / initial_range[slots]
                selected |= {name: selected[name] * growth for name in ("center", "scale")}
            slots = slots[self._find_violations(selected, WIDE_REQUIREMENT)[0]]
            lambdas[slots] = neutral[slots] + LAMBDA_SHRINK_FACTOR * (
                lambdas[slots] - neutral[slots]
            )
        return lambdas.reshape(is_selected.shape)

    def _compute_curve_range(self, arrays: Parameters) -> Matrix:
        """Return the width of the fitted range after the curve, before any z-score."""
        low, high = (
            self._apply_curve(arrays[end], arrays["lambda"], arrays["anchor"])
            for end in ("min", "max")
        )
        return high - low

    def _find_violations(self, arrays: Parameters, requirement: Requirement) -> Mask:
        """Return a mask of the slots that do not meet `requirement`.

        `arrays` holds the parameters, and the `min`, `max`, `mean` and `std` of the fitted values.
        """
        low, high = arrays["min"], arrays["max"]

        def compute_max_result(values: list[Matrix]) -> Matrix:
            curves = np.array(
                [self._apply_curve(x, arrays["lambda"], arrays["anchor"]) for x in values]
            )
            return np.abs((curves - arrays["center"]) / arrays["scale"]).max(axis=0)

        ends = self._extend_range(low, high, requirement.moderate_margin)
        linear = (ends - arrays["mean"]) / arrays["std"] if self.standardize else np.array(ends)
        limit = np.maximum(requirement.max_result, MAX_LINEAR_RATIO * np.abs(linear).max(axis=0))
        # Without a z-score, the curve does not have unit scale.
        if requirement is NARROW_REQUIREMENT and not self.standardize:
            limit = np.maximum(limit, requirement.max_result * compute_max_result([low, high]))
        probes = [
            end
            for margin in requirement.invertible_margins
            for end in self._extend_range(low, high, margin)
        ]
        is_moderate = compute_max_result(ends) <= limit
        return ~is_moderate | self._find_non_invertible_slots(arrays, probes, low, high)

    def _extend_range(self, low: Matrix, high: Matrix, margin: Margin) -> list[Matrix]:
        """Return the lower and the upper end of the fitted range extended by `margin`."""
        ends = []
        for end, direction in ((low, -1), (high, 1)):
            magnitude = np.abs(end)
            length = np.maximum(margin.widths * (high - low), margin.min_fraction * magnitude)
            outward = (magnitude + self.offset) * (margin.max_outward_ratio - 1)
            inward = np.minimum(
                (magnitude + self.offset) * (1 - 1 / margin.max_inward_ratio), magnitude
            )
            extended = end + direction * np.minimum(
                length, np.where(direction * end > 0, outward, inward)
            )
            ends.append(np.where(np.isfinite(extended), extended, end))
        return ends

    def _fit_z_score(self, data: FitData, lambdas: Matrix, anchors: Matrix) -> Parameters:
        low, count = data.moments.min, data.moments.count
        mean, std = self._apply_curve(low, lambdas, anchors), np.zeros_like(low)
        if self.standardize:
            sums = self._compute_sums(data, lambdas.ravel(), anchors.ravel())
            curve_mean, mean_square = sums[:2].reshape(2, *count.shape) / count
            has_spread = ~data.find_constant_slots()
            mean = np.where(has_spread, curve_mean, mean)
            std = np.where(has_spread, np.sqrt(mean_square - curve_mean**2), std)
        return {"lambda": lambdas, "anchor": anchors, **self.build_z_score(mean, std)}

    def _find_non_invertible_slots(
        self, fitted: Parameters, probes: list[Matrix], low: Matrix, high: Matrix
    ) -> Mask:
        """Return a mask of the slots in which one of the `probes` may not survive a round trip."""
        lambdas, anchors = fitted["lambda"], fitted["anchor"]
        is_non_invertible, restored = np.zeros(low.shape, bool), np.empty(low.shape)
        for x in probes:
            transformed = self._apply_curve(x, lambdas, anchors)
            noise = Z_SCORE_ROUNDING_ERROR * np.maximum(
                np.abs(transformed), np.abs(fitted["center"])
            )
            for rounded in (transformed - noise, transformed + noise):
                curve.inverse(
                    rounded, lambdas, anchors, np.arange(x.shape[1]), self.offset, restored
                )
                is_non_invertible |= ~(
                    np.abs(restored - x) <= compute_error_tolerance(x, low, high, self.offset)
                )
        return is_non_invertible

    def _apply_curve(self, x: Matrix, lambdas: Matrix, anchors: Matrix) -> Matrix:
        """Apply the curve elementwise: `x`, `lambdas` and `anchors` have the same shape."""
        y = np.empty(x.shape)
        curve.forward(x, lambdas, anchors, np.arange(x.shape[1]), self.offset, y)
        return y

    def _maximize_likelihood(self, data: FitData, anchors: Matrix, slots: Ints) -> Floats:
        """Return the maximum likelihood lambda of each of the `slots`.

        Finds the root of the log-likelihood's derivative by Chandrupatla's method. Each iteration
        is one pass over the retained values that returns only sums.
        """
        from scipy.optimize.elementwise import find_root

        if not len(slots):
            return np.zeros(0)
        counts = data.moments.count.ravel()
        # With lambda 0 above zero and 2 below, the transform is the plain logarithm.
        log_bounds = [
            self._apply_curve(x, np.where((x < 0) | (anchors < 0), 2.0, 0.0), anchors).ravel()[
                slots
            ]
            for x in (data.moments.min, data.moments.max)
        ]
        lower, upper = _compute_search_bounds(-log_bounds[0], log_bounds[1], data.moments, slots)
        # The search is on an asinh scale (linear near zero, logarithmic beyond), which takes few
        # iterations.
        lambda_scale = np.ones(len(counts))
        lambda_scale[slots] = 1 / (log_bounds[1] - log_bounds[0])

        def compute_derivative(asinh_lambdas: Floats, active_slots: np.ndarray) -> Floats:
            active_slots = active_slots.astype(np.int64)
            lambdas = np.full(len(counts), np.nan)
            lambdas[active_slots] = np.sinh(asinh_lambdas) * lambda_scale[active_slots]
            means = (
                self._compute_sums(data, lambdas, anchors.ravel())[:, active_slots]
                / counts[active_slots]
            )
            y, y_squared, dy, y_dy, log_term = means
            return (log_term - (y_dy - y * dy) / (y_squared - y * y)) * lambda_scale[active_slots]

        bracket = (np.arcsinh(lower / lambda_scale[slots]), np.arcsinh(upper / lambda_scale[slots]))
        root = find_root(
            compute_derivative, bracket, args=(slots,), tolerances={"xatol": 1e-9, "xrtol": 0}
        )
        boundary_lambdas = np.where(root.f_bracket[1] > 0, upper, lower)
        return np.where(root.status == -1, boundary_lambdas, np.sinh(root.x) * lambda_scale[slots])

    def _compute_sums(self, data: FitData, lambdas: Floats, anchors: Floats) -> Matrix:
        map_function = functools.partial(
            curve.compute_likelihood_sums, lambdas, anchors, self.offset
        )
        sums = data.map_sum(map_function, curve.SUM_COUNT * len(lambdas))
        return sums.reshape(-1, curve.SUM_COUNT).T


def compute_error_tolerance(x: Matrix, low: Matrix, high: Matrix, offset: float) -> Matrix:
    """Return the round-trip error allowed at `x`, given the fitted range `low` to `high`."""
    # Yeo-Johnson passes through zero, where only an absolute tolerance is meaningful. Between
    # large values of both signs, it is no more accurate there than a linear method.
    max_magnitude = np.maximum(high, -low)
    linear_error = np.where((low < 0) & (high > 0), 10 * Z_SCORE_ROUNDING_ERROR * max_magnitude, 0)
    absolute_tolerance = np.maximum(
        ROUND_TRIP_TOLERANCE * np.minimum(offset, max_magnitude), linear_error
    )
    return np.maximum(ROUND_TRIP_TOLERANCE * np.abs(x), absolute_tolerance)


def _get_neutral_lambdas(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the lambda of the logarithm or, for a range with both signs, of the identity."""
    return np.where(low >= 0, 0.0, np.where(high <= 0, 2.0, 1.0))


def _compute_search_bounds(
    log_span_below: Floats, log_span_above: Floats, moments: Moments, slots: Ints
) -> tuple[Floats, Floats]:
    """Return the lambda bounds beyond which fitted values overflow or cannot be inverted.

    `log_span_below` and `log_span_above` are the distances from the anchor to the minimum and to
    the maximum, on the logarithmic scale.
    """
    log_span_below, log_span_above = (
        np.maximum(log_span_below, 1e-9 * log_span_above),
        np.maximum(log_span_above, 1e-9 * log_span_below),
    )
    saturation_below, saturation_above = (
        (14 + np.clip(np.log(14 / span), -5, 2.5)) / span
        for span in (log_span_below, log_span_above)
    )
    # Below zero the exponent is 2 - lambda.
    shift_below = 2.0 * (moments.min.ravel()[slots] < 0)
    shift_above = 2.0 * (moments.max.ravel()[slots] <= 0)
    lower = np.maximum(shift_above - saturation_above, shift_below - 300 / log_span_below)
    upper = np.minimum(shift_below + saturation_below, shift_above + 300 / log_span_above)
    return lower, upper
