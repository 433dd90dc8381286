"""Converts between lists of one length and matrix rows, with a row per list position."""

import numpy as np

from normcli.array_types import Floats, Ints, Mask, Matrix
from normcli.formats.base import ListColumn
from normcli.jit.decorators import kernel

U = np.uint64
_TILE_ROWS = 32  # whose items stay in the L1 cache during the transposition


def unpack_lists(column: ListColumn, matrix_rows: Ints, values: Matrix) -> Mask:
    """Copy item i of each list to `values[matrix_rows[i]]`, unless that index is negative.

    Returns a mask of the lists that do not have `len(matrix_rows)` items. They and the null lists
    give NaN.
    """
    is_complete = column.lengths == len(matrix_rows)
    starts = np.where(is_complete, column.offsets[:-1], -1)
    _gather_items(column.values, starts, matrix_rows, values)
    return ~(is_complete | column.is_null)


def pack_lists(
    original: ListColumn, matrix_rows: Ints, values: Matrix, is_emptied: Mask | None
) -> ListColumn:
    """Reverse `unpack_lists`. Items without a matrix row keep their values in `original`.

    `is_emptied`, in the shape of `values`, marks the cells that become null. A null list that has
    been filled is no longer null, and a list that was emptied entirely becomes null.
    """
    length, was_null, is_packed = len(matrix_rows), original.is_null, matrix_rows >= 0
    shape = (len(was_null), length)
    items, item_nulls = original.values, original.is_item_null
    if was_null.any():
        items, item_nulls = np.full(shape, np.nan), np.ones(shape, bool)
        items[~was_null] = original.values.reshape(-1, length)
        item_nulls[~was_null] = original.is_item_null.reshape(-1, length)
    _scatter_items(values, matrix_rows, items.reshape(-1))
    items, item_nulls, is_null = items.reshape(shape), item_nulls.reshape(shape), was_null
    if item_nulls.any():
        item_nulls = item_nulls & np.isnan(items)
        is_null = was_null & item_nulls.all(axis=1)
    if is_emptied is not None:
        emptied = is_emptied[matrix_rows].T & is_packed
        item_nulls, is_null = item_nulls | emptied, is_null | emptied.all(axis=1)
    if is_null.any():
        items, item_nulls = items[~is_null], item_nulls[~is_null]
    offsets = np.append(0, np.cumsum(~is_null) * length)
    return ListColumn(items.reshape(-1), offsets, is_null, item_nulls.reshape(-1))


@kernel
def _gather_items(items: Floats, starts: Ints, matrix_rows: Ints, values: Matrix) -> int:
    for first in range(0, len(starts), _TILE_ROWS):
        for index in range(len(matrix_rows)):
            if matrix_rows[index] >= 0:
                target = values[matrix_rows[index]]
                for row in range(U(first), U(min(first + _TILE_ROWS, len(starts)))):
                    target[row] = items[U(starts[row] + index)] if starts[row] >= 0 else np.nan
    return 0


@kernel
def _scatter_items(values: Matrix, matrix_rows: Ints, items: Floats) -> int:
    length, row_count = len(matrix_rows), values.shape[1]
    for first in range(0, row_count, _TILE_ROWS):
        for index in range(length):
            if matrix_rows[index] >= 0:
                source = values[matrix_rows[index]]
                for row in range(first, min(first + _TILE_ROWS, row_count)):
                    items[U(row * length + index)] = source[U(row)]
    return 0
