"""Reads a data set once, for the statistics that `check` compares with the fit."""

from dataclasses import dataclass, field

import numpy as np

from normcli.array_types import IntMatrix, Ints
from normcli.drift.column_matching import ColumnMatch
from normcli.drift.matrix_inspector import ERROR_TYPE_COUNT, MatrixInspector
from normcli.params.model import FittedParams, GroupKey
from normcli.scan.dataset import Dataset
from normcli.scan.group_index import GroupIndex
from normcli.scan.request import ScanColumn, ScanRequest
from normcli.scan.scan_batch import Cell, ScanBatch
from normcli.scan.scanner import FileScan, scan
from normcli.stats.moments import Moments


@dataclass
class DriftState:
    row_count: int
    moments: Moments
    cell_counts: Ints  # the row count, or the item count of a list that is fitted whole
    outside_counts: Ints
    error_counts: IntMatrix  # (error types, columns)
    slot_row_counts: Ints  # slot 0 counts the rows of unseen groups
    # The first cell with an error, by error type and column index.
    examples: dict[tuple[int, int], Cell] = field(default_factory=dict)
    unseen_keys: set[GroupKey] = field(default_factory=set)
    normalized_indices: set[int] = field(default_factory=set)  # evidently normalized columns

    @classmethod
    def create_empty(cls, column_count: int, slot_count: int) -> DriftState:
        counts = np.zeros((2 + ERROR_TYPE_COUNT, column_count), np.int64)
        moments = Moments.create_empty(1, column_count)
        return cls(0, moments, counts[0], counts[1], counts[2:], np.zeros(slot_count, np.int64))

    def merge(self, other: DriftState) -> None:
        """Merge `other`, which must describe later rows, in place."""
        self.row_count += other.row_count
        self.moments.merge(other.moments)
        self.cell_counts += other.cell_counts
        self.outside_counts += other.outside_counts
        self.error_counts += other.error_counts
        self.examples = other.examples | self.examples if other.examples else self.examples
        self.slot_row_counts += other.slot_row_counts
        self.unseen_keys |= other.unseen_keys
        self.normalized_indices |= other.normalized_indices


class DriftAccumulator:
    def __init__(self, params: FittedParams, match: ColumnMatch) -> None:
        scalars = [checked for checked in match.columns if not checked.column.type.is_list]
        scalars.sort(key=lambda checked: repr(checked.column.method))
        lists = [checked for checked in match.columns if checked.column.type.is_list]
        self.columns = scalars + lists  # in the order of a state's columns
        self._request = ScanRequest(
            [ScanColumn(checked.position, checked.rules) for checked in scalars],
            [ScanColumn(checked.position, checked.rules) for checked in lists],
            match.keys,
            match.list_items,
        )
        self._group_index = GroupIndex(params.by, params.group_keys)
        self._group_count = len(params.group_keys)
        # By the index of the matrix's first column. The scalars share a matrix; each list has one.
        matrices = {0: scalars} if scalars else {}
        matrices |= {index: [checked] for index, checked in enumerate(lists, len(scalars))}
        self._inspectors = {
            start: MatrixInspector(
                params, [c.column for c in members], [c.rules.not_na for c in members]
            )
            for start, members in matrices.items()
        }

    def accumulate(self, dataset: Dataset) -> DriftState:
        total = DriftState.create_empty(len(self.columns), 1 + self._group_count)
        for state in scan(dataset, self._request, self._accumulate_file):
            total.merge(state)
        return total

    def _accumulate_file(self, file: FileScan) -> DriftState:
        total = DriftState.create_empty(len(self.columns), 1 + self._group_count)

        def process_batch(batch: ScanBatch) -> tuple[DriftState, Ints | None]:
            state = DriftState.create_empty(len(self.columns), 1)
            state.row_count = batch.row_count
            for start in self._inspectors:
                column, position, _ = self.columns[start]
                matrix_batch = batch.flatten_list(position) if column.type.is_list else batch
                self._measure_matrix(state, start, matrix_batch, total)
            return state, self._get_slots(batch)

        for state, slots in file.map(process_batch, self._group_index):
            total.merge(state)
            if slots is not None:
                np.add.at(total.slot_row_counts, slots, 1)
        if total.slot_row_counts[0]:
            total.unseen_keys = set(self._group_index.keys[self._group_count :])
        return total

    def _get_slots(self, batch: ScanBatch) -> Ints | None:
        if (group_ids := batch.group_ids) is None:
            return None
        return np.where(group_ids < self._group_count, group_ids + 1, 0)

    def _measure_matrix(
        self, state: DriftState, start: int, batch: ScanBatch, earlier: DriftState
    ) -> None:
        """Fill the columns of `state` from index `start`. `earlier` describes preceding batches."""
        result = self._inspectors[start].measure_values(
            batch.values, batch.parse_stats, self._get_slots(batch)
        )
        span = slice(start, start + len(batch.values))
        state.moments.state[:, span] = result.moments.state
        state.cell_counts[span], state.outside_counts[span] = batch.row_count, result.outside_counts
        state.error_counts[:, span] = result.error_counts
        state.normalized_indices.update(start + index for index in result.normalized_indices)
        for (error_type, index), (row, value) in result.first_errors.items():
            if (error_type, start + index) not in earlier.examples:  # `get_cell` is slow
                position = self.columns[start + index].position
                state.examples[error_type, start + index] = batch.get_cell(row, position, value)
