"""Evaluates a `--where` condition over a batch, and compacts the batch to the matching rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normcli.array_types import Bytes, Floats, Ints, Mask, Matrix
from normcli.cell_rules import CellRules
from normcli.column_types import ColumnType
from normcli.conditions import ISO_DATE_PREFIX, OPERATORS, Condition, UnorderedCellError
from normcli.formats.base import StringColumn, StringEncoding
from normcli.formats.schema import KeySource
from normcli.jit.decorators import kernel
from normcli.missing_values import NA_TOKENS
from normcli.scan.canonical_keys import decode_cells
from normcli.scan.interner import Interner

U = np.uint64
_QUOTE, _HYPHEN, _ZERO, _DATE_BYTES = ord('"'), ord("-"), ord("0"), len("2020-01-31")


class UnorderedRowError(Exception):
    """The cell in row `args[0]` raised `UnorderedCellError`."""


class RowFilter(NamedTuple):
    condition: Condition
    source: KeySource
    rules: CellRules
    column_type: ColumnType

    @property
    def reads_numbers(self) -> bool:
        is_number = not math.isnan(self.condition.number)
        return is_number and self.column_type.is_scalar and isinstance(self.source, int)

    @property
    def reads_strings(self) -> bool:
        return not self.reads_numbers or self._is_inexact

    @property
    def _is_inexact(self) -> bool:
        """Whether float64 cannot distinguish the value from the adjacent integers."""
        return abs(self.condition.number) >= 2**53

    def match_numbers(
        self, numbers: Floats, has_text: bool, read_strings: Callable[[], StringColumn]
    ) -> Mask:
        """If `has_text`, some of the NaNs in `numbers` are text and not missing."""
        # The value is rounded as the file rounded its cells.
        value = float(np.array(self.condition.number).astype(self.column_type.float_name))
        matches = np.asarray(OPERATORS[self.condition.operator](numbers, value))
        if has_text or self._is_inexact:
            is_undecided = (np.isnan(numbers) & has_text) | ((numbers == value) & self._is_inexact)
            if len(rows := np.flatnonzero(is_undecided)):
                try:
                    matches[rows] = self.match_strings(read_strings().take_rows(rows))
                except UnorderedRowError as error:
                    raise UnorderedRowError(int(rows[error.args[0]])) from None
        return matches

    def match_strings(self, column: StringColumn) -> Mask:
        """Python evaluates each distinct cell once, unless its date alone decides."""
        data, starts, ends, encoding, indices = column
        if indices is not None:  # unused dictionary entries are not evaluated
            indices = np.where(indices < 0, len(starts) - 1, indices)
            is_used = np.bincount(indices, minlength=len(starts)) > 0
            starts, ends, indices = starts[is_used], ends[is_used], (is_used.cumsum() - 1)[indices]
        order, timestamp = np.zeros(len(starts), np.int64), self.condition.timestamp
        date = ISO_DATE_PREFIX.match(self.condition.value)
        if date and encoding is not StringEncoding.INT64 and not (timestamp and timestamp.tzinfo):
            _compare_dates(data, starts, ends, np.frombuffer(date[0].encode(), np.uint8), order)
        matches = np.asarray(OPERATORS[self.condition.operator](order, 0))
        undecided = np.flatnonzero(order == 0)
        ids, cells = Interner().intern_strings(data, starts[undecided], ends[undecided])
        na_tokens = {token.lower() for token in (*NA_TOKENS, *self.rules.na)}
        results = np.empty(len(cells), bool)
        for cell_id, text in enumerate(decode_cells(cells, encoding)):
            try:
                results[cell_id] = self.condition.match_text(text, na_tokens)
            except UnorderedCellError:
                entry = int(undecided[np.argmax(ids == cell_id)])
                row = entry if indices is None else int(np.argmax(indices == entry))
                raise UnorderedRowError(row) from None
        matches[undecided] = results[ids]
        return matches if indices is None else matches[indices]


@kernel
def _compare_dates(data: Bytes, starts: Ints, ends: Ints, date: Bytes, order: Ints) -> int:
    """Set `order` to the sign of each ISO date minus `date`. Leave 0 for a tie or another text."""
    for row in range(len(starts)):
        start = starts[row] + (data[starts[row]] == _QUOTE)
        is_long_enough = ends[row] - start >= _DATE_BYTES
        has_hyphens = is_long_enough and data[start + 4] == _HYPHEN and data[start + 7] == _HYPHEN
        if has_hyphens and _ZERO <= data[start] <= _ZERO + 9:
            cell_digits = date_digits = 0
            for offset in range(len(date)):  # without a branch, which would mispredict
                cell_digits = cell_digits * 64 + data[U(start + offset)]
                date_digits = date_digits * 64 + date[U(offset)]
            order[row] = (cell_digits > date_digits) - (cell_digits < date_digits)
    return 0


def compact_rows(values: Matrix, rows: Ints) -> Matrix:
    """Return `values[:, rows]` in the memory of `values`. `rows` must be ascending."""
    flat = values.reshape(-1)
    _compact_rows(flat, len(values), values.shape[1], rows)
    return flat[: len(values) * len(rows)].reshape(len(values), len(rows))


@kernel
def _compact_rows(flat: Floats, column_count: int, row_count: int, rows: Ints) -> int:
    for column in range(column_count):
        for index in range(len(rows)):
            flat[U(column * len(rows) + index)] = flat[U(column * row_count + rows[U(index)])]
    return 0
