"""Readers for Arrow tables and pandas DataFrames."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from normcli.errors import UsageError
from normcli.formats.arrow.reader import ArrowBatch, ArrowProjection, ArrowReader
from normcli.formats.arrow.schema import ArrowSchemaInfo

if TYPE_CHECKING:
    import pandas as pd

type _ConvertedColumn = pa.Array | pa.ChunkedArray | _NumpyColumn


class ArrowTableReader(ArrowReader):
    format_name = "memory"

    def __init__(self, table: pa.Table) -> None:
        super().__init__(
            "the table", ArrowSchemaInfo.from_schema(table.schema, "the table"), len(table)
        )
        self._table = table

    def iter_batches(self, projection: ArrowProjection, batch_rows: int) -> Iterator[ArrowBatch]:
        start_row = 0
        for batch in self._table.select(projection.positions).to_batches(batch_rows):
            arrays = dict(zip(projection.positions, batch.columns, strict=True))
            yield ArrowBatch(self, projection.numeric_positions, start_row, len(batch), arrays)
            start_row += len(batch)


class DataFrameReader(ArrowReader):
    """Converts a column to Arrow only when it is read. Other columns pass through unconverted."""

    format_name = "memory"

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self._columns = frame, dict[int, _ConvertedColumn]()
        fields = [
            pa.field(format_column_label(label), self._infer_type(position))
            for position, label in enumerate(frame.columns)
        ]
        label = "the DataFrame"
        super().__init__(label, ArrowSchemaInfo.from_schema(pa.schema(fields), label), len(frame))
        # Categorical columns are labels even if numeric, so they are fitted only if `columns` names
        # them.
        self.index_positions |= {
            p for p, dtype in enumerate(self.arrow_schema.types) if pa.types.is_dictionary(dtype)
        }

    def _infer_type(self, position: int) -> pa.DataType:
        series = self.frame.iloc[:, position]
        if series.dtype == object and len(series) and isinstance(series.iloc[0], str):
            return pa.string()  # converting text is slow, and only group keys need it
        return self._get_column(position).type

    def _get_column(self, position: int) -> _ConvertedColumn:
        if position not in self._columns:
            self._columns[position] = _convert_series(self.frame.iloc[:, position])
        return self._columns[position]

    def iter_batches(self, projection: ArrowProjection, batch_rows: int) -> Iterator[ArrowBatch]:
        for start_row in range(0, len(self.frame), batch_rows):
            arrays = {
                p: _combine_chunks(self._get_column(p).slice(start_row, batch_rows))
                for p in projection.positions
            }
            yield ArrowBatch(
                self,
                projection.numeric_positions,
                start_row,
                min(batch_rows, len(self.frame) - start_row),
                arrays,
            )

    def read_head(self, positions: list[int], row_count: int) -> Mapping[int, pa.Array]:
        return {
            p: _combine_chunks(_convert_series(self.frame.iloc[:row_count, p])) for p in positions
        }


def _combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def format_column_label(label: object) -> str:
    """Return the name in params of a DataFrame column. As in pandas, `("a", "")` is `a`."""
    if isinstance(label, tuple) and label and all(level == "" for level in label[1:]):
        return str(label[0])
    return str(label)


def _convert_series(series: pd.Series) -> _ConvertedColumn:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return _NumpyColumn(series.to_numpy())
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # objects of mixed types
        return pa.array(series.astype(str))


class _NumpyColumn:
    """A numeric NumPy column. It may be strided, so it is converted one batch at a time."""

    def __init__(self, values: np.ndarray) -> None:
        # Arrow supports neither long doubles nor non-native byte order.
        self._dtype = np.dtype(f"{values.dtype.kind}{min(values.dtype.itemsize, 8)}")
        self._values, self.type = values, pa.from_numpy_dtype(self._dtype)

    def slice(self, start: int, row_count: int) -> pa.Array:
        return pa.array(self._values[start : start + row_count].astype(self._dtype, copy=False))


def create_memory_reader(table: object) -> ArrowTableReader | DataFrameReader:
    if isinstance(table, pa.Table):
        return ArrowTableReader(table)
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return DataFrameReader(cast("pd.DataFrame", table))
    raise UsageError(f"expected a pandas DataFrame or an Arrow table, not {type(table).__name__}.")
