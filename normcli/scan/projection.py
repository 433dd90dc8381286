"""Executes a `ScanRequest` on the batches of one file."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Mask, Matrix
from normcli.errors import DataError
from normcli.formats import parse_stats as ps
from normcli.formats.base import Batch, ListColumn, NumericColumns, StringColumn, StringEncoding
from normcli.formats.schema import KeySource, TableSchema
from normcli.jit.intrinsics import copy_to_padded_buffer
from normcli.messages import pluralize, quote_text, shell_quote
from normcli.missing_values import NumericNaMatcher, get_text_tokens
from normcli.scan.group_index import GroupIndex
from normcli.scan.list_items import unpack_lists
from normcli.scan.request import ScanColumn, ScanRequest, validate_types
from normcli.scan.row_filter import UnorderedRowError, compact_rows
from normcli.scan.scan_batch import FileColumns, ScanBatch


class Projection:
    """`numeric_columns` and `other_positions` are the arguments of `TableReader.read_batches`.

    The matrix that is read has the requested columns, and then those that only select the rows.
    """

    def __init__(self, request: ScanRequest, first: TableSchema, file: FileColumns) -> None:
        validate_types(request, first, file.schema, file.positions)
        self._request = request
        columns = list(request.columns)
        # The matrix row of each position.
        self._matrix_rows = {column.position: row for row, column in enumerate(columns)}
        selectors = [ScanColumn(int(f.source), f.rules) for f in request.filters if f.reads_numbers]
        for column in selectors + ([request.weights] if request.weights else []):
            if self._matrix_rows.setdefault(column.position, len(columns)) == len(columns):
                columns.append(column)
        self._row_count = len(columns)
        self._scalar_rows = [
            row for row, column in enumerate(columns) if column.position not in request.list_items
        ]
        scalars = [columns[row] for row in self._scalar_rows]
        suffixes = [dict(column.rules.suffixes) for column in scalars]
        self._item_rows = request.get_item_rows()
        reads_all_rows = not (request.filters or request.weights)
        self.numeric_columns = NumericColumns(
            [file.positions[column.position] for column in scalars],
            [get_text_tokens(column.rules.na) for column in scalars],
            suffixes if any(suffixes) else (),
            {file.positions[p]: len(rows) for p, rows in self._item_rows.items() if reads_all_rows},
            # A row of a table with other columns, such as ids, would not be entirely empty.
            request.fills_missing and len(scalars) == len(file.schema.names),
        )
        self._list_positions = list(
            dict.fromkeys([*self._item_rows, *(p for p, _ in request.lists)])
        )
        self.key_sources = [*request.keys, *(f.source for f in request.filters if f.reads_strings)]
        others = [*(key for key in self.key_sources if isinstance(key, int)), *self._list_positions]
        self.other_positions = [file.positions[position] for position in dict.fromkeys(others)]
        self._na_matcher = self._create_na_matcher(columns, file)
        self._list_na_matchers = {
            c.position: self._create_na_matcher([c], file) for c in request.lists
        }

    def _create_na_matcher(
        self, columns: Sequence[ScanColumn], file: FileColumns
    ) -> NumericNaMatcher:
        return NumericNaMatcher(
            [rules.na if self._request.matches_numeric_na else () for _, rules in columns],
            [file.get_type(position) for position, _ in columns],
        )

    def read_batch(
        self,
        batch: Batch,
        file: FileColumns,
        partitions: Mapping[str, str],
        group_index: GroupIndex | None,
    ) -> ScanBatch:
        request = self._request
        values, parse_stats = batch.read_numbers()
        lists = {p: batch.read_lists(file.positions[p]) for p in self._list_positions}
        wrong_lengths = dict[int, Mask]()
        if self._item_rows:
            values, parse_stats = self._add_item_rows(values, parse_stats, lists, wrong_lengths)
        for position, matcher in self._list_na_matchers.items():
            if (matches := matcher.replace_with_nan(lists[position].values[None])) is not None:
                is_item_null = lists[position].is_item_null | matches[0]
                lists[position] = lists[position]._replace(is_item_null=is_item_null)
        na_mask = self._na_matcher.replace_with_nan(values)
        scanned = ScanBatch(file, batch, values, parse_stats, na_mask, lists)
        if request.filters or request.weights:
            scanned = self._select_rows(scanned, partitions)
        for position, is_wrong in wrong_lengths.items():
            self._validate_lengths(scanned, position, is_wrong)
        if not (request.keys and group_index):
            return scanned
        keys = [_read_strings(scanned, key, partitions) for key in request.keys]
        if scanned.batch_rows is not None:
            keys = [key.take_rows(scanned.batch_rows) for key in keys]
        return scanned._replace(group_ids=group_index.lookup_group_ids(keys))

    def _add_item_rows(
        self,
        scalars: Matrix,
        scalar_stats: IntMatrix,
        lists: Mapping[int, ListColumn],
        wrong_lengths: dict[int, Mask],
    ) -> tuple[Matrix, IntMatrix]:
        """Also fill `wrong_lengths` with the result of `unpack_lists` for each list column."""
        values = np.empty((self._row_count, scalars.shape[1]))
        parse_stats = ps.create_empty(self._row_count)
        values[self._scalar_rows], parse_stats[self._scalar_rows] = scalars, scalar_stats
        for position, matrix_rows in self._item_rows.items():
            wrong_lengths[position] = unpack_lists(lists[position], matrix_rows, values)
            parse_stats[matrix_rows[matrix_rows >= 0], ps.FLAGS] = lists[position].flags
        return values, parse_stats

    def _validate_lengths(self, batch: ScanBatch, position: int, is_wrong: Mask) -> None:
        rows = np.flatnonzero(is_wrong)
        if batch.batch_rows is not None:
            rows = np.intersect1d(rows, batch.batch_rows)
        if len(rows):
            name = batch.file.schema.names[batch.file.positions[position]]
            items = pluralize(int(batch.lists[position].lengths[rows[0]]), "item")
            raise DataError(
                f"{batch.reader_batch.get_location(int(rows[0]))}, column {quote_text(name)}: the "
                f"list has {items}, not {len(self._item_rows[position])}. Lists of differing "
                "lengths need a fit with --shared, which pools their positions."
            )

    def _select_rows(self, batch: ScanBatch, partitions: Mapping[str, str]) -> ScanBatch:
        """Keep the rows that match every filter and have a weight above 0."""
        is_selected, weights = self._match_filters(batch, partitions), None
        if self._request.weights:
            weights = self._read_weights(batch, self._request.weights.position, is_selected)
            is_selected &= weights > 0
        column_count = len(self._request.columns)
        values, parse_stats = batch.values[:column_count], batch.parse_stats[:column_count]
        if is_selected.all():
            return batch._replace(values=values, parse_stats=parse_stats, weights=weights)
        rows = np.flatnonzero(is_selected)
        self._recount_errors(batch.reader_batch, parse_stats, rows)
        weights = None if weights is None else weights[rows]
        return ScanBatch(
            batch.file,
            batch.reader_batch,
            compact_rows(values, rows),
            parse_stats,
            None,
            batch.lists,
            weights=weights,
            batch_rows=rows,
        )

    def _recount_errors(self, batch: Batch, parse_stats: IntMatrix, rows: Ints) -> None:
        """Restrict the statistics of the columns that have invalid cells to `rows`."""
        counts = parse_stats[:, ps.NON_NUMERIC_COUNT] + parse_stats[:, ps.FORMAT_MISMATCH_COUNT]
        # A column of nothing but text needs no second parse.
        is_text = parse_stats[:, ps.NON_NUMERIC_COUNT] == batch.row_count
        parse_stats[is_text, ps.NON_NUMERIC_COUNT] = len(rows)
        if len(invalid := np.flatnonzero(counts * ~is_text)):
            columns = np.searchsorted(self._scalar_rows, invalid).tolist()
            parse_stats[invalid] = batch.compute_parse_stats(columns, rows)

    def _match_filters(self, batch: ScanBatch, partitions: Mapping[str, str]) -> Mask:
        is_selected = np.ones(batch.row_count, bool)
        for row_filter in self._request.filters:
            source = row_filter.source
            read_strings = functools.partial(_read_strings, batch, source, partitions)
            try:
                if row_filter.reads_numbers:
                    row = self._matrix_rows[int(source)]
                    counts = batch.parse_stats[row]
                    if counts[ps.FORMAT_MISMATCH_COUNT]:
                        cell = batch.get_cell(int(counts[ps.FIRST_MISMATCH_ROW]), int(source))
                        raise DataError(
                            f"{cell} is ambiguous or contradicts the number format of its column, "
                            "so --where cannot compare it. Pass --decimal-mark."
                        )
                    has_text = bool(counts[ps.NON_NUMERIC_COUNT])
                    is_selected &= row_filter.match_numbers(
                        batch.values[row], has_text, read_strings
                    )
                else:
                    is_selected &= row_filter.match_strings(read_strings())
            except UnorderedRowError as error:
                subject: object = (
                    f"{batch.file.schema.label}: the partition {quote_text(str(source))}"
                )
                if isinstance(source, int):
                    subject = batch.get_cell(error.args[0], source)
                raise DataError(
                    f"{subject} cannot be ordered by --where "
                    f"{shell_quote(str(row_filter.condition))}. Both sides must be numbers, dates "
                    "of the form YYYY-MM-DD, or other text. Pass --na if the cell is missing."
                ) from None
        return is_selected

    def _read_weights(self, batch: ScanBatch, position: int, is_selected: Mask) -> Floats:
        weights = batch.values[self._matrix_rows[position]]
        is_invalid = is_selected & ~((weights >= 0) & (weights < np.inf))
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cause = "negative" if weights[row] < 0 else "missing or not a finite number"
            raise DataError(
                f"{batch.get_cell(row, position)} cannot be a weight, because it is {cause}. Give "
                "the row a weight of 0 or more, or leave it out with --where."
            )
        return weights


def _read_strings(
    batch: ScanBatch, source: KeySource, partitions: Mapping[str, str]
) -> StringColumn:
    """Return a column or a partition's value, for every row of the format's batch."""
    if isinstance(source, int):
        return batch.reader_batch.read_strings(batch.file.positions[source])
    value = partitions[source].encode("utf-8", "surrogateescape")
    data, indices = copy_to_padded_buffer(value), np.zeros(batch.reader_batch.row_count, np.int64)
    return StringColumn(data, np.array([0]), np.array([len(value)]), StringEncoding.TEXT, indices)
