"""Exact quantiles of sorted batches by distributed selection, in bounded memory.

1. A subsample of the values gives splitters, which divide each slot into buckets: the values
   equal to a splitter, and those between two adjacent splitters.
2. The bucket sizes determine which bucket holds each requested rank.
3. Only those buckets are fetched and sorted, about `VALUES_PER_FETCH` values at a time.

The subsample affects how much is fetched, never the result.
"""

import functools
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Mask, Matrix, concatenate_ranges
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import float_to_bits
from normcli.stats.retained_values import BatchValues, FitData, PartialResult
from normcli.stats.segments import partition_by_group, sort_segments

VALUES_PER_FETCH = 1 << 21


class _Splitters(NamedTuple):
    values: Floats
    # Slot s has values[offsets[s] : offsets[s + 1]], and its first bucket is 2 * offsets[s] + s.
    offsets: Ints


def compute_quantiles(data: FitData, slots: Ints, probabilities: Floats) -> Floats:
    """Return the quantile of each (slot, probability) pair, by NumPy's `linear` method.

    Every slot in `slots` must have values.
    """
    return bracket_quantiles(data, slots, probabilities)[0]


def bracket_quantiles(data: FitData, slots: Ints, probabilities: Floats) -> Matrix:
    """Return three rows: `compute_quantiles`, and the order statistics below and above each."""
    return _interpolate_ranks(data, slots, (data.moments.count.ravel()[slots] - 1) * probabilities)


def compute_inverse_cdf(data: FitData, slots: Ints, probabilities: Floats) -> Floats:
    """Like `compute_quantiles`, but by NumPy's `averaged_inverted_cdf` method.

    The result is an order statistic, or the midpoint of two where the empirical CDF is flat at
    exactly that probability.
    """
    counts = data.moments.count.ravel()[slots]
    cumulative_counts = counts * probabilities
    fractional_ranks = (np.ceil(cumulative_counts) - 1 + np.floor(cumulative_counts)) / 2
    return _interpolate_ranks(data, slots, np.clip(fractional_ranks, 0, counts - 1))[0]


def _interpolate_ranks(data: FitData, slots: Ints, fractional_ranks: Floats) -> Matrix:
    """Return three rows: the value at each fractional rank, and its two order statistics."""
    lower, upper = np.floor(fractional_ranks), np.ceil(fractional_ranks)
    ranks = np.concatenate([lower, upper]).astype(np.int64)
    below, above = np.split(_select_ranks(data, np.tile(slots, 2), ranks), 2)
    weight, gap = fractional_ranks - lower, above - below
    values = np.where(weight < 0.5, below + gap * weight, above - gap * (1 - weight))
    return np.stack([values, below, above])


def _select_ranks(data: FitData, slots: Ints, ranks: Ints) -> Floats:
    """Return the order statistic of each (slot, zero-based rank) pair."""
    counts = data.moments.count.ravel()
    splitters = _choose_splitters(data, counts, len(ranks))
    first_buckets = 2 * splitters.offsets + np.arange(len(splitters.offsets))
    count_buckets = functools.partial(_count_buckets, splitters, len(counts))
    bucket_sizes = data.map_sum(count_buckets, first_buckets[-1]).astype(np.int64)

    bucket_ends = np.cumsum(bucket_sizes)
    global_ranks = (np.cumsum(counts) - counts)[slots] + ranks
    buckets = np.searchsorted(bucket_ends, global_ranks, side="right")
    ranks_in_bucket = global_ranks - (bucket_ends - bucket_sizes)[buckets]
    # Within a slot, an odd bucket holds the values equal to a splitter, so it needs no fetch.
    index, parity = np.divmod(buckets - first_buckets[slots], 2)
    is_splitter = parity == 1
    result = np.empty(len(ranks))
    result[is_splitter] = splitters.values[(splitters.offsets[slots] + index)[is_splitter]]

    is_requested = np.zeros(len(bucket_sizes), bool)
    is_requested[buckets[~is_splitter]] = True
    fetch_ids = np.cumsum(bucket_sizes * is_requested) // VALUES_PER_FETCH
    pending = np.flatnonzero(~is_splitter)
    for requests in _group_by_label(pending, fetch_ids[buckets[pending]]):
        values, starts = _fetch_sorted_buckets(
            data, splitters, is_requested, slots[requests], buckets[requests]
        )
        result[requests] = values[starts + ranks_in_bucket[requests]]
    return result


def _group_by_label(items: Ints, labels: Ints) -> list[Ints]:
    """Return one array of `items` per distinct label, in ascending label order."""
    if not len(items):
        return []
    order = np.argsort(labels, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1)


def _fetch_sorted_buckets(
    data: FitData, splitters: _Splitters, is_requested: Mask, slots: Ints, buckets: Ints
) -> tuple[Floats, Ints]:
    """Return the values of `buckets`, sorted within each, and the start offset of each bucket."""
    first_bucket, last_bucket = int(buckets.min()), int(buckets.max())
    slot_range = (int(slots.min()), int(slots.max()) + 1)
    extract_buckets = functools.partial(
        _extract_buckets,
        splitters,
        slot_range,
        first_bucket,
        is_requested[first_bucket : last_bucket + 1],
    )
    bucket_ids, lengths, values = data.map_concatenate(extract_buckets)
    segments = partition_by_group(values[None], bucket_ids.repeat(lengths))
    sort_segments(segments.values, segments.bounds)
    starts = np.zeros(last_bucket + 1 - first_bucket, np.int64)
    starts[segments.groups] = segments.bounds[:-1]
    return segments.values[0], starts[buckets - first_bucket]


def _choose_splitters(data: FitData, counts: Ints, rank_count: int) -> _Splitters:
    sample_size = min(max(32 * rank_count, 1 << 10), 1 << 18)
    stride = min(max(int(counts.sum()) // sample_size, 64), 1 << 16)
    slots, values = data.map_concatenate(functools.partial(_subsample_batch, stride))
    order = np.lexsort((values, slots))
    slots, values = slots[order], values[order]
    is_distinct = np.ones(len(slots), bool)
    is_distinct[1:] = (slots[1:] != slots[:-1]) | (values[1:] != values[:-1])
    return _Splitters(
        values[is_distinct], np.searchsorted(slots[is_distinct], np.arange(len(counts) + 1))
    )


def _subsample_batch(stride: int, batch: BatchValues) -> PartialResult:
    """Return the slot and the value of every `stride`-th cell."""
    # The start offset varies by batch: sampling the same ranks in each would cluster the splitters.
    seed = hash(
        (float_to_bits(batch.values[0, 0]), float_to_bits(batch.values[-1, -1]), batch.values.size)
    )
    indices = np.arange(seed % stride, batch.values.size, stride)
    columns, rows = np.divmod(indices, batch.values.shape[1])
    slots = batch.slots[columns, np.searchsorted(batch.bounds, rows, side="right") - 1]
    values = batch.values[columns, rows]
    is_valid = (slots >= 0) & ~np.isnan(values)
    return slots[is_valid], values[is_valid]


def _count_buckets(splitters: _Splitters, slot_count: int, batch: BatchValues) -> PartialResult:
    buckets, _, lengths = _find_bucket_ranges(splitters, (0, slot_count), batch)
    return buckets, lengths.astype(float)


def _extract_buckets(
    splitters: _Splitters,
    slot_range: tuple[int, int],
    first_bucket: int,
    is_requested: Mask,
    batch: BatchValues,
) -> PartialResult:
    """Return the bucket (relative to `first_bucket`), length and values of each requested range."""
    buckets, starts, lengths = _find_bucket_ranges(splitters, slot_range, batch)
    buckets = buckets - first_bucket
    is_selected = (
        (buckets >= 0) & (buckets < len(is_requested)) & is_requested.take(buckets, mode="clip")
    )
    return (
        buckets[is_selected],
        lengths[is_selected],
        batch.values.ravel()[concatenate_ranges(starts[is_selected], lengths[is_selected])],
    )


def _find_bucket_ranges(
    splitters: _Splitters, slot_range: tuple[int, int], batch: BatchValues
) -> IntMatrix:
    """Return three rows: the bucket, flat start offset and length of each range of values.

    A range is the part of one sorted segment that falls in one bucket. Only slots in the half-open
    `slot_range` are included.
    """
    start_slot, end_slot = slot_range
    selected_slots = batch.slots[(batch.slots >= start_slot) & (batch.slots < end_slot)]
    splitter_counts = splitters.offsets[selected_slots + 1] - splitters.offsets[selected_slots]
    max_range_count = 2 * splitter_counts.sum() + len(selected_slots)
    ranges = np.empty((3, min(max_range_count, batch.values.size)), np.int64)
    range_count = _split_into_buckets(
        batch.values, batch.bounds, batch.slots, *splitters, start_slot, end_slot, ranges
    )
    return ranges[:, :range_count]


@kernel
def _split_into_buckets(
    values: Matrix,
    bounds: Ints,
    slots: IntMatrix,
    splitters: Floats,
    offsets: Ints,
    start_slot: int,
    end_slot: int,
    ranges: IntMatrix,
) -> int:
    """Fill `ranges` as `_find_bucket_ranges` describes, and return their count."""
    range_count = 0
    for column in range(len(values)):
        sorted_values = values[column]
        for segment in range(len(bounds) - 1):
            slot = slots[column, segment]
            if not start_slot <= slot < end_slot:
                continue
            index, end = bounds[segment], bounds[segment + 1]
            next_splitter, splitters_end = offsets[slot], offsets[slot + 1]
            while index < end and sorted_values[index] == sorted_values[index]:
                next_splitter = _search_exponentially(
                    splitters, next_splitter, splitters_end, sorted_values[index], False
                )
                limit = splitters[next_splitter] if next_splitter < splitters_end else np.inf
                is_tied = sorted_values[index] == limit
                stop = _search_exponentially(sorted_values, index + 1, end, limit, is_tied)
                ranges[0, range_count] = 2 * next_splitter + slot + is_tied
                ranges[1, range_count] = column * len(sorted_values) + index
                ranges[2, range_count] = stop - index
                range_count, index = range_count + 1, stop
    return range_count


@inline_function
def _search_exponentially(
    sorted_values: Floats, index: int, end: int, limit: float, inclusive: bool
) -> int:
    """Return the end of the values below `limit`, or equal to it if `inclusive`, from `index`.

    This is a galloping search: its cost is logarithmic in the distance from `index`.
    """
    step, is_growing = 1, True
    while step:
        probe = index + step - 1
        if probe < end and (
            sorted_values[probe] < limit or (inclusive and sorted_values[probe] == limit)
        ):
            index += step
        else:
            is_growing = False
        step = 2 * step if is_growing else step >> 1
    return index
