"""No-data codes: numbers such as -9999 that a data source writes in place of a missing value."""

from collections.abc import Sequence

import numpy as np

from normcli.array_types import Floats, Mask, Matrix
from normcli.jit.decorators import inline_function

FAR_GAP_RATIO = 2  # a code is far from other values at this multiple of their range
NEIGHBOR_TOLERANCE = 0.25  # relative to a code's magnitude
HIGHEST_NEGATIVE_CODE, LOWEST_POSITIVE_CODE, LOWEST_FILL_VALUE = -99, 999, 1e19
_FLOAT32_MAX, _FLOAT32_ROUNDING = float(np.finfo(np.float32).max), 1e-7
# Each conventional code, with the relative error of the forms in which it is stored or printed.
_CODES = np.array(
    [
        *((code, 0.0) for code in (-99, -999, -9999, -99999, -9900, -7999, -32768)),
        *((code, 0.0) for code in (999, 9999, 32767, 65535)),
        *((code, _FLOAT32_ROUNDING) for code in (-99.9, -99.99, -999.9, -999.99, -9999.9)),
        *((code, _FLOAT32_ROUNDING) for code in (999.9, 1e20, 1e30)),
        (9.96921e36, 1e-6),  # netCDF's default fill value
        (-_FLOAT32_MAX, 1e-3),
        (_FLOAT32_MAX, 1e-3),
    ]
)


@inline_function
def is_conventional_code(value: float) -> bool:
    matches = False
    for index in range(len(_CODES)):
        matches |= abs(value - _CODES[index, 0]) <= abs(_CODES[index, 0]) * _CODES[index, 1]
    return matches


def format_code(value: float) -> str:
    """Return the shortest text that `--na` matches to `value`."""
    return repr(value).removesuffix(".0")


class CodeDetector:
    """Finds conventional codes in new data, where the fitted range shows them to be no data."""

    def __init__(self, low: Floats, high: Floats, accepted: Sequence[Sequence[float]]) -> None:
        """Take the fitted range `low` to `high` and the `--not-na` values, each per column.

        A single entry applies to all columns, as to the positions of a list.
        """
        with np.errstate(over="ignore"):
            gap = np.where(low < high, FAR_GAP_RATIO * (high - low), np.inf)
            lower = np.minimum(np.where(low >= 0, 0, low - gap), HIGHEST_NEGATIVE_CODE)
            upper = np.maximum(high + gap, LOWEST_POSITIVE_CODE)
        self._lower, self._upper, self._accepted = lower[:, None], upper[:, None], accepted

    def may_hold_codes(self, low: Floats, high: Floats) -> bool:
        """Return whether values with the column minima `low` and maxima `high` may hold codes."""
        return bool(((low <= self._lower[:, 0]) | (high >= self._upper[:, 0])).any())

    def find_codes(self, values: Matrix) -> Mask | None:
        """Return a mask of the codes in `values`, of shape (columns, rows), or None for none."""
        mask = (values <= self._lower) | (values >= self._upper)
        if not mask.any():
            return None
        for column in np.flatnonzero(mask.any(axis=1)).tolist():
            outliers = values[column, mask[column]]
            is_code = np.zeros(len(outliers), bool)
            for code, tolerance in _CODES.tolist():
                is_code |= np.abs(outliers - code) <= abs(code) * tolerance
            is_code &= ~is_accepted(outliers, self._accepted[column % len(self._accepted)])
            # Among similar values, as in data that has drifted, 999 is an ordinary number.
            other_values = np.setdiff1d(values[column], outliers[is_code]) if is_code.any() else ()
            for code in np.unique(outliers[is_code]):
                if (np.abs(other_values - code) <= NEIGHBOR_TOLERANCE * abs(code)).any():
                    is_code &= outliers != code
            mask[column, mask[column]] = is_code
        return mask if mask.any() else None


def is_accepted(values: Floats, accepted: Sequence[float]) -> Mask:
    """Return which `values` are among the `--not-na` values, even if stored as float32."""
    return np.isclose(values[:, None], accepted, rtol=_FLOAT32_ROUNDING, atol=0).any(axis=1)
