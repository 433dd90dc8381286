"""The methods that compress the tails of z, the result of `robust`."""

from dataclasses import dataclass

import numpy as np

from normcli.array_types import Matrix
from normcli.column_settings import validate_percentiles
from normcli.methods.base import BatchParameters, Parameters, RequiredStatistics, ScaledMethod
from normcli.methods.percentile_range import QUARTILES, declare_percentiles, fit_robust_scale
from normcli.stats.retained_values import FitData

SQUASH_LIMIT = 3.0
SATURATED_Z = SQUASH_LIMIT * 2.0**30  # from here on, `squash` rounds to exactly SQUASH_LIMIT


@dataclass(frozen=True)
class TailCompression(ScaledMethod):
    params_version = 2
    statistics = RequiredStatistics.SORTED_VALUES
    percentiles: tuple[float, float] = declare_percentiles(QUARTILES)

    def __post_init__(self) -> None:
        self.set_option("percentiles", validate_percentiles(self.percentiles, "--percentiles"))

    def fit(self, data: FitData) -> Parameters:
        return fit_robust_scale(data, self.percentiles)


class Asinh(TailCompression):
    name = "asinh"

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        return np.arcsinh((x - parameters["center"]) / parameters["scale"])

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        return np.sinh(y) * parameters["scale"] + parameters["center"]


class Squash(TailCompression):
    name = "squash"

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        z = (x - parameters["center"]) / parameters["scale"]
        np.clip(z, -SATURATED_Z, SATURATED_Z, out=z)  # so that its square cannot overflow
        y = z / np.sqrt(1 + np.square(z / SQUASH_LIMIT))
        np.clip(y, -SQUASH_LIMIT, SQUASH_LIMIT, out=y)  # rounding can exceed the limit
        y[np.isinf(x)] = np.nan  # an infinite input is an error under every method
        return y

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        # The factored difference of squares has no cancellation. It is 0 or less from the limit on.
        z = SQUASH_LIMIT * y / np.sqrt((SQUASH_LIMIT - y) * (SQUASH_LIMIT + y))
        return z * parameters["scale"] + parameters["center"]
