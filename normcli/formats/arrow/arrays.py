"""Converts between Arrow and NumPy through buffers, because pyarrow's converters import pandas."""

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from normcli.array_types import Floats, Ints, Mask
from normcli.column_types import ColumnType, TypeKind
from normcli.formats import parse_stats as ps
from normcli.formats.base import ListColumn, StringColumn, StringEncoding
from normcli.jit.intrinsics import allocate_padded

NO_DECIMALS = 1 << 0  # in `parse_stats.FLAGS`


def is_list(dtype: pa.DataType) -> bool:
    return (
        pa.types.is_list(dtype)
        or pa.types.is_large_list(dtype)
        or pa.types.is_fixed_size_list(dtype)
    )


def is_text(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def get_column_type(data_type: pa.DataType) -> ColumnType:
    if pa.types.is_dictionary(data_type):
        return get_column_type(data_type.value_type)
    if pa.types.is_floating(data_type):
        return ColumnType(TypeKind.FLOAT, f"float{data_type.bit_width}")
    if pa.types.is_integer(data_type):
        return ColumnType(TypeKind.INTEGER, str(data_type))
    if pa.types.is_decimal(data_type):
        return ColumnType(TypeKind.DECIMAL, str(data_type))
    kind = TypeKind.OTHER
    if is_list(data_type):
        item = get_column_type(data_type.value_type)
        if item.is_numeric or item.kind is TypeKind.NULL:
            return ColumnType(TypeKind.LIST, TypeKind.LIST.value, item)
    elif is_text(data_type):
        kind = TypeKind.STRING
    elif pa.types.is_boolean(data_type):
        kind = TypeKind.BOOLEAN
    elif pa.types.is_null(data_type):
        kind = TypeKind.NULL
    return ColumnType(kind, kind.value)


def get_type_name(data_type: pa.DataType) -> str:
    """Return the name of the `ColumnType`, which for an integer or a float is NumPy's too."""
    return get_column_type(data_type).name


def view_values(array: pa.Array, dtype: DTypeLike, extra_count: int = 0) -> np.ndarray:
    """Return a zero-copy view of the values buffer, or of the offsets with `extra_count=1`."""
    if len(array) == 0:
        return np.zeros(extra_count, dtype)
    start = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) + extra_count, start)


def get_null_mask(array: pa.Array) -> Mask:
    if pa.types.is_null(array.type) or not array.null_count:
        return np.full(len(array), array.null_count > 0)
    first_byte, first_bit = divmod(array.offset, 8)
    end_bit = first_bit + len(array)
    validity_bitmap = np.frombuffer(array.buffers()[0], np.uint8)[first_byte:][: (end_bit + 7) // 8]
    return np.unpackbits(~validity_bitmap, bitorder="little")[first_bit:end_bit].view(bool)


def build_validity_buffer(null_mask: Mask | None) -> pa.Buffer | None:
    if null_mask is None or not null_mask.any():
        return None
    return pa.py_buffer(np.packbits(~null_mask, bitorder="little"))


def from_numpy(values: np.ndarray, null_mask: Mask | None = None) -> pa.Array:
    dtype = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(
        dtype, len(values), [build_validity_buffer(null_mask), pa.py_buffer(values)]
    )


def decode_dictionary(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def read_floats(array: pa.Array, out: Floats) -> int:
    """Convert `array` into `out`, with NaN for nulls. Return the `parse_stats.FLAGS` bits."""
    array, decimal_places = decode_dictionary(array), None
    if pa.types.is_decimal(array.type):
        # Through text, because the direct cast is not correctly rounded.
        decimal_places = min(max(array.type.scale, 0), ps.MAX_DECIMALS)
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.int8())
    raw = view_values(array, get_type_name(array.type))
    out[:] = raw
    null_mask = get_null_mask(array) if array.null_count else None
    if null_mask is not None:
        np.copyto(out, np.nan, where=null_mask)
    return _compute_flags(raw, null_mask) if decimal_places is None else 1 << decimal_places


def _compute_flags(numbers: np.ndarray, null_mask: Mask | None) -> int:
    """Return the `parse_stats.FLAGS` bits of `numbers`, ignoring the slots of nulls."""
    if numbers.dtype.kind == "f":
        return ps.FLOATING
    if (
        numbers.itemsize < 8
        or max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) <= 2**53
    ):
        return NO_DECIMALS
    valid_numbers = numbers if null_mask is None else numbers[~null_mask]
    return NO_DECIMALS | ps.EXCEEDS_FLOAT64 * bool(
        ((valid_numbers > 2**53) | (valid_numbers < -(2**53))).any()
    )


def format_strings(array: pa.Array) -> pa.Array:
    """Return the values as text that reads back as the same type: 10.0, not 10."""
    array = decode_dictionary(array)
    if isinstance(array.type, pa.UuidType):
        return _format_uuids(array.storage)
    strings = array.cast(pa.large_string())
    if not pa.types.is_floating(array.type):
        return strings
    values = view_values(array, get_type_name(array.type))
    with np.errstate(invalid="ignore"):
        if not (values == np.floor(values)).any():
            return strings

    import pyarrow.compute as pc

    return pc.replace_substring_regex(strings, r"^(-?\d+)$", r"\1.0")


def _format_uuids(storage: pa.Array) -> pa.Array:
    digits = np.frombuffer(view_values(storage, "V16").tobytes().hex().encode(), np.uint8)
    text = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    offsets = 36 * np.arange(len(storage) + 1)
    buffers = [
        build_validity_buffer(get_null_mask(storage)),
        pa.py_buffer(offsets),
        pa.py_buffer(text.tobytes()),
    ]
    return pa.Array.from_buffers(pa.large_string(), len(storage), buffers)


def to_string_column(array: pa.Array) -> StringColumn:
    """Convert group keys to a `StringColumn`, in which a missing value is the empty string."""
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        data, starts, ends, encoding, _ = to_string_column(array.dictionary)
        dictionary_indices = view_values(array.indices, str(dtype.index_type)).astype(np.int64)
        dictionary_indices[get_null_mask(array)] = len(starts)
        return StringColumn(
            data, np.append(starts, 0), np.append(ends, 0), encoding, dictionary_indices
        )
    if pa.types.is_signed_integer(dtype):
        content = view_values(array, str(dtype)).astype("<i8", copy=False).view(np.uint8)
        offsets, encoding = 8 * np.arange(len(array) + 1), StringEncoding.INT64
    else:
        strings = array if dtype in (pa.string(), pa.large_string()) else format_strings(array)
        offsets = view_values(
            strings, np.int32 if strings.type == pa.string() else np.int64, extra_count=1
        )
        content = np.frombuffer(strings.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets, encoding = offsets.astype(np.int64) - offsets[0], StringEncoding.TEXT
    data, is_missing = allocate_padded(len(content)), get_null_mask(array)
    data[: len(content)] = content
    if pa.types.is_floating(dtype):  # NaN is missing too, not the text "nan"
        is_missing |= np.isnan(view_values(array, get_type_name(dtype)))
    return StringColumn(
        data, offsets[:-1], np.where(is_missing, offsets[:-1], offsets[1:]), encoding
    )


def get_offset_dtype(dtype: pa.DataType) -> type[np.signedinteger]:
    return np.int64 if pa.types.is_large_list(dtype) else np.int32


def flatten_lists(array: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the concatenated items of all lists, and each list's length."""
    if pa.types.is_fixed_size_list(array.type):
        offsets = (array.offset + np.arange(len(array) + 1)) * array.type.list_size
    else:
        offsets = view_values(array, get_offset_dtype(array.type), extra_count=1).astype(np.int64)
    first_offset = offsets[0] if len(array) else 0
    return array.values.slice(first_offset, offsets[-1] - offsets[0]), np.diff(offsets)


def to_list_column(array: pa.Array) -> ListColumn:
    if pa.types.is_null(array.type):
        array = pa.nulls(len(array), pa.list_(pa.float64()))
    items, lengths = flatten_lists(array)
    values, is_null, is_item_null = np.empty(len(items)), get_null_mask(array), get_null_mask(items)
    flags = read_floats(items, values)
    if array.null_count and lengths[is_null].any():  # as in every fixed-size list
        is_kept = ~is_null.repeat(lengths)
        values, is_item_null, lengths = values[is_kept], is_item_null[is_kept], lengths * ~is_null
    return ListColumn(values, np.append(0, np.cumsum(lengths)), is_null, is_item_null, flags)
