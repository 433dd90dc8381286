"""Fits one method on its columns: winsorizing limits, then its parameters, then fill values."""

from collections.abc import Sequence

import numpy as np

from normcli.array_types import Floats, Matrix
from normcli.column_settings import FILL_STATISTICS, ColumnSettings
from normcli.errors import DataError
from normcli.executors.base import Executor
from normcli.fitting.accumulator import FitStatistics
from normcli.fitting.column_selection import Candidate
from normcli.messages import format_number, quote_text, shell_quote
from normcli.methods.base import BatchParameters, Method, Parameters
from normcli.stats.clamped_moments import compute_clamped_moments
from normcli.stats.moments import Moments
from normcli.stats.order_statistics import compute_quantiles
from normcli.stats.retained_values import FitData
from normcli.stats.weighted_moments import normalize_weights


class MethodFit:
    """A `column` below is an index into `candidates`. With `is_shared`, all columns are pooled."""

    def __init__(
        self,
        statistics: FitStatistics,
        candidates: Sequence[Candidate],
        indices: list[int],
        dtypes: Sequence[str],
        is_shared: bool,
        executor: Executor,
    ) -> None:
        """`indices` has each candidate's column in `statistics`. `dtypes` has one per pool."""
        self._method, self._is_shared = candidates[0].method, is_shared
        self._fit_indices = np.arange(len(indices)) * (not is_shared)
        slot_count, column_count = 1 + len(statistics.group_keys), len(statistics.cell_counts)
        first_slots, unpooled_slots = np.full((2, column_count), -1)
        first_slots[indices] = self._fit_indices * slot_count
        unpooled_slots[indices] = np.arange(len(indices)) * slot_count
        self.raw_moments = statistics.moments.select_columns(indices)
        raw, method_index = (
            self._pool_columns(self.raw_moments),
            statistics.methods.index(self._method),
        )
        self._raw_data = FitData(
            raw, raw, method_index, first_slots, statistics.retained, executor, dtypes
        )
        self._is_empty = raw.count == 0
        self._percentiles = dict[float, Matrix]()

        moments, log_moments = (each.select_columns(indices) for each in statistics.method_moments)
        self._compute_percentiles([p for c in candidates for p in c.settings.percentiles])
        limits = None
        if any(candidate.settings.winsorize for candidate in candidates):
            limits = np.zeros((2, column_count, slot_count))
            for column, candidate in enumerate(candidates):
                limits[:, indices[column]] = self._get_limits(column, candidate.settings)
                if candidate.settings.winsorize:
                    lower_limits = limits[0, indices[column]]
                    _validate_domain(candidate, lower_limits, "the lower --winsorize limit")
            unpooled = self._raw_data._replace(first_slots=unpooled_slots, limits=limits)
            log_transform = self._method.log_transform if self._method.needs_log_moments else None
            moments, log_moments = compute_clamped_moments(
                unpooled, len(indices), slot_count, log_transform
            )
        # Those of each column, as the method sees it: clamped and weighted.
        self.moments = normalize_weights(moments, self.raw_moments)
        pooled, pooled_logs = (
            normalize_weights(self._pool_columns(each), raw) for each in (moments, log_moments)
        )
        self._data = self._raw_data._replace(moments=pooled, log_moments=pooled_logs, limits=limits)
        with np.errstate(all="ignore"):
            parameters = self._method.fit(self._data)
        self._is_constant = (
            self._method.resolve_zero_spread(parameters, self._data) & ~self._is_empty
        )
        self._parameters = _split_by_column(self._method, parameters, self._is_empty)

    def get_parameters(self, column: int) -> Parameters:
        return self._parameters[self._fit_indices[column]]

    def get_constant_slots(self, column: int) -> np.ndarray:
        return self._is_constant[self._fit_indices[column]]

    def compute_setting_arrays(
        self, column: int, candidate: Candidate, ranges: Parameters
    ) -> Parameters:
        """Return the arrays for the settings of `candidate`, from the values of `column`.

        `ranges` has the `min` and `max` of each slot, pooled if the fit is shared.
        """
        settings, fit_index = candidate.settings, self._fit_indices[column]
        arrays: Parameters = {}
        if settings.fill is None and not settings.winsorize:
            return arrays
        self._compute_percentiles(settings.percentiles)
        low, high = self._get_limits(column, settings)
        if settings.winsorize:
            arrays |= {"winsorize_min": low, "winsorize_max": high}
            _validate_domain(candidate, low, "the lower --winsorize limit")
        if settings.fill == "median":
            arrays["fill_value"] = self._percentiles[50][fit_index]
        elif settings.fill == "mean":
            means = Moments(self._data.moments.state[:, fit_index, None]).mean[0]
            arrays["fill_value"] = np.where(self._is_empty[fit_index], means[0], means)
        elif settings.fill is not None:
            arrays["fill_value"] = np.full(len(low), float(settings.fill))
        if settings.fill in FILL_STATISTICS and (settings.clip or settings.winsorize):
            limits = np.array([low, high])
            if settings.clip:  # an outlier can pull the mean beyond the limits of `percentile`
                fitted = BatchParameters(ranges | self.get_parameters(column), 1)
                clip_low, clip_high = self._method.get_clip_range(fitted)
                limits = np.clip(limits, clip_low, clip_high)
            arrays["fill_value"] = np.clip(arrays["fill_value"], *limits)
        if "fill_value" in arrays:
            _validate_domain(candidate, arrays["fill_value"], "the --fill value")
        return arrays

    def _pool_columns(self, moments: Moments) -> Moments:
        return moments.merge_columns() if self._is_shared else moments

    def _get_limits(self, column: int, settings: ColumnSettings) -> Matrix:
        """Return the lower and the upper winsorizing limit of each slot, which may be infinite."""
        if not settings.winsorize:
            return np.repeat([[-np.inf], [np.inf]], self._is_empty.shape[1], axis=1)
        return np.array(
            [self._percentiles[p][self._fit_indices[column]] for p in settings.winsorize]
        )

    def _compute_percentiles(self, percentiles: Sequence[float]) -> None:
        """Add the unclamped `percentiles` of every slot to the cache."""
        if not (pending := sorted(set(percentiles) - self._percentiles.keys())):
            return
        is_empty, slots = self._is_empty, np.flatnonzero(~self._is_empty)
        results = np.zeros((*is_empty.shape, len(pending)))
        fractions = np.tile(np.array(pending) / 100, len(slots))
        found = compute_quantiles(self._raw_data, slots.repeat(len(pending)), fractions)
        results[~is_empty] = found.reshape(-1, len(pending))
        results = np.where(is_empty[..., None], results[:, :1], results)
        self._percentiles |= zip(pending, np.moveaxis(results, -1, 0), strict=True)


def _validate_domain(candidate: Candidate, values: Floats, description: str) -> None:
    method, name = candidate.method, candidate.name
    if values.min() <= method.exclusive_lower_bound:
        raise DataError(
            f"column {quote_text(name)}: {description} {format_number(values.min())} is outside "
            f"the domain of {method.name}, which needs values above "
            f"{method.exclusive_lower_bound:g}. Change it, or fit with -m "
            f"{shell_quote(name + '=yeojohnson')}."
        )


def _split_by_column(
    method: Method, parameters: Parameters, is_empty: np.ndarray
) -> list[Parameters]:
    """A slot that `is_empty`, of shape (columns, 1 + groups), takes its column's overall value."""
    columns: list[Parameters] = [{} for _ in is_empty]
    for parameter in method.parameters:
        values = parameters[parameter.name]
        if parameter.length_name:
            parts = np.split(values, np.cumsum(parameters[parameter.length_name].sum(axis=1))[:-1])
        else:
            parts = list(np.where(is_empty, values[:, :1], values))
        for column, part in zip(columns, parts, strict=True):
            column[parameter.name] = part
    return columns
