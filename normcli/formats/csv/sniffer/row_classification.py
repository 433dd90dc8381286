"""Classifies a row of a sample as data, column names or units."""

import itertools
import re

from normcli.formats.csv.rows import EMPTY, NUMBER, TEXT, Row
from normcli.formats.csv.sniffer.sample import Sample
from normcli.formats.csv.tokenizer import SPACE

_YEAR = re.compile(rb"(1[5-9]|2[0-3])\d\d")
# Units, and the statistics and types that loggers write under a header.
UNIT = re.compile(
    rb"[\[(].*|(?![#\d])\S*[/%^\xb0\xb5]\S*"
    rb"|[kmcnu]?(?:g|m|l|s|w|wh|v|hz|pa)[23]?|[cfkh]|hpa|deg ?\w?"
    rb"|lbs?|oz|ft|sec|min|max|pp[mb]|usd|eur|units?|raw|mean|avg|smp|(?:float|int)\d*|string",
    re.I,
)
_NAME = re.compile(rb"[A-Za-z_\x80-\xff]\S*(?: \S+){0,2}")
_KEY_NAME = re.compile(rb"year|month|date|time|timestamp|id", re.I)


def starts_as_number(cell: bytes) -> bool:
    return re.match(rb"[-+<>.]*\d", cell) is not None


def is_data(sample: Sample, row: Row) -> bool:
    if row.is_comment or _get_name_candidates(sample, row) or are_numbered_names(sample, row):
        return False
    if row.width == sample.width:
        return bool(sample.get_numeric_column_types(row).strip(EMPTY))
    return (
        TEXT not in row.cell_types and 2 * row.filled_count > sample.width
    )  # data of the wrong width


def may_be_data(sample: Sample, row: Row) -> bool:
    """Return whether `row` is mostly numbers, as in `5.1,oops,1.4`, or starts with two.

    Years, `month,1,2,3` and `0,1,2,label` are names.
    """
    cell_types = sample.get_numeric_column_types(row)
    is_mostly_text = cell_types.count(NUMBER) < cell_types.count(TEXT)
    if cell_types[0] == TEXT or (is_mostly_text and not row.cell_types.startswith(2 * NUMBER)):
        return False
    numbers = row.get_cells_of_type(NUMBER)
    return not (_are_consecutive(numbers) or all(map(_YEAR.fullmatch, numbers)))


def has_only_names(sample: Sample, row: Row) -> bool:
    texts = _get_name_candidates(sample, row)
    has_numbers = NUMBER in sample.get_numeric_column_types(row)
    return bool(texts) and not has_numbers and not any(map(starts_as_number, texts))


def could_name_numeric_columns(sample: Sample, row: Row) -> bool:
    has_matching_width = sample.width in (
        row.width,
        row.width - row.has_empty_last_cell,
        row.width + sample.has_empty_last_cell,
    )
    if not has_matching_width or (row.is_comment and sample.delimiter == SPACE):
        return False
    cell_types = sample.get_numeric_column_types(row)
    has_names = bool(_get_name_candidates(sample, row)) or are_numbered_names(sample, row)
    return has_names and 2 * (len(cell_types) - cell_types.count(EMPTY)) >= len(
        sample.numeric_positions
    )


def could_name_text_columns(sample: Sample, row: Row) -> bool:
    is_title = row.is_comment or (row.is_single_text_cell and row.cell_types[0] == TEXT)
    return not is_title and row.width >= sample.width - 1 and 2 * row.filled_count >= len(row.cells)


def are_numbered_names(sample: Sample, row: Row) -> bool:
    return _are_year_names(sample, row) or _are_default_names(sample, row)


def are_numbered_rows(rows: list[Row]) -> bool:
    return all(row.cells[0] == b"%d" % number for number, row in enumerate(rows, 1))


def _are_year_names(sample: Sample, row: Row) -> bool:
    """Return whether `row` has consecutive years, above cells that are not all years."""
    years = row.get_cells_of_type(NUMBER)
    if not all(map(_YEAR.fullmatch, years)) or not (
        _are_consecutive(years) or _are_consecutive(years[::-1])
    ):
        return False
    position = row.cells.index(years[0])
    tail_cells = [
        cell
        for tail_row in sample.tail_rows
        if tail_row is not row
        for cell in tail_row.cells[position:][:2]
    ]
    return not tail_cells or not all(map(_YEAR.fullmatch, tail_cells))


def _are_default_names(sample: Sample, row: Row) -> bool:
    """Return whether `row` is the `,0,1,2` that pandas writes, above an index that starts at 0."""
    corner_cells = [leading_row.cells[0] for leading_row in sample.rows[:2]] + row.cells[1:2]
    return (
        row is sample.rows[0]
        and corner_cells == [b"", b"0", b"0"]
        and _are_consecutive(row.cells[1:])
    )


def find_unit_rows(sample: Sample, start_row: int) -> list[Row]:
    """Return the rows from `start_row` on that have text in the numeric columns."""

    def is_unit_row(row: Row) -> bool:
        texts = sample.get_numeric_column_texts(row).items()
        # A column with more text in later rows may be a text column.
        unit_positions = [
            p
            for p, text in texts
            if text not in sample.missing_value_markers and is_otherwise_numeric(p, row)
        ]
        return len(unit_positions) >= max(sample.get_numeric_column_types(row).count(NUMBER), 1)

    def is_otherwise_numeric(position: int, candidate: Row) -> bool:
        return not any(
            row.cell_types[position] == TEXT
            and row.cells[position] not in sample.missing_value_markers
            for row in sample.tail_rows
            if row is not candidate and NUMBER in row.cell_types
        )

    rows = list(itertools.takewhile(is_unit_row, sample.rows[start_row:-1]))
    # Metadata may hold numbers, as in `NSRDB,33.1,-84.2` above the real header.
    for index, row in enumerate(sample.rows[start_row:-1]):
        if row.width != sample.width or is_data(sample, row):
            break
        if index >= len(rows) and is_unit_row(row) and has_only_names(sample, row):
            rows = sample.rows[start_row : start_row + index + 1]
    return rows


def find_likely_header(rows: list[Row]) -> int:
    """Return the index of the row with the most distinct cells that are names and not units."""

    def score_names(row: Row) -> int:
        names = {*filter(_NAME.fullmatch, row.cells)}
        if row is not rows[0]:  # in the first row, `m` and `k` are more likely names
            names = {*itertools.filterfalse(UNIT.fullmatch, names)}
        return len(names) + any(map(_KEY_NAME.fullmatch, names))

    scores = [score_names(row) for row in rows]
    # Metadata is a row of keys and a row of values, so it may be longer than the header below it.
    is_under_metadata = len(rows) > 2 and scores[-1] >= rows[-1].filled_count > 1
    return len(rows) - 1 if is_under_metadata else scores.index(max(scores))


def are_likely_names(sample: Sample, row: Row) -> bool:
    """Return whether `row` has years or ascending integers, unlike the rows below it."""
    positions = [p for p in sample.numeric_positions if row.cell_types[p : p + 1] == NUMBER]
    cells = [row.cells[p] for p in positions]
    tail_cells = [
        tail_row.cells[p] for tail_row in sample.tail_rows if tail_row is not row for p in positions
    ]
    if not cells or not all(map(bytes.isdigit, cells)):
        return False
    if all(map(_YEAR.fullmatch, cells)):
        return not any(map(_YEAR.fullmatch, tail_cells))
    is_ascending = len(cells) > 2 and all(int(a) < int(b) for a, b in itertools.pairwise(cells))
    return is_ascending and not any(map(bytes.isdigit, tail_cells))


def _get_name_candidates(sample: Sample, row: Row) -> list[bytes]:
    """Return the texts of `row` in numeric columns, except for missing-value markers."""
    texts = sample.get_numeric_column_texts(row).values()
    return [text for text in texts if text not in sample.missing_value_markers]


def _are_consecutive(cells: list[bytes]) -> bool:
    if len(cells) < 2 or not all(map(bytes.isdigit, cells)):
        return False
    return all(int(next_cell) == int(cell) + 1 for cell, next_cell in itertools.pairwise(cells))
