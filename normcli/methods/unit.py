"""Row-wise normalization: each row divided by its p-norm."""

import math
from dataclasses import dataclass

import numpy as np

from normcli.array_types import Floats, Matrix
from normcli.errors import UsageError
from normcli.methods.base import (
    BatchParameters,
    Method,
    Parameters,
    declare_option,
)
from normcli.stats.retained_values import FitData


@dataclass(frozen=True)
class Unit(Method):
    name = "unit"
    is_row_wise = True
    norm: float | str = declare_option(2.0, "the norm", "1|2|max|P")

    def __post_init__(self) -> None:
        try:
            order = math.inf if self.norm == "max" else float(self.norm)
        except TypeError, ValueError:
            order = math.nan
        if not order > 0:
            raise UsageError(
                f"--norm needs 1, 2, max or another number above 0, not {self.norm!r}."
            )
        self.set_option("norm", "max" if order == math.inf else order)

    @property
    def round_trip_digits(self) -> tuple[int, ...]:
        return (14,)

    def fit(self, data: FitData) -> Parameters:
        return {}

    def compute_norms(self, x: Matrix) -> Floats:
        magnitudes = np.fmax(np.abs(x), 0.0)  # a missing cell counts as zero
        max_magnitudes = magnitudes.max(axis=0)
        if isinstance(self.norm, str):
            return max_magnitudes
        # Scale to near 1, so that the powers neither overflow nor underflow. Dividing by a power of
        # two is exact, but only dividing by the maximum is safe for any order of norm.
        scale = (
            np.ldexp(0.5, np.frexp(max_magnitudes)[1])
            if self.norm in (1, 2)
            else max_magnitudes + (max_magnitudes == 0)
        )
        magnitudes /= scale
        magnitudes **= self.norm
        # NumPy sums a single row pairwise, which rounds differently from a row in a larger batch.
        sums = np.cumsum(magnitudes)[-1:] if magnitudes.shape[1] == 1 else magnitudes.sum(axis=0)
        return sums ** (1 / self.norm) * scale

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        norms = parameters.norms
        assert norms is not None
        return x / np.where(norms == 0, 1, np.where(np.isinf(norms), np.nan, norms))

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        assert parameters.norms is not None
        return y * parameters.norms
