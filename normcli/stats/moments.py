"""Count, min, max, mean and variance per column and group, with numerically stable merging."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, Ints, Matrix
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import (
    add_reassociative,
    bits_to_float,
    float_to_bits,
    prefetch,
    unlikely,
)
from normcli.stats.segments import Segments, partition_by_group

# The fields of one accumulator; all zeros is the empty state. M2 is the sum of squared deviations.
# MEAN and M2 each have a compensation term that holds their rounding error. Deviations are
# multiplied by `get_scale_factor(min, max)`, so that M2 neither overflows nor underflows.
COUNT, MIN, MAX, MEAN, MEAN_COMPENSATION, M2, M2_COMPENSATION = range(7)
FIELD_COUNT = 7
CHUNK_SIZE = 1024  # values per run of the two-pass algorithm; 8 KB stays in the L1 cache
_MIN_UNSCALED, _MAX_UNSCALED = 1e-130, 1e130
_INT64_MAX = np.iinfo(np.int64).max
U = np.uint64


class UngroupedRows(NamedTuple):
    """A batch with so few rows per group that merging row by row is faster than partitioning."""

    values: Matrix
    groups: Ints

    @staticmethod
    def has_small_groups(groups: Ints) -> bool:
        """Return whether `groups`, the group id of each row, averages under 8 rows per group."""
        max_group_count = len(groups) // 8
        return bool(
            groups.max(initial=0) >= max_group_count
            and np.count_nonzero(np.bincount(groups)) > max_group_count
        )

    def get_min_max(self) -> tuple[Floats, Floats]:
        """Return each column's minimum and maximum; (inf, -inf) if it has no values."""
        low = np.fmin.reduce(self.values, axis=1, initial=np.inf)
        return low, np.fmax.reduce(self.values, axis=1, initial=-np.inf)


@dataclass
class Moments:
    state: np.ndarray  # (groups, columns, FIELD_COUNT)
    groups: Ints | None = None  # the group id of each row of `state`; None means 0, 1, 2, ...

    @classmethod
    def create_empty(cls, group_count: int, column_count: int) -> Moments:
        return cls(np.zeros((group_count, column_count, FIELD_COUNT)))

    @classmethod
    def from_segments(cls, segments: Segments) -> Moments:
        state = np.zeros((len(segments.groups), len(segments.values), FIELD_COUNT))
        compute_moments(segments.values, segments.bounds, state.reshape(-1, FIELD_COUNT))
        return cls(state, segments.groups)

    def merge(self, other: Moments, group_id_map: Ints | None = None) -> None:
        """Merge `other` in place. `group_id_map` maps its group ids to those of `self`."""
        target_ids = np.arange(len(other.state)) if other.groups is None else other.groups
        if group_id_map is not None:  # rows past its last group are spare capacity
            other = Moments(other.state[: len(group_id_map)])
            target_ids = group_id_map[target_ids[: len(group_id_map)]]
        if not len(self.state):  # most small files are a single batch
            is_in_order = other.groups is None and group_id_map is None
            self.state, self.groups = other.state, None if is_in_order else target_ids
            return
        if self.groups is not None or len(target_ids) != 1 or target_ids[0] >= len(self.state):
            self._reserve_groups(target_ids)  # slower than merging one group, hence the test
        _merge_groups(
            self._flat_state,
            other._flat_state,
            np.ascontiguousarray(target_ids),
            self.state.shape[1],
        )

    def add_rows(self, batch: UngroupedRows) -> None:
        if not len(self.state):  # avoids allocating a row for every group id for a small file
            return self.merge(Moments.from_segments(partition_by_group(*batch)))
        self._reserve_groups(batch.groups)
        _add_rows(self._flat_state, *batch)

    def _reserve_groups(self, groups: Ints) -> None:
        """Make `state` indexable by group id, with a row for each id in `groups`."""
        current_ids = np.arange(0) if self.groups is None else self.groups
        required_count = max(groups.max(initial=0), current_ids.max(initial=0)) + 1
        if self.groups is not None or required_count > len(self.state):
            grown = np.zeros((required_count + required_count // 2, *self.state.shape[1:]))
            grown[slice(len(self.state)) if self.groups is None else current_ids] = self.state
            self.state, self.groups = grown, None

    def select_groups(self, groups: Ints) -> Moments:
        """Return the moments of the group ids in `groups`, renumbered 0, 1, 2, ..."""
        self._reserve_groups(groups)
        return Moments(self.state.take(groups, axis=0))

    def merge_groups(self) -> Moments:
        """Return the moments of all groups merged into one."""
        total = Moments.create_empty(1, self.state.shape[1])
        _merge_groups(
            total._flat_state,
            self._flat_state,
            np.zeros(len(self.state), np.int64),
            self.state.shape[1],
        )
        return total

    def merge_columns(self) -> Moments:
        """Return the moments of all columns merged into one."""
        return Moments(Moments(self.state.swapaxes(0, 1)).merge_groups().state.swapaxes(0, 1))

    def get_min_max(self) -> tuple[Floats, Floats]:
        """Return each column's minimum and maximum; (inf, -inf) if it has no values."""
        count, low, high = self.state[:, :, : MAX + 1].T.copy()
        if np.count_nonzero(count) < count.size:
            low[count == 0], high[count == 0] = np.inf, -np.inf
        if len(self.state) == 1:
            return low[:, 0], high[:, 0]
        return low.min(axis=1), high.max(axis=1)

    def select_columns(self, indices: list[int]) -> Moments:
        selects_all = indices == list(range(self.state.shape[1]))
        return self if selects_all else Moments(self.state[:, indices], self.groups)

    @property
    def _flat_state(self) -> Matrix:
        return np.ascontiguousarray(self.state).reshape(-1, FIELD_COUNT)

    # Each statistic below has the shape (columns, groups).

    @property
    def count(self) -> np.ndarray:
        return self.state[:, :, COUNT].T.astype(np.int64, order="C")

    @property
    def min(self) -> Matrix:
        return self.state[:, :, MIN].T.copy()

    @property
    def max(self) -> Matrix:
        return self.state[:, :, MAX].T.copy()

    @property
    def mean(self) -> Matrix:
        return self.state[:, :, MEAN].T + self.state[:, :, MEAN_COMPENSATION].T

    def compute_std(self, ddof: int = 0) -> Matrix:
        """Return the standard deviation, or 0 where the count is at most `ddof`."""
        m2 = self.state[:, :, M2].T + self.state[:, :, M2_COMPENSATION].T
        degrees_of_freedom = np.where(self.count > ddof, self.count - ddof, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt(m2 / degrees_of_freedom) / get_scale_factor(self.min, self.max)


@inline_function
def get_scale_factor[Bound: (float, np.ndarray)](low: Bound, high: Bound) -> Bound:
    """Return a power of two that makes values from `low` to `high` safe to square."""
    is_huge, is_tiny = (
        (high > _MAX_UNSCALED) | (low < -_MAX_UNSCALED),
        (high < _MIN_UNSCALED) & (low > -_MIN_UNSCALED),
    )
    return 2.0**-600 * is_huge + 2.0**600 * is_tiny + 1.0 * (is_huge == is_tiny)


@kernel
def compute_moments(values: Matrix, bounds: Ints, state: Matrix) -> int:
    """Accumulate each segment of `values` with the corrected two-pass algorithm, skipping NaN.

    `bounds` is `Segments.bounds`. `state` has the shape (segments * columns, FIELD_COUNT).
    """
    for segment in range(len(bounds) - 1):
        for column in range(len(values)):
            start, end = bounds[segment], bounds[segment + 1]
            while start < end:
                chunk_start, chunk_end = np.uint64(start), np.uint64(min(start + CHUNK_SIZE, end))
                start += CHUNK_SIZE
                # Min and max compare integer keys, because that vectorizes.
                count, min_key, max_key, scaled_sum = 0, _INT64_MAX, -_INT64_MAX, 0.0
                for row in range(chunk_start, chunk_end):
                    value = values[column, row]
                    is_present = value == value
                    key = _to_sortable_bits(float_to_bits(value))
                    count += is_present
                    min_key = min(min_key, key if is_present else _INT64_MAX)
                    max_key = max(max_key, key if is_present else -_INT64_MAX)
                    scaled_sum = add_reassociative(
                        scaled_sum, value * (1 / CHUNK_SIZE) if is_present else 0.0
                    )
                if count == 0:
                    continue
                low, high = (
                    bits_to_float(_to_sortable_bits(min_key)),
                    bits_to_float(_to_sortable_bits(max_key)),
                )
                pivot, scale = (
                    min(max(scaled_sum * (CHUNK_SIZE / count), low), high),
                    get_scale_factor(low, high),
                )
                deviation_sum = square_sum = 0.0
                for row in range(chunk_start, chunk_end):
                    value = values[column, row]
                    deviation = value * scale - pivot * scale if value == value else 0.0
                    deviation_sum = add_reassociative(deviation_sum, deviation)
                    square_sum = add_reassociative(square_sum, deviation * deviation)
                mean_correction = deviation_sum / count
                chunk_moments = (
                    1.0 * count,
                    low,
                    high,
                    pivot,
                    mean_correction / scale,
                    max(square_sum - deviation_sum * mean_correction, 0.0),
                    0.0,
                )
                merge_moments(state[segment * len(values) + column], chunk_moments)
    return 0


@inline_function
def _to_sortable_bits(bits: int) -> int:
    """Map a float's bits to an integer with the same ordering. The map is its own inverse."""
    return bits ^ (bits >> 63 & _INT64_MAX)


@kernel
def _merge_groups(state: Matrix, other: Matrix, groups: Ints, column_count: int) -> int:
    """Merge the i-th group of `other` into group `groups[i]` of `state`. Both are flattened."""
    for index in range(len(groups)):
        for column in range(column_count):
            prefetch(
                state,
                (groups[min(index + 8, len(groups) - 1)] * column_count + column) * FIELD_COUNT,
            )
            source = other[index * column_count + column]
            if source[COUNT]:
                moments = (
                    source[0],
                    source[1],
                    source[2],
                    source[3],
                    source[4],
                    source[5],
                    source[6],
                )
                merge_moments(state[groups[index] * column_count + column], moments)
    return 0


@kernel
def _add_rows(state: Matrix, values: Matrix, groups: Ints) -> int:
    column_count = len(values)
    for row in range(len(groups)):
        offset, prefetch_offset = (
            groups[row] * column_count,
            groups[min(row + 8, len(groups) - 1)] * column_count,
        )
        for column in range(column_count):
            prefetch(state, (prefetch_offset + column) * FIELD_COUNT)
            value = values[column, row]
            if value == value:
                merge_moments(
                    state[U(offset + column)], (1.0, value, value, value, -0.0, -0.0, -0.0)
                )
    return 0


@inline_function
def merge_moments(state: Floats, other: tuple[float, ...]) -> None:
    """Merge the non-empty accumulator `other` into `state`."""
    if state[COUNT] == 0:
        for field in range(FIELD_COUNT):
            state[field] = other[field]
        return
    low, high = min(state[MIN], other[MIN]), max(state[MAX], other[MAX])
    min_magnitude = min(max(state[MAX], -state[MIN]), max(other[MAX], -other[MIN]))
    if unlikely((max(high, -low) > _MAX_UNSCALED) | (min_magnitude < _MIN_UNSCALED)):
        scale = get_scale_factor(low, high)
        state_rescale, other_rescale = (
            scale / get_scale_factor(state[MIN], state[MAX]),
            scale / get_scale_factor(other[MIN], other[MAX]),
        )
        _apply_chan_update(state, other, scale, state_rescale, other_rescale)
    else:
        _apply_chan_update(state, other, 1.0, 1.0, 1.0)  # the compiler folds these factors away
    state[MIN], state[MAX] = low, high


@inline_function
def _apply_chan_update(
    state: Floats,
    other: tuple[float, ...],
    scale: float,
    state_rescale: float,
    other_rescale: float,
) -> None:
    """Update count, mean and M2 by Chan's parallel variance formula, with compensated sums.

    `scale` is the merged scale factor. `state_rescale` and `other_rescale` are its ratios to the
    scale factors of the two operands.
    """
    count = state[COUNT] + other[COUNT]
    delta = (other[MEAN] * scale - state[MEAN] * scale) + (
        other[MEAN_COMPENSATION] - state[MEAN_COMPENSATION]
    ) * scale
    mean_step = delta * (other[COUNT] / count)
    m2_increment = (
        other[M2] + other[M2_COMPENSATION]
    ) * other_rescale * other_rescale + delta * mean_step * state[COUNT]
    state[M2], error = _two_sum(state[M2] * state_rescale * state_rescale, m2_increment)
    state[M2_COMPENSATION] = state[M2_COMPENSATION] * state_rescale * state_rescale + error
    state[MEAN], error = _two_sum(state[MEAN], mean_step / scale)
    state[MEAN_COMPENSATION] += error
    state[COUNT] = count


@inline_function
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    b_virtual = total - a
    return total, (a - (total - b_virtual)) + (b - b_virtual)
