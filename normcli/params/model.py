"""The result of a fit, in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from normcli.array_types import Matrix
from normcli.cell_rules import CellRules
from normcli.column_settings import ColumnSettings, get_indicator_name
from normcli.column_types import ColumnType
from normcli.methods.base import Method, Parameter

type GroupKey = tuple[str, ...]

# Stored overall and per group for every method, before the method's own parameters.
GROUP_STATISTICS = (Parameter("count", int), Parameter("min"), Parameter("max"))
# Stored overall and per group for each setting that a column has.
_SETTING_PARAMETERS = {
    "winsorize": (Parameter("winsorize_min"), Parameter("winsorize_max")),
    "fill": (Parameter("fill_value"),),
}


def get_setting_parameters(settings: ColumnSettings) -> list[Parameter]:
    names = [name for name in _SETTING_PARAMETERS if getattr(settings, name) is not None]
    return [parameter for name in names for parameter in _SETTING_PARAMETERS[name]]


@dataclass(frozen=True, eq=False)
class ColumnParams:
    name: str
    method: Method
    # GROUP_STATISTICS and the parameters of the method and the settings: the overall value, and
    # then one per group.
    arrays: Mapping[str, np.ndarray]
    missing: int
    mean: float
    std: float
    type: ColumnType
    decimals: tuple[int, int] | None  # the minimum and maximum decimal places in the input
    decimal_separator: str | None
    rules: CellRules
    is_target: bool
    sign: str | None = None  # currency or percent
    settings: ColumnSettings = field(default_factory=ColumnSettings)
    # Without weights and before winsorizing, if `mean` and `std` reflect either.
    raw_mean_and_std: tuple[float, float] | None = None
    source: str | None = None  # of a mapped column: the fitted one whose parameters it has

    def inherit_fit(self, source: ColumnParams) -> ColumnParams:
        """Return this column as a feature with the statistics and method parameters of `source`."""
        keys = [parameter.name for parameter in (*GROUP_STATISTICS, *source.method.parameters)]
        return replace(
            self,
            method=source.method,
            arrays={**self.arrays, **{key: source.arrays[key] for key in keys}},
            mean=source.mean,
            std=source.std,
            raw_mean_and_std=source.raw_mean_and_std,
            is_target=False,
            source=source.name,
        )

    @property
    def count(self) -> int:
        return int(self.arrays["count"][0])

    @property
    def min(self) -> float:
        return float(self.arrays["min"][0])

    @property
    def max(self) -> float:
        return float(self.arrays["max"][0])


@dataclass(frozen=True, eq=False, repr=False)
class FittedParams:
    row_count: int
    columns: Mapping[str, ColumnParams]
    input_names: Sequence[str]  # of every column, fitted or not
    input_has_header: bool
    na: tuple[str, ...]  # the tokens that apply to every column
    by: Sequence[str]
    group_keys: Sequence[GroupKey]
    shared: bool
    norm_column: str | None
    left_out: Mapping[str, str] = field(default_factory=dict)  # the reason, by column name
    input_types: Mapping[str, str] = field(default_factory=dict)  # of the pass-through columns
    mapped_columns: Mapping[str, ColumnParams] = field(default_factory=dict)
    list_lengths: Mapping[str, int] = field(default_factory=dict)  # of lists fitted per position
    weights: str | None = None  # this and `conditions` only record how the rows were fitted
    conditions: Sequence[str] = ()

    @property
    def all_columns(self) -> Mapping[str, ColumnParams]:
        """The columns that `apply` transforms: the fitted ones, and then the mapped ones."""
        return {**self.columns, **self.mapped_columns} if self.mapped_columns else self.columns

    @property
    def indicator_names(self) -> list[str]:
        """The missing indicators that `apply` appends, in their order."""
        columns = self.all_columns.values()
        return [get_indicator_name(c.name) for c in columns if c.settings.missing_indicator]

    def __repr__(self) -> str:
        methods = ", ".join(dict.fromkeys(column.method.name for column in self.columns.values()))
        size = f"{len(self.columns)} columns ({methods}), {self.row_count} rows"
        return f"<{type(self).__name__}: {size}>"

    def get_fitted_range(self, columns: Sequence[ColumnParams]) -> tuple[Matrix, Matrix]:
        """Return the minima and maxima, of shape (columns, 1 + groups), of one method's `columns`.

        A shared fit has one range for all the columns of its method.
        """
        pooled = columns
        if self.shared:
            pooled = [other for other in self.columns.values() if other.method == columns[0].method]
        low, high = (np.array([column.arrays[end] for column in pooled]) for end in ("min", "max"))
        if self.shared:
            return np.tile(low.min(0), (len(columns), 1)), np.tile(high.max(0), (len(columns), 1))
        return low, high
