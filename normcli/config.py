"""Reads and validates the TOML file of `--config`, which docs/config.md specifies."""

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from normcli.column_settings import ColumnSettings
from normcli.errors import UsageError
from normcli.formats.reading import Reading
from normcli.messages import escape_text, quote_text
from normcli.methods.registry import METHOD_OPTIONS

type Table = Mapping[str, object]

_SETTING_KEYS = [setting.name for setting in dataclasses.fields(ColumnSettings)]
COLUMN_OPTION_KEYS = ("method", *METHOD_OPTIONS, *_SETTING_KEYS)
COLUMN_RULE_KEYS = ("na", "not_na", "suffix", "map")
COLUMN_ROLE_KEYS = ("target", "exclude")  # true or false in a column's table
_COLUMN_KEYS = (*COLUMN_OPTION_KEYS, *COLUMN_RULE_KEYS, *COLUMN_ROLE_KEYS)
_SCALAR_TYPES: dict[str, type] = {
    "shared": bool,
    "weights": str,
    "norm_column": str,
    "threads": int,
}
_FIT_KEYS = (*_COLUMN_KEYS, *_SCALAR_TYPES, "columns", "by", "where", "reading")
_READING_TYPES: dict[str, type] = dict.fromkeys(["delimiter", "decimal_mark", "encoding"], str)
_READING_TYPES |= dict.fromkeys(["header_line", "skip_rows", "skip_footer"], int) | {"header": bool}
_TYPE_NAMES = {
    bool: "true or false",
    str: "a string",
    int: "an integer of 0 or more",
    dict: "a table",
}


@dataclass(frozen=True)
class Config:
    location: str | None = None
    label: str = ""  # names the file in messages
    keywords: Table = field(default_factory=dict)  # those of `normcli.fit`, apart from `reading`
    reading: Table = field(default_factory=dict)
    columns: Mapping[str, Table] = field(default_factory=dict)  # by selector
    check: Table = field(default_factory=dict)
    check_columns: Mapping[str, Table] = field(default_factory=dict)

    def merge_reading(self, given: Reading) -> Reading:
        """Return `given`, with the config's value for each option that has its default."""
        defaults = vars(Reading())
        changed = {key: value for key, value in vars(given).items() if value != defaults[key]}
        return Reading(**{**self.reading, **changed})

    def merge_threads(self, given: int | None) -> int | None:
        threads = self.keywords.get("threads")
        return threads if given is None and isinstance(threads, int) else given


def load_config(path: str | os.PathLike[str] | None) -> Config:
    """Read a file, or return an empty config for None. Raises `UsageError` if it is invalid."""
    if path is None:
        return Config()
    from normcli.drift.thresholds import THRESHOLD_NAMES

    label = escape_text(os.fspath(path), 400)
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{label} is not valid TOML in UTF-8: {escape_text(str(error), 200)}."
        ) from None
    table_types = dict.fromkeys(["reading", "column", "check"], dict)
    _validate_table(document, label, [*_FIT_KEYS, *table_types], _SCALAR_TYPES | table_types)
    reading, columns, check = (document.pop(key, {}) for key in table_types)
    _validate_table(reading, f"{label}, [reading]", _READING_TYPES, _READING_TYPES)
    _validate_table(check, f"{label}, [check]", [*THRESHOLD_NAMES, "column"], {"column": dict})
    check_columns = check.pop("column", {})
    role_types = dict.fromkeys(COLUMN_ROLE_KEYS, bool) | {"method": str, "map": str}
    for prefix, tables, keys in (
        ("column", columns, _COLUMN_KEYS),
        ("check.column", check_columns, THRESHOLD_NAMES),
    ):
        _validate_table(tables, f"{label}, [{prefix}]", tables, dict.fromkeys(tables, dict))
        for selector, table in tables.items():
            _validate_table(table, f"{label}, [{prefix}.{quote_text(selector)}]", keys, role_types)
    _validate_values(document, label, is_column=False)
    for selector, table in columns.items():
        _validate_values(table, f"{label}, [column.{quote_text(selector)}]", is_column=True)
    return Config(os.fspath(path), label, document, reading, columns, check, check_columns)


def _validate_table(
    table: Table, location: str, keys: Collection[str], types: Mapping[str, type]
) -> None:
    for key, value in table.items():
        if key not in keys:
            hint = f"Did you mean {quote_text(_find_nearest_key(key, keys))}?"
            if key in _FIT_KEYS and key not in ("columns", "reading"):
                hint = "It belongs above the first table."
            elif isinstance(value, dict) and "column" in location.rpartition("[")[2]:
                hint = "Put a column name that contains a point in quotes."
            raise UsageError(f"{location}: {quote_text(key)} is not a valid key. {hint}")
        expected = types.get(key, type(value))
        if type(value) is not expected or (key in types and isinstance(value, int) and value < 0):
            raise UsageError(
                f"{location}: {quote_text(key)} must be {_TYPE_NAMES[expected]}, not "
                f"{escape_text(repr(value))}."
            )
        if key == "columns" and isinstance(value, dict):
            raise UsageError(f'{location}: "columns" must be a list. Did you mean [column.NAME]?')


def _validate_values(table: Table, location: str, is_column: bool) -> None:
    for key, value in table.items():
        if is_column and key in COLUMN_ROLE_KEYS:
            if not value:
                raise UsageError(f"{location}: {quote_text(key)} can only be true. Remove the key.")
        elif key in (*COLUMN_ROLE_KEYS, *COLUMN_RULE_KEYS, "columns", "by", "where") and (
            isinstance(value, bool) or (key == "where" and not isinstance(value, str | list))
        ):
            raise UsageError(f"{location}: {quote_text(key)} must be a string or a list of them.")
    if table.get("threads") == 0:
        raise UsageError(f'{location}: "threads" must be 1 or more.')
    try:  # at the top level, `fill` may also hold exceptions
        ColumnSettings().override(table if is_column else {**table, "fill": None})
    except UsageError as error:
        raise UsageError(f"{location}: {str(error).removeprefix('--')}") from None


def _find_nearest_key(key: str, keys: Collection[str]) -> str:
    return difflib.get_close_matches(key.lower().replace("-", "_"), list(keys), 1, cutoff=0)[0]
