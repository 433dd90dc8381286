"""Detects the delimiter: the candidate that splits the file prefix into the most regular table."""

import re
from collections.abc import Callable

from normcli.errors import DataError
from normcli.formats.csv.rows import NUMBER, TEXT, Row, classify_cell
from normcli.formats.csv.sniffer.preamble import has_prose_commas
from normcli.formats.csv.sniffer.row_classification import UNIT, are_numbered_rows
from normcli.formats.csv.sniffer.sample import FilePrefix, Sample
from normcli.formats.csv.tokenizer import SPACE, TAB
from normcli.suffixes import SUFFIXED_NUMBER

# The earlier wins a tie, since commas and spaces also occur in numbers.
DELIMITERS = b"\t;|, "
COMMA, SEMICOLON = b",;"
_UNSPACED_COMMA = re.compile(rb",\S")
_OTHER_DELIMITER = re.compile(rb",|\d[;|]|[;|][-+.]?\d")


def detect_delimiter(
    prefix: FilePrefix, get_sample: Callable[[int], Sample], has_decimal_comma: bool, label: str
) -> Sample:
    """Return the sample of the best delimiter. `get_sample` splits `prefix` at a delimiter."""
    samples = {d: get_sample(d) for d in DELIMITERS if prefix.text.find(d, prefix.start) >= 0}
    if TAB in samples and not samples[TAB].has_uniform_width:
        samples[SPACE] = get_sample(SPACE)  # the space delimiter also matches tabs
    if SPACE in samples and not _is_space_delimited(samples[SPACE], samples.get(TAB)):
        del samples[SPACE]
    if COMMA in samples and any(_has_decimal_commas(s, samples[COMMA]) for s in samples.values()):
        del samples[COMMA]
    candidates = [sample for sample in samples.values() if sample.width > 1]
    best = max(candidates, key=_score_sample, default=None)
    if best and not _splits_single_numbers(best, has_decimal_comma, label):
        return best
    if not best:
        # Keep a delimiter that occurs in the header, so that short rows are reported as ragged.
        for sample in samples.values():
            header = _guess_header(sample)
            if sample.delimiter != SPACE and header and header.width > 1:
                return sample
    # A single column: choose a delimiter that does not split its numbers.
    has_commas = COMMA in samples and any(
        row.width > 1 and classify_cell(samples[COMMA].get_line(row).strip()) == NUMBER
        for row in samples[COMMA].content_rows
    )
    return get_sample(SEMICOLON if has_decimal_comma or has_commas else COMMA)


def _score_sample(sample: Sample) -> tuple[bool, bool, float, int]:
    header = _guess_header(sample)
    return (
        sample.has_uniform_width,
        header is not None and header.width == sample.width and not _is_split_inside_quotes(header),
        _compute_width_consistency(sample),
        sum(
            len(cell) for row in sample.content_rows[-8:] for cell in row.get_cells_of_type(NUMBER)
        ),
    )


def _has_decimal_commas(sample: Sample, comma_sample: Sample) -> bool:
    """Return whether the commas in `sample` are decimal separators.

    Such a table also splits uniformly at commas, if each preamble line has as many.
    """
    if (
        sample.delimiter in (COMMA, SPACE)
        or sample.width == 1
        or _compute_width_consistency(sample) <= 0.5
    ):
        return False
    numbers, texts = (
        [cell for row in sample.tail_rows for cell in row.get_cells_of_type(cell_type)]
        for cell_type in (NUMBER, TEXT)
    )
    if not any(COMMA in cell for cell in numbers) or any(map(_UNSPACED_COMMA.search, texts)):
        return False
    header = _guess_header(sample)
    if header and header.width == sample.width:
        return True
    return has_prose_commas(comma_sample, comma_sample.content_rows[0], sample.tail_rows[-1])


def _is_split_inside_quotes(row: Row) -> bool:
    """Detect a split such as that of the space-delimited header `x "mass, dry"` at its comma."""
    return any(b' "' in cell and cell.count(b'"') % 2 for cell in row.cells)


def _compute_width_consistency(sample: Sample) -> float:
    """Return the fraction of the second half of the rows that have `sample.width`."""
    tail_rows = sample.content_rows[len(sample.content_rows) // 2 :]
    return sum(row.width == sample.width for row in tail_rows) / len(tail_rows)


def _guess_header(sample: Sample) -> Row | None:
    """Return the text row before the first full-width row with no text in numeric columns."""
    previous_row: Row | None = None
    for row in sample.content_rows:
        cell_types = sample.get_numeric_column_types(row)
        if row.width == sample.width and NUMBER in cell_types and TEXT not in cell_types:
            return previous_row
        previous_row = row if cell_types.count(TEXT) > cell_types.count(NUMBER) else None
    return None


def _is_space_delimited(space_sample: Sample, tab_sample: Sample | None) -> bool:
    """Return whether spaces separate columns, rather than words within cells."""
    if not space_sample.numeric_positions:
        return False
    lines = (
        space_sample.get_line(row).strip().decode(errors="replace")
        for row in space_sample.content_rows[1:]
    )
    if space_sample.content_rows[0].width == 1 and all(map(SUFFIXED_NUMBER.fullmatch, lines)):
        return False  # one column of values such as `1.75 km`
    if tab_sample and tab_sample.width > 1 and tab_sample.numeric_positions:
        # The space delimiter also matches tabs, which is correct only if tabs are repeated for
        # alignment.
        are_tabs_uneven = len({row.width for row in tab_sample.content_rows} - {1}) > 1
        return are_tabs_uneven and space_sample.has_uniform_width
    rows = space_sample.tail_rows[-8:]
    return 2 * sum(_has_other_delimiter(space_sample.get_line(row)) for row in rows) < len(rows)


def _has_other_delimiter(line: bytes) -> bool:
    unquoted = b" ".join(line[:4096].split(b'"')[::2])
    return any(
        classify_cell(word) == TEXT and _OTHER_DELIMITER.search(word) for word in unquoted.split()
    )


def _is_name_with_unit(sample: Sample, row: Row) -> bool:
    """Return whether `row` is one name such as `Weight, kg`, split at its comma."""
    if sample.delimiter != COMMA or row.width != 2 or len(row.cells[0]) < 3:
        return False
    is_unit = UNIT.fullmatch(row.cells[1]) and not UNIT.fullmatch(row.cells[0])
    return bool(is_unit) and has_prose_commas(sample, row, sample.content_rows[-1])


def _splits_single_numbers(sample: Sample, has_decimal_comma: bool, label: str) -> bool:
    """Return whether each line is a single number, such as `1,5` or `1 234`."""
    if sample.delimiter not in (COMMA, SPACE):
        return False
    lines = [sample.get_line(row).strip() for row in sample.content_rows]
    cell_types = "".join(map(classify_cell, lines))
    first_number_row = cell_types.find(NUMBER)
    if first_number_row < 0 or cell_types.count(NUMBER) <= 2 * cell_types.count(
        TEXT, first_number_row
    ):
        return False
    if first_number_row == 0:  # there is no header
        if TEXT in cell_types:
            return False
        return has_decimal_comma if sample.delimiter == COMMA else not sample.has_uniform_width
    header = sample.content_rows[first_number_row - 1]
    if header.width > 1 and not _is_name_with_unit(sample, header):
        return False
    if has_decimal_comma or (
        header.width == 1 and not are_numbered_rows(sample.content_rows[first_number_row:])
    ):
        return True
    if sample.delimiter == SPACE:  # as R writes one column
        return False
    raise DataError(
        f"{label} may hold one column with decimal commas, or two columns. Pass "
        "--decimal-mark , for the first or --delimiter , for the second."
    )
