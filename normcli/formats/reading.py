"""What the user and an earlier fit say about how to read a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from normcli.errors import UsageError


@dataclass(frozen=True)
class Reading:
    """How to read CSV. An option that is None is detected from the start of the file."""

    delimiter: str | None = None
    header: bool | None = None
    header_line: int | None = None
    decimal_mark: str | None = None
    skip_rows: int = 0
    skip_footer: int | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(
            r"[\x01-\x7f](?<![\w\r\n\"+.-])", self.delimiter
        ):
            raise UsageError(
                "--delimiter needs one ASCII character that no number uses, not "
                f"{self.delimiter!r}."
            )
        if self.decimal_mark not in (None, ".", ","):
            raise UsageError(f"--decimal-mark is a point or a comma, not {self.decimal_mark!r}.")
        if self.header_line and self.header is False:
            raise UsageError("--header-line contradicts --no-header.")


class SnifferHints(NamedTuple):
    """What a fit knows about the table. It decides only what the file itself leaves open."""

    names: frozenset[str] = frozenset()
    has_header: bool = True
    decimal_separators: Mapping[str, str] = {}  # by column name
    is_normalized: bool = False  # normalized numbers never have thousands separators
    suffixes: frozenset[str] = frozenset()  # that numbers in any column may have
