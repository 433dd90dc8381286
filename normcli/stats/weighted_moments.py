"""Weighted means and variances. Their `Moments` hold the sum of the weights as the count."""

import numpy as np

from normcli.array_types import Floats, Ints, Matrix
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import add_reassociative
from normcli.stats import moments as m
from normcli.stats.moments import Moments, get_scale_factor, merge_moments
from normcli.stats.segments import Segments

U = np.uint64


def append_weighted_moments(unweighted: Moments, segments: Segments, weights: Floats) -> Moments:
    """Return the columns of `unweighted`, the moments of `segments`, and then their weighted ones.

    `weights` has a value above 0 for each row of `segments`.
    """
    weighted = np.zeros_like(unweighted.state)
    states = (state.reshape(-1, m.FIELD_COUNT) for state in (unweighted.state, weighted))
    _compute_weighted_moments(segments.values, segments.bounds, weights, *states)
    return Moments(np.hstack([unweighted.state, weighted]), unweighted.groups)


def normalize_weights(weighted: Moments, unweighted: Moments) -> Moments:
    """Scale the weights to sum to the number of values, which keeps every mean and variance."""
    counts, weight_sums = unweighted.state[..., m.COUNT], weighted.state[..., m.COUNT]
    if np.array_equal(counts, weight_sums):
        return weighted
    state = weighted.state.copy()
    with np.errstate(all="ignore"):
        state[..., m.M2 :] /= np.where(counts > 0, weight_sums / counts, 1)[..., None]
    state[..., m.COUNT] = counts
    return Moments(state)


@kernel
def _compute_weighted_moments(
    values: Matrix, bounds: Ints, weights: Floats, unweighted: Matrix, state: Matrix
) -> int:
    """Like `compute_moments`, whose result `unweighted` gives the ranges and the first pivots."""
    for segment in range(len(bounds) - 1):
        for column in range(len(values)):
            index = segment * len(values) + column
            low, high = unweighted[index, m.MIN], unweighted[index, m.MAX]
            scale = get_scale_factor(low, high)
            for start in range(bounds[segment], bounds[segment + 1], m.CHUNK_SIZE):
                rows = range(U(start), U(min(start + m.CHUNK_SIZE, bounds[segment + 1])))
                pivot, weight_sum, deviation_sum = unweighted[index, m.MEAN] * scale, 0.0, 0.0
                for row in rows:
                    value, weight = values[column, row], weights[row]
                    weight_sum = add_reassociative(weight_sum, weight if value == value else 0.0)
                    deviation = value * scale - pivot if value == value else 0.0
                    deviation_sum = add_reassociative(deviation_sum, weight * deviation)
                if weight_sum == 0:
                    continue
                pivot = min(max(pivot + deviation_sum / weight_sum, low * scale), high * scale)
                deviation_sum = square_sum = 0.0
                for row in rows:
                    value, weight = values[column, row], weights[row]
                    deviation = value * scale - pivot if value == value else 0.0
                    deviation_sum = add_reassociative(deviation_sum, weight * deviation)
                    square_sum = add_reassociative(square_sum, weight * deviation * deviation)
                correction = deviation_sum / weight_sum
                m2 = max(square_sum - deviation_sum * correction, 0.0)
                chunk = (weight_sum, low, high, pivot / scale, correction / scale, m2, 0.0)
                merge_moments(state[index], chunk)
    return 0
