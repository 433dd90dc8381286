"""The steps around a column's method: clamping before it, and filling of missing cells."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from normcli.errors import UsageError

FILL_STATISTICS = ("mean", "median")


@dataclass(frozen=True)
class ColumnSettings:
    """Each field is also a keyword, a config key and a JSON key. Raises `UsageError` if invalid."""

    clip: bool = False
    winsorize: tuple[float, float] | None = None  # percentiles
    fill: str | float | None = None  # one of FILL_STATISTICS, or a number in real units
    missing_indicator: bool = False

    def __post_init__(self) -> None:
        for name in ("clip", "missing_indicator"):
            object.__setattr__(self, name, validate_boolean(getattr(self, name), name))
        for name in ("winsorize", "fill"):
            if getattr(self, name) is False:  # which turns a default off, since TOML has no null
                object.__setattr__(self, name, None)
        if self.winsorize is not None:
            object.__setattr__(
                self, "winsorize", validate_percentiles(self.winsorize, "--winsorize")
            )
        if self.fill is not None and self.fill not in FILL_STATISTICS:
            object.__setattr__(self, "fill", _parse_fill_value(self.fill))

    def override(self, values: Mapping[str, object]) -> ColumnSettings:
        """Return a copy with those `values` that are named like a field."""
        return ColumnSettings(*(values.get(key, value) for key, value in vars(self).items()))  # type: ignore[arg-type]

    @property
    def percentiles(self) -> tuple[float, ...]:
        """The percentiles of the column that a fit must compute for these settings."""
        return (*(self.winsorize or ()), *([50.0] if self.fill == "median" else ()))


def get_indicator_name(name: str) -> str:
    return f"{name}_missing"


def validate_boolean(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} is true or false, not {value!r}.")
    return bool(value)


def validate_interval(value: object, flag: str) -> tuple[float, float]:
    try:
        is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
        low, high = map(float, value if is_sequence else ())  # type: ignore[call-overload]
    except TypeError, ValueError:
        raise UsageError(f"{flag} needs two numbers, LO and HI.") from None
    if not 0 < high - low < math.inf:
        raise UsageError(f"{flag} needs finite LO and HI with LO below HI, not {low:g} {high:g}.")
    return low, high


def validate_percentiles(value: object, flag: str) -> tuple[float, float]:
    low, high = validate_interval(value, flag)
    if low < 0 or high > 100:
        raise UsageError(f"{flag} must lie from 0 to 100.")
    return low, high


def _parse_fill_value(value: object) -> float:
    try:
        number = float(value) if isinstance(value, str | Real) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or isinstance(value, bool):
        raise UsageError(f"--fill needs mean, median or a finite number, not {value!r}.")
    return number
