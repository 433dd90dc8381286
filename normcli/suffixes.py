"""Unit and magnitude suffixes, as in `1.75 km` and `66.71K`."""

import re
from collections.abc import Sequence

from normcli.messages import shell_quote

MAGNITUDES = {"k": "1e3", "K": "1e3", "M": "1e6", "B": "1e9", "bn": "1e9", "T": "1e12"}
# A suffix is one word that starts with a letter or a degree sign: km, °C, m/s, m², mg/m3.
SUFFIXED_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?[$€£¥]?(?P<number>\d+(?:,\d{3})*(?:\.\d+)?|\d+(?:\.\d{3})*,\d+)"
    r"(?P<gap>\s?)(?P<suffix>(?![eE]\d)(?:[^\W\d_]|°)(?:[^\W\d_]|[°/%]){0,11}[23]?\.?)"
)
_FRACTION = re.compile(r"\.\d+$|,(?:\d\d?|\d{4,})$")


def has_fraction(number: str) -> bool:
    return _FRACTION.search(number) is not None


def suggest_suffix_flags(name: str, cells: Sequence[re.Match[str]]) -> str:
    """Return the `--suffix` flags that read `cells`, which are matches of SUFFIXED_NUMBER."""
    suffixes = sorted({cell["suffix"] for cell in cells})
    is_unit = len(suffixes) == 1 and all(cell["gap"] for cell in cells)  # such as 273.15 K
    if not is_unit and all(suffix in MAGNITUDES for suffix in suffixes):
        values = [f"{suffix}:{MAGNITUDES[suffix]}" for suffix in suffixes]
    else:
        values = suffixes if len(suffixes) == 1 else [f"{suffix}:FACTOR" for suffix in suffixes]
    return " ".join(f"--suffix {shell_quote(f'{name}={value}')}" for value in values)
