"""The one policy that sizes batches.

Sizes depend only on the input, never on the thread count, because batch boundaries decide the last
bit of a sum. Each batch has a fixed cost in Python, so batches are larger where they hold less.
"""

import math

BATCH_BYTES = 2 << 20  # of text or of decoded float64 values, when all columns are held
MIN_ROWS = 4096  # each column of a typed batch has a fixed cost, so wide tables get larger batches
_FLOAT64_BYTES = 8


def get_text_batch_bytes(reads_all_columns: bool) -> int:
    return BATCH_BYTES * (1 if reads_all_columns else 2)


def get_typed_batch_rows(column_count: int, cells_per_row: float, is_small: bool) -> int:
    """`cells_per_row` is the decoded size of a row, in units of one float64.

    `is_small` is for a pass that holds all columns, or several copies of its values.
    """
    cell_count = BATCH_BYTES // _FLOAT64_BYTES * (1 if is_small else 4)
    cell_count = min(max(cell_count, MIN_ROWS * column_count), 4 * cell_count)
    return math.ceil(cell_count / cells_per_row)


def count_row_group_batches(row_count: int, batch_rows: int) -> int:
    """Return into how many batches a row group of `row_count` rows is split."""
    # Some writers store a column as a single page, which is fastest to decode whole.
    return 1 if row_count <= 2.5 * batch_rows else round(row_count / batch_rows)
