"""The moments of retained values after they are clamped, for winsorizing."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from normcli.array_types import Matrix
from normcli.stats.moments import FIELD_COUNT, Moments
from normcli.stats.retained_values import BatchValues, FitData, PartialResult
from normcli.stats.segments import Segments

type LogTransform = Callable[[Matrix], Matrix] | None


def compute_clamped_moments(
    data: FitData, column_count: int, slot_count: int, log_transform: LogTransform
) -> tuple[Moments, Moments]:
    """Return the moments within `data.limits`, and those of their logarithms if there are any.

    `data.first_slots` must give each of the `column_count` columns its own `slot_count` slots.
    """
    merge_results = functools.partial(_merge_results, width=2 if log_transform else 1)
    slots, states = data.map_reduce(functools.partial(_measure_batch, log_transform), merge_results)
    state = np.zeros((column_count * slot_count, *states.shape[1:]))
    state[slots] = states
    by_slot = state.reshape(column_count, slot_count, -1, FIELD_COUNT).transpose(2, 1, 0, 3).copy()
    return Moments(by_slot[0]), Moments(by_slot[-1])


def _measure_batch(log_transform: LogTransform, batch: BatchValues) -> PartialResult:
    """Return the slots of `batch`, and their states of shape (slots, 1 or 2, FIELD_COUNT)."""
    slots = batch.slots.T.ravel()
    with np.errstate(all="ignore"):
        matrices = [batch.values, *([log_transform(batch.values)] if log_transform else [])]
    segments = (Segments(values, batch.bounds, batch.slots[0]) for values in matrices)
    states = [Moments.from_segments(each).state.reshape(-1, FIELD_COUNT) for each in segments]
    return slots[slots >= 0], np.stack(states, axis=1)[slots >= 0]


def _merge_results(results: Iterable[PartialResult], width: int) -> PartialResult:
    total = Moments.create_empty(1, width)
    for slots, states in results:
        total.merge(Moments(states, slots))
    slots = np.flatnonzero(total.state.any(axis=(1, 2)))
    return slots, total.state[slots]
