"""The conditions of `--where`, and how one compares a cell's text with its value."""

import math
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from normcli.errors import UsageError
from normcli.messages import shell_quote
from normcli.missing_values import parse_numeric_token

OPERATORS: dict[str, Callable[..., bool]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
# A year, a month or a date, with any time. Such texts sort chronologically.
ISO_DATE_PREFIX = re.compile(r"\d{4}(-\d\d){0,2}(?=$|[ T]\d)", re.ASCII)
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b"
_OTHER_DATE = re.compile(
    r"\d\d?[-/.](\d\d?[-/.]\d\d|\d{4})"  # 12/31/21, 7/2020
    r"|\d{4}[-/.](\d\d[-/.])?\d\b"  # 2021-3, without zero padding
    rf"|(?=.*\d).*{_MONTH}",
    re.ASCII | re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


class UnorderedCellError(Exception):
    """As text, a cell would sort against the condition's value in a meaningless order."""


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str  # a key of OPERATORS
    value: str

    def __post_init__(self) -> None:
        if self.is_ordering and not self.value:
            raise UsageError(f"--where {shell_quote(str(self))} needs a value to compare with.")
        is_invalid_date = _ISO_DATE.match(self.value) and not self.timestamp
        if self.is_ordering and (_get_text_form(self.value) == "other date" or is_invalid_date):
            raise UsageError(
                f"--where {shell_quote(str(self))} needs a valid date of the form YYYY-MM-DD, "
                "because other forms do not sort chronologically."
            )

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {self.value}"

    @property
    def is_ordering(self) -> bool:
        return self.operator not in ("=", "!=")

    @cached_property
    def number(self) -> float:
        """The value as a number, or NaN if it is text."""
        return parse_numeric_token(self.value)

    @cached_property
    def timestamp(self) -> datetime | None:
        return _parse_timestamp(self.value)

    def match_text(self, text: str, na_tokens: Collection[str]) -> bool:
        """Return whether a cell matches. `na_tokens` are in lowercase.

        A missing cell equals only the empty value, and is neither below nor above any value.
        """
        compare, value = OPERATORS[self.operator], self.value
        if not text or (text.lower() in na_tokens and (self.is_ordering or text != value)):
            return not self.is_ordering and compare("", value)
        if not math.isnan(self.number) and not math.isnan(parse_numeric_token(text)):
            return compare(Decimal(text.replace(",", ".")), Decimal(value.replace(",", ".")))
        if (limit := self.timestamp) and (timestamp := _parse_timestamp(text)):
            if not (limit.tzinfo and timestamp.tzinfo):  # then both are local times
                timestamp, limit = timestamp.replace(tzinfo=None), limit.replace(tzinfo=None)
            return compare(timestamp, limit)
        if self.is_ordering and _get_text_form(text) != _get_text_form(value):
            raise UnorderedCellError
        if value.lower() in ("true", "false"):
            return compare(text.lower(), value.lower())
        return compare(text, value)


def _get_text_form(text: str) -> str:
    """Only two texts of the form "ISO date" or "text" can be ordered as text."""
    if ISO_DATE_PREFIX.match(text):
        return "ISO date"
    if not math.isnan(parse_numeric_token(text)):
        return "number"
    return "other date" if _OTHER_DATE.match(text) else "text"


def _parse_timestamp(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text.replace(" UTC", "Z")) if _ISO_DATE.match(text) else None
    except ValueError:
        return None
