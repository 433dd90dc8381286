"""Writes a file's pages, and then its footer. The field numbers are those of parquet.thrift."""

import functools
import struct
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from normcli.formats.parquet.codecs import CODECS
from normcli.formats.parquet.metadata_reader import Statistics
from normcli.formats.parquet.page_headers import RLE, EncodedPage, PageData
from normcli.formats.parquet.schema import (
    NAME,
    NUM_CHILDREN,
    PHYSICAL_TYPES,
    STRUCT_FORMATS,
    ColumnDescriptor,
    ColumnSchema,
)
from normcli.formats.parquet.thrift import (
    BINARY_PLACEHOLDER,
    I64,
    I64_PLACEHOLDER,
    EncodedStruct,
    compile_template,
    encode_struct,
)
from normcli.version import __version__

MAGIC = b"PAR1"
_TYPE_ORDER = encode_struct({1: {}})  # statistics use the type's sort order
_WRITE_BUFFER_BYTES = 256 << 10  # smaller pages are buffered, to save write calls


class EncodedColumnChunk(NamedTuple):
    """The pages of one leaf column, for one row group or one batch of rows."""

    pages: Iterable[EncodedPage]
    codec: str
    statistics: Statistics


class FileWriter:
    """Streams pages and accumulates their metadata. The file is valid only after `finish`."""

    def __init__(self, columns: Sequence[ColumnSchema], write: Callable[[PageData], None]) -> None:
        self._columns, self._write_to_sink = columns, write
        self._buffer = bytearray(MAGIC)
        self._leaves = [leaf for column in columns for leaf in column.leaves]
        # The index in `columns` of each leaf.
        self.leaf_column_indices = [
            index for index, column in enumerate(columns) for _ in column.leaves
        ]
        self._row_groups: list[EncodedStruct] = []
        self._num_rows, self._offset = 0, len(MAGIC)

    def _write_buffered(self, data: PageData) -> None:
        if self._buffer or len(data) < _WRITE_BUFFER_BYTES:
            self._buffer += memoryview(data)
            data = self._buffer
        if len(data) >= _WRITE_BUFFER_BYTES:
            self._write_to_sink(data)
            self._buffer = bytearray()

    def add_row_group(self, num_rows: int, chunks: Iterable[EncodedColumnChunk]) -> Iterator[int]:
        """Write one page per iteration, and yield its size in bytes."""
        start_offset, column_chunks, saved_bytes = self._offset, [], 0
        for leaf, chunk in zip(self._leaves, chunks, strict=True):
            column_chunk, chunk_saved_bytes = yield from self._add_chunk(leaf, chunk)
            column_chunks.append(column_chunk)
            saved_bytes += chunk_saved_bytes
        compressed_size = self._offset - start_offset
        fields = {
            1: column_chunks,
            2: I64(compressed_size + saved_bytes),
            3: I64(num_rows),
            5: I64(start_offset),
            6: I64(compressed_size),
        }
        self._row_groups.append(encode_struct(fields))
        self._num_rows += num_rows

    def _add_chunk(
        self, leaf: ColumnDescriptor, chunk: EncodedColumnChunk
    ) -> Generator[int, None, tuple[EncodedStruct, int]]:
        """Yield page sizes. Return the `ColumnChunk` struct and the bytes saved by compression."""
        start_offset = data_page_offset = self._offset
        encodings, num_values, saved_bytes = {RLE}, 0, 0
        for page in chunk.pages:
            self._write_buffered(page.data)
            self._offset += len(page.data)
            encodings.add(page.encoding)
            saved_bytes += page.saved_bytes
            if page.is_dictionary:
                data_page_offset = self._offset
            else:
                num_values += page.num_values
            yield len(page.data)
        compressed_size, (null_count, min_max) = self._offset - start_offset, chunk.statistics
        dictionary_fields = [start_offset] if data_page_offset > start_offset else []
        statistics_fields: list[int | bytes] = [] if null_count is None else [null_count]
        presence_flags = bool(dictionary_fields), bool(statistics_fields), bool(min_max)
        encode = _compile_chunk_template(leaf, frozenset(encodings), chunk.codec, *presence_flags)
        statistics_fields += _encode_min_max(*min_max, leaf.type) if min_max else ()
        return encode(
            num_values,
            compressed_size + saved_bytes,
            compressed_size,
            data_page_offset,
            *dictionary_fields,
            *statistics_fields,
        ), saved_bytes

    def finish(self, metadata: Mapping[bytes, bytes]) -> None:
        root = {NAME: b"schema", NUM_CHILDREN: len(self._columns)}
        footer = {
            1: 2,  # the format's version
            2: [root, *(element for column in self._columns for element in column.elements)],
            3: I64(self._num_rows),
            4: self._row_groups,
            5: [{1: key, 2: value} for key, value in metadata.items()] or None,
            6: f"normcli version {__version__}".encode(),
            7: [_TYPE_ORDER] * len(self._leaves),
        }
        encoded = encode_struct(footer)
        self._buffer += encoded + len(encoded).to_bytes(4, "little") + MAGIC
        self._write_to_sink(self._buffer)


@functools.lru_cache(1 << 12)
def _compile_chunk_template(
    leaf: ColumnDescriptor,
    encodings: frozenset[int],
    codec: str,
    has_dictionary: bool,
    has_null_count: bool,
    has_min_max: bool,
) -> Callable[..., EncodedStruct]:
    """Return an encoder for the `ColumnChunk` struct of `leaf`.

    Its arguments are num_values, total_uncompressed_size, total_compressed_size and
    data_page_offset, followed by those of dictionary_page_offset, null_count, max_value and
    min_value that the `has_` parameters enable.
    """
    bound = BINARY_PLACEHOLDER if has_min_max else None
    statistics = {3: I64_PLACEHOLDER if has_null_count else None, 5: bound, 6: bound}
    column_metadata = {
        1: PHYSICAL_TYPES.index(leaf.type),
        2: sorted(encodings),
        3: list(leaf.path),
        4: CODECS.index(codec),
        **dict.fromkeys((5, 6, 7, 9), I64_PLACEHOLDER),
        11: I64_PLACEHOLDER if has_dictionary else None,
        12: statistics if has_null_count or has_min_max else None,
    }
    return compile_template({2: I64(0), 3: column_metadata})


def _encode_min_max(min_value: Any, max_value: Any, physical_type: str) -> tuple[bytes, bytes]:
    """Return (max_value, min_value), PLAIN-encoded, in the field order of `Statistics`."""
    if isinstance(min_value, float):  # the specification requires both zeros to be in range
        min_value, max_value = min_value or -0.0, max_value or 0.0
    struct_format = STRUCT_FORMATS.get(physical_type)
    return (
        (struct.pack(struct_format, max_value), struct.pack(struct_format, min_value))
        if struct_format
        else (max_value, min_value)
    )
