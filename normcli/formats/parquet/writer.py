"""The Parquet `TableWriter`: interleaves transformed columns with pass-through columns."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from normcli.errors import UsageError
from normcli.formats.arrow.arrays import get_null_mask, is_list, view_values
from normcli.formats.arrow.editor import ArrowEditor
from normcli.formats.base import Batch, TransformedBatch
from normcli.formats.parquet.arrow_encoder import convert_schema, encode_with_arrow
from normcli.formats.parquet.declared_schema import ARROW_SCHEMA, DeclaredField, encode_fields
from normcli.formats.parquet.file_writer import EncodedColumnChunk, FileWriter
from normcli.formats.parquet.floats import encode_float_lists, encode_floats, is_float
from normcli.formats.parquet.metadata_reader import Statistics
from normcli.formats.parquet.page_headers import EncodedPage
from normcli.formats.parquet.passthrough import PassthroughColumns
from normcli.formats.parquet.schema import ColumnSchema
from normcli.storage.atomic_file import Sink
from normcli.storage.spill import SpillableArray, SpillStore

ROW_GROUP_BYTES = 16 << 20  # the target size, unless copied columns fix the row groups
MAX_BUFFERED_BYTES = 64 << 20  # of a row group's new pages; the excess spills to TMPDIR
_FLOAT64 = pa.float64()


class _EncodedBatch(NamedTuple):
    row_count: int
    size: int  # uncompressed bytes
    changed_chunks: list[EncodedColumnChunk]
    passthrough: pa.RecordBatch | None


class _ColumnChunkBuffer:
    """Buffers a transformed column's pages until its row group is complete."""

    def __init__(self, dtype: pa.DataType, store: SpillStore) -> None:
        self._store = store
        self._pages = deque[tuple[EncodedPage, SpillableArray]]()
        self._statistics: list[Statistics] = []
        # For other types, the physical values in statistics do not sort like the logical ones.
        self._is_ordered = is_float(dtype) or pa.types.is_signed_integer(dtype)

    def add_chunk(self, chunk: EncodedColumnChunk) -> None:
        self._statistics.append(chunk.statistics)
        for page in chunk.pages:
            data = SpillableArray(np.frombuffer(page.data, np.uint8), self._store)
            self._pages.append((page._replace(data=b""), data))

    def build_chunk(self, codec: str) -> EncodedColumnChunk:
        """Return the buffered pages as one column chunk, with merged statistics."""
        null_counts = [entry.null_count for entry in self._statistics]
        bounds = [
            bound for entry in self._statistics if self._is_ordered for bound in entry.min_max or ()
        ]
        if any(map(math.isnan, bounds)):
            bounds = []
        statistics = Statistics(
            None if None in null_counts else sum(cast(list[int], null_counts)),
            (min(bounds), max(bounds)) if bounds else None,
        )
        return EncodedColumnChunk(self._drain_pages(), codec, statistics)

    def _drain_pages(self) -> Iterator[EncodedPage]:
        while self._pages:
            page, data = self._pages.popleft()
            yield page._replace(data=data.load())


class _RowGroupBuffer:
    def __init__(self, fields: list[pa.Field]) -> None:
        store = SpillStore(MAX_BUFFERED_BYTES)
        self.changed_columns = [_ColumnChunkBuffer(field.type, store) for field in fields]
        self.passthrough_batches: list[pa.RecordBatch | None] = []
        self.row_count = self.size = 0

    def add_batch(self, batch: _EncodedBatch) -> None:
        for column, chunk in zip(self.changed_columns, batch.changed_chunks, strict=True):
            column.add_chunk(chunk)
        self.passthrough_batches.append(batch.passthrough)
        self.row_count += batch.row_count
        self.size += batch.size


class FooterSchema(NamedTuple):
    fields: list[pa.Field]  # of the transformed columns
    column_schemas: dict[int, ColumnSchema]  # the same columns, by output index
    key_value_metadata: dict[bytes, bytes]


def build_footer_schema(
    editor: ArrowEditor, declared: Mapping[int, DeclaredField] | None
) -> FooterSchema:
    """`declared` has the input's Arrow fields to keep, by position. None stores no Arrow schema."""
    schema = editor.schema
    fields = [schema.field(index) for index in editor.changed_indices]
    column_schemas = dict(
        zip(editor.changed_indices, convert_schema(pa.schema(fields)), strict=True)
    )
    arrow_metadata = {}
    if declared is not None:
        entries = [
            declared.get(position) or DeclaredField(field, ())
            for position, field in zip(editor.input_positions, schema, strict=True)
        ]
        arrow_metadata[ARROW_SCHEMA] = encode_fields(entries, schema.metadata)
    return FooterSchema(fields, column_schemas, (schema.metadata or {}) | arrow_metadata)


class ParquetWriter:
    def __init__(
        self, editor: ArrowEditor, footer: FooterSchema, passthrough: PassthroughColumns, sink: Sink
    ) -> None:
        if sink.is_terminal():
            raise UsageError("Parquet is not written to a terminal. Pass -o FILE or --format csv.")
        self._editor = editor
        self._passthrough = passthrough
        self.reads_all_columns = passthrough.reads_all_columns
        self._fields, changed_schemas, self._key_value_metadata = footer
        passthrough_schemas = iter(passthrough.get_schema())
        columns = [
            changed_schemas.get(index) or next(passthrough_schemas)
            for index in range(len(editor.schema))
        ]
        self._file = FileWriter(columns, lambda data: sink.write(sink.compress(data)))
        # Each column of a row group adds to the footer, which stays in memory.
        self._row_group_bytes = min(
            max(ROW_GROUP_BYTES, len(editor.schema) << 15), MAX_BUFFERED_BYTES
        )
        self._row_group: _RowGroupBuffer | None = None
        self._pending_writes: Iterator[int] = iter(())  # writes the previous row group

    def encode(self, batch: Batch, transformed: TransformedBatch) -> _EncodedBatch:
        changed_indices = range(len(self._fields) if batch.row_count else 0)
        chunks = [self._encode_column(index, batch, transformed) for index in changed_indices]
        passthrough = self._passthrough.extract_columns(batch)
        size = sum(len(page.data) + page.saved_bytes for chunk in chunks for page in chunk.pages)
        size += passthrough.get_total_buffer_size() if passthrough else 0
        return _EncodedBatch(batch.row_count, size, chunks, passthrough)

    def _encode_column(
        self, index: int, batch: Batch, transformed: TransformedBatch
    ) -> EncodedColumnChunk:
        field, codec = self._fields[index], self._passthrough.codec
        if field.type == _FLOAT64:
            null_mask = self._editor.get_null_mask(index, batch, transformed)
            return encode_floats(transformed.values[index], null_mask, field.nullable, codec)
        array = self._editor.build_array(index, batch, transformed)
        if is_float(field.type):
            return encode_floats(
                view_values(array, np.float32), get_null_mask(array), field.nullable, codec
            )
        if is_list(field.type) and (chunk := encode_float_lists(array, field, codec)):
            return chunk
        record_batch = pa.RecordBatch.from_arrays([array], schema=pa.schema([field]))
        return encode_with_arrow(record_batch.schema, [record_batch], codec)[0]

    def write(self, encoded: _EncodedBatch) -> None:
        if not encoded.row_count:
            return
        self._row_group = group = self._row_group or _RowGroupBuffer(self._fields)
        group.add_batch(encoded)
        required_rows = self._passthrough.get_next_row_count()
        # Whether another batch of this size fits in the row group.
        has_capacity = group.size + encoded.size <= self._row_group_bytes
        if group.row_count == required_rows if required_rows else not has_capacity:
            self._close_row_group(group)
        # Write a large row group incrementally, so that the next one's batches keep being consumed.
        self._write_pages(3 * encoded.size)

    def finish(self) -> None:
        if self._row_group:
            self._close_row_group(self._row_group)
        self._write_pages(math.inf)
        self._file.finish(self._key_value_metadata)

    def _close_row_group(self, group: _RowGroupBuffer) -> None:
        self._write_pages(math.inf)
        self._row_group = None
        buffers = dict(zip(self._editor.changed_indices, group.changed_columns, strict=True))
        passthrough_chunks = iter(self._passthrough.build_row_group(group.passthrough_batches))
        chunks = (
            buffers[index].build_chunk(self._passthrough.codec)
            if index in buffers
            else next(passthrough_chunks)
            for index in self._file.leaf_column_indices
        )
        self._pending_writes = self._file.add_row_group(group.row_count, chunks)

    def _write_pages(self, byte_budget: float) -> None:
        """Write pending pages until more than `byte_budget` bytes are written or none remain."""
        for page_size in self._pending_writes:
            if (byte_budget := byte_budget - page_size) < 0:
                break
