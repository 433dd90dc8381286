"""Reduces a data set to the mergeable state from which the methods estimate their parameters."""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normcli.array_types import Ints
from normcli.errors import DataError
from normcli.fitting.batch_statistics import MatrixLayout, MatrixResult, MatrixState
from normcli.fitting.column_profile import ColumnProfiles
from normcli.fitting.column_selection import ColumnSelection
from normcli.messages import shell_quote
from normcli.methods.base import Method, RequiredStatistics
from normcli.params.model import GroupKey
from normcli.scan.dataset import Dataset
from normcli.scan.group_index import GroupIndex
from normcli.scan.scan_batch import ScanBatch
from normcli.scan.scanner import FileScan, scan, scan_and_persist
from normcli.stats.moments import Moments
from normcli.stats.retained_values import RetainedBatch, RetainedFragment

# Up to this many groups in a file, numbering them anew costs no more than reading a small file.
MAX_GROUPS_NUMBERED_PER_FILE = 256


@dataclass
class FitState:
    """The statistics of a file or a data set."""

    matrices: list[MatrixState]  # one for each `MatrixLayout`
    group_index: GroupIndex | None

    @property
    def row_count(self) -> int:
        return self.matrices[0].row_count

    def merge(self, other: FitState) -> Ints | None:
        """Add later rows. If `other` has its own group index, return our id for each of its ids."""
        ours, theirs = self.group_index, other.group_index
        group_ids = (
            ours.lookup_keys(theirs.keys) if ours and theirs and ours is not theirs else None
        )
        for matrix, later in zip(self.matrices, other.matrices, strict=True):
            matrix.merge(later, group_ids)
        return group_ids


class FitStatistics(NamedTuple):
    """The final state of a data set. Moments are overall, and then per group in key order."""

    row_count: int
    group_keys: list[GroupKey]
    profiles: list[ColumnProfiles]  # of the scalar candidates, and then of each list candidate
    # The next three have a column for each scalar candidate, and then for each list candidate.
    cell_counts: list[int]  # missing or not
    moments: Moments
    method_moments: tuple[Moments, Moments]  # of the values and their logarithms, with any weights
    methods: list[Method]  # in the order in which `retained` holds their values
    retained: list[RetainedFragment]


type _FileResult = tuple[FitState, list[list[RetainedBatch]]]  # with the batches of each method


class FitAccumulator:
    def __init__(self, selection: ColumnSelection) -> None:
        self._request, scalars = selection.build_request(), selection.candidates
        required = _find_required_statistics(selection)
        self._methods = list(required)
        self._retains_values = any(r is not RequiredStatistics.MOMENTS for r in required.values())
        matrices = [(scalars, 0)]
        matrices += [
            ([c], index) for index, c in enumerate(selection.list_candidates, len(scalars))
        ]
        self._layouts = [MatrixLayout(*m, required, bool(selection.weights)) for m in matrices]
        self._group_index = GroupIndex(list(selection.keys)) if selection.keys else None
        # The first file revises these two, which affect only the speed.
        self._shares_group_index = any(isinstance(key, int) for key in selection.keys.values())
        self._first_file_errors = [
            m.profiles.has_error for m in self._create_empty_state().matrices
        ]

    def accumulate(self, dataset: Dataset) -> FitStatistics:
        """Read `dataset` once."""
        run_scan = scan_and_persist if self._retains_values else scan
        results = run_scan(dataset, self._request, self._accumulate_file, self._can_number_per_file)
        total, fragments = self._create_empty_state(), list[RetainedFragment]()
        for state, retained in results:
            if not fragments:
                self._first_file_errors = [m.profiles.has_error.copy() for m in state.matrices]
                self._shares_group_index = not self._can_number_per_file((state, retained))
            fragments.append(RetainedFragment(retained, total.merge(state), state.row_count))
        if not total.row_count:
            raise DataError(self._describe_no_rows(dataset))
        return self._finalize_state(total, fragments)

    def _describe_no_rows(self, dataset: Dataset) -> str:
        request = self._request
        causes = [f"matches --where {shell_quote(str(f.condition))}" for f in request.filters]
        causes += ["has a weight above 0 (all weights are zero)"] if request.weights else []
        if not causes:
            return f"{dataset.schema.label} has no rows to fit."
        label = dataset.schema.label if len(dataset.fragments) == 1 else "the input"
        return f"{label} has no rows to fit: no row {' and '.join(causes)}."

    def _can_number_per_file(self, first_result: _FileResult) -> bool:
        """Whether later files may each have a group index, as they must in forked workers."""
        group_index = first_result[0].group_index
        if not self._shares_group_index or not group_index:
            return True
        return len(group_index.keys) <= MAX_GROUPS_NUMBERED_PER_FILE

    def _create_empty_state(self) -> FitState:
        return FitState(
            [layout.create_empty_state() for layout in self._layouts], self._group_index
        )

    def _accumulate_file(self, file: FileScan) -> _FileResult:
        group_index = self._group_index
        if group_index and not (self._shares_group_index and file.worker.is_local):
            group_index = GroupIndex(group_index.names)
        totals: list[MatrixState | None] = [None] * len(self._layouts)
        retained: dict[Method, list[RetainedBatch]] = {method: [] for method in self._methods}
        for results in file.map(self._process_batch, group_index):
            for index, result in results.items():
                totals[index] = self._merge_result(index, totals[index], result)
                for method, batch in result.retained:
                    retained[method].append(batch)
        pairs = zip(totals, self._layouts, strict=True)
        matrices = [total or layout.create_empty_state() for total, layout in pairs]
        return FitState(matrices, group_index), list(retained.values())

    def _process_batch(self, batch: ScanBatch) -> dict[int, MatrixResult]:
        """Return a result for each matrix that has rows, by the index of its layout."""
        matrices = [batch, *(batch.flatten_list(position) for position, _ in self._request.lists)]
        return {
            index: self._layouts[index].process_batch(matrix)
            for index, matrix in enumerate(matrices)
            if matrix.row_count
        }

    def _merge_result(
        self, index: int, total: MatrixState | None, result: MatrixResult
    ) -> MatrixState:
        layout, state = self._layouts[index], result.state
        if result.batch_with_errors:
            is_known = self._first_file_errors[index] | (
                total.profiles.has_error if total else False
            )
            layout.profiler.add_examples(state.profiles, result.batch_with_errors, is_known)
        if total:
            total.merge(state, None)
        total = total or state
        if result.ungrouped_rows:
            total.moments.add_rows(result.ungrouped_rows)
        if state.profiles.examples:  # a named column cannot be left out, so its error is final
            for column in np.flatnonzero(total.profiles.has_error.any(axis=0) & layout.is_named):
                total.profiles.raise_first_error(int(column))
        return total

    def _finalize_state(self, state: FitState, fragments: list[RetainedFragment]) -> FitStatistics:
        """Sort the groups by key, since their ids depend on the scheduling of threads.

        On entry, a fragment's `group_slots` maps its ids to those of `state`, or is None.
        """
        keys = state.group_index.keys if state.group_index else []
        order = list(range(len(keys)))
        for part in reversed(range(len(keys[0]) if keys else 0)):  # strings sort faster than tuples
            order.sort(key=list(map(operator.itemgetter(part), keys)).__getitem__)
        if keys:
            slots = np.empty(len(order), np.int64)
            slots[order] = 1 + np.arange(len(order))
            fragments = [
                f._replace(group_slots=slots if f.group_slots is None else slots[f.group_slots])
                for f in fragments
            ]
        selections, cell_counts = [], []
        for layout, matrix in zip(self._layouts, state.matrices, strict=True):
            moments = matrix.moments.select_groups(np.array([0, *order]))
            if keys:
                moments.state[:1] = Moments(moments.state[1:]).merge_groups().state
            plain, offset = (
                np.arange(len(layout.candidates)),
                layout.unweighted_count * layout.is_weighted,
            )
            columns = plain, offset + plain, offset + layout.log_columns
            selections.append([moments.select_columns(indices.tolist()) for indices in columns])
            cell_counts += [matrix.row_count] * len(plain)
        raw, values, logarithms = (
            parts[0] if len(parts) == 1 else Moments(np.hstack([part.state for part in parts]))
            for parts in zip(*selections, strict=True)
        )
        return FitStatistics(
            state.row_count,
            list(map(keys.__getitem__, order)),
            [matrix.profiles for matrix in state.matrices],
            cell_counts,
            raw,
            (values, logarithms),
            self._methods,
            fragments,
        )


def _find_required_statistics(selection: ColumnSelection) -> dict[Method, RequiredStatistics]:
    """A setting that needs percentiles makes all the columns of its method keep sorted values."""
    candidates = selection.candidates + selection.list_candidates
    required = {candidate.method: candidate.method.statistics for candidate in candidates}
    sorting = (candidate.method for candidate in candidates if candidate.settings.percentiles)
    return required | dict.fromkeys(sorting, RequiredStatistics.SORTED_VALUES)
