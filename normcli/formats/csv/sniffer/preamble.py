"""Distinguishes a title from a header when the row's width is consistent with both."""

import re

from normcli.formats.csv.rows import EMPTY, NUMBER, TEXT, Row
from normcli.formats.csv.sniffer import row_classification
from normcli.formats.csv.sniffer.sample import Sample
from normcli.formats.csv.tokenizer import SPACE

_PHRASE = re.compile(r"[^\s\"]+(?: [^\s\"]+)+")  # columns have wider gaps, or quotes
_LABELLED = re.compile(rb"[^:]+:(?!\w)")  # as in `Source: Census`
_NAME = re.compile(r"[^\W\d](?:[\w.-]*\w)?")


def is_counts_line(sample: Sample) -> bool:
    """Return whether the first row is like scikit-learn's `150,4,setosa,versicolor,virginica`."""
    row, *later_rows = sample.rows
    if not re.fullmatch(f"{NUMBER}{{2}}{TEXT}{{2,}}", row.cell_types) or not row.cells[0].isdigit():
        return False
    are_classes = len(sample.get_numeric_column_texts(row)) >= 2 or row.width != sample.width
    do_counts_match = int(row.cells[0]) >= len(later_rows) and row.cells[1] == b"%d" % (
        sample.width - 1
    )
    return (
        are_classes
        and do_counts_match
        and bool(later_rows)
        and row_classification.is_data(sample, later_rows[0])
    )


def has_prose_commas(sample: Sample, row: Row, data_row: Row) -> bool:
    """Return whether a space follows every comma in `row`, and none in `data_row`."""
    line = sample.get_line(row)
    return line.count(b", ") == line.count(b",") > 0 and b", " not in sample.get_line(data_row)


def is_padded_title(row: Row, data_row: Row) -> bool:
    """Return whether `row` is at most half as filled as `data_row`, and not pandas' `,x` header."""
    return 2 * row.filled_count <= data_row.filled_count and row.cell_types != EMPTY + TEXT


def is_too_long_for_name(row: Row) -> bool:
    return len(row.cells[0].split()) > 2


def has_title_wording(sample: Sample, row: Row, data_row: Row) -> bool:
    if row.is_comment or _LABELLED.match(row.cells[0]) or has_prose_commas(sample, row, data_row):
        return True
    if sample.width == 1:
        return is_too_long_for_name(row)
    return sample.delimiter == SPACE and _is_sentence(_split_phrase(sample, row))


def may_be_short_title(sample: Sample, index: int) -> bool:
    """Return whether row `index`, which is one field short like R's header, may be a title."""
    row, first_row, *later_rows = sample.rows[index:]
    line, first_line = sample.get_line(row), sample.get_line(first_row)
    is_column_aligned = len(line) == len(first_line) or b"  " in line.strip()
    if (line.startswith(b" ") and is_column_aligned) or line[:1] == first_line[:1] == b'"':
        return False
    data_rows = [
        data_row for data_row in (first_row, *later_rows) if data_row.width == sample.width
    ]
    is_separated = first_row.follows_blank_line and not any(
        data_row.follows_blank_line for data_row in later_rows[:1]
    )
    if is_separated or not _have_row_labels(data_rows) or has_prose_commas(sample, row, first_row):
        return True
    words = _split_phrase(sample, row) if sample.delimiter == SPACE or row.width == 1 else []
    if not words or row_classification.are_numbered_rows(data_rows):  # as R labels rows by default
        return _is_sentence(words)
    return words[0][0].isupper() or first_row.cell_types[0] == NUMBER


def _have_row_labels(rows: list[Row]) -> bool:
    """Return whether the first cells could be R's row labels: unique, and integers if numeric."""
    are_integers = all(row.cells[0].isdigit() for row in rows if row.cell_types[0] == NUMBER)
    return are_integers and len({row.cells[0] for row in rows}) == len(rows)


def _split_phrase(sample: Sample, row: Row) -> list[str]:
    """Return the words of `row`, or [] if it is no phrase or mostly identifiers such as `V1`."""
    line = sample.get_line(row).strip(b' \t"').decode("utf-8", "ignore")
    words = line.split() if _PHRASE.fullmatch(line) else []
    return words if 2 * sum(map(_is_identifier, words)) <= len(words) else []


def _is_identifier(word: str) -> bool:
    is_natural_word = word.isalpha() and (word[1:].islower() or word.isupper()) and len(word) > 1
    return not is_natural_word and _NAME.fullmatch(word) is not None


def _is_sentence(words: list[str]) -> bool:
    """Match `Weekly readings` and `Table 3`, but not `Height Weight` or `height weight`."""
    if not words or not words[0][0].isupper():
        return False
    has_lowercase_words = words[0].istitle() and any(
        w.islower() and not _is_identifier(w) for w in words
    )
    return has_lowercase_words or not all(map(_NAME.fullmatch, words))
