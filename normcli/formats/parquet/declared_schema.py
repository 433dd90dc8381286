"""The Arrow schema that a writer stored in the footer, which has details that pyarrow omits.

pyarrow drops the time zone of an INT96 column, and rejects a schema with Polars' 128-bit integers.
Those are narrowed to 64 bits in the serialized schema for pyarrow, and widened again on output.
The field indices are those of Arrow's Message.fbs and Schema.fbs.
"""

import base64
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

ARROW_SCHEMA = b"ARROW:schema"
_MESSAGE_HEADER, _SCHEMA_FIELDS, _INT_BIT_WIDTH = 2, 1, 0
_FIELD_TYPE_ID, _FIELD_TYPE, _FIELD_CHILDREN = 2, 3, 5
_INT_TYPE_ID = 2
_CONTINUATION = b"\xff\xff\xff\xff"

# By column position: the depth-first indices of the column's integer types that have 128 bits.
type Int128Indices = Mapping[int, tuple[int, ...]]


class DeclaredField(NamedTuple):
    field: pa.Field
    int128_indices: tuple[int, ...]


def narrow_int128(encoded: bytes) -> tuple[bytes, Int128Indices]:
    """Return the base64 schema with 128-bit integers declared as 64-bit, and their indices."""
    message, indices = bytearray(base64.b64decode(encoded)), dict[int, tuple[int, ...]]()
    for position, offsets in enumerate(_find_bit_widths(message)):
        for index, offset in enumerate(offsets):
            if message[offset] == 128:
                message[offset] = 64
                indices[position] = (*indices.get(position, ()), index)
    return base64.b64encode(message), indices


def decode_fields(encoded: bytes, int128_indices: Int128Indices) -> list[DeclaredField]:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    return [DeclaredField(field, int128_indices.get(n, ())) for n, field in enumerate(schema)]


def encode_fields(fields: list[DeclaredField], metadata: Mapping[bytes, bytes] | None) -> bytes:
    message = bytearray(pa.schema([entry.field for entry in fields], metadata).serialize())
    if any(entry.int128_indices for entry in fields):
        for entry, offsets in zip(fields, _find_bit_widths(message), strict=True):
            for index in entry.int128_indices:
                message[offsets[index]] = 128
    return base64.b64encode(message)


def _find_bit_widths(message: bytearray) -> list[list[int]]:
    """Return each column's offsets of integer `bitWidth` values in the FlatBuffers `message`."""

    def read_scalar(struct_format: str, offset: int) -> int:
        return struct.unpack_from(struct_format, message, offset)[0]

    def dereference_offset(offset: int) -> int:
        return offset + read_scalar("<I", offset)

    def find_slot(table: int, index: int) -> int:
        vtable, entry = table - read_scalar("<i", table), 4 + 2 * index
        offset = read_scalar("<H", vtable + entry) if entry < read_scalar("<H", vtable) else 0
        return offset and table + offset

    def iter_tables(table: int, index: int) -> Iterator[int]:
        if slot := find_slot(table, index):
            vector = dereference_offset(slot)
            yield from (
                dereference_offset(vector + 4 + 4 * n) for n in range(read_scalar("<I", vector))
            )

    def iter_bit_widths(field: int) -> Iterator[int]:
        if message[find_slot(field, _FIELD_TYPE_ID)] == _INT_TYPE_ID:
            yield find_slot(dereference_offset(find_slot(field, _FIELD_TYPE)), _INT_BIT_WIDTH)
        for child in iter_tables(field, _FIELD_CHILDREN):
            yield from iter_bit_widths(child)

    root = dereference_offset(8 if message.startswith(_CONTINUATION) else 4)
    schema = dereference_offset(find_slot(root, _MESSAGE_HEADER))
    return [list(iter_bit_widths(field)) for field in iter_tables(schema, _SCHEMA_FIELDS)]
