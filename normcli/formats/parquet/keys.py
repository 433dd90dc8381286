"""Decodes a group key column. Dictionary values are returned once, with an index per row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from normcli.array_types import Bytes, Ints
from normcli.formats.base import StringColumn, StringEncoding
from normcli.formats.parquet import page_headers as ph
from normcli.formats.parquet.column_reader import PageBatchSlice
from normcli.formats.parquet.page_decoder import ERROR_MESSAGES, FLAG_COUNT, MISSING_VALUES
from normcli.formats.parquet.schema import STRUCT_FORMATS
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import PADDING_BYTES, copy_to_padded_buffer, load_uint64, to_signed

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def is_key_type(dtype: pa.DataType) -> bool:
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return dtype in _STRING_TYPES or pa.types.is_signed_integer(dtype)


def decode_keys(
    page_slices: Sequence[PageBatchSlice], row_count: int, physical_type: str
) -> StringColumn:
    """Return the keys of `row_count` rows. A null has index -1: the final, empty string."""
    indices, flags = np.empty(row_count, np.int64), np.zeros((1, FLAG_COUNT), np.int64)
    # The dictionary, followed by any PLAIN pages written after it reached its size limit.
    sources: list[StringColumn] = []
    index_offset = 0
    for page_slice in page_slices:
        page_slice.page_batch.get_buffer()  # cached for `_iter_page_values`
        page_slice.decode(-1, indices[None], flags)
        for page_values, page_indices in _iter_page_values(page_slice, indices, physical_type):
            if not sources or page_values is not sources[-1]:
                index_offset += len(sources[-1].starts) if sources else 0
                sources.append(page_values)
            if index_offset:
                page_indices += index_offset * (page_indices >= 0)
    return _concatenate_columns(sources)._replace(dictionary_indices=indices)


def _iter_page_values(
    page_slice: PageBatchSlice, indices: Ints, physical_type: str
) -> Iterator[tuple[StringColumn, Ints]]:
    """Yield each data page's values, and the view of `indices` that refers to them."""
    for page in page_slice.page_batch.pages.tolist():
        first_row = page[ph.FIRST_ROW] - page_slice.start_row
        page_indices = indices[max(first_row, 0) : max(first_row + page[ph.NUM_VALUES], 0)]
        if (
            page[ph.PAGE_TYPE] == ph.DICTIONARY_PAGE
            or (max_index := page_indices.max(initial=-1)) < 0
        ):
            continue
        page_batch = page_slice.page_batch
        offset, size, max_count = page[ph.DICTIONARY_OFFSET : ph.DICTIONARY_IN_BATCH]
        if page[ph.ENCODING] == ph.PLAIN:
            levels_size = page[ph.LEVELS_SIZE]
            if page[ph.PAGE_TYPE] == ph.DATA_PAGE and page_slice.decoders[0, 1]:
                levels_size = 4 + int.from_bytes(
                    page_batch.get_buffer()[page[ph.BUFFER_OFFSET] :][:4], "little"
                )
            offset = page[ph.BUFFER_OFFSET] + levels_size
            size = page[ph.UNCOMPRESSED_SIZE] - levels_size
            max_count = page[ph.NUM_VALUES]
        elif not page[ph.DICTIONARY_IN_BATCH]:
            assert page_batch.dictionary_batch
            page_batch = page_batch.dictionary_batch
        with page_batch.lock:
            if offset not in page_batch.string_cache:
                content = page_batch.get_buffer().data[offset : offset + size]
                page_batch.string_cache[offset] = _decode_plain(content, max_count, physical_type)
        if max_index >= len(page_batch.string_cache[offset].starts) - 1:
            raise ValueError(ERROR_MESSAGES[MISSING_VALUES])
        yield page_batch.string_cache[offset], page_indices


def _decode_plain(content: memoryview, max_count: int, physical_type: str) -> StringColumn:
    """Decode up to `max_count` PLAIN-encoded values, and append an empty string."""
    if physical_type == "BYTE_ARRAY":
        data = copy_to_padded_buffer(content)
        starts, ends = np.zeros((2, max_count + 1), np.int64)
        count = scan_byte_arrays(data, starts[:max_count], ends)
        return StringColumn(data, starts[: count + 1], ends[: count + 1], StringEncoding.TEXT)
    integers = np.frombuffer(content, STRUCT_FORMATS[physical_type])[:max_count]
    starts = 8 * np.arange(len(integers) + 1)
    ends = np.minimum(starts + 8, starts[-1])
    return StringColumn(
        copy_to_padded_buffer(integers.astype("<i8").tobytes()), starts, ends, StringEncoding.INT64
    )


@kernel
def scan_byte_arrays(data: Bytes, starts: Ints, ends: Ints) -> int:
    """Locate the BYTE_ARRAY values, each after its 4-byte length. Return their count."""
    offset = 0
    for index in range(len(starts)):
        end = offset + 4 + (to_signed(load_uint64(data, offset)) & 0xFFFFFFFF)
        if end > len(data) - PADDING_BYTES:
            return index
        starts[index], ends[index], offset = offset + 4, end, end
    return len(starts)


def _concatenate_columns(sources: list[StringColumn]) -> StringColumn:
    if len(sources) <= 1:
        return sources[0] if sources else _decode_plain(memoryview(b""), 0, "BYTE_ARRAY")
    data_offsets = np.cumsum([0, *(len(source.data) for source in sources[:-1])])
    data_offsets = data_offsets.repeat([len(source.starts) for source in sources])
    starts = np.concatenate([source.starts for source in sources]) + data_offsets
    ends = np.concatenate([source.ends for source in sources]) + data_offsets
    data = copy_to_padded_buffer(b"".join(source.data.data for source in sources))
    return StringColumn(data, starts, ends, sources[0].encoding)
