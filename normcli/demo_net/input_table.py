"""Loads a user's table into memory."""

import numpy as np

from normcli.array_types import Floats, Matrix
from normcli.fitting.options import FitOptions
from normcli.fitting.pipeline import fit_dataset
from normcli.scan.dataset import Dataset
from normcli.scan.request import ScanColumn, ScanRequest
from normcli.scan.scanner import FileScan, scan


def read_numeric_columns(dataset: Dataset, options: FitOptions) -> dict[str, Floats]:
    """Return the columns that `fit` would select, with NaN for missing cells."""
    columns = fit_dataset(dataset, options).params.columns
    names = dataset.schema.names
    request = ScanRequest(
        [ScanColumn(names.index(name), column.rules) for name, column in columns.items()]
    )
    batches = [values for file in scan(dataset, request, _read_batches) for values in file]
    return dict(zip(columns, np.concatenate(batches, axis=1), strict=True))


def _read_batches(file: FileScan) -> list[Matrix]:
    return list(file.map(lambda batch: batch.values))
