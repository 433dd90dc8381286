"""Distributes a row group's pages to its batches of rows.

Pages are read sequentially, and can then be decoded on any thread.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from normcli.array_types import IntMatrix
from normcli.formats.parquet import page_headers as ph
from normcli.formats.parquet.metadata_reader import ColumnChunkMetadata
from normcli.formats.parquet.page_decoder import ERROR_MESSAGES, decode_pages
from normcli.formats.parquet.page_reader import PageBatch, read_page_batches

MAX_COALESCED_BYTES = 1 << 20  # uncompressed; fits in one core's cache
_MAX_GAP_BYTES = 128 << 10  # reading a gap of this size is faster than a second read call


class PageBatchSlice(NamedTuple):
    """The rows of a `PageBatch` that belong to one batch of rows."""

    page_batch: PageBatch
    columns: slice  # rows of the batch's (columns, rows) matrix
    decoders: IntMatrix  # (decoder type, is nullable) for each of `columns`
    start_row: int  # the batch's first row, relative to the row group
    is_shared: bool  # whether other batches use the same `page_batch`

    def decode(self, null_word: int, out: IntMatrix, flags: IntMatrix) -> None:
        """Decode into `out[columns]` and `flags[columns]`. See `decode_pages`."""
        page_batch, columns, decoders, start_row, is_shared = self
        buffer = page_batch.get_buffer(is_shared)
        definition_levels = np.empty(out.shape[1], np.int64)
        dictionary_buffer = (
            page_batch.dictionary_batch.get_buffer() if page_batch.dictionary_batch else buffer
        )
        status = decode_pages(
            buffer,
            dictionary_buffer,
            page_batch.pages,
            decoders,
            start_row,
            null_word,
            definition_levels,
            out[columns],
            flags[columns],
        )
        if status:
            raise ValueError(ERROR_MESSAGES[status])


class ColumnChunkReader:
    """Reads one large column chunk, or several small adjacent ones, as one byte range."""

    def __init__(
        self,
        file: pa.NativeFile,
        chunks: Sequence[ColumnChunkMetadata],
        decoders: IntMatrix,
        columns: slice,
        batch_count: int,
    ) -> None:
        size = get_range_size(chunks)
        self._page_batches = read_page_batches(
            file, chunks, size if len(chunks) > 1 else size // batch_count
        )
        self._columns, self._decoders = columns, decoders
        self._is_shared = batch_count > 1
        self._buffered = deque[PageBatch]()
        self._rows_read = 0  # rows that have been read in all of the chunks

    def read_slices(self, start_row: int, end_row: int) -> list[PageBatchSlice]:
        """Return the pages of rows `start_row` to `end_row` (exclusive). Call in row order."""
        while (
            len(self._decoders) == 1
            and self._buffered
            and _get_end_row(self._buffered[0]) <= start_row
        ):
            self._buffered.popleft()
        while self._rows_read < end_row:
            self._buffered.append(page_batch := next(self._page_batches))
            if page_batch.pages[-1, ph.CHUNK_INDEX] == len(self._decoders) - 1:
                self._rows_read = _get_end_row(page_batch)
        return [
            PageBatchSlice(page_batch, self._columns, self._decoders, start_row, self._is_shared)
            for page_batch in self._buffered
        ]


def _get_end_row(page_batch: PageBatch) -> int:
    """Return the index of the row after the last page of `page_batch`."""
    last_page = page_batch.pages[-1].tolist()
    return last_page[ph.FIRST_ROW] + (
        0 if last_page[ph.PAGE_TYPE] == ph.DICTIONARY_PAGE else last_page[ph.NUM_VALUES]
    )


def coalesce_read_ranges(chunks: Sequence[ColumnChunkMetadata | None]) -> Iterator[slice]:
    """Yield slices of `chunks` that are close enough in the file to read together.

    The chunks of a slice have one codec. Entries that are None belong to no slice.
    """
    first_index = range_size = 0
    previous = None
    for index, chunk in enumerate([*chunks, None]):
        chunk_size = max(chunk.uncompressed_size, chunk.compressed_size) if chunk else 0
        gap = chunk.start - previous.start - previous.compressed_size if previous and chunk else -1
        range_size += gap + chunk_size
        is_near = 0 <= gap <= _MAX_GAP_BYTES and range_size <= MAX_COALESCED_BYTES
        if not (is_near and previous and chunk and chunk.codec == previous.codec):
            if previous:
                yield slice(first_index, index)
            first_index, range_size = index, chunk_size
        previous = chunk


def get_range_size(chunks: Sequence[ColumnChunkMetadata]) -> int:
    """Return the length in bytes of the file range that covers `chunks`, including gaps."""
    return chunks[-1].start + chunks[-1].compressed_size - chunks[0].start
