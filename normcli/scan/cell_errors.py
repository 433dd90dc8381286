"""Messages about a cell that cannot be normalized, for fitting and transforming alike."""

import math
import re
from collections.abc import Sequence

import numpy as np

from normcli.array_types import IntMatrix, Matrix
from normcli.errors import DataError
from normcli.formats import parse_stats as ps
from normcli.messages import shell_quote
from normcli.methods.base import Method
from normcli.scan.scan_batch import Cell, ScanBatch
from normcli.stats.no_data import format_code
from normcli.text_measurements import suggest_remedy


def describe_invalid_value(cell: Cell, value: float, method: Method) -> str:
    """For a `value` that is infinite or outside the domain of `method`."""
    na_remedy = f"--na {shell_quote(cell.text)} to treat it as missing"
    if math.isinf(value):
        return f"{cell} is infinite. Pass {na_remedy}, or {_suggest_exclusion(cell)}."
    return (
        f"{cell} is outside the domain of {method.name}, which needs values above "
        f"{method.exclusive_lower_bound:g}. Fit with -m {shell_quote(cell.name + '=yeojohnson')}, "
        f"or pass {na_remedy}."
    )


def describe_no_data_code(cell: Cell, value: float) -> str:
    assignment = shell_quote(f"{cell.name}={format_code(value)}")
    return (
        f"{cell} looks like a no-data code, given the fitted range. Pass --na {assignment} to "
        f"treat it as missing, or --not-na {assignment} if it is data."
    )


def describe_non_numeric(cell: Cell, texts: Sequence[str], has_decimals: bool) -> str:
    """`texts` are distinct non-numeric cells of the column, starting with that of `cell`."""
    return f"{cell} is not a number. {suggest_remedy(cell.name, texts, has_decimals)}"


def describe_format_mismatch(batch: ScanBatch, column: int, position: int) -> str:
    """For the first number in row `column` of `batch.values` with another separator or sign."""
    counts = batch.parse_stats[column]
    cell = batch.get_cell(int(counts[ps.FIRST_MISMATCH_ROW]), position)
    exclusion = _suggest_exclusion(cell)
    if counts[ps.FLAGS] & ps.WRONG_SIGN:
        return (
            f"{cell} differs from the start of its column in its currency or percent sign. "
            f"Use one sign throughout, or pass {exclusion}."
        )
    if not (number := re.fullmatch(r"\D*([1-9]\d{0,2})([.,])(\d{3})\D*", cell.text)):
        separator = "," if cell.text.rfind(",") > cell.text.rfind(".") else "."
        return (
            f"{cell} depends on the decimal mark, and contradicts the one that was given or "
            f"detected at the start of the file. Pass --decimal-mark {separator} if that is right "
            f"for every cell, or {exclusion}."
        )
    # A comma groups thousands where it is also the delimiter, and a point among semicolons.
    delimiter = batch.file.schema.delimiter
    uses_point = delimiter == "," if number[2] == "," else delimiter != ";"
    likely, unlikely = (
        f"--decimal-mark {separator} to read it as "
        f"{number[1]}{'.' * (separator == number[2])}{number[3]}"
        for separator in (".," if uses_point else ",.")
    )
    return (
        f"{cell} depends on the decimal mark, which the start of the file leaves ambiguous. Pass "
        f"{likely}, {unlikely}, or {exclusion}."
    )


def _suggest_exclusion(cell: Cell) -> str:
    return f"-x {shell_quote(cell.name)} to exclude the column"


def require_numbers(batch: ScanBatch, positions: Sequence[int]) -> None:
    """Raise for the first cell that is neither a number nor missing.

    `positions` are those of the first rows of `batch.values`; any further rows are not checked.
    """
    stats = batch.parse_stats[: len(positions)]
    if not np.count_nonzero(stats[:, ps.NON_NUMERIC_COUNT : ps.FORMAT_MISMATCH_COUNT + 1]):
        return
    row, column, is_non_numeric = min(
        (int(stats[column, first_row]), column, count == ps.NON_NUMERIC_COUNT)
        for count, first_row in (
            (ps.NON_NUMERIC_COUNT, ps.FIRST_NON_NUMERIC_ROW),
            (ps.FORMAT_MISMATCH_COUNT, ps.FIRST_MISMATCH_ROW),
        )
        for column in np.flatnonzero(stats[:, count]).tolist()
    )
    if is_non_numeric:
        cell = batch.get_cell(row, positions[column])
        raise DataError(describe_non_numeric(cell, [cell.text], has_decimals=False))
    raise DataError(describe_format_mismatch(batch, column, positions[column]))


def find_symbol_mismatches(
    parse_stats: IntMatrix, values: Matrix, fitted_signs: Sequence[str | None]
) -> dict[int, int]:
    """Return the first row of each column whose currency or percent sign is not the fitted one."""
    return {
        column: int(np.argmax(~np.isnan(values[column])))
        for column in np.flatnonzero(parse_stats[:, ps.SIGN]).tolist()
        if fitted_signs[column] not in (None, ps.get_sign(parse_stats[column]))
    }
