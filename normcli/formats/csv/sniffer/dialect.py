"""Detects the delimiter, the header and the row width from the file prefix."""

import functools
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

from normcli.column_names import deduplicate_names
from normcli.column_types import MAX_COLUMNS
from normcli.errors import DataError
from normcli.formats.csv.chunks import MAX_ROW_BYTES, build_unclosed_quote_error, reject_long_rows
from normcli.formats.csv.rows import NUMBER, Row
from normcli.formats.csv.sniffer.delimiter import detect_delimiter
from normcli.formats.csv.sniffer.header import find_table_start
from normcli.formats.csv.sniffer.row_classification import (
    UNIT,
    find_likely_header,
    find_unit_rows,
    starts_as_number,
)
from normcli.formats.csv.sniffer.sample import FilePrefix, Sample
from normcli.formats.csv.tokenizer import SPACE, build_structural_index, count_lines, unquote_field
from normcli.formats.reading import Reading, SnifferHints
from normcli.jit.intrinsics import copy_to_padded_buffer
from normcli.messages import pluralize, quote_text, shell_quote
from normcli.storage.input_stream import InputStream

BOM = b"\xef\xbb\xbf"
# (bytes, rows) of successively larger samples, which are tried until one contains a table.
_SAMPLE_LIMITS = (
    (1 << 15, 100),
    (1 << 20, 2000),
    (1 << 23, 2000),
    (MAX_ROW_BYTES + (1 << 20), 2000),
    (2 * MAX_ROW_BYTES + (1 << 20), 2000),
)
_SEP_DIRECTIVE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n?|\n)', re.I)
_REST_OF_LINE = re.compile(rb"[ \t]*(?:\r\n?|\n)?")


class UnitRow(NamedTuple):
    """Text under the header. It is an error only if one of its columns is read as numeric."""

    unit_texts: dict[int, str]  # by position
    error_message: str


@dataclass(frozen=True)
class Dialect:
    delimiter: int
    prefix: bytes  # all bytes before the first data row
    header_spans: list[tuple[int, int]]  # each name's range in `prefix`; empty if no header
    names: list[str]
    field_count: int  # per row: one more than the names if rows end in a delimiter
    units: UnitRow | None = None

    @property
    def row_shape(self) -> tuple[int, int, int, int]:
        """The last arguments of `build_field_index`: (delimiter, width, min_fields, max_fields).

        Trailing whitespace in a space-delimited row adds one field.
        """
        return (
            self.delimiter,
            len(self.names),
            self.field_count,
            self.field_count + (self.delimiter == SPACE),
        )


def sniff_dialect(stream: InputStream, reading: Reading, hints: SnifferHints) -> Dialect:
    sample, label = _read_sample(stream, reading, hints), stream.label
    rows, text = sample.rows, sample.prefix.text

    def get_location(row: Row) -> str:
        return f"{label} line {_get_line_number(text, row.start)}"

    first_row, is_header, ambiguity_message = find_table_start(sample, reading, hints)
    if ambiguity_message:
        raise DataError(f"{get_location(rows[first_row])} {ambiguity_message}")
    if skipped_table := _find_numeric_table(rows[:first_row]):
        raise DataError(
            f"{get_location(skipped_table)} has rows of numbers above what looks like another "
            f"table. Pass --header-line {_get_line_number(text, rows[first_row].start)} to read "
            "the lower one, or split the file."
        )

    # Without a header, --skip-rows also counts the preamble; otherwise it would skip a data row.
    preamble_count = 0 if is_header else first_row + _count_skipped_lines(sample.prefix)
    data_start = first_row + is_header + max(reading.skip_rows - preamble_count, 0)
    width = rows[data_start].width if data_start < len(rows) else sample.width
    data_rows = [row for row in rows[data_start:] if row.width == width]
    has_trailing_delimiter = (
        width > 1 and bool(data_rows) and all(row.has_empty_last_cell for row in data_rows)
    )
    if is_header:
        spans = _get_name_spans(sample, rows[first_row], data_rows, has_trailing_delimiter)
        names = _parse_names(text, spans, sample.delimiter)
    else:
        has_trailing_delimiter &= hints.has_header or len(hints.names) != width
        spans, names = [], [str(number + 1) for number in range(width - has_trailing_delimiter)]
    if len(names) > MAX_COLUMNS:
        raise _build_column_limit_error(label)

    unit_rows = find_unit_rows(sample, data_start) if is_header and not reading.skip_rows else []
    if any(row.cells == rows[first_row].cells for row in unit_rows):
        unit_rows = []  # a repeated header, which the reader reports
    return Dialect(
        sample.delimiter,
        text[
            : _find_next_line(text, rows[:data_start][-1])
            if data_start > first_row
            else rows[first_row].start
        ],
        spans,
        names,
        len(names) + (has_trailing_delimiter and width == len(names) + 1 and width == sample.width),
        _build_unit_row(sample, rows[first_row], unit_rows, names, label) if unit_rows else None,
    )


def _read_sample(stream: InputStream, reading: Reading, hints: SnifferHints) -> Sample:
    has_decimal_comma = (
        reading.decimal_mark or "".join({*hints.decimal_separators.values()})
    ) == ","
    for size, max_rows in _SAMPLE_LIMITS:
        prefix, delimiter = _read_prefix(stream, size, reading)
        get_sample = functools.cache(
            functools.partial(Sample, prefix, max_rows=max_rows, reading=reading)
        )
        sample = (
            get_sample(delimiter)
            if delimiter
            else detect_delimiter(prefix, get_sample, has_decimal_comma, stream.label)
        )
        if sample.width > MAX_COLUMNS + 1:
            raise _build_column_limit_error(stream.label)
        if size > MAX_ROW_BYTES:
            data = copy_to_padded_buffer(prefix.text[prefix.start :])
            index = build_structural_index(data, len(prefix.text) - prefix.start, sample.delimiter)
            line = _get_line_number(prefix.text, prefix.start)
            reject_long_rows(data, len(prefix.text) - prefix.start, index, stream.label, line)
        if _is_sample_sufficient(sample, size, reading):
            break
    if sample.rows:
        return sample
    if sample.open_quote_offset is not None:
        raise build_unclosed_quote_error(
            stream.label, _get_line_number(prefix.text, sample.open_quote_offset)
        )
    if reading.header_line:
        raise DataError(f"{stream.label} has no names on --header-line {reading.header_line}.")
    raise DataError(f"{stream.label} is empty.")


def _read_prefix(stream: InputStream, size: int, reading: Reading) -> tuple[FilePrefix, int | None]:
    """Return up to `size` bytes, and the delimiter if --delimiter or a `sep=` line specifies it."""
    text = stream.peek(size)
    is_entire_file, start = len(text) < size, len(BOM) if text.startswith(BOM) else 0
    delimiter = ord(reading.delimiter) if reading.delimiter else None
    if directive := _SEP_DIRECTIVE.match(text, start):
        start, delimiter = directive.end(), delimiter or ord(directive[1])
    if not reading.header_line:
        return FilePrefix.skip_comments(text, is_entire_file, start, stream.label), delimiter
    if reading.header_line > 1:
        ends = (end.end() for end in re.finditer(rb"\r\n?|\n", text))
        start = next(itertools.islice(ends, min(reading.header_line - 2, size), None), len(text))
    return FilePrefix(text, is_entire_file, start, False), delimiter


def _is_sample_sufficient(sample: Sample, size: int, reading: Reading) -> bool:
    row_count = len(sample.full_width_rows) - reading.skip_rows
    if sample.is_truncated and size == _SAMPLE_LIMITS[0][0]:  # it may be all preamble
        return bool(sample.numeric_positions) and 2 * row_count > len(sample.rows)
    if sample.is_truncated or sample.prefix.is_entire_file or sample.open_quote_offset is not None:
        return True
    if size > _SAMPLE_LIMITS[1][0]:  # these sizes are expensive, so accept a header and a row
        return row_count >= 2
    return bool(sample.numeric_positions) and row_count >= 8 and 2 * sample.rows[-1].end > size


def _count_skipped_lines(prefix: FilePrefix) -> int:
    """Count the non-blank lines before `prefix.start`, which the sample omits."""
    return sum(
        bool(line.strip()) for line in prefix.text[: prefix.start].removeprefix(BOM).splitlines()
    )


def _find_numeric_table(preamble_rows: list[Row]) -> Row | None:
    """Return the first of several numeric rows, which must not be skipped as a preamble."""
    for _, similar_rows in itertools.groupby(
        preamble_rows, lambda row: (row.width, row.cell_types)
    ):
        first, *others = similar_rows
        if len(others) >= 2 and first.cell_types.count(NUMBER) >= 2:
            return first
    return None


def _get_name_spans(
    sample: Sample, header: Row, data_rows: list[Row], has_trailing_delimiter: bool
) -> list[tuple[int, int]]:
    spans, width = header.spans, data_rows[0].width if data_rows else header.width
    if sample.delimiter == SPACE and header.cells[0] == b"#" and header.width == width + 1:
        return spans[1:]  # as NumPy writes it
    if header.width == width - 1 == sample.width - 1 and not has_trailing_delimiter:
        return [(header.start, header.start), *spans]  # R's row labels have no name
    # Several empty names are spreadsheet columns, which may have values in later rows.
    is_padded = header.width == width > 2 and header.cells[width - 2 :] == [b"", b""]
    ends_in_delimiter = has_trailing_delimiter or not data_rows or header.width > width
    if header.width > 1 and header.has_empty_last_cell and ends_in_delimiter and not is_padded:
        return spans[:-1]
    return spans


def _parse_names(text: bytes, spans: list[tuple[int, int]], delimiter: int) -> list[str]:
    cells = (
        text[start:end].strip() if delimiter == SPACE else text[start:end] for start, end in spans
    )
    return deduplicate_names(_decode_cell(unquote_field(cell)) for cell in cells)


def _build_unit_row(
    sample: Sample, header: Row, rows: list[Row], names: list[str], label: str
) -> UnitRow | None:
    texts = sample.get_numeric_column_texts(rows[0])
    unit_texts = {
        position: _decode_cell(unit_text)
        for position, unit_text in texts.items()
        if position < len(names)
    }
    if not unit_texts:
        return None
    position, unit_text = min(unit_texts.items())
    first_line, last_line = (
        _get_line_number(sample.prefix.text, row.start) for row in (rows[0], rows[-1])
    )
    skip_remedy = f"--skip-rows {len(rows)} for {pluralize(len(rows), 'row')} of units"
    if index := find_likely_header([header, *rows]):
        flags = f"--header-line {_get_line_number(sample.prefix.text, rows[index - 1].start)}"
        flags += f" --skip-rows {len(rows) - index}" if index < len(rows) else ""
        row_remedy = f"{flags} if that line holds the names, or {skip_remedy}"
    else:
        row_remedy = f"{skip_remedy}, or --header-line {last_line} if that line holds the names"
    options = [
        f"--na {shell_quote(unit_text)} to treat it as missing",
        f"-x {shell_quote(names[position])} to exclude the column",
    ]
    cell_remedy = ", or ".join(options[::-1] if starts_as_number(texts[position]) else options)
    is_isolated_cell = len(unit_texts) == 1 and rows[0].filled_count >= min(rows[0].width, 2)
    is_isolated_cell &= not index and not UNIT.fullmatch(texts[position])
    is_isolated_cell &= not rows[0].follows_blank_line
    first_remedy, second_remedy = (
        (cell_remedy, row_remedy) if is_isolated_cell else (row_remedy, cell_remedy)
    )
    location = (
        f"{label} line {first_line}, column {quote_text(names[position])}: {quote_text(unit_text)}"
    )
    return UnitRow(
        unit_texts,
        f"{location} is not a number. Pass {first_remedy}. Otherwise pass {second_remedy}.",
    )


def _decode_cell(cell: bytes) -> str:
    return cell.decode("utf-8", "backslashreplace")


def _get_line_number(text: bytes, offset: int) -> int:
    return count_lines(text[:offset]) + 1


def _find_next_line(text: bytes, row: Row) -> int:
    rest = _REST_OF_LINE.match(text, row.end)
    assert rest
    return rest.end()


def _build_column_limit_error(label: str) -> DataError:
    return DataError(f"{label} has more than {MAX_COLUMNS:,} columns, which is the limit.")
