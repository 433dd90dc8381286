"""Parses and encodes page headers."""

from collections.abc import Buffer, Sequence
from typing import NamedTuple

from normcli.array_types import Bytes, IntMatrix, Ints
from normcli.formats.parquet import thrift
from normcli.formats.parquet.codecs import compress_page
from normcli.jit.decorators import inline_function, kernel

# `PageType` and `Encoding` values from parquet.thrift.
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 0, 2, 3
PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, RLE_DICTIONARY = 0, 2, 3, 4, 8
# The field id of `data_page_header`. The header of any page type has this id plus the type.
_DATA_PAGE_HEADER = 5

# A page record begins with the `PageHeader` fields by id, then those of the type-specific header.
PAGE_TYPE, UNCOMPRESSED_SIZE, COMPRESSED_SIZE, CHECKSUM = 1, 2, 3, 4
NUM_VALUES, ENCODING, LEVEL_ENCODING, _V2_ENCODING = 5, 6, 7, 8
REPETITION_ENCODING = _V2_ENCODING  # in a version 1 header
_V2_DEFINITION_LEVELS_SIZE, REPETITION_LEVELS_SIZE, IS_COMPRESSED = 9, 10, 11
# Offsets into the bytes that were read. FLAG_OFFSET locates the `is_compressed` field.
START_OFFSET, BODY_OFFSET, FLAG_OFFSET = 12, 13, 14
LEVELS_SIZE = 15  # bytes of uncompressed levels at the start of a version 2 body
# BUFFER_OFFSET is the page's offset in the concatenation of the decompressed pages.
CHUNK_INDEX, FIRST_ROW, BUFFER_OFFSET = 16, 17, 18
# The chunk's most recent dictionary page, which is in this page batch or in an earlier one.
DICTIONARY_OFFSET, DICTIONARY_SIZE, DICTIONARY_NUM_VALUES, DICTIONARY_IN_BATCH = 19, 20, 21, 22
PAGE_FIELD_COUNT, ABSENT = 23, -(2**40)

# A cursor is the record of the next page, with START_OFFSET relative to the file. If that page has
# not been read completely, UNCOMPRESSED_SIZE is the minimum number of bytes to read.
MAX_PAGE_BATCH_BYTES = 2 << 20  # decompressed; a single page may exceed it
_MAX_HEADER_BYTES = 16 << 20
_MALFORMED, _FOOTER_MISMATCH = -1, -2
ERROR_MESSAGES = {
    _MALFORMED: "a page header is malformed",
    _FOOTER_MISMATCH: "a page header contradicts the footer",
}


type PageData = bytes | bytearray | memoryview | Bytes


class EncodedPage(NamedTuple):
    """A page that is ready to be written."""

    data: PageData  # the header and the body
    num_values: int  # including nulls
    encoding: int
    is_dictionary: bool
    saved_bytes: int  # uncompressed size minus compressed size


_encode_plain_header = thrift.compile_template(
    {
        PAGE_TYPE: DATA_PAGE,
        UNCOMPRESSED_SIZE: thrift.I32_PLACEHOLDER,
        COMPRESSED_SIZE: thrift.I32_PLACEHOLDER,
        _DATA_PAGE_HEADER: {1: thrift.I32_PLACEHOLDER, 2: PLAIN, 3: RLE, 4: RLE},
    }
)


def encode_plain_page(
    num_values: int, levels: Sequence[bytes], values: Buffer, codec: str
) -> EncodedPage:
    """Encode a version 1 data page, which every reader supports.

    `levels` has the encoded repetition and definition levels, for a column that has those.
    """
    prefix = [part for each in levels for part in (len(each).to_bytes(4, "little"), each)]
    content = b"".join([*prefix, values])
    body = compress_page(content, codec)
    data = b"".join([_encode_plain_header(len(content), len(body), num_values), body])
    return EncodedPage(data, num_values, PLAIN, False, len(content) - len(body))


@kernel
def scan_pages(
    data: Bytes, file_offset: int, chunks: IntMatrix, cursor: Ints, reader: Ints, pages: IntMatrix
) -> int:
    """Record in `pages` the complete pages from `cursor` on, across consecutive chunks.

    `data` starts at `file_offset`. A row of `chunks` is (start offset, num_values, compressed
    size). Advance `cursor`, and return the page count or a negative key of `ERROR_MESSAGES`.
    """
    page_count = cursor[UNCOMPRESSED_SIZE] = cursor[BUFFER_OFFSET] = cursor[DICTIONARY_IN_BATCH] = 0
    while cursor[CHUNK_INDEX] < len(chunks) and page_count < len(pages):
        page = pages[page_count]
        chunk = chunks[cursor[CHUNK_INDEX]]
        offset = cursor[START_OFFSET] - file_offset
        status = _read_header(data, offset, reader, page)
        if status == thrift.TRUNCATED and reader[thrift.OFFSET] - offset < _MAX_HEADER_BYTES:
            cursor[UNCOMPRESSED_SIZE] = (
                max(reader[thrift.OFFSET], len(data) if offset >= 0 else offset, offset)
                - offset
                + 1
            )
            break
        if status != thrift.DONE or not _is_valid_header(page):
            return _MALFORMED
        row_count = 0 if page[PAGE_TYPE] == DICTIONARY_PAGE else page[NUM_VALUES]
        if page[COMPRESSED_SIZE] > chunk[2] or cursor[FIRST_ROW] + row_count > chunk[1]:
            return _FOOTER_MISMATCH
        end = page[BODY_OFFSET] + page[COMPRESSED_SIZE]
        if end > len(data):
            cursor[UNCOMPRESSED_SIZE] = end - offset
            break
        if page_count and cursor[BUFFER_OFFSET] + page[UNCOMPRESSED_SIZE] > MAX_PAGE_BATCH_BYTES:
            break
        if page[PAGE_TYPE] == DICTIONARY_PAGE:
            cursor[DICTIONARY_OFFSET] = cursor[BUFFER_OFFSET]
            cursor[DICTIONARY_SIZE] = page[UNCOMPRESSED_SIZE]
            cursor[DICTIONARY_NUM_VALUES], cursor[DICTIONARY_IN_BATCH] = page[NUM_VALUES], 1
        for field in range(CHUNK_INDEX, PAGE_FIELD_COUNT):
            page[field] = cursor[field]
        page_count, cursor[START_OFFSET] = page_count + 1, file_offset + end
        cursor[FIRST_ROW] = cursor[FIRST_ROW] + row_count
        cursor[BUFFER_OFFSET] = cursor[BUFFER_OFFSET] + page[UNCOMPRESSED_SIZE]
        if cursor[FIRST_ROW] == chunk[1]:
            cursor[CHUNK_INDEX] = cursor[CHUNK_INDEX] + 1
            cursor[FIRST_ROW] = 0
            cursor[DICTIONARY_NUM_VALUES] = ABSENT
            cursor[START_OFFSET] = chunks[min(cursor[CHUNK_INDEX], len(chunks) - 1), 0]
    return page_count


@inline_function
def _read_header(data: Bytes, offset: int, reader: Ints, page: Ints) -> int:
    """Parse the header at `offset` into the record `page`. Return the Thrift status."""
    for field in range(START_OFFSET):
        page[field] = ABSENT
    thrift.reset_reader(reader, offset)
    if offset < 0:
        return thrift.TRUNCATED
    while True:
        field = thrift.read_field(data, reader)
        if field <= thrift.DONE:
            break
        field_id = field & 255
        if field <= CHECKSUM:
            page[field] = reader[thrift.VALUE]
        elif (
            field >> 8 == _DATA_PAGE_HEADER + page[PAGE_TYPE]
            and CHECKSUM < CHECKSUM + field_id < START_OFFSET
        ):
            page[CHECKSUM + field_id] = reader[thrift.VALUE]
            if CHECKSUM + field_id == IS_COMPRESSED:
                page[FLAG_OFFSET] = reader[thrift.OFFSET] - 1
    page[START_OFFSET], page[BODY_OFFSET], page[LEVELS_SIZE] = offset, reader[thrift.OFFSET], 0
    if page[PAGE_TYPE] == DATA_PAGE_V2:
        page[ENCODING] = page[_V2_ENCODING]
        page[LEVELS_SIZE] = page[REPETITION_LEVELS_SIZE] + page[_V2_DEFINITION_LEVELS_SIZE]
    else:
        page[REPETITION_LEVELS_SIZE], page[IS_COMPRESSED] = 0, 1
    return field


@inline_function
def _is_valid_header(page: Ints) -> bool:
    """Range-check the fields that determine allocation sizes or are copied to the new footer."""
    page_type, size = page[PAGE_TYPE], page[UNCOMPRESSED_SIZE]
    return (
        ((page_type == DATA_PAGE) | (page_type == DICTIONARY_PAGE) | (page_type == DATA_PAGE_V2))
        & (
            0
            <= page[REPETITION_LEVELS_SIZE]
            <= page[LEVELS_SIZE]
            <= min(size, page[COMPRESSED_SIZE])
        )
        & (size < 2**31)
        & (0 <= page[NUM_VALUES] <= (size if page_type == DICTIONARY_PAGE else 2**31))
        & (0 <= page[ENCODING] < 64)
    )
