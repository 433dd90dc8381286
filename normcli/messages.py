"""Formats names, text and numbers for messages. Users' text always stays inert text."""

import shlex
from collections.abc import Mapping, Sequence


def escape_text(text: str, max_length: int = 80) -> str:
    """Truncate `text` and escape its line breaks and terminal control characters."""
    if len(text) > max_length:
        text = text[:max_length] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quote_text(text: str) -> str:
    return f'"{escape_text(text)}"'


def shell_quote(text: str) -> str:
    """Return `text` as a shell argument."""
    return shlex.quote(escape_text(text))


NOTICE_NAME_LIMIT = 50  # column names in a notice


def format_name_list(names: Sequence[str], max_count: int = 6) -> str:
    shown = ", ".join(map(quote_text, names[:max_count]))
    return shown if len(names) <= max_count else f"{shown} and {len(names) - max_count:,} more"


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_reasons(reasons: Mapping[str, str]) -> str:
    """List column names, grouped by their reasons: `"a", "b" (text); "c" (id)`."""
    names_by_reason = dict[str, list[str]]()
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    return "; ".join(
        format_name_list(names, NOTICE_NAME_LIMIT) + (f" ({escape_text(reason)})" if reason else "")
        for reason, names in names_by_reason.items()
    )


def format_number(value: float, digits: int = 4) -> str:
    """Round to `digits` significant digits, but keep all integer digits below 1e9."""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}" if abs(value) < 10_000 else f"{value:,.0f}"  # years have no comma
    return f"{value + 0.0:.{digits}g}"


def format_percent(fraction: float) -> str:
    return f"{format_number(100 * fraction, 3)}%"


def format_cell(location: str, name: str, text: str) -> str:
    """Return the start of a message about one cell."""
    return f"{location}, column {quote_text(name)}: {quote_text(text)}"
