"""Collects transformed batches into an Arrow table or a DataFrame, matching the input."""

import itertools
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from normcli.formats.arrow.editor import ArrowEditor
from normcli.formats.arrow.reader import ArrowBatch
from normcli.formats.base import Batch, TransformedBatch
from normcli.formats.memory.reader import ArrowTableReader, DataFrameReader
from normcli.formats.schema import OutputSchema

if TYPE_CHECKING:
    import pandas as pd


class ArrowTableWriter:
    reads_all_columns = True

    def __init__(self, editor: ArrowEditor) -> None:
        self._editor, self._batches = editor, list[pa.RecordBatch]()

    def encode(self, batch: Batch, transformed: TransformedBatch) -> pa.RecordBatch:
        return self._editor.build_record_batch(cast(ArrowBatch, batch), transformed)

    def write(self, encoded: pa.RecordBatch) -> None:
        self._batches.append(encoded)

    def finish(self) -> None:
        self.table = pa.Table.from_batches(self._batches, self._editor.schema)


class DataFrameWriter:
    """Threads write float64 columns directly into the result. Other types go through Arrow."""

    reads_all_columns = False

    def __init__(
        self, frame: pd.DataFrame, output_schema: OutputSchema, editor: ArrowEditor
    ) -> None:
        self._frame, self._output_schema, self._editor = frame, output_schema, editor
        self._floats = np.empty((len(output_schema.columns), len(frame)))
        types = enumerate(editor.schema.types[position] for position in editor.changed_indices)
        self._arrow_types = {index: dtype for index, dtype in types if dtype != pa.float64()}
        self._chunks = list[dict[int, pa.Array]]()

    def encode(self, batch: Batch, transformed: TransformedBatch) -> dict[int, pa.Array]:
        first_row = cast(ArrowBatch, batch).first_row
        self._floats[:, first_row : first_row + batch.row_count] = transformed.values
        return {
            index: self._editor.build_array(index, batch, transformed)
            for index in self._arrow_types
        }

    def write(self, encoded: dict[int, pa.Array]) -> None:
        self._chunks.append(encoded)

    def finish(self) -> None:
        import pandas as pd

        frame, schema, column_count = self._frame, self._output_schema, len(self._frame.columns)
        series = {p: frame.iloc[:, p] for p in schema.get_passthrough_positions(column_count)}
        appended_positions = itertools.count(column_count)
        for index, column in enumerate([*schema.columns, *schema.list_columns]):
            position = next(appended_positions) if column.position is None else column.position
            is_arrow = index in self._arrow_types
            values = self._join_chunks(index) if is_arrow else self._floats[index]
            series[position] = pd.Series(values, frame.index, copy=False)
        positions = sorted(series)
        self.table = pd.DataFrame(
            {position: series[position] for position in positions}, copy=False
        )
        self.table.columns = self._build_labels(positions)
        self.table.attrs = dict(frame.attrs)

    def _join_chunks(self, index: int) -> pd.api.extensions.ExtensionArray:
        import pandas as pd

        array = pa.chunked_array([chunk[index] for chunk in self._chunks], self._arrow_types[index])
        nullable_dtypes = {}
        if array.null_count and pa.types.is_integer(array.type):
            name = str(array.type).title().replace("Ui", "UI")
            nullable_dtypes[array.type] = pd.api.types.pandas_dtype(name)
        return array.to_pandas(types_mapper=nullable_dtypes.get).array

    def _build_labels(self, positions: list[int]) -> pd.Index:
        """Return the labels of the output, whose columns have `positions` in the input."""
        labels = self._frame.columns
        if positions == list(range(len(labels))):
            return labels
        labels = labels[[position for position in positions if position < len(labels)]]
        for name in (c.name for c in self._output_schema.columns if c.position is None):
            label = name if labels.nlevels == 1 else (name, *[""] * (labels.nlevels - 1))
            labels = labels.insert(len(labels), label)
        return labels.infer_objects() if labels.nlevels == 1 else labels


def create_memory_writer(
    reader: ArrowTableReader | DataFrameReader, output_schema: OutputSchema
) -> ArrowTableWriter | DataFrameWriter:
    """Return a `TableWriter` whose attribute `table` holds the result after `finish`."""
    editor = ArrowEditor(reader.arrow_schema, output_schema, output_schema.may_add_nulls)
    if isinstance(reader, DataFrameReader):
        return DataFrameWriter(reader.frame, output_schema, editor)
    return ArrowTableWriter(editor)
