"""Rejects a method option that is given twice, where Typer would keep only the last value."""

import itertools
from collections.abc import Sequence

from normcli.errors import UsageError
from normcli.messages import escape_text
from normcli.methods.registry import METHOD_OPTIONS

_VALUE_COUNTS = {
    option.flag: option.value_count for option in METHOD_OPTIONS.values() if option.value_count
} | {"--winsorize": 2, "--weights": 1, "--config": 1}


def reject_conflicting_values(arguments: Sequence[str]) -> None:
    tokens = list(itertools.takewhile("--".__ne__, arguments))
    first_values = dict[str, list[str]]()
    for index, token in enumerate(tokens):
        flag, equals, inline_value = token.partition("=")
        if flag not in _VALUE_COUNTS:
            continue
        values = ([inline_value] * len(equals) + tokens[index + 1 :])[: _VALUE_COUNTS[flag]]
        first = first_values.setdefault(flag, values)
        if list(map(_canonicalize_value, first)) != list(map(_canonicalize_value, values)):
            raise UsageError(
                f"{flag} is given as both {escape_text(' '.join(first))} and "
                f"{escape_text(' '.join(values))}, but one value applies to every column. "
                "Pass it once."
            )


def _canonicalize_value(text: str) -> str:
    """Return a form of `text` in which equal numbers, such as 1 and 1.0, compare equal."""
    try:
        return repr(float(text))
    except ValueError:
        return text
