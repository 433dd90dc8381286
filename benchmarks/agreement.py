"""Compares the outputs of two tools by sampling them, without parsing gigabytes again."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

EDGE_ROW_COUNT = 500


class OutputMismatchError(Exception):
    pass


@dataclass(frozen=True)
class OutputSample:
    """A table's row count, and its first and last `EDGE_ROW_COUNT` rows."""

    row_count: int
    edge_rows: pl.DataFrame


def expand_lists(table: pl.DataFrame) -> pl.DataFrame:
    """Replace each list column by a column per position, so that each has its own tolerance."""
    for name in table.select(pl.selectors.list()).columns:
        fields = [f"{name}[{index}]" for index in range(table[name].list.len().max())]
        table = table.with_columns(pl.col(name).list.to_struct(fields=fields)).unnest(name)
    return table


def sample_output(path: Path) -> OutputSample:
    if path.suffix == ".json":
        findings = json.loads(path.read_text())["findings"]
        return OutputSample(
            0, pl.DataFrame({"failed": sorted({finding["column"] for finding in findings})})
        )
    files = sorted(path.glob("[!_.]*")) if path.is_dir() else [path]
    scan = pl.scan_parquet if files[0].suffix == ".parquet" else pl.scan_csv
    table = scan(files)
    row_count = table.select(pl.len()).collect().item()
    head = table.head(EDGE_ROW_COUNT).collect()
    if path.suffix == ".csv" and path.is_file() and row_count > 10 * EDGE_ROW_COUNT:
        # Seeking is safe, because no generated cell holds a line break.
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size * (row_count - 2 * EDGE_ROW_COUNT) // row_count))
            tail = pl.read_csv(b"".join(file.readlines()[-EDGE_ROW_COUNT:]), has_header=False)
        tail.columns = head.columns
    else:
        tail = table.slice(max(0, row_count - EDGE_ROW_COUNT)).collect()
    return OutputSample(row_count, expand_lists(pl.concat([head, tail], how="vertical_relaxed")))


def assert_outputs_match(actual: OutputSample, expected: OutputSample, tolerance: float) -> None:
    """Require equal text, and numbers within `tolerance` times their column's largest magnitude."""
    if actual.row_count != expected.row_count:
        raise OutputMismatchError(f"{actual.row_count} rows against {expected.row_count}")
    if actual.edge_rows.columns != expected.edge_rows.columns or len(actual.edge_rows) != len(
        expected.edge_rows
    ):
        raise OutputMismatchError("the columns differ")
    for actual_column, expected_column in zip(actual.edge_rows, expected.edge_rows, strict=True):
        matches = actual_column.cast(pl.String).eq_missing(expected_column.cast(pl.String))
        if actual_column.dtype.is_numeric() and expected_column.dtype.is_numeric():
            matches |= (
                (actual_column - expected_column).abs() <= tolerance * expected_column.abs().max()
            ).fill_null(False)
        if not matches.all():
            row = matches.arg_min()
            raise OutputMismatchError(
                f"column {actual_column.name}: {actual_column[row]!r} against "
                f"{expected_column[row]!r}"
            )
