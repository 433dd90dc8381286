"""Formats a suggestion as the TOML that `fit --config` reads."""

import re
from collections.abc import Mapping

from normcli.errors import UsageError
from normcli.formats.reading import Reading
from normcli.messages import escape_text, pluralize, quote_text
from normcli.suggestion.advisor import Suggestion

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SHORT_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}


def format_options(keywords: Mapping[str, object], reading: Reading) -> str:
    """Return the top-level keys and the `[reading]` table, without the options at their defaults.

    Raises `UsageError` for a value that TOML cannot represent.
    """
    defaults = vars(Reading())
    top_level = _format_pairs({key: value for key, value in keywords.items() if value})
    reading_pairs = _format_pairs({k: v for k, v in vars(reading).items() if v != defaults[k]})
    return top_level + (f"\n[reading]\n{reading_pairs}" if reading_pairs else "")


def format_config(options_text: str, suggestion: Suggestion) -> str:
    """`options_text` is the result of `format_options`."""
    rows = pluralize(suggestion.row_count, "row")
    sections = [f"# Suggested from {rows}. Use it with: normcli fit --config FILE\n{options_text}"]
    for name, options, reason in suggestion.columns:
        section = f"# {_format_string(name)}: {escape_text(reason, len(reason))}\n"
        if options:
            # `ColumnIndex.select` tries a selector as an exact name first, so globs and commas in
            # a name need no escaping.
            key = name if _BARE_KEY.fullmatch(name) else _format_string(name)
            section += f"[column.{key}]\n{_format_pairs(options)}"
        sections.append(section)
    return "\n".join(sections)


def _format_pairs(values: Mapping[str, object]) -> str:
    return "".join(f"{key} = {_format_value(value)}\n" for key, value in values.items())


def _format_value(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case str():
            return _format_string(value)
        case list() | tuple():
            return f"[{', '.join(map(_format_value, value))}]"
        case _:
            return repr(value)


def _format_string(text: str) -> str:
    """Return a TOML basic string of printable characters, which is also safe in a comment."""
    if _SURROGATE.search(text):
        raise UsageError(f"{quote_text(text)} is not valid UTF-8, so a config cannot contain it.")
    return f'"{"".join(map(_escape_character, text))}"'


def _escape_character(character: str) -> str:
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    if character.isprintable():
        return character
    code_point = ord(character)
    return f"\\u{code_point:04X}" if code_point <= 0xFFFF else f"\\U{code_point:08X}"
