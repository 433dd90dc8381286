"""The input of `Method.fit`: moments, and the retained values if the method requires them.

A method is fitted for several columns at once, overall and per group. Each of these fits is a slot,
numbered `column * (1 + groups) + group`, where group 0 is the overall fit.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Mask, Matrix
from normcli.executors.base import Executor, Worker
from normcli.executors.threads import ordered_map
from normcli.stats.moments import Moments
from normcli.stats.noise import is_constant_range
from normcli.stats.segments import Segments
from normcli.storage.spill import SpillableArray, SpillStore

MIN_FRAGMENTS_TO_FORK = 256  # with fewer, forking takes longer than the map itself


class BatchValues(NamedTuple):
    """The values of one batch. `slots[column, segment]` is negative for an excluded column."""

    values: Matrix
    bounds: Ints
    slots: IntMatrix


class RetainedBatch:
    """The values that one method retains from one batch, in memory or spilled to disk."""

    def __init__(self, segments: Segments, columns: Ints) -> None:
        store = SpillStore.get_shared()
        self._arrays = [SpillableArray(array, store) for array in (*segments, columns)]

    def __reduce__(self) -> tuple[type[RetainedBatch], tuple[Segments, Ints]]:
        *segments, columns = (array.load() for array in self._arrays)
        return RetainedBatch, (Segments(*segments), columns)

    def iter_views(
        self, first_slots: Ints, group_slots: Ints | None, limits: np.ndarray | None
    ) -> Iterator[BatchValues]:
        """Yield the values with the overall slots and, given `group_slots`, with the groups'."""
        values, bounds, groups, columns = (array.load() for array in self._arrays)
        overall_slots = first_slots[columns, None]
        clamped = values if limits is None else np.clip(values, *limits[:, columns, :1])
        yield BatchValues(clamped, bounds, overall_slots.repeat(len(groups), axis=1))
        if group_slots is not None:
            offsets = group_slots[groups]
            if limits is not None:
                per_row = limits[:, columns[:, None], offsets].repeat(np.diff(bounds), axis=2)
                values = np.ascontiguousarray(np.clip(values, *per_row))
            slots = np.where(overall_slots < 0, -1, overall_slots + offsets)
            yield BatchValues(values, bounds, slots)


class RetainedFragment(NamedTuple):
    # The batches of each method. On a cluster this is a handle, which `Executor.map` resolves.
    batches: Sequence[Sequence[RetainedBatch]]
    group_slots: Ints | None  # the slot of each group, indexed by its id in this fragment
    row_count: int


PartialResult = tuple[np.ndarray, ...]
MapFunction = Callable[[BatchValues], PartialResult]


class FitData(NamedTuple):
    moments: Moments
    log_moments: Moments  # of `Method.log_transform` of the values
    method_index: int
    first_slots: Ints  # the overall slot of each scanned column, or -1 if it is excluded
    fragments: Sequence[RetainedFragment]
    executor: Executor
    dtypes: Sequence[str]  # the type that each column was stored in
    limits: np.ndarray | None = None  # that clamp the values: (2, scanned columns, 1 + groups)

    def find_constant_slots(self) -> Mask:
        """Return a mask, of shape (columns, 1 + groups), of slots that vary by at most noise."""
        low, high = self.moments.min, self.moments.max
        is_constant = np.empty(low.shape, bool)
        for dtype, columns in self.group_columns_by_dtype().items():
            is_constant[columns] = is_constant_range(low[columns], high[columns], dtype)
        return is_constant

    def group_columns_by_dtype(self) -> dict[str, Mask]:
        """Return a mask of the columns for each distinct type in `dtypes`."""
        return {dtype: np.array(self.dtypes) == dtype for dtype in set(self.dtypes)}

    def map_concatenate(self, map_function: MapFunction) -> PartialResult:
        """Call `map_function` on every batch, on its worker, and concatenate the results."""
        return self.map_reduce(map_function, _concatenate_results)

    def map_sum(self, map_function: MapFunction, size: int) -> Floats:
        """Sum the (indices, amounts) that `map_function` returns per batch, in a fixed order.

        Returns `size` totals.
        """
        indices, amounts = self.map_reduce(map_function, functools.partial(_sum_results, size=size))
        totals = np.zeros(size)
        totals[indices] = amounts
        return totals

    def map_reduce(
        self, map_function: MapFunction, reduce_function: Callable[..., PartialResult]
    ) -> PartialResult:
        """Reduce the results of each fragment's batches on its worker, and then the fragments'."""
        task = _MapReduceTask(
            map_function, reduce_function, self.method_index, self.first_slots, self.limits
        )
        items = [(fragment.batches, fragment.group_slots) for fragment in self.fragments]
        sizes = [fragment.row_count for fragment in self.fragments]
        should_fork = len(items) >= MIN_FRAGMENTS_TO_FORK
        return reduce_function(self.executor.map(task, items, sizes, lambda _: should_fork))


@dataclass(frozen=True)
class _MapReduceTask:
    """Maps the batches of one fragment, and reduces their results to one."""

    map_function: MapFunction
    reduce_function: Callable[..., PartialResult]
    method_index: int
    first_slots: Ints
    limits: np.ndarray | None

    def __call__(
        self, item: tuple[Sequence[Sequence[RetainedBatch]], Ints | None], worker: Worker
    ) -> PartialResult:
        batches, group_slots = item[0][self.method_index], item[1]

        def map_batch(batch: RetainedBatch) -> list[PartialResult]:
            views = batch.iter_views(self.first_slots, group_slots, self.limits)
            return list(map(self.map_function, views))

        results = ordered_map(map_batch, batches, worker.thread_count if len(batches) > 1 else 1)
        return self.reduce_function(result for batch_results in results for result in batch_results)


def _concatenate_results(results: Iterator[PartialResult]) -> PartialResult:
    return tuple(map(np.concatenate, zip(*filter(None, results), strict=True)))


def _sum_results(results: Iterator[PartialResult], size: int) -> PartialResult:
    totals = np.zeros(size)
    for indices, amounts in results:
        np.add.at(totals, indices, amounts)
    indices = np.flatnonzero(totals)
    return indices, totals[indices]
