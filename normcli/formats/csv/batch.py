"""A batch of complete CSV rows, and the parser for its numeric columns."""

import copy
import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from normcli.array_types import Bytes, IntMatrix, Ints, Mask
from normcli.formats import parse_stats as stats
from normcli.formats.base import (
    ListColumn,
    NumericBatch,
    NumericColumns,
    StringColumn,
    StringEncoding,
)
from normcli.formats.csv.numbers.fast_parser import WORK_SIZE, parse_floats_fast
from normcli.formats.csv.numbers.localized_parser import SEPARATOR, SIGN, parse_localized_numbers
from normcli.formats.csv.numbers.suffixes import apply_factors, strip_suffixes
from normcli.formats.csv.numbers.token_table import TokenTable, get_token_table
from normcli.formats.csv.rows import Row, split_rows
from normcli.formats.csv.tokenizer import (
    FieldIndex,
    build_structural_index,
    count_lines,
    unquote_field,
)
from normcli.jit.intrinsics import copy_to_padded_buffer


class NumberParser:
    """Parses the same numeric columns from successive batches."""

    def __init__(
        self, numeric_columns: NumericColumns, number_formats: IntMatrix, is_text_only: Mask
    ) -> None:
        """`number_formats` and `is_text_only` have an entry for every column of the file.

        `is_text_only` is a hint that affects only the speed.
        """
        self._positions = np.array(numeric_columns.positions, np.int64)
        self._number_formats = number_formats.take(self._positions, axis=0)
        self._na_tokens, self._suffixes = numeric_columns.na_tokens, numeric_columns.suffixes
        self._is_text_only = is_text_only[self._positions]  # updated after each batch

    @functools.cached_property
    def _token_table(self) -> TokenTable:
        return get_token_table(tuple(map(tuple, self._na_tokens)))

    def select_columns(self, columns: Sequence[int]) -> NumberParser:
        """Return a parser for some of the numeric columns, by index."""
        parser = copy.copy(self)
        parser._positions = self._positions[columns]
        parser._number_formats = self._number_formats[columns]
        parser._is_text_only = self._is_text_only[columns]
        parser._na_tokens = [self._na_tokens[column] for column in columns]
        parser._suffixes = self._suffixes and [self._suffixes[column] for column in columns]
        vars(parser).pop("_token_table", None)
        return parser

    def parse_batch(self, batch: CsvBatch) -> NumericBatch:
        if not self._suffixes:
            return self._parse_fields(batch)
        data, factors = strip_suffixes(
            batch.data, batch.field_index, self._positions.tolist(), self._suffixes
        )
        numbers = self._parse_fields(replace(batch, data=data))
        apply_factors(numbers.values, factors)
        return numbers

    def _parse_fields(self, batch: CsvBatch) -> NumericBatch:
        field_args = (
            batch.data,
            batch.field_index.field_offsets,
            batch.field_index.row_starts,
            self._positions,
        )
        values = np.empty((len(self._positions), batch.row_count))
        parse_stats = stats.create_empty(len(self._positions))
        # A separator of 0 skips the fast parser, which would be wrong for a column with a currency
        # or percent sign, and wasted on text.
        separators, signs = self._number_formats[:, SEPARATOR].copy(), self._number_formats[:, SIGN]
        if np.count_nonzero(signs) or np.count_nonzero(self._is_text_only):
            separators[(signs > 0) | self._is_text_only] = 0
        parse_floats_fast(
            *field_args, separators, np.empty(WORK_SIZE, np.int64), values, parse_stats
        )
        if not np.count_nonzero(parse_stats[:, stats.FLAGS] & stats.UNPARSED):
            return NumericBatch(values, parse_stats)
        self._token_table.classify_fields(*field_args, values, parse_stats)
        if np.count_nonzero(parse_stats[:, stats.FLAGS] & stats.NEEDS_LOCALIZED_PARSE):
            parse_localized_numbers(*field_args, self._number_formats, values, parse_stats)
            for column in np.flatnonzero(parse_stats[:, stats.FLAGS] & stats.NEEDS_EXACT_PARSE):
                for row in np.flatnonzero(np.isinf(values[column])).tolist():
                    cell = batch.get_text(row, self._positions[column])
                    magnitude = _parse_magnitude(cell, chr(self._number_formats[column, SEPARATOR]))
                    values[column, row] = math.copysign(magnitude, values[column, row])
        self._is_text_only = find_text_only_columns(parse_stats)
        return NumericBatch(values, parse_stats)


def find_text_only_columns(parse_stats: IntMatrix) -> Mask:
    return (parse_stats[:, stats.NON_NUMERIC_COUNT] > 0) & (
        parse_stats[:, stats.FLAGS] & stats.DECIMALS == 0
    )


def _parse_magnitude(cell: str, separator: str) -> float:
    """Return the exact magnitude of a cell that a kernel accepted as a number or infinity."""
    cell = re.sub(r"\\x..", "", cell)
    literal = re.sub(rf"[^\deE{separator}+-]", "", cell).replace(separator, ".").lstrip("+-")
    return float(literal or "inf")


@dataclass
class CsvBatch:
    data: Bytes
    size: int
    field_index: FieldIndex
    label: str
    first_line: int
    parser: NumberParser
    delimiter: int = 0
    field_count: int = 0  # of a row, without any empty field after the last column
    skipped_row_count: int = 0  # the value of --skip-rows
    # Parsed for validation. `read_numbers` returns them only once, because callers overwrite them.
    parsed_numbers: NumericBatch | None = field(default=None, init=False)

    @property
    def row_count(self) -> int:
        return len(self.field_index.row_starts)

    def read_numbers(self) -> NumericBatch:
        numbers, self.parsed_numbers = self.parsed_numbers, None
        return numbers or self.parser.parse_batch(self)

    def get_row_offset(self, row: int) -> int:
        return self.field_index.field_offsets.item(self.field_index.row_starts[row]) + 1

    def split_rows_from(self, offset: int) -> Iterator[Row]:
        """Yield the non-blank rows of any width from `offset`, as --skip-footer counts them."""
        text = self.data[offset : self.size].tobytes()
        index = build_structural_index(copy_to_padded_buffer(text), len(text), self.delimiter)
        return split_rows(text, 0, len(text) + 1, index, self.delimiter, False)

    def compute_parse_stats(self, columns: Sequence[int], rows: Ints) -> IntMatrix:
        row_starts = self.field_index.row_starts[rows]
        subset = replace(self, field_index=replace(self.field_index, row_starts=row_starts))
        return self.parser.select_columns(columns).parse_batch(subset).parse_stats

    def read_lists(self, position: int) -> ListColumn:
        raise TypeError("CSV has no list columns")

    def read_strings(self, position: int) -> StringColumn:
        return StringColumn(self.data, *self.field_index.get_spans(position), StringEncoding.CSV)

    def get_text(self, row: int, position: int) -> str:
        field_offsets = self.field_index.field_offsets
        field = self.field_index.row_starts.item(row) + position
        cell = unquote_field(
            self.data.data[field_offsets.item(field) + 1 : field_offsets.item(field + 1)].tobytes()
        )
        return cell.decode("utf-8", "backslashreplace").strip()

    def get_location(self, row: int) -> str:
        return self.get_offset_location(
            self.field_index.field_offsets[self.field_index.row_starts[row]] + 1
        )

    def get_offset_location(self, offset: int) -> str:
        return f"{self.label} line {self.first_line + count_lines(self.data[:offset].tobytes())}"
