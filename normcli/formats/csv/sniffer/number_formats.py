"""Detects each column's decimal separator and currency or percent sign from the file prefix."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from normcli.array_types import IntMatrix, Ints, Mask
from normcli.formats import parse_stats as stats
from normcli.formats.base import NumericBatch, NumericColumns
from normcli.formats.csv.batch import CsvBatch, NumberParser
from normcli.formats.csv.numbers.localized_parser import (
    ANY_SIGN,
    COMMA,
    IS_RESOLVED,
    POINT,
    SEPARATOR,
    SIGN,
)
from normcli.formats.csv.sniffer.dialect import Dialect
from normcli.formats.csv.sniffer.prefilter import (
    has_grouped_points,
    has_localized_number,
    lacks_localized_bytes,
)
from normcli.formats.csv.tokenizer import build_field_index, build_structural_index
from normcli.formats.reading import SnifferHints
from normcli.jit.intrinsics import copy_to_padded_buffer
from normcli.storage.input_stream import InputStream

# Prefix sizes in bytes. The first suffices if it resolves every column, and the others if they
# contain any non-empty cell.
_SAMPLE_SIZES = (1 << 15, 1 << 20, 1 << 23)
_SEMICOLON = ord(";")
_POINT_DECIMAL = re.compile(rb"(?<![^\s,;|\"])-?\d++\.(?!\d{3}\b)\d++(?=[\s,;|\"])")
_POINT_SEARCH_BYTES = 2048
_MAX_TEXTS_TESTED = 50
_NUMBER_LIST = re.compile(r"\d[.,] ?\d")


class NumberFormats(NamedTuple):
    columns: IntMatrix  # a row of (SEPARATOR, IS_RESOLVED, SIGN) per column
    sample_bytes: int  # how many leading bytes of a later file could contradict these formats

    @property
    def are_default(self) -> bool:
        """Whether every column has a decimal point and no currency or percent sign."""
        return bool((self.columns[:, SEPARATOR] == POINT).all() and not self.columns[:, SIGN].any())


def detect_number_formats(
    stream: InputStream,
    dialect: Dialect,
    decimal_mark: str | None,
    hints: SnifferHints,
    default_formats: NumberFormats | None,
    is_text_only: Mask,
    comma_names: Set[str],
) -> tuple[NumberFormats, IntMatrix]:
    """Return the number formats and the parse statistics of the sampled rows.

    `stream` must be at the first data row. The `default_formats` of an earlier file are reused
    unless this file's prefix contradicts them. `comma_names` are the columns that have a decimal
    comma in that file.
    """
    width = len(dialect.names)
    if default_formats and matches_number_formats(
        stream.peek(default_formats.sample_bytes), dialect.delimiter, default_formats
    ):
        return default_formats, stats.create_empty(width)
    permissive_formats = np.full(
        (width, 3), [ord(decimal_mark or "."), decimal_mark is not None, ANY_SIGN]
    )
    suffixes = [dict.fromkeys(hints.suffixes, 1.0)] * width if hints.suffixes else []
    parser = NumberParser(
        NumericColumns(range(width), [()] * width, suffixes), permissive_formats, is_text_only
    )
    for size in _SAMPLE_SIZES:
        prefix = stream.peek(size)
        data, is_entire_file = copy_to_padded_buffer(prefix), len(prefix) < size
        index = build_structural_index(data, len(prefix), dialect.delimiter)
        field_index = build_field_index(
            data, index, len(prefix) + is_entire_file, *dialect.row_shape
        )
        batch = CsvBatch(data, len(prefix), field_index, stream.label, 1, parser)
        trial = parser.parse_batch(batch)
        has_cells = ~np.isnan(trial.values).all(axis=1) | trial.parse_stats[:, 1:].any(axis=1)
        number_formats = _infer_number_formats(
            batch, trial, dialect.names, dialect.delimiter, decimal_mark, hints, comma_names
        )
        is_sufficient = (
            (has_cells & number_formats[:, IS_RESOLVED]).all()
            if size == _SAMPLE_SIZES[0]
            else has_cells.any()
        )
        if is_sufficient or is_entire_file:
            break
    is_conclusive = is_sufficient and size == _SAMPLE_SIZES[0]
    sample_bytes = _SAMPLE_SIZES[0] if is_conclusive else _SAMPLE_SIZES[1]
    return NumberFormats(number_formats, sample_bytes), trial.parse_stats


def matches_number_formats(prefix: bytes, delimiter: int, default_formats: NumberFormats) -> bool:
    """Return whether `prefix` contains nothing that contradicts `default_formats`."""
    has_point = b"." in prefix
    # Require an unambiguous decimal point if 1.234 may be a thousand, or if 1,234 may occur after
    # `prefix`.
    needs_decimal_point = (has_point and delimiter == _SEMICOLON) or len(prefix) == _SAMPLE_SIZES[0]
    if needs_decimal_point and not _POINT_DECIMAL.search(prefix, 0, _POINT_SEARCH_BYTES):
        return False
    if lacks_localized_bytes(prefix, delimiter) and not (
        has_point and has_grouped_points(prefix, delimiter)
    ):
        return True
    if has_point and not default_formats.columns[:, IS_RESOLVED].all():
        return False
    return not has_localized_number(prefix, delimiter)


def _infer_number_formats(
    batch: CsvBatch,
    trial: NumericBatch,
    names: Sequence[str],
    delimiter: int,
    decimal_mark: str | None,
    hints: SnifferHints,
    comma_names: Set[str],
) -> IntMatrix:
    """Return a row of (SEPARATOR, IS_RESOLVED, SIGN) per column."""
    parse_stats = trial.parse_stats
    parsed_counts = np.count_nonzero(~np.isnan(trial.values), axis=1)
    number_counts = parsed_counts + parse_stats[:, stats.FORMAT_MISMATCH_COUNT]
    signs = np.where(
        2 * parse_stats[:, stats.SIGNED_COUNT] > number_counts, parse_stats[:, stats.SIGN], 0
    )
    if decimal_mark:
        return np.column_stack([np.full_like(signs, ord(decimal_mark)), np.ones_like(signs), signs])

    def infer_from_flag(flag: int, if_point: int, if_comma: int) -> Ints:
        """Return the decimal separator that `flag` implies for each numeric column, or 0."""
        flags = np.where(
            number_counts >= parse_stats[:, stats.NON_NUMERIC_COUNT], parse_stats[:, stats.FLAGS], 0
        )
        has_point_flag, has_comma_flag = flags & flag != 0, flags & flag << 1 != 0
        # If both occur, the majority wins, and the other cells raise an error later.
        has_comma_flag &= ~has_point_flag | (
            parse_stats[:, stats.FORMAT_MISMATCH_COUNT] > parsed_counts
        )
        return np.where(has_comma_flag, if_comma, np.where(has_point_flag, if_point, 0))

    def broadcast_consensus(separators: Ints) -> Ints:
        distinct = set(separators.tolist()) - {0}
        return np.full_like(separators, distinct.pop() if len(distinct) == 1 else 0)

    by_decimals = infer_from_flag(stats.DECIMAL_SEPARATOR, POINT, COMMA)
    by_ambiguous = infer_from_flag(stats.AMBIGUOUS_SEPARATOR, POINT, COMMA)
    by_thousands = infer_from_flag(stats.THOUSANDS_SEPARATOR, COMMA, POINT)
    is_numeric, is_certain = _classify_columns(
        batch, np.where(by_decimals, by_decimals, by_thousands), trial
    )
    separators = (
        by_decimals if not hints.is_normalized else np.where(by_decimals, by_decimals, by_ambiguous)
    )
    has_direct_separator = separators != 0
    by_other_columns = [
        broadcast_consensus(by_decimals * is_numeric),
        broadcast_consensus(by_ambiguous * is_numeric * hints.is_normalized),
    ]
    for lower_priority in (
        *by_other_columns,
        by_thousands,
        broadcast_consensus(by_thousands * is_numeric),
    ):
        separators = np.where(separators, separators, lower_priority)
    is_resolved = separators != 0

    # Cells such as 38,40 may be pairs of ids. Alone they do not turn 1.250 into 1250.
    has_comma = is_numeric & (by_decimals == COMMA)
    is_corroborated = (has_comma & is_certain).any() or (has_comma.sum() > 1 and delimiter != COMMA)
    if has_comma.any() and not is_corroborated:
        is_uncertain = (
            ~has_direct_separator
            & (separators == COMMA)
            & (by_thousands == 0)
            & (by_ambiguous != COMMA)
        )
        if delimiter == _SEMICOLON:  # where 950 beside 1.250 indicates grouping
            is_uncertain &= (by_ambiguous == POINT) & (parse_stats[:, stats.FLAGS] & 1 == 0)
        is_resolved &= ~is_uncertain

    # An unresolved column raises an error at any cell that has the other separator. So the fallback
    # is a comma for 1.234 where that may be a thousand, and a point for 1,234.
    recorded = np.array([ord(hints.decimal_separators.get(name, "\0")) for name in names], np.int64)
    recorded = np.where(recorded, recorded, broadcast_consensus(recorded))
    expects_comma = (recorded == COMMA) & (delimiter != COMMA)
    had_comma = np.array([name in comma_names for name in names], bool) & (delimiter != COMMA)
    is_comma = np.select(
        [by_ambiguous == POINT, by_ambiguous == COMMA],
        [
            expects_comma | had_comma | (delimiter == _SEMICOLON),
            expects_comma & (delimiter == _SEMICOLON),
        ],
        expects_comma,
    )
    fallback = np.where(is_comma, COMMA, POINT)
    return np.column_stack([np.where(separators, separators, fallback), is_resolved, signs])


def _classify_columns(batch: CsvBatch, separators: Ints, trial: NumericBatch) -> tuple[Mask, Mask]:
    """Return which columns are numeric under `separators`, and which cannot be id pairs.

    A numeric column may have a few text cells, such as missing-value markers, but no lists.
    """
    if (separators == COMMA).any():
        number_formats = np.column_stack(
            [
                np.where(separators, separators, POINT),
                np.ones_like(separators),
                np.full_like(separators, ANY_SIGN),
            ]
        )
        numeric_columns = NumericColumns(range(len(separators)), [()] * len(separators))
        trial = NumberParser(
            numeric_columns, number_formats, np.zeros(len(separators), bool)
        ).parse_batch(batch)
    values, parse_stats = trial
    is_numeric = parse_stats[:, stats.NON_NUMERIC_COUNT] == 0
    for column in np.flatnonzero(~is_numeric & (separators != 0)).tolist():
        rows = np.flatnonzero(np.isnan(values[column]))[:_MAX_TEXTS_TESTED].tolist()
        texts = {
            batch.get_text(row, column)
            for row in [*rows, parse_stats[column, stats.FIRST_NON_NUMERIC_ROW]]
        }
        is_numeric[column] = not any(map(_NUMBER_LIST.search, texts))
    is_decorated = parse_stats[:, stats.FLAGS] & (stats.DECORATED | stats.FLOATING) != 0
    return is_numeric, is_decorated | ((values < 1) & (values != 0)).any(axis=1)
