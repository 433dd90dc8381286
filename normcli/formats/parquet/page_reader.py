"""Reads pages in batches, because Python's overhead per small page exceeds its decoding time.

A `PageBatch` holds the pages from one read call, of one column chunk or of several adjacent ones.
"""

import threading
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from normcli.array_types import Bytes, IntMatrix
from normcli.formats.base import StringColumn
from normcli.formats.parquet import page_headers as ph
from normcli.formats.parquet.codecs import decompress_into
from normcli.formats.parquet.metadata_reader import ColumnChunkMetadata
from normcli.formats.parquet.thrift import create_reader
from normcli.jit.intrinsics import PADDING_BYTES

_TYPICAL_HEADER_BYTES, _MAX_PAGES_PER_BATCH = 512, 256


class PageBatch:
    def __init__(
        self, data: bytes, pages: IntMatrix, codec: str, dictionary_batch: PageBatch | None
    ) -> None:
        """`dictionary_batch` holds the dictionary of pages whose dictionary is not in `pages`."""
        self._data = memoryview(data)
        self.pages = pages
        self._codec = codec
        self.dictionary_batch = dictionary_batch
        self._buffer: Bytes | None = None
        self.lock = threading.RLock()
        # Values that `keys.py` has decoded, by offset in the decompressed buffer.
        self.string_cache: dict[int, StringColumn] = {}

    def get_buffer(self, keep: bool = True) -> Bytes:
        """Return the decompressed pages in one padded buffer. The first caller decompresses.

        With `keep=False` the buffer is not cached, so the next page batch reuses its memory while
        that is still in the CPU cache.
        """
        with self.lock:
            if self._buffer is None and keep:
                self._buffer = self._decompress_pages()
                del self._data  # the compressed bytes would double the memory use
            return self._decompress_pages() if self._buffer is None else self._buffer

    def _decompress_pages(self) -> Bytes:
        pages = self.pages.tolist()
        buffer = np.empty(
            pages[-1][ph.BUFFER_OFFSET] + pages[-1][ph.UNCOMPRESSED_SIZE] + PADDING_BYTES, np.uint8
        )
        buffer_view = buffer.data
        for page in pages:
            body = self._get_verified_body(page)
            output = buffer_view[
                page[ph.BUFFER_OFFSET] : page[ph.BUFFER_OFFSET] + page[ph.UNCOMPRESSED_SIZE]
            ]
            if levels_size := page[ph.LEVELS_SIZE]:
                output[:levels_size] = body[:levels_size]
                body, output = body[levels_size:], output[levels_size:]
            is_compressed = page[ph.IS_COMPRESSED] or _has_wrong_compression_flag(page)
            decompress_into(body, self._codec if is_compressed else "UNCOMPRESSED", output)
        return buffer

    def _get_verified_body(self, page: list[int]) -> memoryview:
        """Return the page's compressed body, after verifying its CRC if it has one."""
        body = self._data[page[ph.BODY_OFFSET] : page[ph.BODY_OFFSET] + page[ph.COMPRESSED_SIZE]]
        if page[ph.CHECKSUM] != ph.ABSENT and (page[ph.CHECKSUM] - zlib.crc32(body)) % 2**32:
            raise ValueError("a page does not match its checksum")
        return body

    def iter_encoded_pages(self) -> Iterator[tuple[int, ph.EncodedPage]]:
        """Yield (chunk index, page) for each page, without decompressing it."""
        for page in self.pages.tolist():
            data: bytearray | memoryview = self._data[
                page[ph.START_OFFSET] : page[ph.BODY_OFFSET] + len(self._get_verified_body(page))
            ]
            if _has_wrong_compression_flag(page):
                data = bytearray(data)
                # Change the Thrift field type from false (2) to true (1).
                data[page[ph.FLAG_OFFSET] - page[ph.START_OFFSET]] ^= 3
            is_dictionary = page[ph.PAGE_TYPE] == ph.DICTIONARY_PAGE
            saved_bytes = page[ph.UNCOMPRESSED_SIZE] - page[ph.COMPRESSED_SIZE]
            yield (
                page[ph.CHUNK_INDEX],
                ph.EncodedPage(
                    data, page[ph.NUM_VALUES], page[ph.ENCODING], is_dictionary, saved_bytes
                ),
            )


def _has_wrong_compression_flag(page: list[int]) -> bool:
    """Detect a bug of pyarrow before version 2: `is_compressed` is false on a compressed page."""
    return not page[ph.IS_COMPRESSED] and page[ph.UNCOMPRESSED_SIZE] != page[ph.COMPRESSED_SIZE]


def read_page_batches(
    file: pa.NativeFile, chunks: Sequence[ColumnChunkMetadata], min_read_bytes: int
) -> Iterator[PageBatch]:
    """Yield the pages of `chunks` in order. All `chunks` must use the same codec.

    Each read requests at least `min_read_bytes`. Raise `ValueError` if a page is truncated, or if
    its header is malformed or contradicts the footer.
    """
    bounds = np.array([(chunk.start, chunk.num_values, chunk.compressed_size) for chunk in chunks])
    cursor = np.zeros(ph.PAGE_FIELD_COUNT, np.int64)
    reader = create_reader()
    dictionary_batch = None
    cursor[ph.START_OFFSET] = bounds[0, 0]
    cursor[ph.UNCOMPRESSED_SIZE] = 1
    cursor[ph.DICTIONARY_NUM_VALUES] = ph.ABSENT
    while cursor[ph.CHUNK_INDEX] < len(chunks):
        if required_bytes := int(cursor[ph.UNCOMPRESSED_SIZE]):
            offset = int(cursor[ph.START_OFFSET])
            data = file.read_at(
                max(min_read_bytes, required_bytes + required_bytes // 32 + _TYPICAL_HEADER_BYTES),
                offset,
            )
            if len(data) < required_bytes:
                raise ValueError("a page is truncated")
        pages = np.empty((_MAX_PAGES_PER_BATCH, ph.PAGE_FIELD_COUNT), np.int64)
        page_count = ph.scan_pages(
            np.frombuffer(data, np.uint8), offset, bounds, cursor, reader, pages
        )
        if page_count < 0:
            raise ValueError(ph.ERROR_MESSAGES[page_count])
        if page_count:
            yield (
                page_batch := PageBatch(
                    data, pages[:page_count].copy(), chunks[0].codec, dictionary_batch
                )
            )
            dictionary_batch = page_batch if cursor[ph.DICTIONARY_IN_BATCH] else dictionary_batch
