"""Splits a file prefix into rows, consistently with the tokenizer, and classifies each cell."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from normcli.array_types import Bitmap, Ints
from normcli.column_types import MAX_COLUMNS
from normcli.formats.csv.tokenizer import ONE, SPACE, StructuralIndex, unquote_field
from normcli.formats.parse_stats import SIGNS
from normcli.missing_values import NA_TOKENS

NUMBER, TEXT, MISSING, EMPTY = "ntm-"
MAX_CLASSIFIED_COLUMNS = 300  # enough to distinguish a header from data
_MAX_CELLS = 5 * MAX_COLUMNS

_SIGN = b"(?:%s|[\x80\xa3\xa5])" % b"|".join(re.escape(sign.encode()) for sign in SIGNS)
_GROUP_SEPARATOR = rb"(?: |\xc2?\xa0|\xe2\x80[\x89\xaf\x99]|')"
# More permissive than the parsers: it only has to distinguish a header from a data row.
_NUMBER = re.compile(
    rb"(?:[-+ ]|\xe2\x88\x92|%s)*+[.,]?\d++(?:%s\d{3}|[.,]\d{3}|,\d\d(?=,\d)){0,9}"
    rb"(?:[.,]\d*+)?(?:[eE][-+]?\d++)?%s?%s?" % (_SIGN, _GROUP_SEPARATOR, _GROUP_SEPARATOR, _SIGN)
)
# Infinity counts as missing here: the token may occur among numbers, or be a column name.
_TYPES_BY_TOKEN = {token.lower().encode(): MISSING for token in (*NA_TOKENS, "inf", "-inf")}
_TYPES_BY_TOKEN[b""] = EMPTY
_MAX_CELL_BYTES = 400  # later bytes cannot affect the classification


def classify_cell(cell: bytes) -> str:
    """Return NUMBER, TEXT, MISSING or EMPTY."""
    return NUMBER if _NUMBER.fullmatch(cell) else _TYPES_BY_TOKEN.get(cell.lower(), TEXT)


class Row:
    """A non-blank row. Its cells lie strictly between consecutive `field_offsets`.

    `cell_types` has one character per cell, from `classify_cell`.
    """

    def __init__(
        self, text: bytes, field_offsets: list[int], follows_blank_line: bool, is_comment: bool
    ) -> None:
        self.field_offsets, self.follows_blank_line, self.is_comment = (
            field_offsets,
            follows_blank_line,
            is_comment,
        )
        self.start, self.end, self.width = (
            field_offsets[0] + 1,
            field_offsets[-1],
            len(field_offsets) - 1,
        )
        self.cells = [
            unquote_field(text[previous_end + 1 : min(end, previous_end + _MAX_CELL_BYTES)]).strip()
            for previous_end, end in itertools.pairwise(field_offsets[: MAX_CLASSIFIED_COLUMNS + 1])
        ]
        self.cell_types = "".join(map(classify_cell, self.cells))
        self.filled_count = len(self.cells) - self.cell_types.count(EMPTY)
        self.has_empty_last_cell = not unquote_field(text[field_offsets[-2] + 1 : self.end]).strip()

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [
            (previous_end + 1, end) for previous_end, end in itertools.pairwise(self.field_offsets)
        ]

    @property
    def is_single_text_cell(self) -> bool:
        """Whether it resembles a title or note that a spreadsheet has padded with delimiters."""
        return self.width > 1 and self.filled_count == 1 and TEXT in self.cell_types

    def get_cells_of_type(self, cell_type: str) -> list[bytes]:
        return [
            cell
            for cell, actual_type in zip(self.cells, self.cell_types, strict=True)
            if actual_type == cell_type
        ]


def split_rows(
    text: bytes, start: int, stop: int, index: StructuralIndex, delimiter: int, is_comment: bool
) -> Iterator[Row]:
    """Yield the rows that end before `stop`. The offsets in `index` are relative to `start`.

    `is_comment` applies to the first row. A row far over `MAX_COLUMNS` is truncated, and is the
    last one yielded.
    """
    end_offsets = start + _find_set_bits(index.field_boundaries)
    end_offsets = end_offsets[end_offsets < stop]
    offsets = end_offsets - start
    is_line_break = index.line_breaks[offsets >> 6] >> (offsets & 63).astype(np.uint64) & ONE == ONE
    if len(end_offsets) > MAX_COLUMNS + 1 and not is_line_break[-MAX_COLUMNS - 2 :].any():
        is_line_break[-1] = True
    blank_pattern = re.compile(rb"[ \t\x1a%s]*+" % re.escape(bytes([delimiter])))
    first, previous_end, follows_blank_line = 0, start - 1, False
    for last in np.flatnonzero(is_line_break).tolist():
        field_offsets = [previous_end, *end_offsets[first : last + 1].tolist()]
        first, previous_end = last + 1, field_offsets[-1]
        if blank_pattern.fullmatch(text, field_offsets[0] + 1, field_offsets[-1]):
            follows_blank_line |= text[field_offsets[0] : field_offsets[-1] + 1] != b"\r\n"
            continue
        if delimiter == SPACE and blank_pattern.fullmatch(
            text, field_offsets[-2] + 1, field_offsets[-1]
        ):
            field_offsets.pop()
        is_comment |= delimiter == SPACE and text.startswith(b"# ", field_offsets[0] + 1)
        yield Row(text, field_offsets, follows_blank_line, is_comment)
        follows_blank_line = is_comment = False


def _find_set_bits(bits: Bitmap) -> Ints:
    """Return the offsets of the set bits: at most `_MAX_CELLS`, which bounds the memory use."""
    word_indices = np.flatnonzero(bits)[:_MAX_CELLS]
    word_indices = word_indices[np.cumsum(np.bitwise_count(bits[word_indices])) <= _MAX_CELLS]
    bit_indices = np.flatnonzero(
        np.unpackbits(bits[word_indices].view(np.uint8), bitorder="little").view(bool)
    )
    return 64 * word_indices[bit_indices >> 6] + (bit_indices & 63)
