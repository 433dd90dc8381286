"""Distinguishes floating-point rounding noise from spread."""

import numpy as np

from normcli.array_types import Mask

type FloatOrArray = float | np.ndarray

NOISE_ULPS = 4  # the widest range that counts as noise, in units in the last place


def _get_float_info(dtype: str) -> np.finfo:
    """Return the limits of `dtype`. Integer and decimal columns are processed as float64."""
    return np.finfo(dtype if dtype in ("float16", "float32") else "float64")


def compute_noise_tolerance(low: FloatOrArray, high: FloatOrArray, dtype: str) -> np.ndarray:
    """Return `NOISE_ULPS` units in the last place of `dtype`, at the larger of the magnitudes."""
    info = _get_float_info(dtype)
    magnitude = np.maximum(np.maximum(np.abs(low), np.abs(high)), float(info.smallest_normal))
    return np.ldexp(float(NOISE_ULPS), np.frexp(magnitude)[1] - 1 - info.nmant)


def is_exact_integer(values: FloatOrArray, dtype: str) -> Mask:
    """Return a mask of the `values` that are integers which `dtype` stores without rounding."""
    limit = np.inf if "int" in dtype else 2.0 ** (_get_float_info(dtype).nmant + 1)
    return (values == np.rint(values)) & (np.abs(values) <= limit)


def is_constant_range(low: FloatOrArray, high: FloatOrArray, dtype: str) -> Mask:
    """Return a mask of the ranges from `low` to `high` that hold one value, up to noise."""
    with np.errstate(over="ignore"):
        is_narrow = high - low <= compute_noise_tolerance(low, high, dtype)
    are_integers = is_exact_integer(low, dtype) & is_exact_integer(high, dtype)
    return (low == high) | (is_narrow & ~are_integers)


def widen_constant_range(
    low: FloatOrArray, high: FloatOrArray, dtype: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return `low` and `high`, with each constant range widened by its noise tolerance.

    The range of an exact integer is never widened to include another integer.
    """
    tolerance = compute_noise_tolerance(low, high, dtype)
    tolerance = np.where(is_exact_integer(low, dtype), np.minimum(tolerance, 0.25), tolerance)
    margin = np.where(is_constant_range(low, high, dtype), tolerance, 0.0)
    with np.errstate(over="ignore"):
        return low - margin, high + margin
