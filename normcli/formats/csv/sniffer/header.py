"""Finds the header among the first rows, which may start with a preamble of titles and notes."""

import itertools
from typing import NamedTuple

from normcli.formats.csv.rows import EMPTY, NUMBER, TEXT, Row
from normcli.formats.csv.sniffer import preamble, row_classification
from normcli.formats.csv.sniffer.sample import Sample
from normcli.formats.csv.tokenizer import SPACE
from normcli.formats.reading import Reading, SnifferHints

_MAY_BE_DATA = (
    "may be data rather than column names. Pass --no-header if it is data, or --header if it holds "
    "the names."
)
_MAY_BE_NAMES = (
    "may be data rather than column names. Pass --header if it holds the names, or --no-header if "
    "it is data."
)
_MAY_BE_COUNTS = (
    "seems to count the rows and columns, as in scikit-learn's files. Pass --no-header to read the "
    "rows under it, or --header if it holds the names."
)
_MAY_BE_TITLE = (
    "is one field short of the rows under it. Pass --no-header if it is a title, or --header if it "
    "names every column but the first, as R does."
)


class TableStart(NamedTuple):
    row: int  # the index of the first row after the preamble
    is_header: bool
    ambiguity_message: str | None = None  # set if the user must specify whether it is a header


def find_table_start(sample: Sample, reading: Reading, hints: SnifferHints) -> TableStart:
    rows = sample.rows
    if reading.header_line:
        return TableStart(0, True)
    if reading.header is False:
        return TableStart(_find_first_table_row(sample), False)
    if not sample.numeric_positions:
        header_indices = (
            i
            for i, row in enumerate(rows)
            if row_classification.could_name_text_columns(sample, row)
        )
        return TableStart(next(header_indices, 0), reading.header or hints.has_header)

    if preamble.is_counts_line(sample):
        if not (reading.header or hints.has_header):
            return TableStart(_find_first_table_row(sample), False)
        return _assume_header(_MAY_BE_COUNTS, sample, 0, reading, hints)

    first_index = _skip_metadata_rows(sample, hints)
    min_filled_count = min(row.filled_count for row in sample.tail_rows if NUMBER in row.cell_types)
    data_indices = [
        i for i in range(first_index, len(rows)) if row_classification.is_data(sample, rows[i])
    ]
    # A sparse row such as `Year,2024,,` may still be a note.
    end = next(
        (i for i in data_indices if rows[i].filled_count >= min(min_filled_count, 3)), len(rows)
    )
    header = _find_best_header(sample, range(first_index, end))
    if header is not None and not row_classification.may_be_data(sample, rows[header]):
        return TableStart(header, True)
    start = min(data_indices[:1] + ([] if header is None else [header]), default=0)
    if _has_known_names(rows[start], hints):
        return TableStart(start, True)
    if not (reading.header or hints.has_header):
        return TableStart(_find_first_table_row(sample), False)
    if header is None and (ragged_header := _find_ragged_header(sample, start)) is not None:
        is_short = (
            rows[ragged_header].width == sample.width - 1 == rows[ragged_header + 1].width - 1
        )
        if (
            is_short
            and not sample.has_empty_last_cell
            and preamble.may_be_short_title(sample, ragged_header)
        ):
            return _assume_header(_MAY_BE_TITLE, sample, ragged_header, reading, hints)
        return TableStart(ragged_header, True)
    ambiguity_message = (
        _MAY_BE_NAMES if row_classification.are_likely_names(sample, rows[start]) else _MAY_BE_DATA
    )
    return _assume_header(ambiguity_message, sample, start, reading, hints)


def _assume_header(
    ambiguity_message: str, sample: Sample, row: int, reading: Reading, hints: SnifferHints
) -> TableStart:
    """Treat `row` as the header, with `ambiguity_message` unless --header or `hints` confirm it."""
    is_confirmed = reading.header or _has_known_names(sample.rows[row], hints)
    return TableStart(row, True, None if is_confirmed else ambiguity_message)


def _find_first_table_row(sample: Sample) -> int:
    if preamble.is_counts_line(sample):
        return 1
    for index, row in enumerate(sample.rows):
        is_title = row.is_comment or (
            row.is_single_text_cell and sample.get_numeric_column_texts(row)
        )
        if not is_title and (row.width == sample.width or row_classification.is_data(sample, row)):
            return index
    return 0


def _skip_metadata_rows(sample: Sample, hints: SnifferHints) -> int:
    """Return the index of the first row after metadata such as `Station,Oslo`, or 0.

    Such rows have the width of a narrow table. A blank line terminates them.
    """
    rows = sample.rows
    for index, (row, next_row) in enumerate(itertools.pairwise(rows)):
        if not (
            index
            and row.follows_blank_line
            and not next_row.follows_blank_line
            and row_classification.is_data(sample, next_row)
        ):
            continue
        if row.cell_types != TEXT * sample.width or not row_classification.has_only_names(
            sample, row
        ):
            continue
        metadata_rows = [
            metadata_row for metadata_row in rows[:index] if metadata_row.width == row.width
        ]
        if _are_metadata_rows(sample, metadata_rows, next_row):
            # If the header may precede the blank line, this row is rejected as a unit row.
            is_ambiguous = (
                _may_end_in_header(sample, metadata_rows, row)
                and metadata_rows[-1] is rows[index - 1]
            )
            return index - (is_ambiguous and not _has_known_names(row, hints))
    return 0


def _may_end_in_header(sample: Sample, metadata_rows: list[Row], next_row: Row) -> bool:
    """Return whether the last of `metadata_rows` could be a header, and all others are titles."""
    non_title_rows = [
        metadata_row
        for metadata_row in metadata_rows
        if not (
            preamble.is_padded_title(metadata_row, next_row)
            or preamble.has_title_wording(sample, metadata_row, next_row)
        )
    ]
    return (
        bool(non_title_rows)
        and non_title_rows == metadata_rows[-1:]
        and row_classification.has_only_names(sample, metadata_rows[-1])
    )


def _are_metadata_rows(sample: Sample, rows: list[Row], data_row: Row) -> bool:
    """Return whether `rows` are metadata, rather than a header or a separate table."""
    starts_numeric = [
        row_classification.starts_as_number(row.cells[0]) for row in (data_row, *rows)
    ]
    # Labels in `rows`, but dates or numbers in the data.
    if len(rows) > 1 and starts_numeric[0] and not any(starts_numeric[1:]):
        return True
    if sample.delimiter != SPACE and any(row.filled_count > 2 for row in rows):
        return False
    return len(rows) < 2 or not any(row_classification.is_data(sample, row) for row in rows)


def _find_best_header(sample: Sample, indices: range) -> int | None:
    """Return the index of the first header candidate that no later one shows to be a title."""
    best = None
    for index in indices:
        row = sample.rows[index]
        if row_classification.could_name_numeric_columns(sample, row) and (
            best is None or _is_title(sample, sample.rows[best : index + 1])
        ):
            best = index
    return best


def _is_title(sample: Sample, rows: list[Row]) -> bool:
    """Return whether the first of `rows` is a title, and the last is the header."""
    first_row, *between, last_row = rows
    if (
        first_row.is_comment
        and first_row.cells[0] != b"#"
        and row_classification.has_only_names(sample, last_row)
    ):
        return True
    if sample.width == 1:  # only the wording distinguishes a title
        return preamble.is_too_long_for_name(first_row) and last_row.cells[0][:1].isalpha()
    if preamble.is_padded_title(first_row, last_row):
        return True
    # Ignore the first cell, because a column of row labels often has no name.
    has_fewer_empty = last_row.cell_types.count(EMPTY, 1) < first_row.cell_types.count(EMPTY, 1)
    is_separated = first_row.cells[0].endswith(b":") or any(
        row.width < first_row.width for row in between
    )
    is_header = row_classification.has_only_names(
        sample, last_row
    ) or row_classification.are_numbered_names(sample, last_row)
    return is_header and (
        has_fewer_empty or (is_separated and last_row.filled_count >= first_row.filled_count)
    )


def _has_known_names(row: Row, hints: SnifferHints) -> bool:
    names = {cell.decode("utf-8", "backslashreplace") for cell in row.cells if cell}
    return hints.has_header and names <= {name.strip() for name in hints.names}


def _find_ragged_header(sample: Sample, data_index: int) -> int | None:
    """Return the index of a header whose width differs from that of the data rows.

    It is R's header, a comment, or a header above ragged rows.
    """
    rows = sample.rows
    # Earlier rows that match their header's width are the table, and the later rows are ragged.
    for index, (row, next_row) in enumerate(itertools.pairwise(rows[: data_index + 1])):
        is_consistent = row.filled_count > 1 and row.width == next_row.width != sample.width
        if (
            is_consistent
            and not row.is_comment
            and NUMBER not in row.cell_types
            and NUMBER in next_row.cell_types
        ):
            return index
    if data_index == 0:
        return None
    row = rows[data_index - 1]
    if row.is_comment:  # as NumPy writes it
        is_header = sample.delimiter == SPACE and row.width - (row.cells[0] == b"#") == sample.width
    else:
        is_header = row.width != sample.width and (
            row.filled_count > 1 or row.width == sample.width - 1
        )
    return data_index - 1 if is_header else None
