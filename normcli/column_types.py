"""The type of a column, independent of any format, and the promotion of numeric types."""

import enum
import re
from typing import NamedTuple

MAX_COLUMNS = 100_000
MAX_DECIMALS = 39  # the most decimal places that are tracked in input or requested in output

_INTEGER = re.compile(r"(u?)int(\d+)")
_DECIMAL = re.compile(r"decimal(\d+)\((\d+), (-?\d+)\)")
_MAX_PRECISIONS = {32: 9, 64: 18, 128: 38, 256: 76}  # by a decimal's bit width


class TypeKind(enum.Enum):
    UNTYPED = "untyped"  # delimited text, where only the cells show what a column holds
    NULL = "null"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"
    LIST = "list"  # of numbers
    STRING = "string"
    UNSUPPORTED = "unsupported"  # numbers that cannot be decoded, such as Int128
    OTHER = "other"


class ColumnType(NamedTuple):
    kind: TypeKind
    name: str  # as in params files: int64, float32, decimal128(9, 2), list
    item_type: ColumnType | None = None  # of a list in a table

    @classmethod
    def from_name(cls, name: str) -> ColumnType:
        """Raise `ValueError` if `name` is neither a numeric type nor the value of a `TypeKind`."""
        for kind, pattern in _NUMERIC_NAMES.items():
            if re.fullmatch(pattern, name):
                return cls(kind, name)
        return cls(TypeKind(name), name)

    @property
    def is_numeric(self) -> bool:
        """Whether it is an integer, float or decimal type."""
        return self.kind in _NUMERIC_NAMES

    @property
    def is_scalar(self) -> bool:
        """Whether a reader can return one number per row for it."""
        return self.is_numeric or self.kind in (TypeKind.UNTYPED, TypeKind.NULL, TypeKind.BOOLEAN)

    @property
    def is_list(self) -> bool:
        return self.kind is TypeKind.LIST

    @property
    def may_hold_lists(self) -> bool:
        """True for NULL too, which is inferred for a column without a single list."""
        return self.kind in (TypeKind.LIST, TypeKind.NULL)

    @property
    def float_name(self) -> str:
        """The floating-point type whose precision its values have once they are read."""
        return self.name if self.kind is TypeKind.FLOAT else "float64"

    @property
    def decimal_places(self) -> int | None:
        """The decimal places that an integer or decimal type holds."""
        if decimal := _DECIMAL.fullmatch(self.name):
            return int(decimal[3])
        return 0 if self.kind is TypeKind.INTEGER else None


_NUMERIC_NAMES = {
    TypeKind.INTEGER: r"u?int(8|16|32|64)",
    TypeKind.FLOAT: r"float(16|32|64)",
    TypeKind.DECIMAL: r"decimal(32|64|128|256)\([1-9]\d?, -?\d\d?\)",
}
UNTYPED = ColumnType(TypeKind.UNTYPED, "untyped")


def widen_dtype(first: str, second: str) -> str:
    """Return the narrowest type that holds the values of both, or float64 if there is none.

    "null" and "boolean" yield to the other type. A float with any other type is a float, and
    float64 unless both are floats.
    """
    if first == second or second == "null" or (second == "boolean" and first != "null"):
        return first
    if first in ("null", "boolean"):
        return second
    if first.startswith("float") and second.startswith("float"):
        return max(first, second)
    integers = [match for name in (first, second) if (match := _INTEGER.fullmatch(name))]
    if len(integers) == 2:
        is_unsigned = all(match[1] for match in integers)
        bits = max(int(match[2]) * (2 if match[1] and not is_unsigned else 1) for match in integers)
        return f"{'u' * is_unsigned}int{bits}" if bits <= 64 else "decimal128(20, 0)"
    decimals = [match for name in (first, second) if (match := _DECIMAL.fullmatch(name))]
    if len(decimals) + len(integers) < 2:
        return "float64"
    scale = max([int(match[3]) for match in decimals] + [0] * len(integers))
    precision = scale + max(
        [int(match[2]) - int(match[3]) for match in decimals]
        + [len(str(2 ** int(match[2]))) for match in integers]
    )
    min_bits = max(int(match[1]) for match in decimals)
    for bits, max_precision in _MAX_PRECISIONS.items():
        if bits >= min_bits and precision <= max_precision:
            return f"decimal{bits}({precision}, {scale})"
    return "float64"
