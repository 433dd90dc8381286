"""The CSV reader: sniffs the dialect and number formats, then yields batches of complete rows."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from normcli.array_types import IntMatrix, Mask
from normcli.column_types import UNTYPED
from normcli.errors import DataError
from normcli.formats import batch_size
from normcli.formats import parse_stats as stats
from normcli.formats.base import ArrowView, BatchLoader, NumericColumns, StringView
from normcli.formats.csv import structure
from normcli.formats.csv.batch import CsvBatch, NumberParser, find_text_only_columns
from normcli.formats.csv.chunks import Chunk, split_chunks
from normcli.formats.csv.numbers.localized_parser import COMMA, IS_RESOLVED, POINT, SEPARATOR
from normcli.formats.csv.sniffer.dialect import Dialect, sniff_dialect
from normcli.formats.csv.sniffer.number_formats import NumberFormats, detect_number_formats
from normcli.formats.csv.subtotals import BatchContext, reject_subtotals
from normcli.formats.csv.tokenizer import TAB, build_field_index, count_lines
from normcli.formats.csv.totals import count_footer_rows, get_footer_reserve_bytes, reject_total_row
from normcli.formats.reading import Reading, SnifferHints
from normcli.formats.schema import FragmentSchema, TableSchema
from normcli.messages import quote_text
from normcli.storage.input_stream import InputStream


class SniffResult(NamedTuple):
    dialect: Dialect
    # None unless they are the default ones: other formats are detected again for each file.
    default_formats: NumberFormats | None
    is_text_only: Mask
    label: str
    comma_names: frozenset[str]  # the columns that have a decimal comma
    assumed_point_names: frozenset[str]  # those in which 1.234 was assumed to be a decimal


class CsvReader:
    def __init__(
        self,
        stream: InputStream,
        size: int | None,
        encoding: str | None,
        reading: Reading,
        hints: SnifferHints,
        template: SniffResult | None = None,
    ) -> None:
        """Reuse the dialect of `template` if the file starts with the same header bytes."""
        self._stream, self._skip_footer = stream, reading.skip_footer
        self._template, self._skipped_row_count = template, reading.skip_rows
        comma_names = template.comma_names if template else frozenset()
        if template and _has_same_prefix(stream, template.dialect):
            dialect = template.dialect
            default_formats = template.default_formats
            is_text_only = template.is_text_only
        else:
            dialect, template, default_formats = sniff_dialect(stream, reading, hints), None, None
            is_text_only = np.zeros(len(dialect.names), bool)
        stream.skip(len(dialect.prefix))
        self._detected_formats, self.prefix_stats = detect_number_formats(
            stream, dialect, reading.decimal_mark, hints, default_formats, is_text_only, comma_names
        )
        self.is_text_only = is_text_only if template else find_text_only_columns(self.prefix_stats)
        self.label, self.size, self.encoding, self.dialect = stream.label, size, encoding, dialect
        self.format_name = "tsv" if dialect.delimiter == TAB else "csv"
        self.names, self.has_header = dialect.names, bool(dialect.header_spans)
        types, delimiter = [UNTYPED] * len(self.names), chr(dialect.delimiter)
        self.schema = TableSchema(self.label, self.names, types, self.has_header, delimiter)
        self.number_formats = self._detected_formats.columns
        self._first_line = count_lines(dialect.prefix) + 1

    def get_decimal_separator(self, position: int) -> str | None:
        return (
            chr(self.number_formats[position, SEPARATOR])
            if self.number_formats[position, IS_RESOLVED]
            else None
        )

    def get_prefix_stats(self) -> IntMatrix:
        return self.prefix_stats

    def sample_strings(self, positions: Sequence[int]) -> dict[int, list[str]]:
        return {}  # no column has the type STRING

    def find_list_length(self, position: int) -> int | None:
        return None  # no column has the type LIST

    def get_fragment_schema(self, positions: Sequence[int]) -> FragmentSchema:
        return FragmentSchema(self.label, positions, self.names)

    def open_string_view(self, key_positions: Sequence[int]) -> StringView:
        from normcli.formats.csv.arrow_view import read_string_array

        return lambda batch, position: read_string_array(
            self.names, cast(CsvBatch, batch), position
        )

    def open_arrow_view(self, types: Mapping[int, str], na_tokens: Sequence[str]) -> ArrowView:
        from normcli.formats.csv.arrow_view import ArrowConverter

        converter = ArrowConverter(
            self.names, self.number_formats, self.is_text_only, types, na_tokens
        )
        return ArrowView(converter.schema, lambda batch: converter(cast(CsvBatch, batch)))

    def get_template(self) -> SniffResult:
        default_formats = self._detected_formats if self._detected_formats.are_default else None
        separators = self.number_formats[:, SEPARATOR]
        is_resolved = self.number_formats[:, IS_RESOLVED] != 0
        is_ambiguous = self.prefix_stats[:, stats.FLAGS] & stats.AMBIGUOUS_SEPARATOR != 0
        is_assumed = is_ambiguous & (separators == POINT) & ~is_resolved
        return SniffResult(
            replace(self.dialect, units=None),
            default_formats,
            self.is_text_only,
            self.label,
            frozenset(itertools.compress(self.names, is_resolved & (separators == COMMA))),
            frozenset(itertools.compress(self.names, is_assumed)),
        )

    def read_batches(
        self, numeric_columns: NumericColumns, other_positions: Sequence[int] | None
    ) -> Iterator[BatchLoader]:
        self._reject_unit_row(numeric_columns)
        self._validate_assumed_points(numeric_columns)
        matcher = structure.HeaderMatcher(self.dialect, numeric_columns.positions)
        parser = NumberParser(numeric_columns, self.number_formats, self.is_text_only)
        batch_bytes = batch_size.get_text_batch_bytes(other_positions is None)
        delimiter, footer_line_count = self.dialect.delimiter, self._skip_footer or 0
        reserve_bytes = (
            min(get_footer_reserve_bytes(len(self.names)), batch_bytes // 4)
            if self._skip_footer is None
            else 0
        )
        for chunk in split_chunks(
            self._stream, batch_bytes, delimiter, self._first_line, footer_line_count, reserve_bytes
        ):
            yield functools.partial(
                self._load_batch, chunk, parser, matcher, numeric_columns.rejects_empty_rows
            )

    def _reject_unit_row(self, numeric_columns: NumericColumns) -> None:
        """Raise `DataError` if a numeric column has a unit row under the header.

        The sniffer defers this error, because excluding the column or declaring the text as an NA
        token resolves it.
        """
        if not (units := self.dialect.units):
            return
        for position, na_tokens in zip(
            numeric_columns.positions, numeric_columns.na_tokens, strict=True
        ):
            text = units.unit_texts.get(position)
            if text and text.lower() not in map(str.lower, na_tokens):
                raise DataError(units.error_message)

    def _validate_assumed_points(self, numeric_columns: NumericColumns) -> None:
        """Raise `DataError` if a decimal comma here makes the first file's `1.234` ambiguous."""
        template = self._template
        if not template or not template.assumed_point_names or template.dialect.delimiter == COMMA:
            return
        for position in numeric_columns.positions:
            name = self.names[position]
            if name in template.assumed_point_names and self.get_decimal_separator(position) == ",":
                raise DataError(
                    f"{self.label}, column {quote_text(name)} has a decimal comma, so values such "
                    f"as 1.234 in {template.label} are ambiguous. Pass --decimal-mark , if their "
                    "points group thousands. Otherwise convert the files to one decimal separator."
                )

    def _load_batch(
        self,
        chunk: Chunk,
        parser: NumberParser,
        matcher: structure.HeaderMatcher,
        rejects_empty_rows: bool,
    ) -> CsvBatch:
        field_index = build_field_index(
            chunk.data, chunk.structural_index, chunk.stop, *self.dialect.row_shape
        )
        width, is_first_batch = len(self.names), chunk.first_line == self._first_line
        batch = CsvBatch(
            chunk.data,
            chunk.size,
            field_index,
            self.label,
            chunk.first_line,
            parser,
            self.dialect.delimiter,
            width,
            self._skipped_row_count,
        )
        numbers = parser.parse_batch(batch)
        text_rows = structure.find_text_rows(numbers)
        matcher.reject_repeated_header(batch, numbers, text_rows)
        # Check totals first, because the flag that the other errors suggest would disable this
        # check.
        if self._skip_footer is None and batch.row_count:
            context = BatchContext(is_first_batch, chunk.is_last, self._template is not None)
            reject_subtotals(batch, numbers, width, context)
        if chunk.is_last and text_rows:
            start = structure.find_footer_start(batch, numbers, width)
            if start is not None:
                row_count = self._count_footer_rows(
                    batch, start, batch.get_row_offset(start), is_first_batch
                )
                raise DataError(
                    f"{batch.get_location(start)}: {quote_text(batch.get_text(start, 0))} looks "
                    f"like a note under the table. Pass --skip-footer {row_count} to keep the "
                    "notes unchanged."
                )
        if text_rows:
            structure.reject_second_table(batch, numbers, text_rows)
        if field_index.ragged_row:
            offset, footer_row_count = field_index.ragged_row[0], None
            rows = batch.split_rows_from(offset)
            if chunk.is_last and batch.row_count and not any(map(structure.resembles_data, rows)):
                footer_row_count = self._count_footer_rows(
                    batch, batch.row_count, offset, is_first_batch
                )
            is_first_row = is_first_batch and not batch.row_count
            raise structure.build_ragged_row_error(
                batch, self.dialect, is_first_row, footer_row_count
            )
        if chunk.is_last and self._skip_footer is None:
            reject_total_row(batch, self.names, is_first_batch)
        if rejects_empty_rows and field_index.empty_row_offset >= 0:
            raise DataError(
                f"{batch.get_offset_location(field_index.empty_row_offset)} has only empty cells, "
                "so it may be a blank line or a row to fill. Delete it, or write NA in one cell."
            )
        batch.parsed_numbers = numbers
        return batch

    def _count_footer_rows(
        self, batch: CsvBatch, row: int, offset: int, is_first_batch: bool
    ) -> int:
        """Count the footer rows from `row`, at byte `offset`. Raises for a total above them."""
        if self._skip_footer is None:
            reject_total_row(structure.truncate_rows(batch, row), self.names, is_first_batch)
        return count_footer_rows(batch, offset)


def _has_same_prefix(stream: InputStream, dialect: Dialect) -> bool:
    """Return whether `stream` starts with `dialect.prefix`, and so has the same dialect."""
    is_reusable = bool(dialect.header_spans) and dialect.prefix.endswith(b"\n")
    return is_reusable and stream.peek(len(dialect.prefix)) == dialect.prefix
