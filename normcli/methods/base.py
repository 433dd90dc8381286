"""The interface of a normalization method, and how it declares its options and parameters."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from normcli.array_types import Floats, Ints, Mask, Matrix
from normcli.errors import UsageError
from normcli.jit.decorators import kernel
from normcli.stats.retained_values import FitData

type Parameters = dict[str, np.ndarray]
U = np.uint64


class RequiredStatistics(enum.Enum):
    """What `Method.fit` needs besides the moments, which it always gets."""

    MOMENTS = enum.auto()
    VALUES = enum.auto()
    SORTED_VALUES = enum.auto()


class Parameter(NamedTuple):
    """Declares one fitted parameter, which has a value overall and one per group."""

    name: str
    type: type[int | float] = float  # an int is a count
    is_positive: bool = False
    is_displayed: bool = False  # by `show`
    # For a parameter that is an ascending list: the parameter that holds its length.
    length_name: str | None = None


def declare_option(default: object, description: str, metavar: str | None = None) -> Any:
    """Return the dataclass field of a method's option.

    The field's name, type and default also define the flag, the API's keyword and the JSON key.
    """
    return field(default=default, metadata={"description": description, "metavar": metavar})


@dataclass
class BatchParameters:
    """The parameters of some columns, as they apply to the rows of one batch."""

    arrays: Mapping[str, np.ndarray]  # a value per slot; see `normcli.stats.retained_values`
    column_count: int
    group_slots: Ints | None = None  # per row; slot 0, or None for all rows, is the overall fit
    norms: Floats | None = None  # per row, for a row-wise method
    per_row: dict[str, Matrix] = field(default_factory=dict)  # a cache for this batch
    transposed: dict[str, Matrix] = field(default_factory=dict)  # a cache for all batches

    def __getitem__(self, name: str) -> Matrix:
        """Return a parameter in a shape that broadcasts against values of (columns, rows)."""
        if self.group_slots is None:
            return self.get_table(name)[:, :1]
        if name not in self.per_row:
            if name not in self.transposed:  # a row then misses the cache once, not per column
                self.transposed[name] = np.ascontiguousarray(self.get_table(name).T, np.float64)
            self.per_row[name] = np.empty((self.column_count, len(self.group_slots)))
            _gather_by_group(self.transposed[name], self.group_slots, self.per_row[name])
        return self.per_row[name]

    def for_rows(self, group_slots: Ints | None, norms: Floats | None = None) -> BatchParameters:
        """Return the same parameters for other rows."""
        return BatchParameters(
            self.arrays, self.column_count, group_slots, norms, {}, self.transposed
        )

    def get_table(self, name: str) -> np.ndarray:
        """Return a parameter with the shape (columns, 1 + groups)."""
        return self.arrays[name].reshape(self.column_count, -1)

    @property
    def kernel_group_slots(self) -> Ints:
        """`group_slots` for kernels, which take an empty array for None."""
        return np.zeros(0, np.int64) if self.group_slots is None else self.group_slots


@kernel
def _gather_by_group(by_group: Matrix, group_slots: Ints, result: Matrix) -> int:
    for start in range(0, len(group_slots), 256):  # so many groups' parameters stay in L1
        for column in range(len(result)):
            for row in range(U(start), U(min(start + 256, len(group_slots)))):
                result[column, row] = by_group[U(group_slots[row]), column]
    return 0


@dataclass(frozen=True)
class Method:
    """A formula and its inverse. The dataclass fields of a subclass are its options."""

    name: ClassVar[str]
    statistics: ClassVar[RequiredStatistics] = RequiredStatistics.MOMENTS
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    exclusive_lower_bound: ClassVar[float] = -math.inf  # of its domain
    needs_log_moments: ClassVar[bool] = False  # the moments of `log_transform(x)`
    params_version: ClassVar[int] = 1  # the first version of the params file that has it
    is_linear: ClassVar[bool] = False
    saturates: ClassVar[bool] = False  # whether all values beyond the fitted range map alike
    is_row_wise: ClassVar[bool] = False  # whether it divides by `compute_norms(x)`

    @property
    def round_trip_digits(self) -> tuple[int, ...]:
        """The precisions at which `invert` searches for a short decimal, coarsest first."""
        return (8, 11, 14)

    @property
    def fixed_range(self) -> tuple[float, float] | None:
        """Known limits of the values, which are stored in place of the data's range."""
        return None

    def get_clip_range(self, parameters: BatchParameters) -> tuple[Matrix, Matrix]:
        """Return the limits at which `--clip` clamps, each of shape (columns, 1 + groups)."""
        return parameters.get_table("min"), parameters.get_table("max")

    def fit(self, data: FitData) -> Parameters:
        """Return each parameter with the shape (columns, 1 + groups); a list is flat."""
        raise NotImplementedError

    def resolve_zero_spread(self, parameters: Parameters, data: FitData) -> Mask:
        """Make `parameters` usable where the values have no spread, in place.

        Returns the slots, of shape (columns, 1 + groups), that the summary should report.
        """
        is_reported = data.find_constant_slots() & (not self.is_row_wise)
        is_reported[:, 1:] = False
        return is_reported

    def forward(self, x: Matrix, parameters: BatchParameters) -> Matrix:
        """Normalize. A result of NaN or infinity for a number means that it has none."""
        raise NotImplementedError

    def inverse(self, y: Matrix, parameters: BatchParameters) -> Matrix:
        raise NotImplementedError

    def find_non_invertible(self, x: Matrix, y: Matrix, parameters: BatchParameters) -> Mask | None:
        """Return a mask of the values `x` that `inverse(y)` would not restore."""
        return None

    def remove_offset(self, arrays: Parameters) -> tuple[Method, Parameters]:
        """For a linear method: return one that scales differences without shifting them."""
        raise NotImplementedError

    def log_transform(self, x: Matrix) -> Matrix:
        raise NotImplementedError

    def compute_norms(self, x: Matrix) -> Floats:
        raise NotImplementedError

    def set_option(self, name: str, value: object) -> None:
        """Store the validated form of an option, from `__post_init__`."""
        object.__setattr__(self, name, value)


class ScaledMethod(Method):
    """A method with a step (x - center) / scale. `fit` returns scale 0 for no spread."""

    parameters: ClassVar[tuple[Parameter, ...]] = (
        Parameter("center", is_displayed=True),
        Parameter("scale", is_positive=True, is_displayed=True),
    )

    @property
    def scales_by_spread(self) -> bool:
        """Whether `scale` measures spread, and so must not be rounding noise."""
        return True

    def resolve_zero_spread(self, parameters: Parameters, data: FitData) -> Mask:
        """Give a constant column the scale 1, and a constant group the overall scale."""
        scale = parameters["scale"]
        if self.scales_by_spread:
            scale[data.find_constant_slots()] = 0
        is_zero = scale == 0
        scale[is_zero[:, 0], 0] = 1
        parameters["scale"] = np.where(scale == 0, scale[:, :1], scale)
        return is_zero


def validate_integer(value: object, flag: str, minimum: int) -> int:
    if not isinstance(value, bool) and isinstance(value, int | np.integer):
        integer = int(value)
        if minimum <= integer < 2**31:
            return integer
    raise UsageError(f"{flag} needs an integer of at least {minimum}, not {value!r}.")
