"""Decodes primitive numeric columns to float64, and encodes float columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from normcli.array_types import IntMatrix, Mask, Matrix
from normcli.formats.arrow.arrays import flatten_lists, get_type_name, view_values
from normcli.formats.parquet import page_decoder
from normcli.formats.parquet.column_reader import PageBatchSlice
from normcli.formats.parquet.file_writer import EncodedColumnChunk
from normcli.formats.parquet.metadata_reader import Statistics
from normcli.formats.parquet.page_headers import encode_plain_page

# A NaN payload that arithmetic never produces, which distinguishes a null from a stored NaN.
NULL_BITS = 0x7FF8_6E75_6C6C_2100


def is_float(dtype: pa.DataType) -> bool:
    return pa.types.is_float64(dtype) or pa.types.is_float32(dtype)


def get_float_decoder_type(dtype: pa.DataType, physical_type: str) -> int | None:
    """Return the `page_decoder` type for a column, or None if it is not a primitive number."""
    if pa.types.is_unsigned_integer(dtype):
        return {"INT32": page_decoder.UINT32, "INT64": page_decoder.UINT64}.get(physical_type)
    if pa.types.is_signed_integer(dtype):
        return {"INT32": page_decoder.INT32, "INT64": page_decoder.INT64}.get(physical_type)
    return (
        {"FLOAT": page_decoder.FLOAT, "DOUBLE": page_decoder.DOUBLE}.get(physical_type)
        if is_float(dtype)
        else None
    )


def decode_floats(page_slices: Sequence[PageBatchSlice], out: Matrix) -> IntMatrix:
    """Decode into `out`, with `NULL_BITS` for nulls. Return the decode flags of each column."""
    words, flags = out.view(np.int64), np.zeros((len(out), page_decoder.FLAG_COUNT), np.int64)
    deferred = []  # slices that another batch's thread is decompressing
    for page_slice in page_slices:
        if page_slice.page_batch.lock.acquire(blocking=False):
            page_slice.page_batch.lock.release()
            page_slice.decode(NULL_BITS, words, flags)
        else:
            deferred.append(page_slice)
    for page_slice in deferred:
        page_slice.decode(NULL_BITS, words, flags)
    return flags


def encode_floats(
    values: np.ndarray, null_mask: Mask | None, nullable: bool, codec: str
) -> EncodedColumnChunk:
    """Encode `values` as one PLAIN data page, with statistics."""
    row_count, levels = len(values), page_decoder.encode_constant_levels(len(values), 1)
    if null_mask is not None and null_mask.any():
        is_valid = ~null_mask
        values, levels = values[is_valid], page_decoder.encode_bit_packed_levels(is_valid)
    page = encode_plain_page(row_count, [levels] if nullable else [], values, codec)
    min_max = None
    if len(values):  # both are NaN if any value is
        min_max = float(np.minimum.reduce(values)), float(np.maximum.reduce(values))
    return EncodedColumnChunk([page], codec, Statistics(row_count - len(values), min_max))


def get_max_definition_level(list_field: pa.Field) -> int:
    """Return the definition level of a list item that is not null."""
    return list_field.nullable + 1 + list_field.type.value_field.nullable


def encode_float_lists(array: pa.Array, field: pa.Field, codec: str) -> EncodedColumnChunk | None:
    """Encode lists of floats as one PLAIN data page, or return None if any is null or empty.

    Null items also return None. pyarrow encodes those, and takes ten times as long.
    """
    items, lengths = flatten_lists(array)
    if not is_float(items.type) or array.null_count or items.null_count or not lengths.all():
        return None
    continues_list = np.ones(len(items), bool)
    continues_list[np.cumsum(lengths) - lengths] = False
    levels = [
        page_decoder.encode_bit_packed_levels(continues_list),
        page_decoder.encode_constant_levels(len(items), get_max_definition_level(field)),
    ]
    page = encode_plain_page(
        len(items), levels, view_values(items, get_type_name(items.type)), codec
    )
    return EncodedColumnChunk([page], codec, Statistics(0, None))
