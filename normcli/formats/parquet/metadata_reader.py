"""Parses the footer: the schema, and the metadata of each row group and column chunk.

pyarrow exposes these too, but is slow and aborts the process on corrupt column chunk metadata.
"""

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from normcli.array_types import Bytes, IntMatrix, Ints
from normcli.formats.parquet import schema
from normcli.formats.parquet.codecs import CODECS
from normcli.formats.parquet.thrift import (
    DONE,
    OFFSET,
    VALUE,
    create_reader,
    read_field,
    reset_reader,
)
from normcli.jit.decorators import kernel
from normcli.messages import quote_text

# Field ids are those of parquet.thrift, combined into paths as `read_field` returns them.
_SCHEMA_ELEMENT, _ROW_GROUP, _KEY_VALUE, _COLUMN_ORDER, _TYPE_ORDER = 0x02, 0x04, 0x05, 0x07, 0x0701
_FILE_NUM_ROWS, _GROUP_BYTE_SIZE, _GROUP_NUM_ROWS = 0x03, 0x0402, 0x0403
_COLUMN_CHUNK, _COLUMN_METADATA, _STATISTICS = 0x0401, 0x040103, 0x0401030C
_CONVERTED_TYPE, _LOGICAL_TYPE, _TIME_IS_UTC = 0x0206, 0x020A, 0x020A0701
_CRYPTO_METADATA, _PHYSICAL_TYPE = 0x040108, 1
_ENCODINGS, _CODEC, _NUM_VALUES, _UNCOMPRESSED_SIZE, _COMPRESSED_SIZE = 2, 4, 5, 6, 7
_DATA_PAGE_OFFSET, _DICTIONARY_PAGE_OFFSET = 9, 11
_DEPRECATED_MAX, _DEPRECATED_MIN, _NULL_COUNT, _MAX_VALUE, _MIN_VALUE = 1, 2, 3, 5, 6
# A column chunk's record holds the `ColumnMetaData` fields by id, then the `Statistics` fields by
# id (the length, for a binary field), then the end offset of each `Statistics` field.
_STATISTICS_BASE, _END_OFFSETS_BASE, _IS_ENCRYPTED, _CHUNK_FIELD_COUNT = 12, 19, 26, 27
# Indices into the `summary` of `scan_footer`. The first three are record counts.
(
    _ELEMENT_COUNT,
    _GROUP_COUNT,
    _CHUNK_COUNT,
    _SCHEMA_END,
    _KEY_VALUES_START,
    _KEY_VALUES_END,
    _ROW_COUNT,
    _SUMMARY_LENGTH,
) = range(8)
# Record capacities for the first scan. A footer that exceeds them is scanned again.
_INITIAL_CAPACITIES = [64, 4, 128]


class UnsupportedFeatureError(Exception):
    """The file is valid, but uses a feature that cannot be read."""


class Statistics(NamedTuple):
    """Data with NaN has no `min_max`: Spark and DuckDB sort NaN last, and would skip its rows."""

    null_count: int | None
    min_max: tuple[Any, Any] | None  # numbers or bytes, according to the physical type


class ColumnChunkMetadata(NamedTuple):
    codec: str
    encodings: int  # a bit set, indexed by `Encoding` id
    num_values: int  # including nulls
    uncompressed_size: int
    compressed_size: int
    start: int  # the file offset of the first page
    has_dictionary: bool


class RowGroupMetadata(NamedTuple):
    num_rows: int
    total_byte_size: int  # uncompressed
    num_columns: int  # leaf columns


class FileMetadata:
    """Column chunks are validated on access, so corruption in an unused column is harmless."""

    def __init__(self, footer: bytes, file_size: int) -> None:
        self.footer, self._file_size = footer, file_size
        data, summary = np.frombuffer(footer, np.uint8), np.zeros(_SUMMARY_LENGTH, np.int64)
        counts, reader = _INITIAL_CAPACITIES, create_reader()
        while True:
            shapes = zip(counts, (schema.ELEMENT_FIELD_COUNT, 3, _CHUNK_FIELD_COUNT), strict=True)
            elements, row_groups, chunks = (np.full((n + 1, width), -1) for n, width in shapes)
            self._has_type_order = np.zeros(len(elements), np.int64)
            if scan_footer(
                data, reader, summary, elements, row_groups, chunks, self._has_type_order
            ):
                raise ValueError("the footer is malformed")
            capacities, counts = counts, summary[:_SCHEMA_END].tolist()
            if all(map(operator.le, counts, capacities, strict=True)):
                break
        # The encoded schema and key-value metadata. Files with equal keys have the same columns.
        self.schema_key = (
            footer[: summary[_SCHEMA_END]],
            footer[summary[_KEY_VALUES_START] : summary[_KEY_VALUES_END]],
        )
        self.columns = schema.read_schema(self.schema_key[0], elements[: counts[0]].tobytes())
        self.leaves = [leaf for column in self.columns for leaf in column.leaves]
        self.row_groups = list(map(RowGroupMetadata._make, row_groups[: counts[1]].tolist()))
        self.num_rows = sum(group.num_rows for group in self.row_groups)
        self.is_consistent = bool(
            reader[OFFSET] == len(footer) and summary[_ROW_COUNT] == self.num_rows
        )
        if any(group.num_columns != len(self.leaves) for group in self.row_groups):
            raise ValueError("a row group does not have the schema's column count")
        self._chunk_records = chunks[: counts[2]].reshape(
            counts[1], len(self.leaves), _CHUNK_FIELD_COUNT
        )
        for group, group_records in zip(self.row_groups, self._chunk_records, strict=True):
            if group.num_rows < 0 or (
                not group.num_rows and (group_records[:, _NUM_VALUES] > 0).any()
            ):
                raise ValueError("a column's length is not that of its row group")

    def get_column_chunks(
        self, row_group_index: int, leaf_indices: Sequence[int]
    ) -> list[ColumnChunkMetadata]:
        """Return the validated metadata of the given leaves in one row group."""
        chunks, num_rows = [], self.row_groups[row_group_index].num_rows
        records = self._chunk_records[row_group_index].take(leaf_indices, axis=0).tolist()
        for leaf_index, record in zip(leaf_indices, records, strict=True):
            if record[_IS_ENCRYPTED] > 0:
                raise UnsupportedFeatureError(f"column {self.format_name(leaf_index)} is encrypted")
            num_values, compressed_size = record[_NUM_VALUES], record[_COMPRESSED_SIZE]
            has_dictionary = 0 < record[_DICTIONARY_PAGE_OFFSET] < record[_DATA_PAGE_OFFSET]
            start = record[_DICTIONARY_PAGE_OFFSET if has_dictionary else _DATA_PAGE_OFFSET]
            if num_values < num_rows or (
                num_values > num_rows and not self.leaves[leaf_index].is_repeated
            ):
                raise ValueError("a column's length is not that of its row group")
            if not 0 <= start <= start + compressed_size <= self._file_size:
                raise ValueError("a column lies outside the file")
            if not 0 <= record[_CODEC] < len(CODECS):
                raise ValueError("a column has an unknown codec")
            if record[_PHYSICAL_TYPE] != schema.PHYSICAL_TYPES.index(self.leaves[leaf_index].type):
                raise ValueError("a column's physical type is not that of the schema")
            codec, encodings = CODECS[record[_CODEC]], ~record[_ENCODINGS]
            chunks.append(
                ColumnChunkMetadata(
                    codec,
                    encodings,
                    num_values,
                    record[_UNCOMPRESSED_SIZE],
                    compressed_size,
                    start,
                    has_dictionary,
                )
            )
        return chunks

    def format_name(self, leaf_index: int) -> str:
        return quote_text(self.leaves[leaf_index].path[0].decode(errors="replace"))

    def has_undecodable_chunks(self) -> bool:
        """Return whether any column chunk is encrypted or compressed with LZO."""
        is_lzo = self._chunk_records[..., _CODEC] == CODECS.index("LZO")
        return bool(is_lzo.any() or (self._chunk_records[..., _IS_ENCRYPTED] > 0).any())

    @functools.cached_property
    def majority_codec(self) -> str | None:
        """The codec of more than half of the column chunks, if there is one."""
        codec_ids = sorted(self._chunk_records[..., _CODEC].ravel().tolist())
        median = codec_ids[len(codec_ids) // 2]
        is_majority = 2 * codec_ids.count(median) > len(codec_ids)
        return CODECS[median] if is_majority and 0 <= median < len(CODECS) else None

    def estimate_cell_count(self, row_group_index: int, leaf_indices: Sequence[int]) -> float:
        """Return the approximate decoded size of the column chunks, in units of one float64."""
        records = self._chunk_records[row_group_index].take(leaf_indices, axis=0)
        return float(np.maximum(records[:, _NUM_VALUES], records[:, _UNCOMPRESSED_SIZE] / 8).sum())

    def get_statistics(
        self, row_group_index: int, leaf_index: int, is_unsigned: Callable[[int], bool]
    ) -> Statistics:
        """Return the statistics that remain valid in a file that declares `TYPE_ORDER`."""
        record = self._chunk_records[row_group_index, leaf_index].tolist()
        physical_type = self.leaves[leaf_index].type

        def decode_min_max(*field_ids: int) -> tuple[object, object] | None:
            locations = [
                (record[_STATISTICS_BASE + field_id], record[_END_OFFSETS_BASE + field_id])
                for field_id in field_ids
            ]
            if any(size < 0 for size, _ in locations):
                return None
            low, high = (self.footer[end - size : end] for size, end in locations)
            if not (struct_format := schema.STRUCT_FORMATS.get(physical_type)):
                return low, high
            if not len(low) == len(high) == struct.calcsize(struct_format):
                return None
            (min_value,) = struct.unpack(struct_format, low)
            (max_value,) = struct.unpack(struct_format, high)
            return (
                (min_value, max_value)
                if min_value == min_value and max_value == max_value
                else None
            )

        min_max = (
            decode_min_max(_MIN_VALUE, _MAX_VALUE)
            if self._has_type_order[leaf_index] and physical_type != "INT96"
            else None
        )
        # The deprecated min and max use signed comparison, so are valid only for signed numbers.
        if not min_max and physical_type in schema.STRUCT_FORMATS:
            deprecated = decode_min_max(_DEPRECATED_MIN, _DEPRECATED_MAX)
            min_max = deprecated if deprecated and not is_unsigned(leaf_index) else None
        null_count = record[_STATISTICS_BASE + _NULL_COUNT]
        return Statistics(null_count if null_count >= 0 else None, min_max)


@kernel
def scan_footer(
    data: Bytes,
    reader: Ints,
    summary: Ints,
    elements: IntMatrix,
    row_groups: IntMatrix,
    chunks: IntMatrix,
    has_type_order: Ints,
) -> int:
    """Parse the footer into records. Return `DONE` if it is well formed.

    Records beyond an array's capacity overwrite its last row. Record fields must be initialized to
    -1; each encoding of a chunk clears one bit. A row of `row_groups` is a `RowGroupMetadata`.
    `has_type_order` flags the leaves whose statistics use their type's sort order.
    """
    reset_reader(reader, 0)
    element, group, chunk, leaf_index = elements[0], row_groups[0], chunks[0], -1
    summary[_ELEMENT_COUNT] = summary[_GROUP_COUNT] = summary[_CHUNK_COUNT] = 0
    while True:
        path = read_field(data, reader)
        if path <= DONE:
            return path
        parent, field_id, value, offset = path >> 8, path & 255, reader[VALUE], reader[OFFSET]
        if path == _SCHEMA_ELEMENT:
            element = elements[min(summary[_ELEMENT_COUNT], len(elements) - 1)]
            element[schema.START_OFFSET] = offset
            summary[_ELEMENT_COUNT] = summary[_ELEMENT_COUNT] + 1
        elif parent == _SCHEMA_ELEMENT and field_id <= schema.NUM_CHILDREN:
            element[field_id] = value
            element[schema.END_OFFSET] = offset
            summary[_SCHEMA_END] = offset
            if field_id == schema.NAME:
                element[schema.NAME_END] = offset
        elif path == _CONVERTED_TYPE:
            element[schema.CONVERTED_TYPE] = value
        elif parent == _LOGICAL_TYPE and field_id:  # a union, so the field id is the type
            element[schema.LOGICAL_TYPE] = field_id
        elif path == _TIME_IS_UTC:
            element[schema.IS_UTC_TIME] = value
        elif path == _CRYPTO_METADATA:
            chunk[_IS_ENCRYPTED] = 1
        elif path == _FILE_NUM_ROWS:
            summary[_ROW_COUNT] = value
        elif path == _ROW_GROUP:
            group = row_groups[min(summary[_GROUP_COUNT], len(row_groups) - 1)]
            group[2], summary[_GROUP_COUNT] = 0, summary[_GROUP_COUNT] + 1
        elif path == _GROUP_NUM_ROWS or path == _GROUP_BYTE_SIZE:
            group[0 if path == _GROUP_NUM_ROWS else 1] = value
        elif path == _COLUMN_CHUNK:
            chunk = chunks[min(summary[_CHUNK_COUNT], len(chunks) - 1)]
            group[2], summary[_CHUNK_COUNT] = group[2] + 1, summary[_CHUNK_COUNT] + 1
        elif parent == _COLUMN_METADATA and field_id == _ENCODINGS:
            chunk[field_id] &= ~(1 << min(max(value, 0), 62))
        elif parent == _COLUMN_METADATA and field_id < _STATISTICS_BASE:
            chunk[field_id] = value
        elif parent == _STATISTICS and field_id <= _MIN_VALUE:
            chunk[_STATISTICS_BASE + field_id], chunk[_END_OFFSETS_BASE + field_id] = value, offset
        elif path == _KEY_VALUE or parent == _KEY_VALUE:
            summary[_KEY_VALUES_START] = summary[_KEY_VALUES_START] or offset
            summary[_KEY_VALUES_END] = offset
        elif path == _COLUMN_ORDER:
            leaf_index += 1
        elif path == _TYPE_ORDER and leaf_index < len(has_type_order):
            has_type_order[leaf_index] = 1
