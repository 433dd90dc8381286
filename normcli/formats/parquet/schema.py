"""The Parquet schema: a tree of `SchemaElement` structs, whose leaves are the physical columns."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from normcli.formats.parquet.thrift import EncodedStruct

PHYSICAL_TYPES = [
    "BOOLEAN",
    "INT32",
    "INT64",
    "INT96",
    "FLOAT",
    "DOUBLE",
    "BYTE_ARRAY",
    "FIXED_LEN_BYTE_ARRAY",
]
# Format strings for `struct` and NumPy. The other physical types are raw bytes.
STRUCT_FORMATS = {"BOOLEAN": "<?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}

# An element's record holds fields by their ids in parquet.thrift, then its offsets in the footer
# and its type annotations.
TYPE, REPETITION, NAME, NUM_CHILDREN = 1, 3, 4, 5
(
    NAME_END,
    START_OFFSET,
    END_OFFSET,
    CONVERTED_TYPE,
    LOGICAL_TYPE,
    IS_UTC_TIME,
    ELEMENT_FIELD_COUNT,
) = range(6, 13)
_REPEATED = 2

# The allow-list: annotations that pyarrow writes as it read them, by their ids in parquet.thrift.
# STRING, MAP, LIST, DECIMAL, DATE, TIME, TIMESTAMP, INTEGER, UNKNOWN, JSON, UUID and FLOAT16:
_ENCODABLE_LOGICAL_TYPES = {1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 14, 15}
# None, UTF8, MAP, MAP_KEY_VALUE, LIST, DECIMAL, DATE, the timestamps, the integers and JSON:
_ENCODABLE_CONVERTED_TYPES = {-1, 0, 1, 2, 3, 5, 6, *range(9, 20)}
_UTC_TIME = "UTC-adjusted TIME"
_LOGICAL_NAMES = {4: "ENUM", 13: "BSON", 16: "VARIANT", 17: "GEOMETRY", 18: "GEOGRAPHY"}
_CONVERTED_NAMES = {4: "ENUM", 7: _UTC_TIME, 8: _UTC_TIME, 20: "BSON", 21: "INTERVAL"}


class ColumnDescriptor(NamedTuple):
    path: tuple[bytes, ...]
    type: str
    is_repeated: bool


class ColumnSchema(NamedTuple):
    """The subtree of one top-level column."""

    elements: list[EncodedStruct]  # the column's element and its descendants, depth first
    leaves: list[ColumnDescriptor]
    foreign_type: str | None  # the first type in it that is not on the allow-list


def _get_foreign_type(element: list[int]) -> str | None:
    """Return the name of the element's type if pyarrow would re-encode it as another type."""
    logical, converted = element[LOGICAL_TYPE], element[CONVERTED_TYPE]
    if element[TYPE] == PHYSICAL_TYPES.index("INT96"):
        return "INT96"
    if element[IS_UTC_TIME] > 0:
        return _UTC_TIME
    if logical >= 0 and logical not in _ENCODABLE_LOGICAL_TYPES:
        return _LOGICAL_NAMES.get(logical, f"logical type {logical}")
    # parquet-java marks INTERVAL with the logical type UNKNOWN, so that does not override it.
    if logical in (-1, 11) and converted not in _ENCODABLE_CONVERTED_TYPES:
        return _CONVERTED_NAMES.get(converted, f"converted type {converted}")
    return None


@functools.lru_cache(4)  # the files of a data set usually share a schema
def read_schema(footer: bytes, records: bytes) -> list[ColumnSchema]:
    """Build the top-level columns from a footer prefix and `scan_footer`'s element records."""
    elements = np.frombuffer(records, np.int64).reshape(-1, ELEMENT_FIELD_COUNT).tolist()[::-1]
    foreign_types: list[str | None] = []  # of the current column's elements

    def iter_leaves(
        path: tuple[bytes, ...], is_repeated: bool, encoded_elements: list[EncodedStruct]
    ) -> Iterator[ColumnDescriptor]:
        element = elements.pop()
        foreign_types.append(_get_foreign_type(element))
        encoded_elements.append(EncodedStruct(footer[element[START_OFFSET] : element[END_OFFSET]]))
        path += (footer[element[NAME_END] - element[NAME] : element[NAME_END]],)
        is_repeated |= element[REPETITION] == _REPEATED
        if element[TYPE] >= 0 and element[NUM_CHILDREN] <= 0:
            yield ColumnDescriptor(path, PHYSICAL_TYPES[element[TYPE]], is_repeated)
        for _ in range(element[NUM_CHILDREN]):
            yield from iter_leaves(path, is_repeated, encoded_elements)

    columns = []
    for _ in range(elements.pop()[NUM_CHILDREN]):
        encoded_elements = list[EncodedStruct]()
        foreign_types.clear()
        column_leaves = list(iter_leaves((), False, encoded_elements))
        columns.append(
            ColumnSchema(encoded_elements, column_leaves, next(filter(None, foreign_types), None))
        )
    return columns
