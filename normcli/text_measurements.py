"""Recognizes measurements that suffixes or missing-value markers have turned into text."""

import re
from collections.abc import Sequence

from normcli.messages import shell_quote
from normcli.suffixes import SUFFIXED_NUMBER, has_fraction, suggest_suffix_flags

SAMPLE_SIZE = 100  # cells of a column that are inspected
MAX_MARKERS, MAX_SUFFIXES = 3, 6
_NUMBER = re.compile(r"[-+]?(?:\d[\d.,]*)?\d")
# Detection limits, estimates and accountants' negatives: <0.5, ~3, 12.5*, (87.25), 87.25-
_ANNOTATED_NUMBER = re.compile(r"[<>~≤≥(]=? ?[-+$]?\d[\d.,]*\)?|\d[\d.,]*[-*+]")


def find_suffixed_cells(texts: Sequence[str], has_decimals: bool) -> list[re.Match[str]]:
    """Return the suffixed numbers among `texts`, unless they are categories such as `12A`.

    `texts` are a column's distinct non-numeric cells. `has_decimals` says whether its numeric cells
    have a fraction.
    """
    cells = [cell for text in texts if (cell := SUFFIXED_NUMBER.fullmatch(text))]
    has_decimals |= any(has_fraction(cell["number"]) for cell in cells)
    are_typical = len(texts) - len(cells) <= min(MAX_MARKERS, len(cells))
    has_few_suffixes = len({cell["suffix"] for cell in cells}) <= MAX_SUFFIXES
    return cells if has_decimals and are_typical and has_few_suffixes else []


def are_markers(texts: Sequence[str]) -> bool:
    """Whether the distinct non-numeric cells of a column with decimals stand for measurements."""
    return sum(not _ANNOTATED_NUMBER.fullmatch(text) for text in texts) <= MAX_MARKERS


def suggest_remedy(name: str, texts: Sequence[str], has_decimals: bool) -> str:
    """Return the sentence that says how to read a column with the non-numeric cells `texts`."""
    exclusion = f"-x {shell_quote(name)} to exclude the column"
    if cells := find_suffixed_cells(texts, has_decimals):
        return f"Pass {suggest_suffix_flags(name, cells)} to read such cells, or {exclusion}."
    markers = texts if len(texts) <= MAX_MARKERS else texts[:1]
    flags = " ".join(f"--na {shell_quote(marker)}" for marker in markers)
    return f"Pass {flags} to treat {'them' if markers[1:] else 'it'} as missing, or {exclusion}."


def find_measurement_in_strings(strings: Sequence[str], is_target: bool) -> str | None:
    """Return a cell that shows a string column of a typed table to hold measurements, or None.

    Strings that are all numbers were stored as text on purpose, unless they are a target.
    """
    numbers = [text for text in strings if _NUMBER.fullmatch(text)]
    texts = [text for text in strings if not _NUMBER.fullmatch(text)]
    has_decimals = any(has_fraction(text) and text.count(".") <= 1 for text in numbers)
    if cells := find_suffixed_cells(texts, has_decimals):
        return cells[0].string
    if has_decimals and (texts or is_target) and are_markers(texts):
        return (texts or numbers)[0]
    return None
