"""The methods of the form (x - center) / scale."""

from dataclasses import dataclass, replace

import numpy as np

from normcli.array_types import Matrix
from normcli.column_settings import validate_interval, validate_percentiles
from normcli.methods.base import (
    BatchParameters,
    Method,
    Parameter,
    Parameters,
    RequiredStatistics,
    ScaledMethod,
    declare_option,
    validate_integer,
)
from normcli.methods.percentile_range import (
    QUARTILES,
    compute_percentiles,
    declare_percentiles,
    fit_robust_scale,
)
from normcli.stats.retained_values import FitData


class Linear(ScaledMethod):
    is_linear = True

    @property
    def round_trip_digits(self) -> tuple[int, ...]:
        return (14,)

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        y = x - parameters["center"]
        y /= parameters["scale"]
        return y

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        x = y * parameters["scale"]
        x += parameters["center"]
        return x

    def remove_offset(self, arrays: Parameters) -> tuple[Method, Parameters]:
        return self, arrays | {"center": np.zeros_like(arrays["center"])}


@dataclass(frozen=True)
class ZScore(Linear):
    name = "zscore"
    ddof: int = declare_option(0, "divide by the count less N", "N")

    def __post_init__(self) -> None:
        self.set_option("ddof", validate_integer(self.ddof, "--ddof", 0))

    def fit(self, data: FitData) -> Parameters:
        return {"center": data.moments.mean, "scale": data.moments.compute_std(self.ddof)}


@dataclass(frozen=True)
class RangeScaled(Linear):
    """Maps the interval from `center` to `center + scale` onto `range`."""

    range: tuple[float, float] = declare_option((0.0, 1.0), "the range of the result", "LO HI")

    def __post_init__(self) -> None:
        self.set_option("range", validate_interval(self.range, "--range"))

    @property
    def round_trip_digits(self) -> tuple[int, ...]:
        low, high = self.range  # a narrow range far from zero preserves fewer digits
        return (14,) if max(high, -low) <= 2 * (high - low) else (8, 11, 12, 13, 14)

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        (low, high), fraction = self.range, super().forward(x, parameters)
        if (low, high) == (0, 1):
            return fraction
        y = fraction * (high - low)
        y += low
        if low + (high - low) != high:  # rounding must neither move nor exceed the upper bound
            y[(fraction == 1) | ((fraction < 1) & (y > high))] = high
        return y

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        low, high = self.range
        return super().inverse(y if (low, high) == (0, 1) else (y - low) / (high - low), parameters)

    def remove_offset(self, arrays: Parameters) -> tuple[Method, Parameters]:
        width = self.range[1] - self.range[0]
        return replace(self, range=(0.0, width)), super().remove_offset(arrays)[1]


@dataclass(frozen=True)
class MinMax(RangeScaled):
    name = "minmax"
    # A pickle of release 1 lacks this attribute, and gets the default from the class.
    bounds: tuple[float, float] | None = declare_option(
        None, "known limits of the input, used instead of its minimum and maximum", "LO HI"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bounds is not None:
            self.set_option("bounds", validate_interval(self.bounds, "--bounds"))

    @property
    def fixed_range(self) -> tuple[float, float] | None:
        return self.bounds

    @property
    def scales_by_spread(self) -> bool:
        return self.bounds is None

    def fit(self, data: FitData) -> Parameters:
        low, high = data.moments.min, data.moments.max
        if self.bounds:
            low, high = (np.full_like(low, bound) for bound in self.bounds)
        return {"center": low, "scale": high - low}


class Mean(Linear):
    name = "mean"

    def fit(self, data: FitData) -> Parameters:
        return {"center": data.moments.mean, "scale": data.moments.max - data.moments.min}


class MaxAbs(Linear):
    name = "maxabs"

    @property
    def scales_by_spread(self) -> bool:
        return False

    def fit(self, data: FitData) -> Parameters:
        scale = np.maximum(data.moments.max, -data.moments.min)
        return {"center": np.zeros_like(scale), "scale": scale}


@dataclass(frozen=True)
class Robust(Linear):
    name = "robust"
    statistics = RequiredStatistics.SORTED_VALUES
    percentiles: tuple[float, float] = declare_percentiles(QUARTILES)

    def __post_init__(self) -> None:
        self.set_option("percentiles", validate_percentiles(self.percentiles, "--percentiles"))

    def fit(self, data: FitData) -> Parameters:
        return fit_robust_scale(data, self.percentiles)


@dataclass(frozen=True)
class Percentile(RangeScaled):
    """Maps `center`, the lower percentile, and `upper` onto the ends of `range`."""

    name = "percentile"
    params_version = 2
    statistics = RequiredStatistics.SORTED_VALUES
    # `center + scale` may round to another number than `upper`.
    parameters = (*ScaledMethod.parameters, Parameter("upper"))
    percentiles: tuple[float, float] = declare_percentiles((1.0, 99.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.set_option("percentiles", validate_percentiles(self.percentiles, "--percentiles"))

    def fit(self, data: FitData) -> Parameters:
        values, is_zero = compute_percentiles(data, self.percentiles)
        # Clamping at equal percentiles would make a sparse column constant.
        lower, upper = np.where(is_zero, [data.moments.min, data.moments.max], values)
        return {"center": lower, "scale": upper - lower, "upper": upper}

    def get_clip_range(self, parameters: BatchParameters) -> tuple[Matrix, Matrix]:
        return parameters.get_table("center"), parameters.get_table("upper")
