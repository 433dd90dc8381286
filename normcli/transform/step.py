"""Applies or inverts one method over a matrix of its columns."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, Ints, Mask, Matrix
from normcli.errors import UsageError
from normcli.messages import quote_text
from normcli.methods.base import BatchParameters
from normcli.params.model import GROUP_STATISTICS, ColumnParams, FittedParams
from normcli.stats.no_data import CodeDetector
from normcli.transform import direction
from normcli.transform.direction import Distribution
from normcli.transform.round_trip import RoundTripRounder

TILE_CELLS, MIN_TILE_ROWS = 1 << 17, 512


class StepResult(NamedTuple):
    values: Matrix
    is_failed: Mask | None  # the cells without a valid result
    outside_count: int = 0  # values beyond the fitted range
    norms: Floats | None = None
    has_no_data_codes: bool = False  # whether the failed cells are no-data codes


class MethodStep:
    """Matrices have the shape (columns, rows). `slots` has each row's group slot, or is None."""

    def __init__(
        self,
        params: FittedParams,
        columns: Sequence[ColumnParams],
        accepted_codes: Sequence[Sequence[float]] | None = None,
        is_spread: bool = False,
        is_clipped: Sequence[bool] = (),
    ) -> None:
        """`accepted_codes` has each column's `--not-na` values; None detects no codes.

        `is_clipped` says which columns are clamped to their fitted range.
        """
        method = columns[0].method
        keys = [parameter.name for parameter in (*GROUP_STATISTICS, *method.parameters)]
        arrays = {key: np.concatenate([c.arrays[key] for c in columns]) for key in keys}
        for name, *_, length_name in method.parameters:
            if length_name:
                arrays[f"{name}_start"] = np.cumsum(arrays[length_name]) - arrays[length_name]
        low, high = params.get_fitted_range(columns)
        arrays |= {"min": low.ravel(), "max": high.ravel()}
        self._has_range = not (is_spread or method.is_row_wise)
        is_clipped = is_clipped if self._has_range else ()
        setting_arrays = _build_setting_arrays(
            columns, BatchParameters(arrays, len(columns)), is_clipped
        )
        arrays |= setting_arrays
        self._clips, self._fills = any(is_clipped), "fill_value" in arrays
        # Whether a limit lies inside the fitted range, so that values in that range are clamped.
        self._always_clamps = "clamp_min" in arrays and (
            not self._has_range
            or bool(
                ((arrays["clamp_min"] > low.ravel()) | (arrays["clamp_max"] < high.ravel())).any()
            )
        )
        if is_spread:
            if not method.is_linear:
                raise UsageError(
                    f"--spread needs a linear method, but {quote_text(columns[0].name)} was fitted "
                    f"with {method.name}. Invert the ends of an interval instead."
                )
            method, arrays = method.remove_offset(arrays)
        self.method, self._columns = method, columns
        self._parameters = BatchParameters(arrays, len(columns))
        self._rounder = RoundTripRounder(method, columns, self._parameters)
        self._code_detector = (
            CodeDetector(low[:, 0], high[:, 0], accepted_codes) if accepted_codes else None
        )

    def forward(self, x: Matrix, slots: Ints | None) -> StepResult:
        """Clamp, fill and normalize. This may overwrite `x`, but never a failed cell's number."""
        return _map_tiles(x, lambda tile, rows: self._forward_tile(tile, _slice_rows(slots, rows)))

    def inverse(self, y: Matrix, slots: Ints | None, norms: Floats | None) -> StepResult:
        """This may overwrite `y`, but never a failed cell."""

        def invert_tile(tile: Matrix, rows: slice) -> StepResult:
            return self._invert_tile(tile, _slice_rows(slots, rows), _slice_rows(norms, rows))

        return _map_tiles(y, invert_tile)

    def find_opposite_columns(self, values: Matrix, expects_raw: bool) -> list[int]:
        """Return the columns that are evidently normalized if `expects_raw`, and else raw."""
        if not self._has_range or values.shape[1] < direction.MIN_ROWS:
            return []
        raw, normalized = self._distributions
        expected, opposite = (raw, normalized) if expects_raw else (normalized, raw)
        return np.flatnonzero(direction.find_opposite_columns(values, expected, opposite)).tolist()

    def _forward_tile(self, original: Matrix, slots: Ints | None) -> StepResult:
        method, x, parameters = self.method, original, self._parameters.for_rows(slots)
        outside_count = _count_outside(x, parameters) if self._has_range else 0
        if self._code_detector and (outside_count or not self._has_range):
            is_code = self._code_detector.find_codes(original)
            if is_code is not None:
                return StepResult(original, is_code, has_no_data_codes=True)
        clamps = self._always_clamps or (outside_count and "clamp_min" in parameters.arrays)
        if clamps:
            x = np.clip(x, parameters["clamp_min"], parameters["clamp_max"])
        if self._fills:
            np.copyto(x, parameters["fill_value"], where=np.isnan(x))
        parameters.norms = norms = method.compute_norms(x) if method.is_row_wise else None
        y = method.forward(x, parameters)
        is_failed = ~np.isfinite(y)
        if (outside_count or not self._has_range) and (clamps or method.saturates):
            is_failed |= np.isinf(original)
        if method.exclusive_lower_bound > -np.inf:
            is_failed |= x <= method.exclusive_lower_bound
        if (is_non_invertible := method.find_non_invertible(x, y, parameters)) is not None:
            is_failed |= is_non_invertible
        return StepResult(y, _exclude_missing(is_failed, x), outside_count, norms)

    def _invert_tile(self, y: Matrix, slots: Ints | None, norms: Floats | None) -> StepResult:
        parameters, clips = self._parameters.for_rows(slots, norms), self._clips
        x = self.method.inverse(y, parameters)
        if clips:  # a value without an inverse lies beyond one end of the range
            nearest_end = np.where(y > 0, parameters["max"], parameters["min"])
            x = np.where(np.isfinite(y) & ~np.isfinite(x), nearest_end, x)
        is_finite = np.isfinite(x)
        is_failed = ~is_finite | np.isinf(y) if self.method.saturates else ~is_finite
        x = self._rounder.find_shortest_round_trip(x, y, parameters, is_finite)
        if clips:
            x = np.clip(x, parameters["clamp_min"], parameters["clamp_max"])
        outside_count = 0
        if self._has_range:  # compared before inversion, which may round a value beyond an end
            outside_count = _count_outside(y, self._normalized_range.for_rows(slots))
        return StepResult(x, _exclude_missing(is_failed, y), outside_count)

    @functools.cached_property
    def _normalized_range(self) -> BatchParameters:
        """The normalized `min` and `max` of each column and group."""
        ends = {end: self._parameters.get_table(end) for end in ("min", "max")}
        if self._always_clamps:
            limits = [self._parameters.get_table(name) for name in ("clamp_min", "clamp_max")]
            ends = {end: np.clip(values, *limits) for end, values in ends.items()}
        per_slot = self._parameters.for_rows(np.arange(ends["min"].shape[1]))
        arrays = {end: self.method.forward(raw, per_slot).ravel() for end, raw in ends.items()}
        for end, extend in (("min", np.fmin), ("max", np.fmax)):  # float32 output rounds the ends
            rounded = arrays[end].astype(np.float32)
            arrays[end] = extend(arrays[end], np.where(np.isinf(rounded), np.nan, rounded))
        return BatchParameters(arrays, len(self._columns))

    @functools.cached_property
    def _distributions(self) -> tuple[Distribution, Distribution]:
        """The fitted values, raw and normalized."""
        low, high = self._parameters["min"], self._parameters["max"]
        one_std = np.clip([(c.mean - c.std, c.mean + c.std) for c in self._columns], low, high)
        normalized_std = np.diff(self.method.forward(one_std, self._parameters))[:, 0] / 2
        ends = self._normalized_range
        return (
            Distribution(low[:, 0], high[:, 0], np.diff(one_std)[:, 0] / 2),
            Distribution(
                ends.get_table("min").min(1), ends.get_table("max").max(1), normalized_std
            ),
        )


def _build_setting_arrays(
    columns: Sequence[ColumnParams], parameters: BatchParameters, is_clipped: Sequence[bool]
) -> dict[str, np.ndarray]:
    """Return `clamp_min`, `clamp_max` and `fill_value` per slot, where some column needs them."""

    def stack_arrays(name: str, default: float) -> Matrix:
        absent = np.full(len(columns[0].arrays["count"]), default)
        return np.array([column.arrays.get(name, absent) for column in columns])

    arrays = dict[str, np.ndarray]()
    if any(is_clipped) or any(column.settings.winsorize for column in columns):
        limits = np.array(
            [stack_arrays("winsorize_min", -np.inf), stack_arrays("winsorize_max", np.inf)]
        )
        if any(is_clipped):
            clipped = np.clip(limits, *columns[0].method.get_clip_range(parameters))
            limits = np.where(np.array(is_clipped)[:, None], clipped, limits)
        arrays |= {"clamp_min": limits[0].ravel(), "clamp_max": limits[1].ravel()}
    if any(column.settings.fill is not None for column in columns):
        arrays["fill_value"] = stack_arrays("fill_value", np.nan).ravel()
    return arrays


def _map_tiles(values: Matrix, process: Callable[[Matrix, slice], StepResult]) -> StepResult:
    """Process a few rows at a time, so that NumPy's many passes stay in the CPU cache.

    The first tile with a failure ends the work, and keeps its input values.
    """
    outside_count, norms, tile_rows = 0, [], max(TILE_CELLS // len(values), MIN_TILE_ROWS)
    if values.shape[1] < 3 * tile_rows:  # copying the tiles would cost more than it saves
        return process(values, slice(None))
    for start in range(0, values.shape[1], tile_rows):
        rows = slice(start, start + tile_rows)
        result = process(np.ascontiguousarray(values[:, rows]), rows)
        if result.is_failed is not None:
            return result._replace(is_failed=np.pad(result.is_failed, ((0, 0), (start, 0))))
        values[:, rows] = result.values
        outside_count += result.outside_count
        norms += [] if result.norms is None else [result.norms]
    return StepResult(values, None, outside_count, np.concatenate(norms) if norms else None)


def _slice_rows(per_row: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return None if per_row is None else per_row[rows]


def _count_outside(values: Matrix, ends: BatchParameters) -> int:
    return int(np.count_nonzero(values < ends["min"]) + np.count_nonzero(values > ends["max"]))


def _exclude_missing(is_failed: Mask, inputs: Matrix) -> Mask | None:
    """Return the failed cells that held a number, or None if there is none."""
    if is_failed.any():
        is_failed &= ~np.isnan(inputs)
    return is_failed if is_failed.any() else None
