"""Histograms of each column before and after `apply`, in two passes: ranges, then bin counts."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from normcli.array_types import Floats, IntMatrix, Ints, Mask, Matrix
from normcli.errors import DataError
from normcli.formats.base import ListColumn, TransformedBatch
from normcli.params.model import FittedParams
from normcli.scan.dataset import Dataset
from normcli.scan.list_items import unpack_lists
from normcli.scan.scan_batch import ScanBatch
from normcli.scan.scanner import FileScan, scan
from normcli.transform.file_transform import FileTransformer
from normcli.transform.options import TransformOptions
from normcli.transform.transformer import TransformCounts, Transformer

BIN_COUNT = 32


class Histogram(NamedTuple):
    low: float  # NaN if there are no values
    high: float
    counts: Ints


class HistogramPair(NamedTuple):
    name: str
    before: Histogram | None  # None for a missing indicator
    after: Histogram


class _CopyingTransformer(Transformer):
    """Transforms a copy of its input, so that the batch keeps the values before `apply`."""

    def transform(
        self,
        values: Matrix,
        lists: Mapping[int, ListColumn] | None = None,
        group_ids: Ints | None = None,
        na_mask: Mask | None = None,
    ) -> tuple[TransformedBatch, TransformCounts]:
        copies = {p: c._replace(values=c.values.copy()) for p, c in (lists or {}).items()}
        return super().transform(values.copy(), copies, group_ids, na_mask)


def compute_histograms(
    params: FittedParams, dataset: Dataset, options: TransformOptions
) -> list[HistogramPair]:
    """Return the histograms of the transformed columns in input order, and then the indicators."""
    transformer = _CopyingTransformer(params, dataset.schema, options)
    file_transformer, items = FileTransformer(transformer), transformer.request.list_items
    positions = sorted(
        transformer.pairs, key=lambda p: (items[p].list_position if p in items else p, p)
    )
    outputs = transformer.output_schema.columns  # which end with the indicators
    indicator_count = sum(c.settings.missing_indicator for c in transformer.pairs.values())
    indicator_rows = range(len(outputs) - indicator_count, len(outputs))
    extract = functools.partial(_extract_columns, transformer, positions, indicator_rows)

    def reduce_dataset(
        map_batch: Callable[[list[Floats]], np.ndarray], reducer: np.ufunc
    ) -> np.ndarray:
        consume = functools.partial(_reduce_file, file_transformer, extract, map_batch, reducer)
        file_results = scan(dataset, transformer.request, consume)
        result = functools.reduce(functools.partial(_reduce_optional, reducer), file_results, None)
        if result is None:
            raise DataError(f"{dataset.schema.label} has no rows to plot.")
        return result

    bounds = reduce_dataset(_compute_bounds, np.fmin) * [1, -1]
    counts = reduce_dataset(functools.partial(_count_bins, bounds), np.add)
    histograms = map(Histogram, bounds[:, 0].tolist(), bounds[:, 1].tolist(), counts, strict=True)
    return [
        *(
            HistogramPair(transformer.names[p], next(histograms), next(histograms))
            for p in positions
        ),
        *(HistogramPair(outputs[row].name, None, next(histograms)) for row in indicator_rows),
    ]


def _extract_columns(
    transformer: Transformer,
    positions: list[int],
    indicator_rows: range,
    batch: ScanBatch,
    transformed: TransformedBatch,
) -> list[Floats]:
    """Return the values before and after `apply` for each position, and then each indicator."""
    request, schema = transformer.request, transformer.output_schema
    before = {p: values for (p, _), values in zip(request.columns, batch.values, strict=True)}
    before |= {position: batch.lists[position].values for position, _ in request.lists}
    after = {c.position: v for c, v in zip(schema.columns, transformed.values, strict=True)}
    item_rows, items = request.get_item_rows(), np.empty(batch.values.shape)
    for output, lists in zip(schema.list_columns, transformed.lists, strict=True):
        if output.position in item_rows:
            rows = item_rows[output.position]
            unpack_lists(lists, rows, items)
            after |= {request.columns[row].position: items[row] for row in rows if row >= 0}
        else:
            after[output.position] = lists.values
    columns = [values[position] for position in positions for values in (before, after)]
    return columns + [transformed.values[row] for row in indicator_rows]


def _reduce_optional(
    reducer: np.ufunc, left: np.ndarray | None, right: np.ndarray | None
) -> np.ndarray | None:
    return right if left is None else left if right is None else reducer(left, right)


def _reduce_file(
    file_transformer: FileTransformer,
    extract_columns: Callable[[ScanBatch, TransformedBatch], list[Floats]],
    map_batch: Callable[[list[Floats]], np.ndarray],
    reducer: np.ufunc,
    file: FileScan,
) -> np.ndarray | None:
    def process_batch(batch: ScanBatch, transformed: TransformedBatch) -> np.ndarray | None:
        return map_batch(extract_columns(batch, transformed)) if batch.row_count else None

    total = None
    for result, _ in file_transformer.map(file, process_batch):
        total = _reduce_optional(reducer, total, result)
    return total


def _compute_bounds(columns: list[Floats]) -> Matrix:
    """Return (min, -max) per column, so that `np.fmin` merges both."""
    return np.array(
        [
            (np.fmin.reduce(values, initial=np.nan), -np.fmax.reduce(values, initial=np.nan))
            for values in columns
        ]
    )


def _count_bins(bounds: Matrix, columns: list[Floats]) -> IntMatrix:
    counts = np.zeros((len(columns), BIN_COUNT), np.int64)
    for column_counts, values, (low, high) in zip(counts, columns, bounds / 2, strict=True):
        halves = values[~np.isnan(values)] / 2  # so that a range of any size has a finite width
        fractions = (halves - low) / (high - low) if high > low else np.full(len(halves), 0.5)
        # The epsilon keeps a value on a bin edge in the same bin before and after a linear method.
        bins = np.clip((fractions * BIN_COUNT + 1e-9).astype(np.int64), 0, BIN_COUNT - 1)
        column_counts += np.bincount(bins, minlength=BIN_COUNT)
    return counts
