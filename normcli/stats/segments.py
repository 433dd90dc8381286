"""Rows partitioned so that each group is one contiguous segment."""

from typing import NamedTuple

import numpy as np

from normcli.array_types import Ints, Matrix, Offsets
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import unlikely

U = np.uint64


class Segments(NamedTuple):
    values: Matrix
    bounds: Ints  # segment s is the rows bounds[s] : bounds[s + 1]
    groups: Ints  # the group id of each segment


def partition_by_group(values: Matrix, groups: Ints | None) -> Segments:
    """Partition the rows of `values` by the group ids in `groups`; None gives one segment.

    Segments are in order of first appearance, which unlike the group ids is deterministic.
    """
    row_count = values.shape[1]
    if groups is None or not row_count:
        return Segments(values, np.array([0, row_count]), np.zeros(1, np.int64))
    counts = np.zeros(groups.max() + 1, np.int64)
    max_segment_count = min(row_count, len(counts))
    segment_groups, bounds = (
        np.empty(max_segment_count, np.int64),
        np.zeros(max_segment_count + 1, np.int64),
    )
    target_rows, partitioned = np.empty(row_count, np.int32), np.empty(values.shape)
    segment_count = _counting_sort(
        values, groups, counts, segment_groups, bounds, target_rows, partitioned
    )
    return Segments(partitioned, bounds[: segment_count + 1], segment_groups[:segment_count])


@kernel
def _counting_sort(
    values: Matrix,
    groups: Ints,
    counts: Ints,
    segment_groups: Ints,
    bounds: Ints,
    target_rows: Offsets,
    partitioned: Matrix,
) -> int:
    """Fill `segment_groups`, `bounds` and `partitioned`, and return the segment count.

    `counts` must be zeros, and ends as each group's start row. `target_rows` is scratch space.
    """
    segment_count = 0
    for row in range(len(groups)):
        group = U(groups[row])
        target_rows[row] = rank = counts[group]
        counts[group] = rank + 1
        if unlikely(rank == 0):
            segment_groups[segment_count] = group
            segment_count += 1
    for segment in range(segment_count):
        bounds[segment + 1] = bounds[segment] + counts[segment_groups[segment]]
        counts[segment_groups[segment]] = bounds[segment]
    for row in range(len(groups)):
        target_rows[row] += counts[U(groups[row])]
    for column in range(len(values)):
        source, target = values[column], partitioned[column]
        for row in range(len(groups)):
            target[U(target_rows[row])] = source[row]
    return segment_count


def sort_segments(values: Matrix, bounds: Ints) -> None:
    """Sort each segment of each column in place, NaN last."""
    starts, lengths = bounds[:-1], np.diff(bounds)
    for start, length in zip(starts[lengths > 128], lengths[lengths > 128], strict=True):
        values[:, start : start + length].sort(axis=1)
    for length in np.flatnonzero(np.bincount(lengths[(lengths > 1) & (lengths <= 128)])):
        # Sort all segments of this length in one call.
        row_indices = starts[lengths == length, None] + np.arange(length)
        values[:, row_indices] = np.sort(values[:, row_indices], axis=2)
