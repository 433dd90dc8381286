"""Diagnoses rows that are not data: a repeated header, a second table, notes and ragged rows."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from normcli.array_types import Ints, Mask
from normcli.errors import DataError
from normcli.formats import parse_stats as stats
from normcli.formats.base import NumericBatch
from normcli.formats.csv.batch import CsvBatch
from normcli.formats.csv.rows import NUMBER, TEXT, Row, classify_cell
from normcli.formats.csv.sniffer.dialect import BOM, Dialect
from normcli.formats.csv.tokenizer import count_lines, unquote_field
from normcli.formats.csv.totals import get_filled_cells, is_total_label
from normcli.messages import pluralize, quote_text

_MAX_COLUMNS_TESTED = 8
_MAX_TITLE_BYTES = 4096
_MAX_NOTE_ROWS = 2000
_NUMERIC_NAME = re.compile(r" *-?[0-9]+(\.[0-9]+)?")
_MIN_NUMERIC_NAMES = 8  # fewer, such as `0,1,2`, may equal a row of data


class HeaderMatcher:
    """Finds a copy of the header among the rows, from the parsed columns at `positions`."""

    def __init__(self, dialect: Dialect, positions: Sequence[int]) -> None:
        self._dialect = dialect
        self._numeric_names = [
            (column, float(name))
            for column in range(len(positions))[-_MAX_COLUMNS_TESTED:]
            if _NUMERIC_NAME.fullmatch(name := dialect.names[positions[column]])
        ]

    def reject_repeated_header(
        self, batch: CsvBatch, numbers: NumericBatch, text_rows: list[int]
    ) -> None:
        """`text_rows` are the rows that have text in a numeric column."""
        if not self._dialect.header_spans or not (text_rows or self._numeric_names):
            return
        for row in [*text_rows, *self._find_numeric_matches(batch, numbers)]:
            cells = (
                _normalize_name(batch.get_text(row, p)) for p in range(len(self._dialect.names))
            )
            pairs = zip(cells, self._dialect.header_spans, strict=True)
            if all(cell == self._get_name(span) for cell, span in pairs):
                raise build_repeated_header_error(batch.get_location(row))

    def _get_name(self, span: tuple[int, int]) -> str:
        return _normalize_name(
            self._dialect.prefix[slice(*span)].decode("utf-8", "backslashreplace")
        )

    def _find_numeric_matches(self, batch: CsvBatch, numbers: NumericBatch) -> list[int]:
        """Return the candidate rows for names such as `2020`, which parse as numbers, not text."""
        names, rows = self._dialect.names, None
        for column, name in self._numeric_names:
            column_values = numbers.values[column]
            rows = (
                np.flatnonzero(column_values == name)
                if rows is None
                else rows[column_values[rows] == name]
            )
        if rows is None or not len(rows):
            return []
        if len(names) < _MIN_NUMERIC_NAMES and all(n.isdigit() and len(n) < 4 for n in names):
            return []
        return self._filter_by_first_name(batch, rows).tolist()

    def _filter_by_first_name(self, batch: CsvBatch, rows: Ints) -> Ints:
        """Compare the first byte, since a value such as 1 may fill a column that is named `1`."""
        first_bytes = batch.data[
            batch.field_index.field_offsets[batch.field_index.row_starts[rows]] + 1
        ]
        expected = self._dialect.prefix[self._dialect.header_spans[0][0]]
        return rows[(first_bytes == expected) | (first_bytes == BOM[0])]


def _normalize_name(cell: str) -> str:
    return unquote_field(cell.removeprefix("\ufeff").strip().encode()).decode().strip()


def build_repeated_header_error(location: str) -> DataError:
    return DataError(
        f"{location} repeats the header, as in concatenated files. Remove the line, or pass the "
        "original files as separate inputs."
    )


def find_text_rows(numbers: NumericBatch) -> list[int]:
    """Return the row of the first text cell in columns that also hold numbers."""
    parse_stats = numbers.parse_stats
    if not np.count_nonzero(parse_stats[:, stats.NON_NUMERIC_COUNT]):
        return []
    rows = parse_stats[:, stats.FIRST_NON_NUMERIC_ROW][_is_mixed(numbers)]
    return sorted(set(rows.tolist()))[:_MAX_COLUMNS_TESTED]


def _is_mixed(numbers: NumericBatch) -> Mask:
    parse_stats = numbers.parse_stats
    return np.logical_and(
        parse_stats[:, stats.NON_NUMERIC_COUNT],
        parse_stats[:, stats.FLAGS] & stats.DECIMALS | parse_stats[:, stats.FORMAT_MISMATCH_COUNT],
    )


def find_footer_start(batch: CsvBatch, numbers: NumericBatch, width: int) -> int | None:
    """Return the first of the final rows that are notes, if they put text in a numeric column."""
    has_number = ~np.isnan(numbers.values).all(axis=0)
    if not has_number.any():
        return None
    first_text = numbers.parse_stats[:, stats.FIRST_NON_NUMERIC_ROW]
    is_numeric = _is_mixed(numbers) & (first_text > np.flatnonzero(has_number)[-1])
    if not is_numeric.any():
        return None

    def is_note(row: int) -> bool:
        cells = get_filled_cells(batch, row, width)
        if (
            not cells
            or cells[0] != batch.get_text(row, 0)
            or classify_cell(cells[0].encode()) != TEXT
        ):
            return False
        is_prose = len(cells) == 1 and (width > 1 or " " in cells[0]) and len(cells[0]) > 4
        return is_prose or cells[0].endswith(":") or _follows_blank_line(batch, row)

    start = int(first_text[is_numeric].min())
    while not has_number[start - 1] and is_note(start - 1):
        start -= 1
    return start if is_note(start) else None


def reject_second_table(batch: CsvBatch, numbers: NumericBatch, text_rows: list[int]) -> None:
    """Raise `DataError` for a row after a blank line that has text in every numeric column."""
    is_numeric = numbers.parse_stats[:, stats.FLAGS] & stats.DECIMALS != 0
    for row in text_rows:
        is_text = _is_mixed(numbers) & (numbers.parse_stats[:, stats.FIRST_NON_NUMERIC_ROW] == row)
        if is_text.sum() == is_numeric.sum() > 1 and _follows_blank_line(batch, row):
            line_number = batch.first_line + count_lines(
                batch.data[: batch.get_row_offset(row)].tobytes()
            )
            raise DataError(
                f"{batch.get_location(row)} looks like the header of another table. Pass "
                f"--header-line {line_number} to read the lower one, or split the file."
            )


def _follows_blank_line(batch: CsvBatch, row: int) -> bool:
    """Return whether a blank line precedes `row`, unless one also precedes the previous row."""

    def count_line_breaks(next_row: int) -> int:
        end = batch.field_index.field_offsets[
            batch.field_index.row_starts[next_row - 1] + batch.field_count
        ]
        return count_lines(batch.data[end : batch.get_row_offset(next_row)].tobytes())

    return row > 0 and count_line_breaks(row) > (count_line_breaks(row - 1) if row > 1 else 1)


def truncate_rows(batch: CsvBatch, row_count: int) -> CsvBatch:
    return replace(
        batch,
        field_index=replace(batch.field_index, row_starts=batch.field_index.row_starts[:row_count]),
    )


def resembles_data(row: Row) -> bool:
    """Return whether over a third of the cells are numbers, and the first is not a label."""
    first_cell = row.cells[0].decode("utf-8", "replace")
    is_labelled = first_cell.endswith(":") or is_total_label(first_cell)
    return 3 * row.cell_types.count(NUMBER) > row.filled_count and not is_labelled


def build_ragged_row_error(
    batch: CsvBatch, dialect: Dialect, is_first_row: bool, footer_row_count: int | None
) -> DataError:
    """Build the error for `batch.field_index.ragged_row`, with the most likely remedy."""
    assert batch.field_index.ragged_row
    offset, field_count = batch.field_index.ragged_row
    if dialect.header_spans:
        header = dialect.prefix[dialect.header_spans[0][0] : dialect.header_spans[-1][1]]
        text = batch.data[offset : min(offset + _MAX_TITLE_BYTES + len(header), batch.size)]
        pattern = rb"(?<![^\r\n])(?:%s)? *%s[ \t,;|]*[\r\n]" % (BOM, re.escape(header))
        if match := re.search(pattern, text.tobytes()):
            return build_repeated_header_error(batch.get_offset_location(offset + match.start()))
    if field_count == dialect.field_count:
        error = "has a value after the delimiter that ends the rows above it"
    else:
        error = f"has {pluralize(field_count, 'field')} where {dialect.field_count} are expected"
    flag = None
    if is_first_row and dialect.header_spans:
        rows = list(itertools.islice(batch.split_rows_from(offset), _MAX_NOTE_ROWS))
        is_data_row = [
            row.width == dialect.field_count and NUMBER in row.cell_types for row in rows
        ]
        if True not in is_data_row:
            flag = "--no-header if the line above is a title"
        elif (count := is_data_row.index(True)) and not any(map(resembles_data, rows[:count])):
            flag = f"--skip-rows {batch.skipped_row_count + count} for notes under the header"
    elif footer_row_count:
        flag = f"--skip-footer {footer_row_count} if the data ends above this line"
    remedy = f"Pass {flag}. Otherwise fix" if flag else "Fix"
    return DataError(
        f"{batch.get_offset_location(offset)} {error}. {remedy} the row, or set --delimiter if it "
        f"is not {quote_text(chr(dialect.delimiter))}."
    )
