"""Rejects a final row of totals, which would otherwise be read as data."""

import re

import numpy as np

from normcli.array_types import Floats, Mask, Matrix
from normcli.errors import DataError
from normcli.formats.csv.batch import CsvBatch
from normcli.messages import quote_text

_KEYWORD_PATTERN = (
    r"(?:(?:grand|sub) ?-?)?(?:totals?|totale|totaal|totalt|sum|summe|suma?|gesamt\w*|insgesamt"
    r"|zwischensumme)"
)
TOTAL_LABEL = re.compile(rf"\W*{_KEYWORD_PATTERN}(?: général| general| geral)?\W*", re.I)
TOTAL_KEYWORD = re.compile(rf"\b{_KEYWORD_PATTERN}\b", re.I)
# These labels name categories as often as totals, so the values must confirm them.
_MARGIN_LABEL = re.compile(r"\W*(?:all(?: \w+)?|alle|overall|mean|average|avg)\W*", re.I)
_PREFILTER_BYTES = b"atuATU"  # every label contains one of these, and numeric rows none
_MAX_FOOTER_ROWS = 20
_MAX_NOTE_BYTES = 1000
_MAX_LABEL_COLUMNS = 300
_MAX_ROWS_COMPARED = 1000
_SUM_TOLERANCE = 0.005  # relative; allows for summing rounded numbers
_MEAN_TOLERANCE = 0.05  # in standard deviations
_UNROUNDED = re.compile(r"[.,]\d{10}")


def get_footer_reserve_bytes(width: int) -> int:
    """Return the bytes that the last batch needs to hold a total and the padded notes under it."""
    return _MAX_FOOTER_ROWS * (_MAX_NOTE_BYTES + width)


def reject_total_row(batch: CsvBatch, names: list[str], is_entire_file: bool) -> None:
    """Raise `DataError` if `batch`, the last of its file, ends in a total and optional notes."""
    start = (
        batch.field_index.field_offsets[batch.field_index.row_starts[-_MAX_FOOTER_ROWS:][0]] + 1
        if batch.row_count
        else 0
    )
    if not may_contain_label(batch.data[start : batch.size].tobytes()):
        return
    for row in find_footer_rows(batch, len(names)):
        if label := _find_total_label(batch, row, names, is_entire_file):
            row_count = count_footer_rows(batch, batch.get_row_offset(row))
            raise DataError(
                f"{batch.get_location(row)}: the last row is labelled {quote_text(label)}. Pass "
                f"--skip-footer {row_count} to keep it unchanged, or --skip-footer 0 if it is data."
            )


def count_footer_rows(batch: CsvBatch, offset: int) -> int:
    """Return the --skip-footer value that skips everything from the byte `offset` on."""
    return sum(1 for _ in batch.split_rows_from(offset))


def is_total_label(cell: str) -> bool:
    return TOTAL_KEYWORD.search(cell[:_MAX_NOTE_BYTES]) is not None


def may_contain_label(text: bytes) -> bool:
    """Return False if `text` cannot contain a label. This prefilter runs on every small file."""
    return any(map(text.__contains__, _PREFILTER_BYTES))


def get_filled_cells(batch: CsvBatch, row: int, width: int) -> list[str]:
    """Return the non-empty cells of `row`, truncated to `_MAX_NOTE_BYTES`."""
    texts = (batch.get_text(row, position) for position in range(min(width, _MAX_LABEL_COLUMNS)))
    return [text[:_MAX_NOTE_BYTES] for text in texts if text]


def find_footer_rows(batch: CsvBatch, width: int) -> range:
    """Return the final rows that may be a footer.

    These are single-cell notes, rows that start with a total or margin label, and the row before
    them if it contains a total keyword.
    """
    rows = range(batch.row_count)[-_MAX_FOOTER_ROWS:]
    for row in reversed(rows):
        cells = get_filled_cells(batch, row, width) or [""]
        if not (
            len(cells) == 1 < width
            or any(p.fullmatch(cells[0]) for p in (TOTAL_LABEL, _MARGIN_LABEL))
        ):
            return range(row + (not any(map(TOTAL_KEYWORD.search, cells))), batch.row_count)
    return rows


def _find_total_label(
    batch: CsvBatch, row: int, names: list[str], is_entire_file: bool
) -> str | None:
    cells = get_filled_cells(batch, row, len(names))
    if not cells or len(cells) == 1 < len(names):
        return None
    if TOTAL_LABEL.fullmatch(cells[0]):
        return cells[0]
    if label := next(filter(TOTAL_KEYWORD.search, cells), None):
        return label if _reaches_sum(batch.read_numbers().values[:, : row + 1]) else None
    return cells[0] if _is_margin(batch, row, names, is_entire_file) else None


def _is_margin(batch: CsvBatch, row: int, names: list[str], is_entire_file: bool) -> bool:
    """Return whether `row`, which has a label such as pandas' `All`, aggregates the rows above."""
    position = next(p for p in range(len(names)) if batch.get_text(row, p))
    labels = [
        batch.get_text(other_row, position)
        for other_row in range(batch.row_count)[-_MAX_ROWS_COMPARED:]
    ]
    label = batch.get_text(row, position)
    if row < 2 or labels.count(label) > 1:  # a category recurs
        return False
    values = batch.read_numbers().values[:, : row + 1]
    if names[-1].strip() == label or is_sum(values) or _is_mean(values):
        return True
    # Earlier batches are unavailable, so a one-word label is sufficient.
    if not is_entire_file:
        return len(label.split()) == 1 or _reaches_sum(values)
    # A pivot table has unique keys. Its margin is the unrounded mean of the underlying records,
    # which may lie anywhere between the group means above.
    cells, previous_cells = (get_filled_cells(batch, index, len(names)) for index in (row, row - 1))
    is_pivot = len(set(labels)) == len(labels) or len(cells) < len(previous_cells)
    return is_pivot and any(map(_UNROUNDED.search, cells)) and _is_within_range(values)


# These functions compare the last row of `values`, of shape (columns, rows), with the rows above.


def _reaches_sum(values: Matrix) -> bool:
    """Distinguish `Total sales` from `Total Recall`. Earlier batches only increase a total."""
    sums = np.nansum(values[:, :-1], axis=1)
    has_several_terms = sums > np.nanmax(values[:, :-1], axis=1, initial=0)
    return bool((has_several_terms & (values[:, -1] >= 0.99 * sums)).any())


def is_sum(values: Matrix) -> bool:
    above, last = _select_informative_columns(values)
    return _at_least_half(np.isclose(np.nansum(above, axis=1), last, rtol=_SUM_TOLERANCE, atol=0))


def _is_mean(values: Matrix) -> bool:
    above, last = _select_informative_columns(values)
    distance = abs(np.nanmean(above, axis=1) - last)
    return _at_least_half(distance < _MEAN_TOLERANCE * np.nanstd(above, axis=1))


def _is_within_range(values: Matrix) -> bool:
    above, last = _select_informative_columns(values)
    return _at_least_half((np.nanmin(above, axis=1) < last) & (last < np.nanmax(above, axis=1)))


def _select_informative_columns(values: Matrix) -> tuple[Matrix, Floats]:
    """Return the preceding rows and the last row, without non-numeric and constant columns."""
    above, last = values[:, :-1], values[:, -1]
    is_finite = np.isfinite(above)
    differs = (is_finite & (above != last[:, None])).any(axis=1)
    is_informative = np.isfinite(last) & differs & (is_finite.sum(axis=1) > 1)
    return above[is_informative], last[is_informative]


def _at_least_half(matches: Mask) -> bool:
    """Return whether at least half match, since a row of sums may also hold a rate or a year."""
    return bool(matches.any() and 2 * matches.sum() >= len(matches))
