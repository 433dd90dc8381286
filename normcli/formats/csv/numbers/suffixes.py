"""Parses suffixed numbers: replaces each suffix with spaces in a copy, and scales the result."""

from collections.abc import Mapping, Sequence

import numpy as np

from normcli.array_types import Bytes, Floats, Ints, Matrix
from normcli.decimal_conversion import round_to_digits
from normcli.formats.csv.tokenizer import SPACE, FieldIndex, trim_field
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import copy_to_padded_buffer

_ZERO, _NINE = b"09"
_FLOAT64_DIGITS = 15


def strip_suffixes(
    data: Bytes,
    field_index: FieldIndex,
    positions: Sequence[int],
    suffixes: Sequence[Mapping[str, float]],
) -> tuple[Bytes, Matrix]:
    """Return `data` without the suffixes, and each cell's factor with shape (columns, rows)."""
    stripped = copy_to_padded_buffer(data.data)
    factors = np.ones((len(positions), len(field_index.row_starts)))
    for position, factor_by_suffix, cell_factors in zip(positions, suffixes, factors, strict=True):
        for suffix in sorted(factor_by_suffix, key=len, reverse=True):
            text = np.frombuffer(suffix.encode("utf-8", "surrogateescape"), np.uint8)
            factor = factor_by_suffix[suffix]
            _replace_suffix_with_spaces(
                data, *field_index.get_spans(position), text, factor, stripped, cell_factors
            )
    return stripped, factors


def apply_factors(values: Matrix, factors: Matrix) -> None:
    """Multiply in place, so that 66.71 times 1e3 is 66710 rather than the float64 below it."""
    scaled = (factors != 1) & np.isfinite(values) & (values != 0)
    products = values[scaled] * factors[scaled]
    magnitudes = np.floor(np.log10(np.abs(products))).clip(-200, 200).astype(np.int64) + 1
    rows = np.arange(len(products))
    rounded = (
        round_to_digits(products[None], _FLOAT64_DIGITS, magnitudes[None], rows)[0]
        if len(rows)
        else products
    )
    is_rounding_error = np.abs(rounded - products) <= 2 * np.spacing(np.abs(products))
    values[scaled] = np.where(is_rounding_error, rounded, products)


@kernel
def _replace_suffix_with_spaces(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    suffix: Bytes,
    factor: float,
    stripped: Bytes,
    factors: Floats,
) -> int:
    for row in range(len(starts)):
        start, end, _ = trim_field(data, starts[row], ends[row])
        offset = end - len(suffix)
        if offset <= start:
            continue
        previous = data[offset - 1]
        matches = _ZERO <= previous <= _NINE or previous == SPACE or previous > 127
        for index in range(len(suffix)):
            matches &= stripped[offset + index] == suffix[index]
        if matches:
            factors[row] = factor
            for index in range(offset, end):
                stripped[index] = SPACE
    return 0
