"""Rejects subtotal rows anywhere in a file, without searching the bytes of every batch.

A subtotal exceeds the rows that it sums, so labels are searched only in the file prefix and around
the row with a column's largest magnitude (its peak). No state is shared between batches, which
keeps the result independent of the thread count.
"""

import itertools
import re
from typing import NamedTuple

import numpy as np

from normcli.array_types import IntMatrix, Matrix, Offsets
from normcli.errors import DataError
from normcli.formats import parse_stats as stats
from normcli.formats.base import NumericBatch
from normcli.formats.csv import totals
from normcli.formats.csv.batch import CsvBatch
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import float_to_bits
from normcli.messages import quote_text

_STEMS = [re.compile(stem) for stem in (rb"tota", rb"sum(?:me|a)?\b", rb"gesamt")]
_PREFIX_BYTES = 1 << 16
_MAX_LABELS = 20
_MAX_PEAK_COLUMNS = 3  # a subtotal is the peak of every column that it sums
_MAX_CATEGORY_ROWS = 3  # as in Male, Female, Other, Total
_NEIGHBOR_ROWS = 1000
# For a subtotal of rows outside the batch: its minimum ratio to its largest neighbor.
_MIN_RATIO, _MIN_RATIO_FOR_WEAK_LABEL = 2, 100
_TILE_SIZE = 512
_MAGNITUDE_MASK, _INFINITY_BITS = (1 << 63) - 1, 0x7FF << 52
U = np.uint64


class BatchContext(NamedTuple):
    is_first: bool  # in its file
    is_last: bool
    is_in_later_file: bool


def reject_subtotals(
    batch: CsvBatch, numbers: NumericBatch, width: int, context: BatchContext
) -> None:
    """Raise `DataError` if a labelled row of `batch` sums the rows above or below it."""
    if len(numbers.parse_stats) == width and not np.count_nonzero(
        numbers.parse_stats[:, stats.NON_NUMERIC_COUNT]
    ):
        return  # no cell can hold a label
    search = _SubtotalSearch(batch, numbers.values, width, context)
    if context.is_first:
        rows = _find_labelled_rows(batch, 0, _PREFIX_BYTES, _MAX_LABELS + 1)
        is_complete = batch.size <= _PREFIX_BYTES and len(rows) <= _MAX_LABELS
        if rows:
            search.validate_groups([-1, *rows, *[batch.row_count] * is_complete])
        if is_complete:
            return
    for row in _find_labelled_peaks(batch, numbers, width):
        search.validate_near_row(row)


class _SubtotalSearch(NamedTuple):
    batch: CsvBatch
    values: Matrix
    width: int
    context: BatchContext

    def validate_near_row(self, row: int) -> None:
        """Test `row` alone first, since a category such as `Total loss` may fill a large file."""
        bounds = _find_bounds(self.batch, row, 1)
        is_open = bounds[0] < 0 or bounds[-1] == self.batch.row_count
        if is_open or any(self._is_sum(row, bound) for bound in (bounds[0], bounds[-1])):
            self.validate_groups(_find_bounds(self.batch, row, _MAX_LABELS // 2))

    def validate_groups(self, bounds: list[int]) -> None:
        """`bounds` are consecutive labelled rows, and -1 or the row count for the batch's ends."""
        batch, context = self.batch, self.context
        stop = (
            totals.find_footer_rows(batch, self.width).start if context.is_last else batch.row_count
        )
        pairs = list(itertools.pairwise(bounds))
        above = [(row, bound) for bound, row in pairs if row < stop]
        below = [(row, min(bound, stop)) for row, bound in pairs if 0 <= row < stop]
        for side, groups in (("above", above), ("below", below)):
            groups = [(row, bound) for row, bound in groups if abs(row - bound) > 2]
            sum_rows = [row for row, bound in groups if self._is_sum(row, bound)]
            # Among many rows of a category such as `Total loss`, a few add up by chance.
            conclusive_rows = [
                row for row, bound in groups if row in sum_rows or not self._is_open(bound)
            ]
            if 2 * len(sum_rows) > len(conclusive_rows):
                raise self._build_error(sum_rows[0], side)
        if len(above) > 2 and len(above) > 2 * sum(self._is_sum(*group) for group in above):
            return
        for side, groups in (("above", above[:1]), ("below", below[-1:])):
            for row, bound in groups:
                if self._is_open(bound) and self._exceeds_partial_sum(row, bound):
                    raise self._build_error(row, side)

    def _is_open(self, bound: int) -> bool:
        """Whether a group that ends at `bound` may continue in another batch or file."""
        if bound < 0:
            return self.context.is_in_later_file or not self.context.is_first
        return bound == self.batch.row_count and not self.context.is_last

    def _get_group(self, row: int, bound: int) -> Matrix:
        """Return the values strictly between `bound` and `row`, followed by those of `row`."""
        if bound < row:
            return self.values[:, bound + 1 : row + 1]
        return self.values[:, row:bound][:, ::-1]

    def _is_sum(self, row: int, bound: int) -> bool:
        row_count = abs(row - bound) - 1
        if row_count < 2 or (row_count <= _MAX_CATEGORY_ROWS and self._is_category(row, bound)):
            return False
        return totals.is_sum(self._get_group(row, bound))

    def _get_cells(self, row: int) -> list[str]:
        return totals.get_filled_cells(self.batch, row, self.width)

    def _get_label(self, row: int) -> str:
        return next(filter(totals.TOTAL_KEYWORD.search, self._get_cells(row)), "")

    def _is_category(self, row: int, bound: int) -> bool:
        """Whether `row` is labelled `Total` and has as many cells as its neighbor."""
        if self._get_label(row).lower() != "total":
            return False
        neighbor = row + (1 if bound > row or row == 0 else -1)
        return len(self._get_cells(row)) >= len(self._get_cells(neighbor))

    def _exceeds_partial_sum(self, row: int, bound: int) -> bool:
        """Test `row` against a group that extends past the batch, whose sum is a lower bound."""
        start = max(row - _NEIGHBOR_ROWS, 0)
        labelled = [r - start for r in _find_bounds(self.batch, row, 2) if r >= start]
        window = abs(self.values[:, start : row + _NEIGHBOR_ROWS])
        neighbors = np.delete(window, [r for r in labelled if r < window.shape[1]], axis=1)
        if neighbors.shape[1] < 2:
            return False
        if self._resembles_subtotal(row, bound):
            min_ratio = _MIN_RATIO
        elif neighbors.shape[1] >= _MIN_RATIO_FOR_WEAK_LABEL:
            min_ratio = _MIN_RATIO_FOR_WEAK_LABEL
        else:
            return False
        magnitude = abs(self.values[:, row])
        partial_sum = abs(np.nansum(self._get_group(row, bound)[:, :-1], axis=1))
        largest = np.fmax.reduce(neighbors, axis=1)
        exceeds = (magnitude >= 0.99 * partial_sum) & (magnitude >= min_ratio * largest)
        return bool((exceeds & (largest > 0)).any())

    def _resembles_subtotal(self, row: int, bound: int) -> bool:
        """True for `Subtotal`, `East Total` beside `East` or an empty cell; not `Total Recall`."""
        label = self._get_label(row)
        if totals.TOTAL_LABEL.fullmatch(label):
            return not self._is_category(row, bound)
        neighbor = self._get_cells(row + (1 if bound > row or row == 0 else -1))
        group_name = totals.TOTAL_KEYWORD.sub("", label).strip(" :-").removeprefix("for ")
        is_sparse = len(self._get_cells(row)) < len(neighbor)
        return group_name in neighbor or (is_sparse and bound < row)

    def _build_error(self, row: int, side: str) -> DataError:
        remedy = "Remove such rows"
        is_first_row = self.context.is_first and row == 0 and side == "below"
        if is_first_row and _find_bounds(self.batch, row, 1)[-1] == self.batch.row_count:
            remedy = f"Pass --skip-rows {self.batch.skipped_row_count + 1} to keep it unchanged"
        return DataError(
            f"{self.batch.get_location(row)}: {quote_text(self._get_label(row))} is a subtotal of "
            f"the rows {side} it. {remedy}, or pass --skip-footer 0 if all totals are data."
        )


def _find_bounds(batch: CsvBatch, row: int, count: int) -> list[int]:
    """Return `row` between the `count` nearest labelled rows on each side, or the batch's ends."""
    offset, radius = batch.get_row_offset(row), 256 * count
    while True:
        rows = _find_labelled_rows(batch, max(offset - radius, 0), offset + radius)
        above = [-1] * (radius >= offset) + [other for other in rows if other < row]
        below = [other for other in rows if other > row]
        below += [batch.row_count] * (offset + radius >= batch.size)
        has_above = len(above) >= count or radius >= offset
        if has_above and (len(below) >= count or offset + radius >= batch.size):
            return [*above[-count:], row, *below[:count]]
        radius *= 8


def _find_labelled_rows(
    batch: CsvBatch, start: int, stop: int, max_count: int | None = None
) -> list[int]:
    """Return the rows that mention a total between the byte offsets `start` and `stop`."""
    text = batch.data[start : min(stop, batch.size)].tobytes()
    if not batch.row_count or not totals.may_contain_label(text):
        return []
    text = text.lower()
    offsets = sorted(match.start() for stem in _STEMS for match in stem.finditer(text))
    if not offsets:
        return []
    field_offsets, row_starts = batch.field_index.field_offsets, batch.field_index.row_starts
    field_offsets = field_offsets[
        : row_starts[-1] + batch.field_count + 1
    ]  # the rest is uninitialized
    fields = (
        np.searchsorted(field_offsets, (start + np.array(offsets)).astype(field_offsets.dtype)) - 1
    )
    fields = fields[(fields >= row_starts[0]) & (fields < len(field_offsets) - 1)].astype(
        row_starts.dtype
    )
    rows = np.searchsorted(row_starts, fields, side="right") - 1
    labelled = (
        row
        for row, field in zip(rows.tolist(), fields.tolist(), strict=True)
        if totals.is_total_label(batch.get_text(row, field - row_starts.item(row)))
    )
    return [row for row, _ in itertools.islice(itertools.groupby(labelled), max_count)]


def _find_labelled_peaks(batch: CsvBatch, numbers: NumericBatch, width: int) -> list[int]:
    """Return the rows that hold a column's largest magnitude and mention a total."""
    peaks = np.empty((_MAX_PEAK_COLUMNS, 3), np.int64)
    count = find_peak_rows(
        *numbers, batch.field_index.field_offsets, batch.field_index.row_starts, width, peaks
    )
    data = batch.data.data
    lines = {row: data[start:end] for row, start, end in peaks[:count].tolist()}
    if not _has_stem(b"\n".join(lines.values())):
        return []
    return [
        row
        for row, line in sorted(lines.items())
        if _has_stem(line.tobytes())
        and any(map(totals.is_total_label, totals.get_filled_cells(batch, row, width)))
    ]


def _has_stem(text: bytes) -> bool:
    if not totals.may_contain_label(text):
        return False
    text = text.lower()
    return any(stem.search(text) for stem in _STEMS)


@kernel
def find_peak_rows(
    values: Matrix,
    parse_stats: IntMatrix,
    field_offsets: Offsets,
    row_starts: Offsets,
    width: int,
    peaks: IntMatrix,
) -> int:
    """Fill `peaks` with (row, start offset, end offset) per numeric column; return their count.

    The columns are evenly spaced from the last. Magnitudes are compared as integers, which lets
    the loop over a tile vectorize.
    """
    numeric_count = 0
    for column in range(len(values)):
        numeric_count += parse_stats[column, stats.FLAGS] & stats.DECIMALS != 0
    count, skip_count, row_count = 0, 0, len(row_starts)
    for index in range(len(values)):
        column = len(values) - 1 - index
        if count == len(peaks) or not parse_stats[column, stats.FLAGS] & stats.DECIMALS:
            continue
        if skip_count:
            skip_count -= 1
            continue
        skip_count = (numeric_count - 1) // len(peaks)
        column_values, peak, largest = values[column], 0, 0
        for start in range(0, row_count, _TILE_SIZE):
            tile_max = 0
            for row in range(U(start), U(min(start + _TILE_SIZE, row_count))):
                bits = float_to_bits(column_values[row]) & _MAGNITUDE_MASK
                tile_max = max(tile_max, bits if bits < _INFINITY_BITS else 0)
            if tile_max > largest:
                peak, largest = start, tile_max
        while largest and float_to_bits(column_values[peak]) & _MAGNITUDE_MASK != largest:
            peak += 1
        peaks[count, 0] = peak
        peaks[count, 1], peaks[count, 2] = (
            field_offsets[row_starts[peak]] + 1,
            field_offsets[row_starts[peak] + width],
        )
        count += 1
    return count
