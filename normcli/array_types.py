"""Names for the array types. A kernel's annotations are also its machine signature."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Bytes = Annotated[NDArray[np.uint8], "uint8", 1]
Bitmap = Annotated[NDArray[np.uint64], "uint64", 1]
Offsets = Annotated[NDArray[np.int32], "int32", 1]
OffsetMatrix = Annotated[NDArray[np.int32], "int32", 2]
Ints = Annotated[NDArray[np.int64], "int64", 1]
IntMatrix = Annotated[NDArray[np.int64], "int64", 2]
Floats = Annotated[NDArray[np.float64], "float64", 1]
# Table values have the shape (columns, rows), with NaN for a missing cell.
Matrix = Annotated[NDArray[np.float64], "float64", 2]
Mask = NDArray[np.bool_]
Bools = Annotated[Mask, "bool_", 1]
BoolMatrix = Annotated[Mask, "bool_", 2]


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `range(start, start + length)` for each pair."""
    output_offsets = np.cumsum(lengths) - lengths
    return np.repeat(starts - output_offsets, lengths) + np.arange(lengths.sum())
