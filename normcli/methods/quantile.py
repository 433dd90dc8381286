"""The quantile transform: the empirical CDF, interpolated linearly between exact quantiles."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Matrix, concatenate_ranges
from normcli.errors import UsageError
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import bits_to_float, float_to_bits
from normcli.methods.base import (
    BatchParameters,
    Method,
    Parameter,
    Parameters,
    RequiredStatistics,
    declare_option,
    validate_integer,
)
from normcli.stats.order_statistics import compute_inverse_cdf
from normcli.stats.retained_values import FitData

TAIL_PROBABILITY = 1e-7  # where the normal distribution is clipped, as in scikit-learn
U = np.uint64


@dataclass(frozen=True)
class Quantile(Method):
    name = "quantile"
    statistics = RequiredStatistics.SORTED_VALUES
    parameters = (
        Parameter("quantile_count", int),
        Parameter("quantiles", length_name="quantile_count"),
    )
    saturates = True
    distribution: Literal["uniform", "normal"] = declare_option(
        "uniform", "the result's distribution"
    )
    knots: int = declare_option(1000, "how many quantiles to keep", "N")

    def __post_init__(self) -> None:
        self.set_option("knots", validate_integer(self.knots, "--knots", 2))
        if self.distribution not in ("uniform", "normal"):
            raise UsageError(
                f"--distribution must be uniform or normal, not {self.distribution!r}."
            )

    def fit(self, data: FitData) -> Parameters:
        value_counts = data.moments.count
        all_slots: np.ndarray = np.arange(value_counts.size).reshape(value_counts.shape)
        # An empty group uses the overall slot.
        slots = np.where(value_counts > 0, all_slots, all_slots[:, :1]).ravel()
        knot_counts = np.minimum(value_counts.ravel()[slots], self.knots)
        probabilities = concatenate_ranges(np.zeros_like(knot_counts), knot_counts) * (
            1 / np.maximum(knot_counts - 1, 1)
        ).repeat(knot_counts)
        probabilities[np.cumsum(knot_counts) - 1] = 1
        # Convert to percentages and back, as scikit-learn does: at a step of the CDF, the last bit
        # selects the knot.
        knots = compute_inverse_cdf(data, slots.repeat(knot_counts), probabilities * 100 / 100)
        # Values at or below the first knot all normalize alike, so a constant takes its maximum.
        is_constant = data.find_constant_slots().ravel()[slots]
        maxima = data.moments.max.ravel()[slots[is_constant]]
        knots[is_constant.repeat(knot_counts)] = maxima.repeat(knot_counts[is_constant])
        return {"quantile_count": knot_counts.reshape(value_counts.shape), "quantiles": knots}

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        probabilities = np.empty_like(x)
        _evaluate_cdf(x, *_get_knot_arrays(parameters), probabilities)
        if self.distribution == "uniform":
            return probabilities
        from scipy.special import ndtri

        return np.clip(ndtri(probabilities), *_compute_normal_bounds())

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        probabilities = y
        if self.distribution == "normal":
            from scipy.special import ndtr

            low, high = _compute_normal_bounds()
            probabilities = np.where((y <= low) | (y >= high), y > 0, ndtr(y))
        x = np.empty_like(y)
        _evaluate_inverse_cdf(probabilities, *_get_knot_arrays(parameters), x)
        return x


def _compute_normal_bounds() -> tuple[float, float]:
    from scipy.special import ndtri

    tail = TAIL_PROBABILITY - np.spacing(1)
    return ndtri(tail), ndtri(1 - tail)


def _get_knot_arrays(parameters: BatchParameters) -> tuple[Floats, IntMatrix, IntMatrix, Ints]:
    return (
        parameters.arrays["quantiles"],
        parameters.get_table("quantiles_start"),
        parameters.get_table("quantile_count"),
        parameters.kernel_group_slots,
    )


@kernel
def _evaluate_cdf(
    x: Matrix,
    knots: Floats,
    starts: IntMatrix,
    counts: IntMatrix,
    groups: Ints,
    probabilities: Matrix,
) -> int:
    for column in range(x.shape[0]):
        for row in range(x.shape[1]):
            group = groups[row] if len(groups) else 0
            value, first, interval_count = (
                x[column, row],
                starts[column, group],
                counts[column, group] - 1,
            )
            if not knots[first] < value < knots[first + interval_count]:
                probabilities[column, row] = (
                    value if value != value else 1.0 * (value > knots[first])
                )
                continue
            index = _find_last_below(knots, first, interval_count, value)
            position = index - first + (value - knots[index]) / (knots[index + 1] - knots[index])
            if knots[index + 1] == value:  # a tie takes the mean position of the equal knots
                last = _find_last_below(
                    knots, index + 1, first + interval_count - index - 1, _get_next_float(value)
                )
                position = (index + 1 + last) / 2 - first
            probabilities[column, row] = position / interval_count
    return 0


@inline_function
def _find_last_below(knots: Floats, index: int, count: int, value: float) -> int:
    """Return the index of the last knot below `value`, by branchless binary search.

    Searches `count` knots from `index`. Requires `knots[index] < value`.
    """
    while count > 1:
        half = count >> 1
        index += half * int(knots[U(index + half)] < value)
        count -= half
    return index


@inline_function
def _get_next_float(value: float) -> float:
    """Return `math.nextafter(value, math.inf)` for a finite `value`."""
    return 5e-324 if value == 0 else bits_to_float(float_to_bits(value) + (1 if value > 0 else -1))


@kernel
def _evaluate_inverse_cdf(
    probabilities: Matrix,
    knots: Floats,
    starts: IntMatrix,
    counts: IntMatrix,
    groups: Ints,
    x: Matrix,
) -> int:
    for column in range(x.shape[0]):
        for row in range(x.shape[1]):
            group = groups[row] if len(groups) else 0
            probability, first, interval_count = (
                probabilities[column, row],
                starts[column, group],
                counts[column, group] - 1,
            )
            if probability != probability:
                x[column, row] = probability
                continue
            position = min(max(probability, 0.0), 1.0) * interval_count
            nearest = int(position + 0.5)
            if (
                probability * interval_count != position
                or interval_count == 0
                or nearest / interval_count == probability
            ):
                x[column, row] = knots[first + nearest]
                continue
            interval = min(int(position), interval_count - 1)
            below, above = knots[first + interval], knots[first + interval + 1]
            x[column, row] = min(below + (above - below) * (position - interval), above)
    return 0
