"""Computes the mergeable statistics of one matrix of a batch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Ints, Matrix
from normcli.fitting.column_profile import ColumnProfiler, ColumnProfiles
from normcli.fitting.column_selection import Candidate
from normcli.methods.base import Method, RequiredStatistics
from normcli.scan.scan_batch import ScanBatch
from normcli.stats.moments import Moments, UngroupedRows
from normcli.stats.retained_values import RetainedBatch
from normcli.stats.segments import Segments, partition_by_group, sort_segments
from normcli.stats.weighted_moments import append_weighted_moments


@dataclass
class MatrixState:
    row_count: int
    profiles: ColumnProfiles
    # Of the candidates, then of their logarithms where a method needs those, and then of all
    # these again with weights, if there are any.
    moments: Moments

    def merge(self, other: MatrixState, group_ids: Ints | None) -> None:
        self.row_count += other.row_count
        self.profiles.merge(other.profiles)
        self.moments.merge(other.moments, group_ids)


class MatrixResult(NamedTuple):
    state: MatrixState
    ungrouped_rows: UngroupedRows | None  # rows that `state.moments` does not include yet
    retained: list[tuple[Method, RetainedBatch]]
    batch_with_errors: ScanBatch | None  # otherwise released, so that its memory can be reused


class MatrixLayout:
    """The scalar candidates form one matrix. The items of each unexpanded list form another."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        first_index: int,
        required: dict[Method, RequiredStatistics],
        is_weighted: bool,
    ) -> None:
        """`first_index` is that of `candidates[0]` among all the candidates of the fit."""
        self.candidates, self.first_index, self.is_weighted = candidates, first_index, is_weighted
        self.profiler = ColumnProfiler(candidates)
        self.is_named = np.array([candidate.is_named for candidate in candidates], bool)
        self._spans, start = list[tuple[Method, slice]](), 0
        for method, group in itertools.groupby(c.method for c in candidates if not c.source):
            self._spans.append((method, slice(start, start := start + len(list(group)))))
        self._retained_spans = [
            (method, span, required[method])
            for method, span in self._spans
            if required[method] is not RequiredStatistics.MOMENTS
        ]
        # For each candidate, the column with the moments of its logarithms, or else its own.
        self.log_columns = np.arange(len(candidates))
        is_logged = [c.method.needs_log_moments and not c.source for c in candidates]
        self.log_columns[is_logged] = len(candidates) + np.arange(sum(is_logged))
        self.unweighted_count = len(candidates) + sum(is_logged)

    def create_empty_state(self) -> MatrixState:
        moments = Moments.create_empty(0, self.unweighted_count * (1 + self.is_weighted))
        return MatrixState(0, ColumnProfiles.create_empty(len(self.candidates)), moments)

    def process_batch(self, batch: ScanBatch) -> MatrixResult:
        values, group_ids, ungrouped_rows = batch.values, batch.group_ids, None
        retained = []
        needs_segments = self._retained_spans or self.is_weighted
        if (
            group_ids is not None
            and not needs_segments
            and UngroupedRows.has_small_groups(group_ids)
        ):
            ungrouped_rows = UngroupedRows(self._append_logarithms(values), group_ids)
            moments = Moments.create_empty(0, len(ungrouped_rows.values))
        else:
            segments = partition_by_group(values, group_ids)
            with_logarithms = segments._replace(values=self._append_logarithms(segments.values))
            moments = Moments.from_segments(with_logarithms)
            if batch.weights is not None:
                weights = partition_by_group(batch.weights[None], group_ids).values[0]
                moments = append_weighted_moments(moments, with_logarithms, weights)
            retained = self._retain_values(segments, moments)
        low, high = (bound[: len(values)] for bound in (ungrouped_rows or moments).get_min_max())
        profiles = self.profiler.profile_batch(batch, low, high)
        state = MatrixState(batch.row_count, profiles, moments)
        has_errors = np.count_nonzero(profiles.has_error)
        return MatrixResult(state, ungrouped_rows, retained, batch if has_errors else None)

    def _append_logarithms(self, values: Matrix) -> Matrix:
        logarithms = [
            method.log_transform(values[span])
            for method, span in self._spans
            if method.needs_log_moments
        ]
        return np.vstack([values, *logarithms]) if logarithms else values

    def _retain_values(
        self, segments: Segments, moments: Moments
    ) -> list[tuple[Method, RetainedBatch]]:
        """Keep the non-empty columns of each method whose values are needed again."""
        retained = []
        for method, span, statistics in self._retained_spans:
            low, high = moments.get_min_max()
            if len(columns := span.start + np.flatnonzero((low <= high)[span])):
                values = segments.values[columns]
                if statistics is RequiredStatistics.SORTED_VALUES:
                    sort_segments(values, segments.bounds)
                batch = RetainedBatch(segments._replace(values=values), self.first_index + columns)
                retained.append((method, batch))
        return retained
