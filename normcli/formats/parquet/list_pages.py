"""Decodes a list column whose lists should all have one length, as if it were a flat column.

Row r then has the values from r * length, so batches need not scan the repetition levels in order,
and each verifies its own. pyarrow would decode the column on one thread.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from normcli.array_types import Bytes, Floats, IntMatrix, Ints
from normcli.formats.parquet import page_headers as ph
from normcli.formats.parquet.column_reader import PageBatchSlice
from normcli.formats.parquet.page_decoder import (
    ERROR_MESSAGES,
    MISSING_VALUES,
    convert_to_float64,
    decode_rle_bit_packed,
    decode_values,
)
from normcli.formats.parquet.thrift import read_varint
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import load_uint64, to_signed

DECODED, NEEDS_ARROW, RAGGED = range(3)


class ListSlices(NamedTuple):
    """The pages of one batch of a list column of floats."""

    slices: Sequence[PageBatchSlice]
    length: int
    max_definition_level: int

    def decode(self, out: Floats) -> int:
        """Fill `out`. Return DECODED, RAGGED, or NEEDS_ARROW if there may be nulls."""
        for page_batch, _, decoders, start, is_shared in self.slices:
            buffer, dictionary = page_batch.get_buffer(is_shared), page_batch.dictionary_batch
            buffers = buffer, dictionary.get_buffer() if dictionary else buffer
            layout = int(decoders[0, 0]), self.length, self.max_definition_level
            status = _decode_list_pages(
                *buffers, page_batch.pages, *layout, start, out.view(np.int64)
            )
            if status < 0:
                raise ValueError(ERROR_MESSAGES[status])
            if status:
                return status
        return DECODED


@kernel
def _decode_list_pages(
    buffer: Bytes,
    dictionary_buffer: Bytes,
    pages: IntMatrix,
    decoder_type: int,
    length: int,
    max_definition_level: int,
    first_value: int,
    out: Ints,
) -> int:
    """Like `decode_pages`, for the values from `first_value`, which must start a list."""
    for index in range(len(pages)):
        page = pages[index]
        shift = page[ph.FIRST_ROW] - first_value
        start, stop = max(-shift, 0), min(len(out) - shift, page[ph.NUM_VALUES])
        if page[ph.PAGE_TYPE] == ph.DICTIONARY_PAGE or start >= stop:
            continue
        repetition, end = (
            page[ph.BUFFER_OFFSET],
            page[ph.BUFFER_OFFSET] + page[ph.UNCOMPRESSED_SIZE],
        )
        definition = repetition_end = repetition + page[ph.REPETITION_LEVELS_SIZE]
        offset = repetition + page[ph.LEVELS_SIZE]
        if page[ph.PAGE_TYPE] != ph.DATA_PAGE_V2:  # each run of levels then follows its size
            if page[ph.LEVEL_ENCODING] != ph.RLE or page[ph.REPETITION_ENCODING] != ph.RLE:
                return NEEDS_ARROW
            repetition_end = _skip_levels(buffer, repetition)
            repetition, definition = repetition + 4, repetition_end + 4
            offset = _skip_levels(buffer, repetition_end) if definition <= end else end + 1
            if offset > end:
                return MISSING_VALUES
        words = out[start + shift : stop + shift]  # scratch space, until the values are decoded
        if decode_rle_bit_packed(buffer, repetition, repetition_end, 1, start, words) < 0:
            return MISSING_VALUES
        level_sum = 0
        for item in range(len(words)):
            level_sum += words[item]
        for item in range(-(start + shift) % length, len(words), length):
            level_sum += 1 + words[item] * len(words)
        if level_sum != len(words):
            return RAGGED
        run_header, run_offset = read_varint(buffer, definition)
        is_one_run = (run_header & 1 == 0) & (run_header >> 1 >= stop) & (run_offset < offset)
        if not is_one_run or buffer[run_offset] != max_definition_level:
            bit_width = 2 if max_definition_level > 1 else 1
            if decode_rle_bit_packed(buffer, definition, offset, bit_width, start, words) < 0:
                return MISSING_VALUES
            for item in range(len(words)):
                if words[item] != max_definition_level:
                    return NEEDS_ARROW
        status = decode_values(buffer, dictionary_buffer, page, offset, decoder_type, start, words)
        if status:
            return status
        convert_to_float64(decoder_type, words)
    return DECODED


@inline_function
def _skip_levels(buffer: Bytes, offset: int) -> int:
    return offset + 4 + (to_signed(load_uint64(buffer, offset)) & 0xFFFFFFFF)
