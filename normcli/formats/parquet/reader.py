"""The Parquet `TableReader`: splits a file into batches, and chooses each column's decoder."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import numpy as np
import pyarrow as pa

from normcli.errors import DataError
from normcli.formats.arrow.arrays import is_list
from normcli.formats.arrow.reader import ArrowBatch, ArrowProjection, ArrowReader
from normcli.formats.base import StringView
from normcli.formats.batch_size import count_row_group_batches
from normcli.formats.parquet.batch import ParquetBatch
from normcli.formats.parquet.column_reader import ColumnChunkReader, coalesce_read_ranges
from normcli.formats.parquet.file_reader import ParquetFileReader, PyArrowReader
from normcli.formats.parquet.floats import (
    get_float_decoder_type,
    get_max_definition_level,
    is_float,
)
from normcli.formats.parquet.int96 import find_lossless_unit
from normcli.formats.parquet.keys import is_key_type
from normcli.formats.parquet.layout import FileLayout
from normcli.formats.parquet.list_pages import ListSlices
from normcli.formats.parquet.metadata_reader import UnsupportedFeatureError
from normcli.formats.parquet.page_decoder import INDICES, can_decode
from normcli.formats.schema import FragmentSchema
from normcli.messages import quote_text

SMALL_CHUNK_BYTES = 128 << 10


class ParquetReader(ArrowReader):
    format_name = "parquet"

    def __init__(self, source: pa.NativeFile, label: str, template: FileLayout | None) -> None:
        self.file, self._int96_unit = ParquetFileReader(source, label), "ns"
        self.layout = (
            template
            if template and template.matches_file(self.file)
            else FileLayout.from_file(self.file)
        )
        super().__init__(label, self.layout.schema_info, self.file.metadata.num_rows)

    def translate_read_errors(self) -> AbstractContextManager[None]:
        return self.file.translate_read_errors()

    def get_template(self) -> FileLayout:
        return self.layout

    def get_fragment_schema(self, positions: Sequence[int]) -> FragmentSchema:
        details = self.arrow_schema, self.layout.foreign_types, self.layout.has_arrow_schema
        return FragmentSchema(self.label, positions, self.names, *details)

    def open_string_view(self, key_positions: Sequence[int]) -> StringView:
        self.require_printable()
        self._int96_unit = find_lossless_unit(self.file)
        # An INT96 group key is compared without its time zone, so it must be written without it.
        zones = {
            p: zone for p, zone in self.get_int96_time_zones().items() if p not in key_positions
        }
        return lambda batch, position: cast(ArrowBatch, batch).format_column(
            position, zones.get(position)
        )

    def require_printable(self) -> None:
        """Raise `DataError` for a column that pyarrow would print as its raw bytes."""
        for position, foreign_type in enumerate(self.layout.foreign_types):
            if foreign_type and pa.types.is_fixed_size_binary(
                self.arrow_schema.field(position).type
            ):
                raise DataError(
                    f"{self.label}, column {quote_text(self.names[position])}: writing "
                    f"{foreign_type} values as text is unsupported. Write Parquet instead."
                )

    def get_int96_time_zones(self) -> dict[int, str]:
        """Return the time zones that pyarrow does not report, by column position."""
        if "INT96" not in self.layout.foreign_types:
            return {}
        return {
            position: field.type.tz
            for position, (field, _) in enumerate(self.layout.get_declared_fields())
            if self.layout.foreign_types[position] == "INT96" and getattr(field.type, "tz", None)
        }

    @functools.cached_property
    def _arrow_reader(self) -> PyArrowReader:
        return self.file.create_arrow_reader(self._int96_unit)

    @functools.cached_property
    def is_fragmented(self) -> bool:
        """Whether the row groups are so small that it is faster for pyarrow to read and merge them.

        pyarrow cannot merge them losslessly if a column has a type that Arrow lacks, or is
        dictionary-typed, since dictionaries can differ between row groups.
        """
        groups = self.file.row_groups.values()
        return (
            len(groups) > 1
            and all(
                group.total_byte_size < SMALL_CHUNK_BYTES * group.num_columns for group in groups
            )
            and all(group.num_rows * 8 < SMALL_CHUNK_BYTES for group in groups)
            and not self.file.has_foreign_types()
            and not self.layout.int128_indices
            and not self.file.metadata.has_undecodable_chunks()
            and not any("dictionary<" in str(dtype) for dtype in self.arrow_schema.types)
        )

    def estimate_cells_per_row(self, positions: list[int]) -> float:
        for row_group_index, group in self.file.row_groups.items():
            cell_count = self.file.metadata.estimate_cell_count(
                row_group_index, self.get_leaf_indices(positions)
            )
            return max(cell_count / group.num_rows, len(positions))
        return 1

    def get_leaf_indices(self, positions: Sequence[int]) -> list[int]:
        return [leaf for position in positions for leaf in self.layout.leaves[position]]

    def iter_batches(self, projection: ArrowProjection, batch_rows: int) -> Iterator[ArrowBatch]:
        with self.file.translate_read_errors():
            for position in self.layout.int128_indices.keys() & projection.key_positions:
                raise UnsupportedFeatureError(
                    f"column {quote_text(self.names[position])} is Int128"
                )
            if self.is_fragmented:
                yield from self._iter_merged_row_groups(projection, batch_rows)
                return
            first_row = 0
            for row_group_index, group in self.file.row_groups.items():
                yield from self._split_row_group(row_group_index, first_row, projection, batch_rows)
                first_row += group.num_rows

    def _iter_merged_row_groups(
        self, projection: ArrowProjection, batch_rows: int
    ) -> Iterator[ArrowBatch]:
        """Yield batches that each merge consecutive row groups, all decoded by pyarrow."""
        row_groups, leaf_indices = self.file.row_groups, self.get_leaf_indices(projection.positions)
        group_indices, first_row = list(row_groups), 0
        groups_per_batch = math.ceil(
            batch_rows / max(group.num_rows for group in row_groups.values())
        )
        for merged_indices in (
            group_indices[start : start + groups_per_batch]
            for start in range(0, len(group_indices), groups_per_batch)
        ):
            table = self._arrow_reader.read_row_groups(merged_indices, leaf_indices)
            if len(table) != sum(row_groups[index].num_rows for index in merged_indices):
                raise ValueError("a row group has fewer rows than the footer declares")
            columns = (column.combine_chunks() for column in table.columns)
            arrays = dict(zip(projection.positions, columns, strict=True))
            yield ArrowBatch(self, projection.numeric_positions, first_row, len(table), arrays)
            first_row += len(table)

    def _split_row_group(
        self, row_group_index: int, first_row: int, projection: ArrowProjection, batch_rows: int
    ) -> Iterator[ArrowBatch]:
        group_row_count = self.file.row_groups[row_group_index].num_rows
        batch_count = count_row_group_batches(group_row_count, batch_rows)
        decoders = [self.layout.decoders[position] for position in projection.numeric_positions]
        numeric_readers, native_positions = self._create_chunk_readers(
            row_group_index, batch_count, projection.numeric_positions, decoders
        )
        key_readers = {}
        for position in projection.key_positions:
            field = self.arrow_schema.field(position)
            decoder = INDICES if is_key_type(field.type) else None, field.nullable
            for chunk_reader in self._create_chunk_readers(
                row_group_index, batch_count, [position], [decoder]
            )[0]:
                key_readers[position] = chunk_reader
        decoded_positions = native_positions | key_readers.keys()
        decoded_positions -= {*projection.numeric_positions} - native_positions
        decoded_positions -= {*projection.key_positions} - key_readers.keys()
        list_readers = self._create_list_readers(row_group_index, batch_count, projection)
        decoded_positions |= list_readers.keys()
        arrow_positions = [p for p in projection.positions if p not in decoded_positions]
        start_row = 0
        for row_count, arrays in self._decode_with_arrow(
            row_group_index, arrow_positions, math.ceil(group_row_count / batch_count)
        ):
            yield ParquetBatch(
                self,
                projection.numeric_positions,
                first_row + start_row,
                row_count,
                dict(zip(arrow_positions, arrays, strict=True)),
                row_group_index=row_group_index,
                start_row=start_row,
                numeric_slices=[
                    page_slice
                    for chunk_reader in numeric_readers
                    for page_slice in chunk_reader.read_slices(start_row, start_row + row_count)
                ],
                key_slices={
                    position: chunk_reader.read_slices(start_row, start_row + row_count)
                    for position, chunk_reader in key_readers.items()
                },
                list_slices={
                    position: lists._replace(
                        slices=reader.read_slices(
                            start_row * lists.length, (start_row + row_count) * lists.length
                        )
                    )
                    for position, (reader, lists) in list_readers.items()
                },
            )
            start_row += row_count

    def _create_list_readers(
        self, row_group_index: int, batch_count: int, projection: ArrowProjection
    ) -> dict[int, tuple[ColumnChunkReader, ListSlices]]:
        """Return a reader for each column that the footer shows to hold full lists of floats."""
        readers, row_count = {}, self.file.row_groups[row_group_index].num_rows
        for position, length in projection.list_lengths.items():
            field, leaves = self.arrow_schema.field(position), self.layout.leaves[position]
            if not (is_list(field.type) and is_float(field.type.value_type)):
                continue
            (chunk,) = self.file.metadata.get_column_chunks(row_group_index, list(leaves))
            statistics = self.file.metadata.get_statistics(
                row_group_index, leaves[0], lambda _: False
            )
            if chunk.num_values == row_count * length and statistics.null_count == 0:
                decoder = get_float_decoder_type(
                    field.type.value_type, self.layout.physical_types[position]
                )
                level = get_max_definition_level(field)
                for reader in self._create_chunk_readers(
                    row_group_index, batch_count, [position], [(decoder, False)]
                )[0]:
                    readers[position] = reader, ListSlices([], length, level)
        return readers

    def _create_chunk_readers(
        self,
        row_group_index: int,
        batch_count: int,
        positions: Sequence[int],
        decoders: list[tuple[int | None, bool]],
    ) -> tuple[list[ColumnChunkReader], set[int]]:
        """Return readers for the columns that the kernels can decode, and their positions."""
        all_chunks = self.file.metadata.get_column_chunks(
            row_group_index, [self.layout.leaves[p][0] for p in positions]
        )
        chunks: list[Any] = [
            chunk if decoder_type is not None and can_decode(chunk) else None
            for chunk, (decoder_type, _) in zip(all_chunks, decoders, strict=True)
        ]
        chunk_readers = [
            ColumnChunkReader(
                self.file.source,
                chunks[chunk_range],
                np.array(decoders[chunk_range]),
                chunk_range,
                batch_count,
            )
            for chunk_range in coalesce_read_ranges(chunks)
        ]
        return chunk_readers, {p for p, chunk in zip(positions, chunks, strict=True) if chunk}

    def _decode_with_arrow(
        self, row_group_index: int, positions: list[int], batch_rows: int
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """Yield each batch's row count, and its columns at `positions` as decoded by pyarrow."""
        leaf_indices = self.get_leaf_indices(positions)
        if leaf_indices:
            self.file.require_decodable(row_group_index, leaf_indices)
        batches = (
            self._arrow_reader.iter_batches(batch_rows, [row_group_index], leaf_indices)
            if leaf_indices
            else None
        )
        remaining_rows = self.file.row_groups[row_group_index].num_rows
        while remaining_rows > 0:
            row_count, arrays = min(batch_rows, remaining_rows), []
            if batches:
                if (batch := next(batches, None)) is None:
                    raise ValueError("a row group has fewer rows than the footer declares")
                row_count, arrays = len(batch), batch.columns
            remaining_rows -= row_count
            yield row_count, arrays
