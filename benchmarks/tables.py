"""Seeded tables, generated on first use and cached on disk."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from isal import igzip

ROW_COUNTS = {"tiny": 100, "small": 1000, "1m": 1_000_000, "5m": 5_000_000}
# The row count of each size, as a multiple of that of 100 MB.
SIZE_FACTORS = {"20mb": 0.2, "100mb": 1, "1gb": 10}
SIZES = (*ROW_COUNTS, *SIZE_FACTORS)
LIST_LENGTH = 32
CODEC = "snappy"
WORDS = ["late", "fragile", "paid, in full", 'the "blue" one', "café", "returned", "call first"]


def generate_numeric(schema_rng, value_rng, row_count, column_count_range=(15, 18), rounded=True):
    """Generate columns of varied magnitude and precision; every eighth column holds integers."""
    table = {}
    for i in range(schema_rng.integers(*column_count_range)):
        scale = 10 ** schema_rng.uniform(1, 3)
        column = value_rng.normal(scale * schema_rng.uniform(-1, 4), scale, row_count)
        if rounded:
            column = (
                column.astype(np.int64) if i % 8 == 7 else column.round(schema_rng.integers(2, 5))
            )
        table[f"x{i}"] = column
    return table


def sample_labels(value_rng, row_count, choices):
    return pl.Series(choices).gather(value_rng.integers(len(choices), size=row_count))


def generate_mixed(schema_rng, value_rng, row_count):
    """Generate about half text, some of it quoted, with nulls in every other numeric column."""
    table = {"id": np.arange(row_count)}
    for i, (name, column) in enumerate(
        generate_numeric(schema_rng, value_rng, row_count, (5, 8)).items()
    ):
        if i % 2:
            column[value_rng.random(row_count) < schema_rng.uniform(0.01, 0.1)] = np.nan
        table[name] = pl.Series(column, nan_to_null=True)
        if i < 5:
            cardinality = (5, 50, 500, 2000, 20)[i]
            phrases = [
                " ".join([*schema_rng.choice(WORDS, i % 4), f"n{j}"]) for j in range(cardinality)
            ]
            table[f"text{i}"] = sample_labels(value_rng, row_count, phrases)
    return table


def generate_grouped(schema_rng, value_rng, row_count, group_count):
    # At least about 50 rows per group, because tools differ in how they treat a constant group.
    keys = [f"store-{i}" for i in range(min(group_count, row_count // 50))]
    return {
        "key": sample_labels(value_rng, row_count, keys),
        **generate_numeric(schema_rng, value_rng, row_count, (4, 5)),
    }


def generate_skewed(schema_rng, value_rng, row_count):
    """Generate positive, gamma-distributed columns, so that every power transform applies."""
    gamma_shapes = schema_rng.uniform(1.5, 4, size=2)
    return {
        f"x{i}": (1 + value_rng.gamma(k, 100, row_count)).round(2)
        for i, k in enumerate(gamma_shapes)
    }


def generate_lists(schema_rng, value_rng, row_count):
    """Generate one list<float32> column, whose positions differ in mean and standard deviation."""
    scales = 10 ** schema_rng.uniform(-1, 2, LIST_LENGTH)
    values = value_rng.standard_normal((row_count, LIST_LENGTH), np.float32)
    values *= scales
    values += scales * schema_rng.uniform(-1, 4, LIST_LENGTH)
    return {"vector": pl.Series(values).arr.to_list()}


# A shape draws its columns from `schema_rng` and its values from `value_rng`, so that it has the
# same columns at every size.
SHAPES = {
    "numeric": generate_numeric,
    "mixed": generate_mixed,
    "pyarrow": generate_mixed,  # As pandas writes: large row groups, small pages, dictionaries.
    "frame": partial(generate_numeric, column_count_range=(16, 17)),
    "digits17": partial(generate_numeric, rounded=False),
    "wide": partial(generate_numeric, column_count_range=(2000, 2001)),
    "groups1k": partial(generate_grouped, group_count=1000),
    "groups100k": partial(generate_grouped, group_count=100_000),
    "skewed": generate_skewed,
    "lists": generate_lists,
    "column": lambda schema_rng, value_rng, row_count: {
        "x": value_rng.normal(50, 10, row_count).round(9)
    },
}


@dataclass(frozen=True)
class TableCache:
    directory: Path
    seed: int

    def generate_table(self, shape: str, row_count: int) -> pl.DataFrame:
        schema_rng, value_rng = np.random.default_rng(self.seed).spawn(2)
        return pl.DataFrame(SHAPES[shape](schema_rng, value_rng, row_count))

    def count_rows(self, shape: str, size: str) -> int:
        """Return the row count. A size in bytes is that of the CSV, or for `lists` the Parquet."""
        if size in ROW_COUNTS:
            return ROW_COUNTS[size]
        if shape == "column":
            row_count = 8_000_000
        elif shape == "lists":
            row_count = 10**8 // (4 * LIST_LENGTH)  # Snappy does not compress random floats.
        else:
            row_count = 10**11 // len(
                self.generate_table(shape, 1000).write_csv(include_header=False)
            )
        return round(row_count * SIZE_FACTORS[size])

    def build_condition(self, shape: str, option: str) -> tuple[str, str, str | float]:
        """Return the column, operator and value of a --where that drops about 20% of the rows."""
        if option == "where-text":
            return "text0", "!=", "n0"  # One of five equally likely labels.
        return "x0", ">=", round(self.generate_table(shape, 10_000)["x0"].quantile(0.2), 2)

    def ensure_table(self, shape: str, size: str, format: str, file_count: int = 1) -> Path:
        """Return the file, or the directory of `file_count` files, generating it on first use."""
        name = (
            f"{shape}-{size}.{format}"
            if file_count == 1
            else f"{shape}-{size}-{file_count}-{format}"
        )
        path = self.directory / f"seed{self.seed}" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Renamed when complete, so that an interrupted run leaves no truncated table behind.
            temp_path = path.with_name(f"partial-{name}")
            self.write_table(temp_path, shape, size, format, file_count)
            temp_path.rename(path)
        return path

    def write_table(self, path: Path, shape: str, size: str, format: str, file_count: int) -> None:
        if format == "csv.gz":
            with (
                self.ensure_table(shape, size, "csv").open("rb") as text,
                igzip.open(path, "wb") as compressed,
            ):
                shutil.copyfileobj(text, compressed, 1 << 20)
            return
        table = self.generate_table(shape, self.count_rows(shape, size))
        if file_count > 1:
            path.mkdir(exist_ok=True)
        for i in range(file_count):
            fragment = table[len(table) * i // file_count : len(table) * (i + 1) // file_count]
            target = path / f"part-{i:04}.{format}" if file_count > 1 else path
            if format == "csv":
                fragment.write_csv(target)
            elif shape == "pyarrow":
                pq.write_table(fragment.to_arrow(), target, compression=CODEC)
            else:
                fragment.write_parquet(target, compression=CODEC)
