"""Transforms a list column that was fitted whole, and whose lists may differ in length."""

from collections.abc import Callable

import numpy as np

from normcli.array_types import Floats, Ints, Matrix
from normcli.formats.base import ListColumn
from normcli.transform.step import StepResult

# Transforms a matrix whose columns belong to the given rows of the batch, or raises an error.
type MatrixTransform = Callable[[Matrix, Ints], StepResult]


def transform_list(
    column: ListColumn, is_row_wise: bool, transform: MatrixTransform
) -> tuple[ListColumn, Floats | None]:
    """Return the transformed lists, and each row's norm if the method `is_row_wise`."""
    if is_row_wise:
        items, norms = _transform_vectors(column, transform)
    else:
        rows = np.arange(len(column.is_null)).repeat(column.lengths)
        items, norms = transform(column.values[None], rows).values[0], None
    return column._replace(values=items, is_item_null=column.is_item_null & np.isnan(items)), norms


def _transform_vectors(column: ListColumn, transform: MatrixTransform) -> tuple[Floats, Floats]:
    """The lists of each length form one matrix, so that a long list pads no other."""
    lengths, items = column.lengths, column.values
    norms, order = np.zeros(len(lengths)), np.argsort(lengths, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        if not len(rows) or not (length := lengths[rows[0]]):
            continue
        if len(rows) * length == len(items):
            result = transform(items.reshape(-1, length).T.copy(), rows)
            items = result.values.T.reshape(-1)
        else:
            indices = column.offsets[rows] + np.arange(length)[:, None]
            result = transform(items[indices], rows)
            items[indices] = result.values
        if result.norms is not None:
            norms[rows] = result.norms
    return np.ascontiguousarray(items), norms
