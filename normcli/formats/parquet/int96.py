"""Chooses the unit for INT96 timestamps, which pyarrow silently overflows or truncates.

INT96 has a greater combined range and precision than any Arrow timestamp type.
"""

from collections.abc import Iterator

import numpy as np

from normcli.array_types import Ints
from normcli.errors import DataError
from normcli.formats.arrow.arrays import get_null_mask, view_values
from normcli.formats.parquet.file_reader import ParquetFileReader

# The range of int64 nanoseconds (the years 1677 to 2262), in milliseconds.
NANOSECOND_RANGE_MS = 2**63 // 10**6 - 1


def find_lossless_unit(file: ParquetFileReader) -> str:
    """Return "ns" or "us", whichever represents every INT96 value, or raise `DataError`.

    Nested columns are ignored, because they cannot be written as text.
    """
    indexed_leaves = enumerate(file.metadata.leaves)
    leaf_indices = [n for n, leaf in indexed_leaves if leaf.type == "INT96" and len(leaf.path) == 1]

    def iter_timestamps(unit: str) -> Iterator[Ints]:
        with file.translate_read_errors():
            for row_group_index in file.row_groups:
                for batch in file.create_arrow_reader(unit).iter_batches(
                    1 << 16, [row_group_index], leaf_indices
                ):
                    yield from (
                        view_values(column, np.int64)[~get_null_mask(column)]
                        for column in batch.columns
                    )

    if not leaf_indices or all(
        (np.abs(ms) < NANOSECOND_RANGE_MS).all() for ms in iter_timestamps("ms")
    ):
        return "ns"
    for ms, us, ns in zip(
        iter_timestamps("ms"), iter_timestamps("us"), iter_timestamps("ns"), strict=True
    ):
        # Out-of-range nanoseconds overflow int64, and `us * 1000` wraps around identically.
        if (us // 1000 != ms).any() or (us * 1000 != ns).any():
            raise DataError(
                f"{file.label} has INT96 timestamps that cannot be written as text: some lie "
                "outside the years 1677 to 2262, and microseconds cannot hold them all. Write "
                "Parquet instead."
            )
    return "us"
