"""Decodes data pages to one 64-bit word per row.

Definition levels and dictionary indices use Parquet's RLE/bit-packing hybrid encoding.
"""

import functools

import numpy as np

from normcli.array_types import Bytes, IntMatrix, Ints, Mask
from normcli.formats.parquet import page_headers as ph
from normcli.formats.parquet.codecs import SUPPORTED_CODECS
from normcli.formats.parquet.metadata_reader import ColumnChunkMetadata
from normcli.formats.parquet.thrift import encode_varint, read_varint
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import float_to_bits, load_uint64, popcount, to_signed

# Decoder types. A column's decoder is the pair (decoder type, is nullable). The output word is the
# bits of a float64, or for INDICES the value's index in the dictionary or in its PLAIN page.
DOUBLE, INT64, UINT64, FLOAT, INT32, UINT32, INDICES = range(7)
# Indices into a column's decode flags.
HAS_NULLS, IS_ROUNDED, FLAG_COUNT = range(3)

_SUPPORTED_ENCODINGS = (ph.PLAIN, ph.PLAIN_DICTIONARY, ph.RLE_DICTIONARY, ph.RLE, ph.BIT_PACKED)
_UNSUPPORTED_ENCODING_BITS = ~sum(1 << encoding for encoding in _SUPPORTED_ENCODINGS)
MISSING_VALUES, _UNEXPECTED_ENCODING, _DEPRECATED_LEVEL_ENCODING = -1, -2, -3
ERROR_MESSAGES = {
    MISSING_VALUES: "a page has fewer values than its header declares",
    _UNEXPECTED_ENCODING: "a page's encoding contradicts the footer",
    _DEPRECATED_LEVEL_ENCODING: "its definition levels use a deprecated encoding",
}
uint64 = np.uint64


def can_decode(chunk: ColumnChunkMetadata) -> bool:
    return chunk.codec in SUPPORTED_CODECS and not chunk.encodings & _UNSUPPORTED_ENCODING_BITS


@functools.lru_cache(16)
def encode_constant_levels(count: int, level: int) -> bytes:
    """Return `count` equal levels as one RLE run."""
    return bytes([*encode_varint(count << 1), level])


def encode_bit_packed_levels(levels: Mask) -> bytes:
    """Return levels of 0 and 1 as one bit-packed run."""
    bits = np.packbits(levels, bitorder="little").tobytes()
    return bytes(encode_varint(len(bits) << 1 | 1)) + bits


@kernel
def decode_pages(
    buffer: Bytes,
    dictionary_buffer: Bytes,
    pages: IntMatrix,
    decoders: IntMatrix,
    start_row: int,
    null_word: int,
    levels_buffer: Ints,
    out: IntMatrix,
    flags: IntMatrix,
) -> int:
    """Decode `pages` into `out`. Return 0, or a key of `ERROR_MESSAGES`.

    `buffer` holds the decompressed pages, and `dictionary_buffer` any dictionary from an earlier
    page batch. `out` has the shape (column chunks, rows) and begins at `start_row` of the row
    group; nulls become `null_word`. `levels_buffer` is scratch space with one entry per row.
    `decoders` and `flags` have one entry per column chunk.
    """
    for index in range(len(pages)):
        page = pages[index]
        chunk_index, row_offset = page[ph.CHUNK_INDEX], page[ph.FIRST_ROW] - start_row
        start, stop = max(-row_offset, 0), min(out.shape[1] - row_offset, page[ph.NUM_VALUES])
        if page[ph.PAGE_TYPE] == ph.DICTIONARY_PAGE or start >= stop:
            continue
        words = out[chunk_index][start + row_offset : stop + row_offset]
        levels = levels_buffer[: stop - start]
        offset = page[ph.BUFFER_OFFSET] + page[ph.LEVELS_SIZE]
        skip_count = start
        valid_count = len(words)
        if decoders[chunk_index, 1]:
            levels_offset = page[ph.BUFFER_OFFSET] + page[ph.REPETITION_LEVELS_SIZE]
            if page[ph.PAGE_TYPE] != ph.DATA_PAGE_V2:
                if page[ph.LEVEL_ENCODING] != ph.RLE:
                    return _DEPRECATED_LEVEL_ENCODING
                levels_offset = offset + 4
                offset = offset + 4 + (to_signed(load_uint64(buffer, offset)) & 0xFFFFFFFF)
                if offset > page[ph.BUFFER_OFFSET] + page[ph.UNCOMPRESSED_SIZE]:
                    return MISSING_VALUES
            run_header, run_offset = read_varint(buffer, levels_offset)
            if (
                run_header & 1
                or run_header >> 1 < stop
                or run_offset >= offset
                or not buffer[run_offset] & 1
            ):
                skip_count = decode_rle_bit_packed(buffer, levels_offset, offset, 1, start, levels)
                valid_count = 0
                for row in range(len(levels)):
                    valid_count += levels[row]
        if skip_count < 0:
            return MISSING_VALUES
        if valid_count:
            status = decode_values(
                buffer,
                dictionary_buffer,
                page,
                offset,
                decoders[chunk_index, 0],
                skip_count,
                words[:valid_count],
            )
            if status:
                return status
            flags[chunk_index, IS_ROUNDED] |= convert_to_float64(
                decoders[chunk_index, 0], words[:valid_count]
            )
        row = len(words)
        flags[chunk_index, HAS_NULLS] |= valid_count < row
        # Spread the values to their rows in place, backwards so that none is overwritten early.
        while valid_count < row:
            row -= 1
            valid_count -= levels[uint64(row)]
            word = words[uint64(valid_count)]
            words[uint64(row)] = word if levels[uint64(row)] else null_word
    return 0


@inline_function
def decode_values(
    buffer: Bytes,
    dictionary_buffer: Bytes,
    page: Ints,
    offset: int,
    decoder_type: int,
    skip_count: int,
    words: Ints,
) -> int:
    """Read `len(words)` values after the first `skip_count`. Return 0 or an error code.

    For a 4-byte value, the upper half of the word is unspecified.
    """
    end = page[ph.BUFFER_OFFSET] + page[ph.UNCOMPRESSED_SIZE]
    value_size = 8 if decoder_type < FLOAT else 4
    if page[ph.ENCODING] == ph.PLAIN:
        if decoder_type == INDICES:
            for i in range(len(words)):
                words[i] = skip_count + i
        elif offset + value_size * (skip_count + len(words)) > end:
            return MISSING_VALUES
        elif value_size == 8:  # a constant stride, so that the loop is vectorized
            for i in range(len(words)):
                words[i] = to_signed(load_uint64(buffer, offset + 8 * (skip_count + i)))
        else:
            for i in range(len(words)):
                words[i] = to_signed(load_uint64(buffer, offset + 4 * (skip_count + i)))
        return 0
    is_dictionary_encoded = (
        page[ph.ENCODING] == ph.PLAIN_DICTIONARY or page[ph.ENCODING] == ph.RLE_DICTIONARY
    )
    if not is_dictionary_encoded or page[ph.DICTIONARY_NUM_VALUES] < 0:
        return _UNEXPECTED_ENCODING
    bit_width = buffer[offset] & 255
    if (
        bit_width > 32
        or decode_rle_bit_packed(buffer, offset + 1, end, bit_width, skip_count, words) < 0
    ):
        return MISSING_VALUES
    if decoder_type != INDICES:
        dictionary = buffer if page[ph.DICTIONARY_IN_BATCH] else dictionary_buffer
        dictionary_offset = page[ph.DICTIONARY_OFFSET]
        dictionary_length = min(
            page[ph.DICTIONARY_NUM_VALUES], page[ph.DICTIONARY_SIZE] // value_size
        )
        for i in range(len(words)):
            if words[i] >= dictionary_length:
                return MISSING_VALUES
            words[i] = to_signed(load_uint64(dictionary, dictionary_offset + value_size * words[i]))
    return 0


@inline_function
def convert_to_float64(decoder_type: int, words: Ints) -> bool:
    """Convert `words` to float64 bits in place. Return whether an integer exceeded 2^53."""
    is_rounded = False
    if decoder_type == FLOAT:
        for i in range(len(words)):
            words[i] = float_to_bits(np.float64(np.uint32(words[i]).view(np.float32)))
    elif decoder_type == INT32 or decoder_type == UINT32:
        mask = -1 if decoder_type == INT32 else 0xFFFFFFFF
        for i in range(len(words)):
            words[i] = float_to_bits(float(np.int32(words[i]) & mask))
    elif decoder_type == INT64 or decoder_type == UINT64:
        min_exact = -(2**53) if decoder_type == INT64 else 0
        for i in range(len(words)):
            word = words[i]
            is_rounded |= (word < min_exact) | (word > 2**53)
            words[i] = float_to_bits(float(word) if decoder_type == INT64 else float(uint64(word)))
    return is_rounded


@inline_function
def decode_rle_bit_packed(
    data: Bytes, offset: int, end: int, bit_width: int, skip_count: int, out: Ints
) -> int:
    """Decode RLE/bit-packed hybrid runs into `out`, after skipping `skip_count` values.

    A run is one repeated value, or groups of eight values of `bit_width` bits each. Return -1 if
    there are too few values. Otherwise return the sum of the skipped values if `bit_width` is 1,
    and else 0.
    """
    mask, write_index, skipped_sum = uint64((1 << bit_width) - 1), -skip_count, 0
    while write_index < len(out) and offset < end:
        run_header, offset = read_varint(data, offset)
        is_packed, run_length = run_header & 1, run_header >> 1
        count = min(8 * run_length if is_packed else run_length, len(out) - write_index)
        if run_header >> 35 or 8 * offset + bit_width * (count if is_packed else 1) > 8 * end:
            break
        bit_stride, skipped = bit_width if is_packed else 0, min(max(-write_index, 0), count)
        if bit_width == 1 and is_packed:
            for bit in range(0, skipped, 64):
                word = load_uint64(data, offset + (bit >> 3))
                skipped_sum += popcount(word << uint64(64 - min(skipped - bit, 64)))
        elif bit_width == 1:
            skipped_sum += skipped * (data[offset] & 1)
        for i in range(skipped, count):
            word = load_uint64(data, offset + (i * bit_stride >> 3))
            out[uint64(write_index + i)] = to_signed(word >> uint64(i * bit_stride & 7) & mask)
        offset += run_length * bit_width if is_packed else (bit_width + 7) // 8
        write_index += count
    return skipped_sum if write_index == len(out) else -1
