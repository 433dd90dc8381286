"""Logarithms and power transforms, each followed by a z-score."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from normcli.array_types import Mask, Matrix
from normcli.errors import UsageError
from normcli.methods import power_curve as curve
from normcli.methods.base import (
    BatchParameters,
    Parameter,
    Parameters,
    RequiredStatistics,
    ScaledMethod,
    declare_option,
)
from normcli.methods.lambda_search import LambdaSearch, compute_error_tolerance
from normcli.stats.noise import is_constant_range
from normcli.stats.retained_values import FitData


@dataclass(frozen=True)
class Standardized(ScaledMethod):
    needs_log_moments = True
    standardize: bool = declare_option(True, "skip the z-score")

    def __post_init__(self) -> None:
        if not isinstance(self.standardize, bool):
            raise UsageError(f"standardize must be true or false, not {self.standardize!r}.")

    @property
    def scales_by_spread(self) -> bool:
        return self.standardize

    def build_z_score(self, mean: Matrix, std: Matrix) -> Parameters:
        """Return `center` and `scale`, which are the identity unless `standardize` is set."""
        if self.standardize:
            return {"center": mean, "scale": std}
        return {"center": np.zeros_like(mean), "scale": np.ones_like(std)}


class Log1p(Standardized):
    name = "log1p"
    exclusive_lower_bound = -1.0

    def log_transform(self, x: Matrix) -> Matrix:
        return np.log1p(x)

    def fit(self, data: FitData) -> Parameters:
        # The logarithm can reduce a narrow range of large values to rounding noise.
        is_constant = is_constant_range(data.log_moments.min, data.log_moments.max, "float64")
        return self.build_z_score(
            data.log_moments.mean, np.where(is_constant, 0.0, data.log_moments.compute_std())
        )

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        return (np.log1p(x) - parameters["center"]) / parameters["scale"]

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        return np.expm1(y * parameters["scale"] + parameters["center"])


class Power(Standardized):
    statistics = RequiredStatistics.VALUES
    parameters = (
        Parameter("lambda", is_displayed=True),
        Parameter("anchor"),
        *ScaledMethod.parameters,
    )
    offset: ClassVar[float]  # added to a value's magnitude before exponentiation

    def compute_anchors(self, data: FitData) -> Matrix:
        """Return a central value per slot; see `normcli.methods.power_curve`."""
        raise NotImplementedError

    def fit(self, data: FitData) -> Parameters:
        search = LambdaSearch(self.offset, self.standardize, self.build_z_score)
        return search.fit(data, self.compute_anchors(data))

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        y = np.empty_like(x)
        curve.forward(
            x,
            parameters.get_table("lambda"),
            parameters.get_table("anchor"),
            parameters.kernel_group_slots,
            self.offset,
            y,
        )
        return (y - parameters["center"]) / parameters["scale"]

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        x = np.empty_like(y)
        transformed = y * parameters["scale"] + parameters["center"]
        curve.inverse(
            transformed,
            parameters.get_table("lambda"),
            parameters.get_table("anchor"),
            parameters.kernel_group_slots,
            self.offset,
            x,
        )
        return x

    def find_non_invertible(self, x: Matrix, y: Matrix, parameters: BatchParameters) -> Mask:
        tolerance = compute_error_tolerance(x, parameters["min"], parameters["max"], self.offset)
        return ~(np.abs(self.inverse(y, parameters) - x) <= tolerance)


class BoxCox(Power):
    name = "boxcox"
    exclusive_lower_bound = 0.0
    offset = 0.0

    def log_transform(self, x: Matrix) -> Matrix:
        return np.log(x)

    def compute_anchors(self, data: FitData) -> Matrix:
        return _refine_anchors(np.exp(data.log_moments.mean), data)


class YeoJohnson(Power):
    name = "yeojohnson"
    offset = 1.0

    def log_transform(self, x: Matrix) -> Matrix:
        return np.copysign(np.log1p(np.abs(x)), x)

    def compute_anchors(self, data: FitData) -> Matrix:
        center = np.copysign(np.expm1(np.abs(data.log_moments.mean)), data.log_moments.mean)
        return np.where(
            (data.moments.min < 0) & (data.moments.max > 0), 0, _refine_anchors(center, data)
        )


def _refine_anchors(anchors: Matrix, data: FitData) -> Matrix:
    """Use the arithmetic mean in a very narrow range, where the mean log is too imprecise."""
    low, high = data.moments.min, data.moments.max
    return np.where(high - low < 1e-6 * np.abs(high), data.moments.mean, anchors)
