"""Builds the parameters of each column from the statistics of a data set."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normcli.column_types import ColumnType, TypeKind, widen_dtype
from normcli.errors import DataError
from normcli.fitting.accumulator import FitStatistics
from normcli.fitting.column_selection import ColumnSelection
from normcli.fitting.method_fit import MethodFit
from normcli.formats import parse_stats as ps
from normcli.messages import quote_text, shell_quote
from normcli.methods.base import Method, Parameters
from normcli.params.model import ColumnParams
from normcli.scan.dataset import Dataset
from normcli.stats.moments import Moments


class Estimate(NamedTuple):
    column: ColumnParams
    is_constant: bool = False  # the column has no spread beyond rounding noise
    constant_group_count: int = 0  # groups without spread, which take the overall scale


class Estimator:
    """An `index` counts the scalar candidates, and then the list candidates."""

    def __init__(
        self, dataset: Dataset, selection: ColumnSelection, statistics: FitStatistics
    ) -> None:
        self._dataset, self._selection, self._statistics = dataset, selection, statistics
        self._candidates = selection.candidates + selection.list_candidates
        self._counts = Moments(statistics.moments.state[:1]).count[:, 0].tolist()

    def estimate_columns(self, indices: Sequence[int], is_shared: bool) -> Iterator[Estimate]:
        """Fit the candidates at `indices`. With `is_shared`, each method pools its columns."""
        by_method, mapped = defaultdict[Method, list[int]](list), defaultdict[str, list[int]](list)
        for index in indices:
            candidate = self._candidates[index]
            (mapped[candidate.source] if candidate.source else by_method[candidate.method]).append(
                index
            )
        for method_indices in by_method.values():
            yield from self._estimate_method(method_indices, mapped, is_shared)

    def _estimate_method(
        self, indices: list[int], mapped: dict[str, list[int]], is_shared: bool
    ) -> Iterator[Estimate]:
        """`mapped` has the indices of the mapped columns, by the name of their source."""
        candidates = [self._candidates[index] for index in indices]
        types = [self._infer_type(index) for index in indices]
        value_types = [column_type.item_type or column_type for column_type in types]
        dtypes = [value_type.name for value_type in value_types]
        if is_shared:  # which is only as precise as its narrowest floating-point column
            dtypes = [
                min((t.name for t in value_types if t.kind is TypeKind.FLOAT), default=dtypes[0])
            ]
        fit = MethodFit(
            self._statistics, candidates, indices, dtypes, is_shared, self._dataset.executor
        )
        ranges = _summarize_ranges(fit.raw_moments, candidates[0].method)
        pooled_range = {
            name: reduce.reduce([each[name] for each in ranges]) if is_shared else np.zeros(0)
            for name, reduce in (("min", np.minimum), ("max", np.maximum))
        }
        summaries = zip(*map(_summarize_overall, (fit.moments, fit.raw_moments)), strict=True)
        for column, (mean_and_std, raw_mean_and_std) in enumerate(summaries):
            candidate, index = candidates[column], indices[column]
            arrays = ranges[column] | fit.get_parameters(column)
            if not all(np.isfinite(values).all() for values in (*arrays.values(), mean_and_std)):
                raise DataError(
                    f"column {quote_text(candidate.name)} spans too wide a range for "
                    f"{candidate.method.name} in float64. Choose another method, or pass -x "
                    f"{shell_quote(candidate.name)}."
                )
            fitted_range = pooled_range if is_shared else ranges[column]
            is_adjusted = self._selection.weights or candidate.settings.winsorize
            params = self._build_column(
                index,
                types[column],
                arrays | fit.compute_setting_arrays(column, candidate, fitted_range),
                mean_and_std if is_adjusted else raw_mean_and_std,
                raw_mean_and_std if is_adjusted else None,
            )
            slots = fit.get_constant_slots(column)
            yield Estimate(params, bool(slots[0]), int(np.count_nonzero(slots[1:])))
            for other in mapped.get(candidate.name, ()):
                arrays = fit.compute_setting_arrays(column, self._candidates[other], fitted_range)
                mapped_column = self._build_column(
                    other, self._infer_type(other), arrays, mean_and_std, None
                )
                yield Estimate(mapped_column.inherit_fit(params))

    def _infer_type(self, index: int) -> ColumnType:
        """Return a type that holds the candidate's values in every file."""
        first_type = self._selection.schema.types[self._candidates[index].position]
        if first_type.is_list:
            return first_type
        profiles = self._statistics.profiles[0]
        declared = {first_type, *(types[index] for types in profiles.other_types)}
        parsed = "int64" if ps.has_integer_format(profiles.get_flags(index)) else "float64"
        names = sorted(parsed if t.kind is TypeKind.UNTYPED else t.name for t in declared)
        widest = ColumnType.from_name(functools.reduce(widen_dtype, names))
        return widest if widest.is_numeric else ColumnType.from_name(parsed)

    def _build_column(
        self,
        index: int,
        column_type: ColumnType,
        arrays: Parameters,
        mean_and_std: tuple[float, float],
        raw_mean_and_std: tuple[float, float] | None,
    ) -> ColumnParams:
        candidate, decimals, sign, separator = self._candidates[index], None, None, None
        if not column_type.is_list:
            profiles = self._statistics.profiles[0]
            decimals = _get_decimal_range(profiles.get_flags(index))
            sign = next(iter(profiles.get_signs(index)), None)
        if candidate.position not in self._selection.schema.list_items:
            separator = self._dataset.first_reader.get_decimal_separator(candidate.position)
        missing, settings = (
            self._statistics.cell_counts[index] - self._counts[index],
            candidate.settings,
        )
        if settings.missing_indicator and not (missing and settings.fill is not None):
            settings = replace(settings, missing_indicator=False)
        return ColumnParams(
            candidate.name,
            candidate.method,
            arrays,
            missing=missing,
            mean=mean_and_std[0],
            std=mean_and_std[1],
            type=column_type._replace(item_type=None),
            decimals=decimals,
            decimal_separator=separator,
            rules=candidate.rules,
            is_target=candidate.is_target,
            sign=sign,
            settings=settings,
            raw_mean_and_std=raw_mean_and_std,
        )


def _get_decimal_range(flags: int) -> tuple[int, int] | None:
    """Return the minimum and maximum decimal places, unless the numbers were floating-point."""
    bits = flags & ps.DECIMALS
    if not bits or flags & ps.FLOATING:
        return None
    return (bits & -bits).bit_length() - 1, bits.bit_length() - 1


def _summarize_ranges(moments: Moments, method: Method) -> list[Parameters]:
    """Return each column's count, min and max per slot. A method's fixed range replaces those."""
    count = moments.count
    low, high = (np.where(count > 0, end, end[:, :1]) + 0.0 for end in (moments.min, moments.max))
    if method.fixed_range:
        low[:], high[:] = method.fixed_range
    return [
        dict(zip(("count", "min", "max"), row, strict=True))
        for row in zip(count, low, high, strict=True)
    ]


def _summarize_overall(moments: Moments) -> list[tuple[float, float]]:
    """Return each column's overall mean and standard deviation."""
    overall = Moments(moments.state[:1])
    return list(zip(overall.mean[:, 0].tolist(), overall.compute_std()[:, 0].tolist(), strict=True))
