"""Converts group keys to a canonical text, since formats and types print a value differently."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

from normcli.formats.base import StringEncoding
from normcli.formats.csv.tokenizer import unquote_field

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_NAN_TEXTS = frozenset(["nan", "NaN", "-nan"])
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.\d+)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)
_TIME = re.compile(r"(\d\d:\d\d:\d\d)(\.\d+)", re.ASCII)
_SMALL_FLOAT = re.compile(r"(-?\d(?:\.\d+)?)[eE]-0*([1-9]\d{0,2})", re.ASCII)
_MAY_CHANGE = re.compile(r":|[eE]-|nan|NaN|-0(?:\n|$)")


def decode_cells(cells: list[bytes], encoding: StringEncoding) -> list[str]:
    """Return the text of each cell, without quotes and surrounding whitespace."""
    if encoding is StringEncoding.INT64:
        return [str(int.from_bytes(cell, "little", signed=True)) if cell else "" for cell in cells]
    if encoding is StringEncoding.CSV and b'"' in b"".join(cells):
        cells = list(map(unquote_field, cells))
    return [cell.decode("utf-8", "backslashreplace").strip() for cell in cells]


def decode_keys(cells: list[bytes], encoding: StringEncoding) -> list[str]:
    """Return the text of each key cell, as params files store it: `7.0` becomes `7`.

    Each rule runs only if the joined cells contain its marker.
    """
    texts = decode_cells(cells, encoding)
    joined = b"" if encoding is StringEncoding.INT64 else b"".join(cells)
    if b".0" in joined:
        match_integer = re.compile(r"(-?\d+)\.0+").fullmatch
        texts = [match[1] if (match := match_integer(text)) else text for text in texts]
    if b"e+" in joined:  # as Arrow and R print large integral floats
        match_exponent = re.compile(r"-?\d(\.\d+)?e\+(0?\d|1[0-5])").fullmatch
        texts = [f"{float(text):.17g}" if match_exponent(text) else text for text in texts]
    if b":" in joined:  # a timestamp loses a fraction of zero and a time of midnight
        match_timestamp = re.compile(
            r"(\d{4}-\d\d-\d\d)(?:[ T]00:00:00|[ T](\d\d:\d\d:\d\d))(?:\.0+)?"
        ).fullmatch
        texts = [
            " ".join(filter(None, match.groups())) if (match := match_timestamp(text)) else text
            for text in texts
        ]
    return list(map(_BOOLEANS.get, texts, texts, strict=True))


def canonicalize_keys(texts: Sequence[str], nan_is_missing: bool) -> Sequence[str]:
    """Return the canonical text of each result of `decode_keys` for one column.

    `nan_is_missing` is for CSV, where a float NaN cannot be told from the text "nan".
    """
    if not _MAY_CHANGE.search("\n".join(texts)):
        return texts
    return [
        "" if nan_is_missing and text in _NAN_TEXTS else _canonicalize_key(text) for text in texts
    ]


def _canonicalize_key(text: str) -> str:
    if match := _TIMESTAMP.fullmatch(text):
        date, time, fraction, offset = match.groups("")
        fraction = fraction.rstrip("0").rstrip(".")
        if not offset:
            return f"{date} {time}{fraction}"
        try:
            instant = datetime.fromisoformat(f"{date}T{time}{offset.replace('UTC', 'Z')}")
            return f"{instant.astimezone(UTC).replace(tzinfo=None)}{fraction}Z"
        except ValueError, OverflowError:
            return text
    if match := _TIME.fullmatch(text):
        return match[1] + match[2].rstrip("0").rstrip(".")
    if match := _SMALL_FLOAT.fullmatch(text):  # as Arrow prints it: 0.00001, but 1e-7
        mantissa = match[1].removesuffix(".0")
        short = f"{mantissa}e-{match[2]}"
        return f"{Decimal(short):f}" if int(match[2]) <= 6 else short
    return "0" if text == "-0" else text
