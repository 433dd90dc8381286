"""Sources of pass-through columns for Parquet output: copied pages, or re-encoded Arrow arrays."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, cast

import pyarrow as pa

from normcli.formats.arrow.reader import ArrowBatch
from normcli.formats.arrow.unified_schema import ColumnCast, ColumnCasts
from normcli.formats.base import Batch
from normcli.formats.parquet.arrow_encoder import convert_schema, encode_with_arrow
from normcli.formats.parquet.file_writer import EncodedColumnChunk
from normcli.formats.parquet.reader import ParquetReader
from normcli.formats.parquet.schema import ColumnSchema


class PassthroughColumns(Protocol):
    codec: str
    reads_all_columns: bool  # whether batches must hold the pass-through columns

    def get_schema(self) -> list[ColumnSchema]: ...

    def extract_columns(self, batch: Batch) -> pa.RecordBatch | None:
        """Return the data to buffer until the batch's row group is written. Runs in parallel."""

    def get_next_row_count(self) -> int | None:
        """Return the row count that the next row group must have, or None if any is allowed."""

    def build_row_group(
        self, record_batches: list[pa.RecordBatch | None]
    ) -> Iterable[EncodedColumnChunk]:
        """Return one column chunk per leaf, given the results of `extract_columns`."""


def create_parquet_passthrough(
    reader: ParquetReader, positions: Sequence[int], casts: ColumnCasts
) -> PassthroughColumns:
    if not reader.is_fragmented:
        return CopiedColumns(reader, positions, casts)
    leaf_indices, schema = reader.get_leaf_indices(positions), reader.file.pyarrow_metadata.schema
    chunks = zip(leaf_indices, reader.file.get_first_chunks(leaf_indices), strict=True)
    return EncodedColumns(
        pa.schema(
            casts[p].field if p in casts else reader.arrow_schema.field(p) for p in positions
        ),
        lambda batch: [
            casts[p].apply(cast(ArrowBatch, batch).get_array(p))
            if p in casts
            else cast(ArrowBatch, batch).get_array(p)
            for p in positions
        ],
        reader.file.select_output_codec(),
        [schema.column(leaf_index).path for leaf_index, chunk in chunks if chunk.has_dictionary],
    )


def create_arrow_passthrough(
    schema: pa.Schema, read_arrays: Callable[[Batch], Sequence[pa.Array]]
) -> PassthroughColumns:
    string_columns = [field.name for field in schema if field.type == pa.string()]
    return EncodedColumns(schema, read_arrays, "SNAPPY", string_columns)


class CopiedColumns:
    """Copies encoded pages unchanged, so the output has the input's row groups.

    The columns in `casts` are re-encoded instead, one column chunk at a time.
    """

    reads_all_columns = False

    def __init__(self, reader: ParquetReader, positions: Sequence[int], casts: ColumnCasts) -> None:
        self._reader = reader
        self._file = reader.file
        self._positions = positions
        self._casts = casts
        self._leaf_indices = reader.get_leaf_indices(positions)
        self.codec = reader.file.select_output_codec()
        self._pending_row_groups = deque(reader.file.row_groups if positions else ())

    def get_schema(self) -> list[ColumnSchema]:
        return [
            convert_schema(pa.schema([self._casts[position].field]))[0]
            if position in self._casts
            else self._file.metadata.columns[position]
            for position in self._positions
        ]

    def extract_columns(self, batch: Batch) -> None:
        return None

    def get_next_row_count(self) -> int | None:
        return (
            self._file.row_groups[self._pending_row_groups[0]].num_rows
            if self._pending_row_groups
            else None
        )

    def build_row_group(
        self, record_batches: list[pa.RecordBatch | None]
    ) -> Iterable[EncodedColumnChunk]:
        if not self._pending_row_groups:
            return []
        row_group_index = self._pending_row_groups.popleft()
        return (
            self._copy_or_cast(row_group_index)
            if self._casts
            else self._file.iter_encoded_chunks(row_group_index, self._leaf_indices)
        )

    def _copy_or_cast(self, row_group_index: int) -> Iterator[EncodedColumnChunk]:
        for is_cast, positions in itertools.groupby(self._positions, self._casts.__contains__):
            if not is_cast:
                yield from self._file.iter_encoded_chunks(
                    row_group_index, self._reader.get_leaf_indices(list(positions))
                )
                continue
            for position in positions:
                yield from self._reencode_column(row_group_index, position, self._casts[position])

    def _reencode_column(
        self, row_group_index: int, position: int, column_cast: ColumnCast
    ) -> list[EncodedColumnChunk]:
        leaf_indices = self._reader.get_leaf_indices([position])
        schema = pa.schema([column_cast.field])
        with self._file.translate_read_errors():
            self._file.require_decodable(row_group_index, leaf_indices)
            column = (
                self._file.create_arrow_reader()
                .read_row_groups([row_group_index], leaf_indices)
                .column(0)
            )
            if len(column) != self._file.row_groups[row_group_index].num_rows:
                raise ValueError("a row group has fewer rows than the footer declares")
        batches = [
            pa.RecordBatch.from_arrays([column_cast.apply(array)], schema=schema)
            for array in column.chunks
        ]
        return encode_with_arrow(schema, batches, self.codec, [column_cast.field.name])


class EncodedColumns:
    """Encodes with pyarrow a row group at a time, so that each column chunk has one dictionary."""

    reads_all_columns = True

    def __init__(
        self,
        schema: pa.Schema,
        read_arrays: Callable[[Batch], Sequence[pa.Array]],
        codec: str,
        dictionary_columns: Sequence[str],
    ) -> None:
        self._schema, self._read_arrays = schema, read_arrays
        self.codec, self._dictionary_columns = codec, dictionary_columns

    def get_schema(self) -> list[ColumnSchema]:
        return convert_schema(self._schema)

    def extract_columns(self, batch: Batch) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(self._read_arrays(batch), schema=self._schema)

    def get_next_row_count(self) -> None:
        return None

    def build_row_group(
        self, record_batches: list[pa.RecordBatch | None]
    ) -> Iterable[EncodedColumnChunk]:
        return encode_with_arrow(self._schema, record_batches, self.codec, self._dictionary_columns)
