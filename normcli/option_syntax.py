"""Parses the `[COLS=]VALUE` text that flags and the Python API's keywords both accept.

Only the command line and the API import this. The layers below them receive `Assignment` objects.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from normcli.cell_rules import CellOptions, Suffix
from normcli.column_names import Assignment
from normcli.conditions import Condition
from normcli.errors import UsageError
from normcli.messages import escape_text, quote_text, shell_quote
from normcli.missing_values import parse_numeric_token


def to_strings(value: object) -> list[str]:
    """Return a keyword's value, which is None, one value or several, as its flag's arguments."""
    if value is None:
        return []
    if isinstance(value, Iterable) and np.iterable(value) and not isinstance(value, str):
        return [str(item) for item in value]
    return [str(value)]


def format_assignments(value: object) -> list[str]:
    """Return a keyword's value as the `[COLS=]VALUE` texts that its flag would take."""
    if isinstance(value, Mapping):
        return [f"{columns}={item}" for columns in value for item in to_strings(value[columns])]
    return to_strings(value)


def parse_condition(text: str) -> Condition:
    """Parse `COL OP VALUE` at its first operator. Quotes around either side are removed."""
    side = r"""\s*(?:"([^"]*)"|'([^']*)'|(.*?))\s*"""
    match = re.fullmatch(rf"(?s){side}(!=|<>|<=|>=|==|=<|=>|=|<|>){side}", text)
    if not match or not any(match.groups()[:3]) or match[4] in ("=<", "=>"):
        raise UsageError(
            "--where needs 'COL OP VALUE', where OP is =, !=, <, <=, > or >=, not "
            f"{shell_quote(text)}. Quote it, so that the shell does not take < or >."
        )
    column, value = ("".join(match.groups("")[start : start + 3]) for start in (0, 4))
    if re.search(r"(?i)(\s(and|or)\s|[&|]).*[=<>]", match[7] or ""):
        raise UsageError(
            f"--where takes one condition, not {shell_quote(text)}. Repeat it to require several."
        )
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", value):
        raise UsageError(f"--where {shell_quote(text)} needs a number without a comma.")
    return Condition(column, {"==": "=", "<>": "!="}.get(match[4], match[4]), value)


def parse_assignment(text: str) -> Assignment[str]:
    """Split at the last equals sign, since a column name may contain one."""
    selector, _, value = text.rpartition("=")
    return Assignment(selector, value) if selector else Assignment(None, text)


def parse_assignments(texts: Iterable[str] | None) -> list[Assignment[str]]:
    return [parse_assignment(text) for text in texts or ()]


def parse_mappings(
    texts: Iterable[str] | None, fitted_names: Collection[str]
) -> list[Assignment[str]]:
    """Parse `COLS=FITTED`. Both sides may contain equals signs, so `fitted_names` decide."""
    mappings = []
    for text in texts or ():
        offsets = (match.start() for match in re.finditer("=", text))
        offset = next((i for i in offsets if text[i + 1 :] in fitted_names), text.rfind("="))
        if offset <= 0:
            raise UsageError(
                f"--map needs COLS=FITTED, such as --map pred=price, not {quote_text(text)}."
            )
        mappings.append(Assignment(text[:offset], text[offset + 1 :]))
    return mappings


def parse_cell_options(
    na: Iterable[str] | None = None,
    not_na: Iterable[str] | None = None,
    suffix: Iterable[str] | None = None,
) -> CellOptions:
    return CellOptions(
        [_parse_token(text, "--na") for text in na or ()],
        [_parse_accepted_code(text) for text in not_na or ()],
        [Assignment(selector, _parse_suffix(text)) for selector, text in parse_assignments(suffix)],
    )


def _parse_token(text: str, flag: str) -> Assignment[str]:
    # The equals sign in a detection limit, such as `<=0.5`, belongs to the token.
    limit = re.fullmatch(r"(?s)(?:(.+)=)?([<>]=[^=]*)", text)
    selector, token = limit.groups() if limit else parse_assignment(text)
    token = escape_text(token.strip(), len(token) * 10)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", token):
        integer, fraction = token.replace(",", ""), token.replace(",", ".")
        raise UsageError(
            f"{flag} {shell_quote(token)} can be read in two ways. Write {integer} or {fraction}."
        )
    return Assignment(selector, token)


def _parse_accepted_code(text: str) -> Assignment[float]:
    selector, token = _parse_token(text, "--not-na")
    if not math.isfinite(value := parse_numeric_token(token)):
        raise UsageError(f"--not-na needs a number, not {shell_quote(token)}.")
    return Assignment(selector, value)


def _parse_suffix(text: str) -> Suffix:
    suffix, colon, factor_text = text.partition(":")
    factor = parse_numeric_token(factor_text.strip()) if colon else 1.0
    if not re.fullmatch(r'[^\d\s"].*', suffix := suffix.strip()) or not 0 < factor < math.inf:
        raise UsageError(
            "--suffix needs TEXT or TEXT:FACTOR with a factor above 0, such as km or K:1e3, not "
            f"{shell_quote(text)}."
        )
    return suffix, factor
