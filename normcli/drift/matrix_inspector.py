"""Measures one matrix of a batch: its moments, its values out of range and its invalid cells."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from normcli.array_types import IntMatrix, Ints, Mask, Matrix
from normcli.formats import parse_stats as ps
from normcli.params.model import ColumnParams, FittedParams
from normcli.scan.cell_errors import find_symbol_mismatches
from normcli.stats.moments import Moments
from normcli.stats.no_data import CodeDetector
from normcli.stats.noise import widen_constant_range
from normcli.stats.segments import partition_by_group
from normcli.transform.step import MIN_TILE_ROWS, TILE_CELLS, MethodStep

# The cell errors on which `apply` fails. Cells with the first three do not count as values.
ERROR_TYPE_COUNT = 7
NON_NUMERIC, FORMAT_MISMATCH, INFINITE, OUTSIDE_DOMAIN, NO_DATA_CODE, OTHER_SIGN, OVERFLOW = range(
    ERROR_TYPE_COUNT
)


@dataclass
class MatrixMeasurements:
    moments: Moments
    outside_counts: Ints
    error_counts: IntMatrix  # (error types, columns)
    # The row and the value of the first error, by error type and column index.
    first_errors: dict[tuple[int, int], tuple[int, float]] = field(default_factory=dict)
    normalized_indices: list[int] = field(default_factory=list)  # evidently normalized columns

    def record_errors(self, error_type: int, index: int, is_error: Mask, values: Matrix) -> None:
        """Count the cells of `values[index]` that `is_error` marks."""
        self.error_counts[error_type, index] = count = np.count_nonzero(is_error)
        if count:
            row = int(is_error.argmax())
            self.first_errors[error_type, index] = row, float(values[index, row])


class MatrixInspector:
    """The matrix has a row for each of `columns`: scalar columns, or the items of one list."""

    def __init__(
        self,
        params: FittedParams,
        columns: Sequence[ColumnParams],
        accepted_codes: Sequence[Sequence[float]],
    ) -> None:
        """Columns with the same method must be adjacent."""
        self._steps = list[tuple[slice, MethodStep]]()
        ranges = list[tuple[np.ndarray, np.ndarray]]()  # per column: minima and maxima, by slot
        for _, members in itertools.groupby(columns, lambda column: column.method):
            group = list(members)
            step = MethodStep(params, group, is_clipped=[c.settings.clip for c in group])
            self._steps.append((slice(len(ranges), len(ranges) + len(group)), step))
            ranges += zip(*params.get_fitted_range(group), strict=True)
        self._low, self._high = (np.array([ends[side][0] for ends in ranges]) for side in (0, 1))
        self._ranges = [
            widen_constant_range(*ends, column.type.name)
            for ends, column in zip(ranges, columns, strict=True)
        ]
        self._code_detector = CodeDetector(self._low, self._high, accepted_codes)
        self._signs = [column.sign for column in columns]
        self._lower_bounds = np.array([column.method.exclusive_lower_bound for column in columns])
        self._is_list = columns[0].type.is_list

    def measure_values(
        self, values: Matrix, parse_stats: IntMatrix, slots: Ints | None
    ) -> MatrixMeasurements:
        """This replaces the infinite `values` with NaN."""
        counts = np.zeros((1 + ERROR_TYPE_COUNT, len(values)), np.int64)
        result = MatrixMeasurements(_compute_moments(values), counts[0], counts[1:])
        for error_type, count_field, first_row_field in (
            (NON_NUMERIC, ps.NON_NUMERIC_COUNT, ps.FIRST_NON_NUMERIC_ROW),
            (FORMAT_MISMATCH, ps.FORMAT_MISMATCH_COUNT, ps.FIRST_MISMATCH_ROW),
        ):
            result.error_counts[error_type] = parse_stats[:, count_field]
            for index in _get_indices(parse_stats[:, count_field] > 0):
                row = int(parse_stats[index, first_row_field])
                result.first_errors[error_type, index] = row, np.nan
        low, high = result.moments.get_min_max()
        if infinite_columns := _get_indices((low == -np.inf) | (high == np.inf)):
            for index in infinite_columns:
                is_infinite = np.isinf(values[index])
                result.record_errors(INFINITE, index, is_infinite, values)
                values[index, is_infinite] = np.nan
            result.moments = _compute_moments(values)
            low, high = result.moments.get_min_max()

        for index in find_symbol_mismatches(parse_stats, values, self._signs):
            result.record_errors(OTHER_SIGN, index, ~np.isnan(values[index]), values)
        detector = self._code_detector
        is_code = detector.find_codes(values) if detector.may_hold_codes(low, high) else None
        for index, column_mask in enumerate(() if is_code is None else is_code):
            result.record_errors(NO_DATA_CODE, index, column_mask, values)

        may_fail = np.zeros(values.shape[1], bool)  # by row
        for index in _get_indices(low <= self._lower_bounds):
            may_fail |= values[index] <= self._lower_bounds[index]
        for index in _get_indices((low < self._low) | (high > self._high) | (slots is not None)):
            minima, maxima = (ends[0 if slots is None else slots] for ends in self._ranges[index])
            is_outside = (values[index] < minima) | (values[index] > maxima)
            result.outside_counts[index] = np.count_nonzero(is_outside)
            may_fail |= is_outside
        if may_fail.any():
            with np.errstate(all="ignore"):  # the steps check their results instead
                self._record_step_errors(result, values, slots, np.flatnonzero(may_fail))
        return result

    def _record_step_errors(
        self, result: MatrixMeasurements, values: Matrix, slots: Ints | None, rows: Ints
    ) -> None:
        """Transform `rows` as `apply` does, with its clamping, and record the cells that fail."""
        is_failed = np.zeros(values.shape, bool)
        for span, step in self._steps:
            if step.method.is_row_wise:
                continue
            if not self._is_list:
                indices = step.find_opposite_columns(values[span], expects_raw=True)
                result.normalized_indices += [span.start + index for index in indices]
            # One tile per call, because `forward` stops after the first tile with a failure.
            tile_rows = max(TILE_CELLS // (span.stop - span.start), MIN_TILE_ROWS)
            for tile in np.split(rows, range(tile_rows, len(rows), tile_rows)):
                inputs = values[span].take(tile, axis=1)
                mask = step.forward(inputs, None if slots is None else slots[tile]).is_failed
                if mask is not None:
                    is_failed[span, tile] = mask
        for index in _get_indices(is_failed.any(axis=1)):
            for error_type, is_error in (
                (OUTSIDE_DOMAIN, values[index] <= self._lower_bounds[index]),
                (OVERFLOW, values[index] > self._lower_bounds[index]),
            ):
                result.record_errors(error_type, index, is_failed[index] & is_error, values)


def _compute_moments(values: Matrix) -> Moments:
    return Moments.from_segments(partition_by_group(values, None))


def _get_indices(mask: Mask) -> list[int]:
    return np.flatnonzero(mask).tolist()
