"""Directories of many small Parquet files: each file is decoded as if it were the only input."""

import csv
import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FILE_COUNT, TARGET_INDEX = 130, 70
SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("x", pa.float64()),
        ("price", pa.float32()),
        ("fee", pa.decimal128(9, 2)),
        ("n", pa.int64()),
        ("tag", pa.dictionary(pa.int8(), pa.string())),
        ("vector", pa.list_(pa.float64())),
    ]
)
NUMERIC_COLUMNS = ["x", "price", "n"]
COLUMNS_OPTION = "--columns=n,x,price"


def get_file_name(file_index):
    return f"g={file_index // 3:02}/{file_index:03}.parquet"


def build_table(file_index, row_count=None):
    rng = random.Random(file_index)
    rows = range(40 + file_index % 3 if row_count is None else row_count)
    columns = [
        [rng.choice("abc") for _ in rows],
        [None if rng.random() < 0.1 else round(rng.gauss(file_index, 9), 2) for _ in rows],
        [rng.randint(9, 999) / 4 for _ in rows],
        [Decimal(rng.randint(1, 9999)) / 100 for _ in rows],
        [rng.randint(2, 99) for _ in rows],
        [f"{file_index}-{row}" for row in rows],
        [[3.0, 4.0] if file_index % 2 else [1.0, 2.0, 2.0] for _ in rows],
    ]
    return pa.table(columns, schema=SCHEMA)


def write_parquet(cli, file_index, table, **options):
    path = cli.write(f"data/{get_file_name(file_index)}", b"")
    pq.write_table(table, path, **options)
    return path


def replace_cell(table, name, row, value):
    cells = table.to_pydict()
    cells[name][row] = value
    return pa.table(cells, schema=SCHEMA)


def read_dataset(cli, directory="data"):
    tables = (
        pq.read_table(cli.directory / directory / get_file_name(n)) for n in range(FILE_COUNT)
    )
    frames = [table.select(["key", *NUMERIC_COLUMNS]).to_pandas() for table in tables]
    frame = pd.concat(frames, keys=[f"{n // 3:02}" for n in range(FILE_COUNT)], names=["g"])
    return frame.astype(dict.fromkeys(NUMERIC_COLUMNS, float)).reset_index("g")


@pytest.fixture(autouse=True)
def write_dataset(cli):
    for file_index in range(FILE_COUNT):
        write_parquet(cli, file_index, build_table(file_index), use_dictionary=file_index % 5 > 0)


def test_each_row_is_scaled_by_its_group_and_stays_in_its_file(cli):
    cli("fit-apply", "data", COLUMNS_OPTION, "--by", "g,key", "-o", "out")
    before, after = read_dataset(cli), read_dataset(cli, "out")
    groups = before.groupby(["g", "key"])[NUMERIC_COLUMNS]
    expected = (before[NUMERIC_COLUMNS] - groups.transform("mean")) / groups.transform(
        "std", ddof=0
    )
    pd.testing.assert_frame_equal(after[NUMERIC_COLUMNS], expected, atol=1e-6)
    original = build_table(TARGET_INDEX)
    result = pq.read_table(cli.directory / "out" / get_file_name(TARGET_INDEX))
    assert (
        result.select(["tag", "vector"]).to_pydict()
        == original.select(["tag", "vector"]).to_pydict()
    )
    assert result["x"].is_null() == original["x"].is_null()


def test_decimal_columns_and_float_keys_are_read(cli):
    frame = pd.concat(build_table(file_index).to_pandas() for file_index in range(FILE_COUNT))
    fee = cli("fit", "data").json["columns"]["fee"]
    assert fee["mean"] == pytest.approx(frame["fee"].astype(float).mean(), rel=1e-13)
    keys = cli("fit", "data", "-c", "x", "--by", "price").json["groups"]["keys"]
    assert {float(key) for [key] in keys} == set(frame["price"])


def test_each_pandas_file_keeps_its_index(cli):
    for file_index in range(FILE_COUNT):
        frame = pd.DataFrame({"x": [1.0, 3.0]}, pd.RangeIndex(file_index, file_index + 2))
        frame.to_parquet(cli.directory / "data" / get_file_name(file_index))
    cli("fit-apply", "data", "-o", "out")
    result = pd.read_parquet(cli.directory / "out" / get_file_name(TARGET_INDEX))
    assert result["x"].to_dict() == {70: -1, 71: 1}


def test_lists_keep_their_lengths(cli):
    cli("fit-apply", "data", "-c", "vector", "-m", "unit", "-o", "out")
    for file_index, unit in ((TARGET_INDEX, [1 / 3, 2 / 3, 2 / 3]), (TARGET_INDEX + 1, [0.6, 0.8])):
        result = pq.read_table(cli.directory / "out" / get_file_name(file_index))
        vectors = result["vector"].to_pylist()
        assert vectors == [pytest.approx(unit)] * len(build_table(file_index))


def test_each_csv_output_has_the_rows_of_its_input_file(cli):
    for file_index in range(FILE_COUNT):
        write_parquet(cli, file_index, build_table(file_index).drop_columns("vector"))
    cli("fit-apply", "data", "--format", "csv", "-o", "out")
    for file_index in range(FILE_COUNT):
        with (cli.directory / "out" / get_file_name(file_index)).with_suffix(".csv").open() as file:
            rows = [(row["tag"], row["x"] == "") for row in csv.DictReader(file)]
        assert rows == [
            (row["tag"], row["x"] is None) for row in build_table(file_index).to_pylist()
        ]


WRITER_VARIANTS = {
    "another codec": (build_table(TARGET_INDEX), {"compression": "zstd"}),
    "another encoding": (
        build_table(TARGET_INDEX),
        {"use_dictionary": False, "use_byte_stream_split": ["x"]},
    ),
    "many pages": (build_table(TARGET_INDEX, 120), {"data_page_size": 1, "write_batch_size": 1}),
    "several row groups": (build_table(TARGET_INDEX), {"row_group_size": 7}),
    "no rows": (build_table(TARGET_INDEX, 0), {}),
    "another order": (build_table(TARGET_INDEX).select(SCHEMA.names[::-1]), {}),
}


@pytest.mark.parametrize(("table", "options"), WRITER_VARIANTS.values(), ids=WRITER_VARIANTS)
def test_a_file_with_different_writer_options_is_decoded_correctly(cli, table, options):
    write_parquet(cli, TARGET_INDEX, table, **options)
    fitted = cli("fit", "data", COLUMNS_OPTION, "--by", "key").json
    means = read_dataset(cli).groupby("key")[NUMERIC_COLUMNS].mean()
    for name in NUMERIC_COLUMNS:
        centers = fitted["columns"][name]["groups"]["center"]
        assert centers == pytest.approx(list(means[name]), rel=1e-13)


@pytest.mark.parametrize("command", ["fit -m log1p -c n", "apply p.json"])
def test_a_domain_error_reports_the_file_row_and_exact_value(cli, command):
    cli("fit", "data", "-m", "log1p", "-c", "n", "-o", "p.json")
    write_parquet(cli, TARGET_INDEX, replace_cell(build_table(TARGET_INDEX), "n", 2, -(2**60) - 1))
    file_name = get_file_name(TARGET_INDEX)
    message = f'data/{file_name} row 3, column "n": "{-(2**60) - 1}" is outside the domain'
    cli.assert_fails(1, message, *command.split(), "data", "-o", "out")


@pytest.mark.parametrize("name", ["key", "x", "price"])
@pytest.mark.parametrize("page_part", ["header", "body"])
def test_the_error_names_the_corrupt_file(cli, name, page_part):
    path = write_parquet(
        cli, TARGET_INDEX, build_table(TARGET_INDEX), use_dictionary=False, write_page_checksum=True
    )
    chunk = pq.read_metadata(path).row_group(0).column(SCHEMA.names.index(name))
    content = bytearray(path.read_bytes())
    offset = chunk.data_page_offset + (page_part == "body") * (chunk.total_compressed_size - 1)
    content[offset] ^= 255
    path.write_bytes(content)
    message = f"fit: data/{get_file_name(TARGET_INDEX)} is truncated, corrupt or not Parquet"
    cli.assert_fails(1, message, "fit", "data", COLUMNS_OPTION, "--by", "key")


def test_corruption_in_a_copied_column_is_reported_once(cli):
    cli("fit", "data", COLUMNS_OPTION, "-o", "p.json")
    path = cli.directory / "data" / get_file_name(TARGET_INDEX)
    path.write_bytes(b"PAR1\xff" + path.read_bytes()[5:])
    file_name = get_file_name(TARGET_INDEX)
    message = f"apply: data/{file_name} is truncated, corrupt or not Parquet (a page header"
    cli.assert_fails(1, message, "apply", "p.json", "data", "-o", "out")
