"""The first rows of a file, split at one delimiter, and the table shape inferred from them."""

import functools
import itertools
import re
from collections import Counter
from typing import NamedTuple

from normcli.errors import DataError
from normcli.formats.csv.rows import NUMBER, TEXT, Row, split_rows
from normcli.formats.csv.tokenizer import build_structural_index, count_lines
from normcli.formats.reading import Reading
from normcli.jit.intrinsics import copy_to_padded_buffer

# A comment is not CSV, so its quotes may be unbalanced. The last one may be the header, though.
_COMMENTS = re.compile(rb"(?:(?:#[^\r\n]*+|[ \t]*+)[\r\n]++)*+")
_COMMENT = re.compile(rb"(?<![^\r\n])#(?!\w)[^\r\n]*+")
_MAX_PREAMBLE_BYTES = 4 << 20
_CELLS_PER_ROW = 16  # the minimum that a row takes from the sample's cell budget


class FilePrefix(NamedTuple):
    """The leading bytes of a file."""

    text: bytes
    is_entire_file: bool
    start: int  # the offset after the lines that are known not to be part of the table
    starts_with_comment: bool  # whether the line at `start` is a comment

    @classmethod
    def skip_comments(cls, text: bytes, is_entire_file: bool, start: int, label: str) -> FilePrefix:
        """Start at the last leading comment, or after it if its quotes are unbalanced."""
        comments = _COMMENTS.match(text, start)
        assert comments
        if len(comments[0]) > _MAX_PREAMBLE_BYTES:
            is_known = comments.end() < len(text)
            line = count_lines(text[: comments.end()]) + 1 if is_known else "with the header's line"
            raise DataError(
                f"{label} starts with over 4 MiB of comments or blank lines, which is the limit. "
                f"Pass --header-line {line}."
            )
        last_comment = max(_COMMENT.finditer(comments[0]), key=re.Match.start, default=None)
        if last_comment is None:
            return cls(text, is_entire_file, start, False)
        if last_comment[0].count(b'"') % 2:
            return cls(text, is_entire_file, start + last_comment.end(), False)
        return cls(text, is_entire_file, start + last_comment.start(), True)


class Sample:
    """The rows of `prefix` under one delimiter.

    `content_rows` omits comments, and `full_width_rows` are those with the inferred `width`. The
    later of these, `tail_rows`, determine `numeric_positions`.
    """

    def __init__(self, prefix: FilePrefix, delimiter: int, max_rows: int, reading: Reading) -> None:
        self.prefix, self.delimiter = prefix, delimiter
        size = len(prefix.text) - prefix.start
        index = build_structural_index(
            copy_to_padded_buffer(prefix.text[prefix.start :]), size, delimiter
        )
        # The rows end at an opening quote that further input could not close.
        is_unclosable = index.open_quote_offset >= 0 and (
            index.has_runaway_quote or prefix.is_entire_file
        )
        self.open_quote_offset = prefix.start + index.open_quote_offset if is_unclosable else None
        stop = (
            len(prefix.text) + prefix.is_entire_file
            if self.open_quote_offset is None
            else self.open_quote_offset
        )

        self.rows: list[Row] = []
        self.is_truncated = False  # whether the prefix has more rows than were sampled
        cell_budget = max_rows * _CELLS_PER_ROW
        skipped_count = reading.skip_rows + (reading.skip_footer or 0)
        for row in split_rows(
            prefix.text, prefix.start, stop, index, delimiter, prefix.starts_with_comment
        ):
            if cell_budget < 0 and len(self.rows) > skipped_count + 12:
                self.is_truncated = True
                break
            self.rows.append(row)
            cell_budget -= max(len(row.cells), _CELLS_PER_ROW) * (len(self.rows) > skipped_count)
        if reading.skip_footer and (self.is_truncated or prefix.is_entire_file):
            del self.rows[max(len(self.rows) - reading.skip_footer, 1) :]

        self.content_rows = [row for row in self.rows if not row.is_comment] or self.rows
        self.width = _infer_width(self.content_rows)
        self.full_width_rows = [row for row in self.content_rows if row.width == self.width]
        self.has_uniform_width = len(self.full_width_rows) == len(self.content_rows)
        self.tail_rows = _select_tail_rows(
            [row for row in self.full_width_rows if not row.is_single_text_cell]
            or self.full_width_rows
        )
        columns = zip(*(row.cell_types for row in self.tail_rows), strict=True)
        self.numeric_positions = [
            position
            for position, cell_types in enumerate(columns)
            if cell_types.count(NUMBER) >= max(cell_types.count(TEXT), 1)
        ]
        self.has_empty_last_cell = self.width > 1 and all(
            row.has_empty_last_cell for row in self.tail_rows
        )

    @functools.cached_property
    def missing_value_markers(self) -> set[bytes]:
        """Texts such as `***` that recur in numeric columns, and so are not column names."""
        data_rows = itertools.dropwhile(
            lambda row: NUMBER not in row.cell_types, self.full_width_rows
        )
        # A header may also recur.
        rows = [row for row in data_rows if row.cells != self.full_width_rows[0].cells]
        text_counts = Counter(
            text for row in rows for text in {*self.get_numeric_column_texts(row).values()}
        )
        return {text for text, count in text_counts.items() if count > 1}

    def get_line(self, row: Row) -> bytes:
        return self.prefix.text[row.start : row.end]

    def get_numeric_column_types(self, row: Row) -> str:
        return "".join(row.cell_types[p] for p in self.numeric_positions if p < len(row.cell_types))

    def get_numeric_column_texts(self, row: Row) -> dict[int, bytes]:
        """Return the text cells of `row` in numeric columns, by position."""
        return {
            p: row.cells[p] for p in self.numeric_positions if row.cell_types[p : p + 1] == TEXT
        }


def _infer_width(rows: list[Row]) -> int:
    """Return the table's width by a weighted vote.

    Numbers weigh most, since notes have few, and so do later rows, since titles come first.
    """
    scores, row_counts = Counter[int](), Counter[int]()
    for row_number, row in enumerate(rows, 1):
        scores[row.width] += row_number * row.cell_types.count(NUMBER) ** 2
        row_counts[row.width] += 1
    # A few rows that hold the only numbers are notes or errors, unless they are the last rows.
    common_widths = [
        w for w in row_counts if 8 * row_counts[w] > len(rows) or w == rows[-1].width
    ] or list(row_counts)
    return max(common_widths, key=lambda width: (scores[width], row_counts[width]), default=1)


def _select_tail_rows(rows: list[Row]) -> list[Row]:
    """Return the second half of `rows`; for few rows, the last three without titles or header."""
    if len(rows) > 6:
        return rows[len(rows) // 2 :]
    last_rows = rows[1:][-3:] or rows
    return (
        list(itertools.dropwhile(lambda row: NUMBER not in row.cell_types, last_rows)) or last_rows
    )
