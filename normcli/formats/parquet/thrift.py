"""The subset of Thrift's compact protocol that Parquet's footers and page headers use.

Kernels read one field at a time. For writing, a struct is a dict from field ids to values, and a
value's Python class determines its Thrift type.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from normcli.array_types import Bytes, Ints
from normcli.jit.decorators import inline_function

Struct = Mapping[int, object]
_TRUE, _FALSE, _BYTE, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 5, 6, 7, 8, 9, 12

# Indices into the reader state. The last three form a stack frame, one per enclosing struct.
OFFSET, VALUE, _DEPTH, _FIELD_TYPE, _PATH, _FIELD_ID, _REMAINING_ITEMS = range(7)
_MAX_DEPTH = 6
DONE, TRUNCATED, MALFORMED = 0, -1, -2


def create_reader() -> Ints:
    return np.empty(_PATH + 3 * (_MAX_DEPTH + 1), np.int64)


@inline_function
def reset_reader(reader: Ints, offset: int) -> None:
    reader[OFFSET] = offset
    reader[_DEPTH] = reader[_PATH] = reader[_FIELD_ID] = reader[_REMAINING_ITEMS] = 0


@inline_function
def read_field(data: Bytes, reader: Ints) -> int:
    """Advance to the next field. Return its path, or else `DONE`, `TRUNCATED` or `MALFORMED`.

    A path has one byte per field id, from the outermost struct inwards. Each list item is reported
    as the list's field, and the end of a struct as its field 0. Afterwards `reader[VALUE]` is the
    value (the length, for a binary field), and `reader[OFFSET]` is the offset of its end.
    """
    offset, field_type, frame = reader[OFFSET], reader[_FIELD_TYPE], reader[3 * reader[_DEPTH] :]
    while frame[_REMAINING_ITEMS] <= 0:
        if offset >= len(data):
            return TRUNCATED
        header = data[offset] & 255
        offset, field_type = offset + 1, header & 15
        frame[_FIELD_ID] += header >> 4
        if not field_type:
            reader[OFFSET] = offset
            reader[_FIELD_TYPE] = _STRUCT
            reader[_DEPTH] = reader[_DEPTH] - 1
            return frame[_PATH] << 8
        if header < 16:
            zigzag_id, offset = read_varint(data, offset)
            frame[_FIELD_ID] = zigzag_id >> 1
        if field_type < _BYTE:  # a boolean, which is encoded in the field header
            reader[OFFSET], reader[VALUE] = offset, field_type == _TRUE
            return _get_path(frame)
        frame[_REMAINING_ITEMS] = 1
        if field_type == _LIST and offset < len(data):
            frame[_REMAINING_ITEMS] = data[offset] >> 4
            field_type = data[offset] & 15
            offset = offset + 1
            if frame[_REMAINING_ITEMS] == 15:
                frame[_REMAINING_ITEMS], offset = read_varint(data, offset)
    frame[_REMAINING_ITEMS] -= 1
    # The value for types that no needed field has. It is not 0, which would pass as valid.
    value = -1
    if field_type == _STRUCT and reader[_DEPTH] < _MAX_DEPTH:
        frame[_PATH + 3], frame[_FIELD_ID + 3], frame[_REMAINING_ITEMS + 3] = _get_path(frame), 0, 0
        reader[_DEPTH] += 1
    elif field_type <= _BYTE or field_type == _DOUBLE:
        offset += 8 if field_type == _DOUBLE else 1
    elif field_type <= _BINARY:
        value, offset = read_varint(data, offset)
        if field_type != _BINARY:
            value = value >> 1 ^ -(value & 1)
        elif value >> 31:
            return MALFORMED
        else:
            offset += value
    elif offset < len(data):
        return MALFORMED
    reader[OFFSET], reader[VALUE], reader[_FIELD_TYPE] = offset, value, field_type
    return _get_path(frame) if offset < len(data) else TRUNCATED


@inline_function
def _get_path(frame: Ints) -> int:
    return frame[_PATH] << 8 | (frame[_FIELD_ID] if 0 < frame[_FIELD_ID] < 255 else 255)


@inline_function
def read_varint(data: Bytes, offset: int) -> tuple[int, int]:
    """Return a ULEB128 value and its end offset, which is `len(data)` if it is truncated."""
    value = shift = 0
    while offset < len(data) and shift < 64:
        value, shift, offset = value | (data[offset] & 127) << shift, shift + 7, offset + 1
        if data[offset - 1] < 128:
            break
    return value, offset


class I64(int):
    """An integer to encode as i64. A plain `int` is encoded as i32."""


class EncodedStruct(bytes):
    """A struct that is already serialized."""


_THRIFT_TYPES = {
    int: _I32,
    I64: _I64,
    bytes: _BINARY,
    list: _LIST,
    dict: _STRUCT,
    EncodedStruct: _STRUCT,
}
# The encoded placeholders are invalid UTF-8, so they cannot occur in a column name.
I32_PLACEHOLDER, I64_PLACEHOLDER, BINARY_PLACEHOLDER = 2**62 - 1, I64(2**62 - 1), b"\xfe" * 8


def encode_struct(fields: Struct) -> EncodedStruct:
    """Serialize `fields`, omitting None values. Field ids must ascend in steps of less than 16."""
    _write_fields(fields, out := bytearray())
    return EncodedStruct(out)


def compile_template(fields: Struct) -> Callable[..., EncodedStruct]:
    """Return a fast encoder for `fields`, whose arguments replace the placeholders in order."""
    pattern = encode_struct(fields).replace(b"%", b"%%")
    for placeholder in (I32_PLACEHOLDER, BINARY_PLACEHOLDER):
        pattern = pattern.replace(_encode_scalar(placeholder), b"%b")
    return lambda *values: EncodedStruct(pattern % tuple(map(_encode_scalar, values)))


def _encode_scalar(value: int | bytes) -> bytes | bytearray:
    """Encode bytes with a length prefix, or an integer as a zigzag varint."""
    if isinstance(value, bytes):
        return encode_varint(len(value)) + value
    return encode_varint(value << 1 ^ value >> 63)


def _write_fields(fields: Struct, out: bytearray) -> None:
    previous_id = 0
    for field_id, value in fields.items():
        if value is not None:
            field_type = _THRIFT_TYPES[type(value)]
            out.append(field_id - previous_id << 4 | field_type)
            previous_id = field_id
            _write_value(value, field_type, out)
    out.append(0)


def _write_value(value: Any, field_type: int, out: bytearray) -> None:
    if type(value) is dict:
        _write_fields(value, out)
    elif field_type == _LIST:
        field_type = _THRIFT_TYPES[type(value[0])] if value else _STRUCT
        out.append(min(len(value), 15) << 4 | field_type)
        out += encode_varint(len(value)) if len(value) >= 15 else b""
        for item in value:
            _write_value(item, field_type, out)
    else:
        out += value if field_type == _STRUCT else _encode_scalar(value)


def encode_varint(value: int) -> bytearray:
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return out
