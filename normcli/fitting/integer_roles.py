"""Distinguishes integer class labels, codes, dates and row counters from measurements.

A column's name proposes a role, and its values must confirm it.
"""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from normcli.array_types import Floats, Matrix

LABEL, CODE, DATE, COUNTER = "class labels", "codes", "dates", "row counter"
FEW_DISTINCT, MAX_DISTINCT = 20, 1024
MIN_ROWS_PER_VALUE = 5  # above FEW_DISTINCT, classes and codes must repeat this often
MIN_DISTINCT_DATES = 4  # under a name that does not suggest a date
MIN_COUNTER_RUN = 20  # mean length of the runs 0, 1, 2, ... under a name such as `uv_index`
FIRST_YEAR, LAST_YEAR = 1800, 2199
_DATE_FIELD_LIMITS = ((1, 12), (1, 31), (0, 24), (0, 59), (0, 60))  # month to second


class NameHint(enum.Enum):
    """What a name suggests. The value matches its lowercase words, joined by spaces."""

    QUANTITY = r"(n|num|number|count|total|mean|avg|lines|days|hours|years|age|time) .*(?<!index)"
    POSTAL_CODE = r"(.* )?(zip|zip ?code|post(al)? ?code|fips)"
    LABEL = r"(.* )?(labels?|class|pclass)"
    TARGET = "target"
    CODE = r"(.* )?(code|type|status|kind|category)"
    ITEM_INDEX = (
        r"(.* )?(row|frame|episode|task|step|sample|record|line|item|batch|chunk|token|sequence"
        r"|trial|event|image) ?(index|idx)|row ?(num|number|no|nr|names)"
    )
    BARE_INDEX = r"index|idx|row|level 0"
    OTHER_INDEX = r".* (index|idx)"
    DATE = r".*(date|day|month|period|time|yyyy|ymd|\bdt\b).*"


_INDEX_HINTS = (NameHint.BARE_INDEX, NameHint.OTHER_INDEX)
_DISTINCT_HINTS = (NameHint.LABEL, NameHint.TARGET, NameHint.CODE)
_NAME_PATTERN = re.compile("|".join(f"(?P<{hint.name}>{hint.value})" for hint in NameHint))


def get_name_hint(name: str) -> NameHint | None:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    match = _NAME_PATTERN.fullmatch(" ".join(words).lower())
    return NameHint[match.lastgroup] if match and match.lastgroup else None


@dataclass
class IntegerProfile:
    """Mergeable facts about one column's values."""

    value_count: int
    are_integers: bool
    are_dates: bool
    distinct: frozenset[float]  # all of them, unless there are more than MAX_DISTINCT
    step_count: int  # pairs of adjacent values
    unit_step_count: int  # those that rise by 1
    has_duplicates: bool  # within a batch

    @classmethod
    def from_values(cls, values: Floats) -> IntegerProfile:
        values = values[~np.isnan(values)]
        distinct, steps = np.unique(values), np.diff(values)
        are_integers = bool((np.floor(distinct) == distinct).all())
        return cls(
            len(values),
            are_integers,
            are_integers and _are_dates(distinct),
            frozenset(distinct[: MAX_DISTINCT + 1].tolist()),
            len(steps),
            int(np.count_nonzero(steps == 1)),
            len(distinct) < len(values),
        )

    def merge(self, other: IntegerProfile) -> None:
        self.value_count += other.value_count
        self.are_integers &= other.are_integers
        self.are_dates &= other.are_dates
        if len(self.distinct) <= MAX_DISTINCT:
            self.distinct |= other.distinct
        self.step_count += other.step_count
        self.unit_step_count += other.unit_step_count
        self.has_duplicates |= other.has_duplicates


class IntegerProfiler:
    """Profiles only the columns whose name or range suggests a role, since that takes a sort."""

    def __init__(self, names: Sequence[str]) -> None:
        hints = map(get_name_hint, names)
        self._has_hint = np.array(
            [hint not in (None, NameHint.QUANTITY, NameHint.DATE) for hint in hints], bool
        )

    def profile_batch(self, values: Matrix, low: Floats, high: Floats) -> dict[int, IntegerProfile]:
        """`low` and `high` are the minimum and maximum of each column of `values`."""
        profiles = {}
        for column in np.flatnonzero(self._has_hint | (low > 100 * FIRST_YEAR)).tolist():
            min_max = np.array([low[column], high[column]])
            if min_max[0] <= min_max[1] and (self._has_hint[column] or _are_dates(min_max)):
                profiles[column] = IntegerProfile.from_values(values[column])
        return profiles


def _are_dates(values: Floats) -> bool:
    """Whether the ascending `values` all have one form from YYYYMM to YYYYMMDDHHMMSS."""
    for field_count in range(1, len(_DATE_FIELD_LIMITS) + 1):
        year_unit = 100**field_count
        if FIRST_YEAR * year_unit <= values[0] and values[-1] < (LAST_YEAR + 1) * year_unit:
            fields = [values // 100**power % 100 for power in reversed(range(field_count))]
            limits = zip(fields, _DATE_FIELD_LIMITS, strict=False)
            return all(((low <= field) & (field <= high)).all() for field, (low, high) in limits)
    return False


def infer_role(
    name: str, profile: IntegerProfile, value_count: int, low: float, high: float
) -> str | None:
    """Return LABEL, CODE, DATE or COUNTER, or None for a measurement.

    `value_count`, `low` and `high` describe the whole column.
    """
    hint, distinct_count = get_name_hint(name), len(profile.distinct)
    if not profile.are_integers or profile.value_count < value_count:  # a batch had no dates
        return None
    # Without a name to support it, a column of YYYYMM could as well hold prices.
    is_evident_date = distinct_count >= MIN_DISTINCT_DATES and low > 10_000 * FIRST_YEAR
    if profile.are_dates and (hint is NameHint.DATE or is_evident_date):
        return DATE
    if hint is NameHint.POSTAL_CODE:
        return CODE
    if hint in _DISTINCT_HINTS:
        is_few = distinct_count <= FEW_DISTINCT
        repeats = distinct_count <= min(MAX_DISTINCT, value_count / MIN_ROWS_PER_VALUE)
        is_enumeration = low in (-1, 0, 1) and high - low + 1 == distinct_count
        if hint is NameHint.CODE:
            return CODE if is_few or repeats else None
        if hint is NameHint.TARGET:
            return LABEL if is_few and repeats and is_enumeration else None
        return LABEL if is_few or (repeats and is_enumeration) else None
    if hint is NameHint.ITEM_INDEX:
        return COUNTER if low >= 0 else None
    if hint in _INDEX_HINTS and low >= 0:
        restart_count = profile.step_count - profile.unit_step_count
        if hint is NameHint.OTHER_INDEX:
            is_counter = low <= 1 and value_count >= MIN_COUNTER_RUN * (restart_count + 1)
            return COUNTER if is_counter else None
        is_shuffled_counter = not profile.has_duplicates and low <= high - low
        return COUNTER if is_shuffled_counter or 4 * restart_count <= profile.step_count else None
    return None
