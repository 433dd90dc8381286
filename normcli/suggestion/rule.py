"""Chooses a column's method from its shape. docs/suggest.md specifies the rule."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from normcli.messages import format_number
from normcli.suggestion.shape import Shape

MIN_VALUE_COUNT = 20  # below it, the sample skewness is mostly noise
MAX_SKEWNESS, MAX_EXCESS_KURTOSIS = 1.0, 6.0
# The largest `Shape.spread_ratio` at which a long-tailed column keeps zscore.
MAX_TARGET_SPREAD_RATIO, MAX_FEATURE_SPREAD_RATIO = 1.5, 3.0


class Choice(NamedTuple):
    options: Mapping[str, object]  # `method` and its options
    reason: str

    @property
    def is_nonlinear(self) -> bool:
        return self.options["method"] in ("log1p", "asinh")


# Without `bounds`, a flag that is always 1 in the fitted rows would become 0.
FLAG_CHOICE = Choice({"method": "minmax", "bounds": [0, 1]}, "0/1 flag, which minmax keeps")


def choose_target_method(shape: Shape) -> Choice:
    return _choose_method(shape, MAX_TARGET_SPREAD_RATIO)


def choose_feature_method(shape: Shape, has_nonlinear_target: bool) -> Choice:
    """With a nonlinear target, every long tail is compressed.

    The inverse of `log1p` or `asinh` is exponential, so one large z-score among the features would
    give a prediction that is orders of magnitude too large.
    """
    choice = _choose_method(shape, MAX_FEATURE_SPREAD_RATIO)
    if has_nonlinear_target and not choice.is_nonlinear:
        compressed = _choose_method(shape, max_spread_ratio=0)
        if compressed.is_nonlinear:
            return compressed._replace(reason=f"{compressed.reason}, like the target's")
    return choice


def _choose_method(shape: Shape, max_spread_ratio: float) -> Choice:
    """Every result is unbounded and invertible, so it also suits a target.

    A `max_spread_ratio` of 0 compresses every long tail that a method can.
    """
    if shape.is_binary:
        return FLAG_CHOICE
    if shape.is_constant:
        return _create_choice("zscore", "constant")
    if shape.value_count < MIN_VALUE_COUNT:
        return _create_choice("zscore", f"fewer than {MIN_VALUE_COUNT} values, too few for a shape")
    skewness = f"skewness {_format_statistic(shape.skewness)}"
    if abs(shape.skewness) > MAX_SKEWNESS:
        tail = skewness
    elif shape.excess_kurtosis > MAX_EXCESS_KURTOSIS:
        tail = f"excess kurtosis {_format_statistic(shape.excess_kurtosis)}"
    else:
        return _create_choice("zscore", f"no long tail ({skewness})")

    has_zero_iqr = math.isinf(shape.spread_ratio)
    is_tail_dominant = shape.spread_ratio > max_spread_ratio
    # Below 1, log1p is nearly linear, and it would separate a mass of zeros from the other values.
    suits_log = has_zero_iqr or (
        shape.fifth_percentile >= 1 and (shape.min > 0 or is_tail_dominant)
    )
    if suits_log and abs(shape.log_skewness) < shape.skewness / 2:
        reduced = _format_statistic(shape.log_skewness)
        return _create_choice("log1p", f"non-negative with {skewness}, or {reduced} after log1p")
    if has_zero_iqr:  # asinh has no interquartile range to scale by
        if max_spread_ratio == 0 and shape.min >= 0 and shape.skewness > 0:
            return _create_choice("log1p", f"sparse with {skewness}, so log1p compresses its tail")
        return _create_choice("zscore", f"{tail}, but most values are equal")
    if is_tail_dominant:
        return _create_choice("asinh", f"{tail}, so asinh compresses its tail")
    return _create_choice("zscore", f"{tail}, but the tail does not dominate the variance")


def _create_choice(method: str, reason: str) -> Choice:
    return Choice({"method": method}, reason)


def _format_statistic(value: float) -> str:
    return format_number(round(value, 2), 3)
