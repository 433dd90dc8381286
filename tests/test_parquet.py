"""Parquet interoperability: input from other writers, and output for other readers."""

import datetime
import io
import json
from decimal import Decimal
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import normcli

SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
NUMERIC_TYPES = [
    *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(pa.float16(), pa.float32(), pa.float64()),
    *(pa.decimal32(7, 2), pa.decimal64(12, 0), pa.decimal128(30, 4), pa.decimal256(50, 10)),
]
X = [2.0, 4.0, 10.0]
SCALED = [0, 0.25, 1]


def save_table(cli, table, name="t.parquet", **options):
    pq.write_table(pa.table(table), cli.directory / name, **options)
    return pq.read_table(cli.directory / name)


def read_with_all_engines(path):
    """Return the table from pyarrow, after checking its shape in pandas, Polars and DuckDB."""
    table = pq.read_table(path)
    assert len(pd.read_parquet(path)) == len(table)
    assert pl.read_parquet(path).shape == table.shape
    with duckdb.connect() as database:
        assert pa.table(database.read_parquet(str(path))).shape == table.shape
    return table


def run_fit_apply(cli, *options, source="t.parquet", read=read_with_all_engines):
    cli("fit-apply", source, "--save", "p.json", "-o", "n.parquet", *options)
    return read(cli.directory / "n.parquet")


def run_invert(cli, *options, read=read_with_all_engines):
    cli("invert", "p.json", "n.parquet", "-o", "back.parquet", *options)
    return read(cli.directory / "back.parquet")


def test_every_numeric_type_round_trips(cli):
    strings = pa.array(["2", None, "4", "10"])
    original = save_table(cli, {str(dtype): strings.cast(dtype) for dtype in NUMERIC_TYPES})
    result = run_fit_apply(cli, "-m", "minmax")
    for name in original.column_names:
        assert result[name].type == (pa.float32() if name == "float" else pa.float64())
        assert result[name].to_pylist() == [0, None, 0.25, 1]
    assert run_invert(cli, "--dtype", "fitted", read=pq.read_table).equals(original)


def test_decimals_round_trip_exactly(cli):
    cents = np.random.default_rng(0).integers(-(10**13), 10**13, 500).tolist()
    original = save_table(
        cli, {"x": pa.array([Decimal(n) / 100 for n in cents], pa.decimal128(15, 2))}
    )
    run_fit_apply(cli)
    assert run_invert(cli, "--dtype", "fitted").equals(original)


def test_dtype_sets_the_output_type_and_overflow_is_an_error(cli):
    save_table(cli, {"a": pa.array(X, pa.float32()), "b": pa.array([2, 4, 10], pa.int8())})
    result = run_fit_apply(cli, "-m", "minmax", "--dtype", "float32")
    assert set(result.schema.types) == {pa.float32()}
    assert set(run_invert(cli, "--dtype", "float64").schema.types) == {pa.float64()}
    message = 'line 3, column "b": the result 162.0 does not fit in int8. Pass --dtype float64.'
    command = ("invert", "p.json", "--dtype", "fitted", "-o", "big.parquet")
    cli.assert_fails(1, message, *command, stdin="b\n0.5\n20\n")


def test_nan_and_null_stay_distinct_and_an_na_token_becomes_null(cli):
    schema = pa.schema([("x", pa.float32()), pa.field("y", pa.int16(), nullable=False)])
    save_table(cli, pa.table({"x": [2, np.nan, None, -9.9, 10], "y": [2, -200, 4, 4, 10]}, schema))
    result = run_fit_apply(cli, "-m", "minmax", "--na", "x=-9.9", "--na", "-200")
    assert str(result["x"].to_pylist()) == "[0.0, nan, None, None, 1.0]"
    assert result["y"].to_pylist() == [0, None, 0.25, 0.25, 1]


def test_nan_in_a_required_column_becomes_null_in_a_type_without_nan(cli):
    normcli.fit(pa.table({"x": [2, 4, 10]}), "minmax").save(cli.directory / "p.json")
    schema = pa.schema([pa.field("x", pa.float64(), nullable=False)])
    save_table(cli, pa.table({"x": [0.3, np.nan]}, schema), "n.parquet")
    assert run_invert(cli, "--dtype", "fitted")["x"].to_pylist() == [4, None]


@pytest.mark.parametrize("is_copied", [True, False], ids=["copied", "re-encoded"])
def test_passthrough_columns_are_unchanged(cli, is_copied):
    timestamp = datetime.datetime(2024, 2, 29, 1, 2, 3, 456789)
    passthrough = {
        "text": ["a", None, ""],
        "category": pa.array(["u", "v", "u"]).dictionary_encode(),
        "bytes": [b"\xff\0", b"", None],
        "flag": [True, None, False],
        "user_id": [7, 8, 9],
        "huge": pa.array([2**64 - 1, 2**53 + 1, 0], pa.uint64()),
        "all_null": pa.nulls(3),
        "day": [timestamp.date(), None, timestamp.date()],
        "zoned": pa.array([timestamp] * 3, pa.timestamp("ns", "Europe/Paris")),
        "duration": pa.array([1, 2, None], pa.duration("ms")),
        "struct": [{"x": 1.5, "tags": ["p"]}, None, {"x": None, "tags": []}],
        "lists": [[1.5, None], None, []],
        "deep": [[[{"k": 1}], []], [None], None],
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    }
    if not is_copied:  # small row groups are merged, unless a column is dictionary-typed
        del passthrough["category"]
    original = save_table(cli, {**passthrough, "x": X, "struct.x": X}, row_group_size=2)
    result = run_fit_apply(cli, "-m", "minmax")
    assert result["x"].to_pylist() == result["struct.x"].to_pylist() == SCALED
    assert result.schema == original.schema
    names = list(passthrough)
    assert result.select(names).to_pylist() == original.select(names).to_pylist()


def test_selecting_a_non_numeric_column_is_an_error(cli):
    save_table(cli, {"x": X, "word": ["1", "2", "3"]})
    cli.assert_fails(
        1, 'column "word" cannot be fitted: not numbers', "fit", "t.parquet", "-c", "word"
    )
    normcli.fit(pa.table({"word": X})).save(cli.directory / "p.json")
    cli.assert_fails(1, 'column "word" does not hold numbers', "apply", "p.json", "t.parquet")


def test_pandas_metadata_is_updated(cli):
    frame = pd.DataFrame(
        {
            "nullable": pd.array([2, 4, 10], "Int64"),
            "backed": pd.array([2, 4, 10], "int32[pyarrow]"),
            "levels": pd.Categorical([2, 4, 10]),
            "grade": pd.Categorical(["b", "a", "b"], ["b", "a"], ordered=True),
            "order_id": pd.array([1, None, 3], "Int64"),
        },
        index=pd.Index([30, 10, 20], name="row"),
    )
    frame.to_parquet(cli.directory / "t.parquet")
    run_fit_apply(cli, "-m", "minmax")
    expected = frame.assign(nullable=SCALED, backed=SCALED, levels=SCALED)
    pd.testing.assert_frame_equal(pd.read_parquet(cli.directory / "n.parquet"), expected)


def test_field_ids_and_metadata_are_kept_and_the_spark_schema_is_updated(cli):
    def build_field(name, dtype, field_id):
        return pa.field(name, dtype, metadata={"PARQUET:field_id": str(field_id), "unit": "kg"})

    spark_fields = [
        {"name": "x", "type": "integer", "nullable": True, "metadata": {"comment": "weight"}},
        {"name": "box", "type": {"type": "struct", "fields": []}, "nullable": True, "metadata": {}},
    ]
    schema = pa.schema(
        [
            build_field("x", pa.int32(), 11),
            build_field("box", pa.struct([build_field("w", pa.int32(), 13)]), 12),
        ],
        {"owner": "lab", SPARK_SCHEMA_KEY: json.dumps({"type": "struct", "fields": spark_fields})},
    )
    original = save_table(cli, pa.table({"x": [2, 4, 10], "box": [{"w": 1}] * 3}, schema))
    result = run_fit_apply(cli).schema
    assert result.field("x").metadata == original.schema.field("x").metadata
    assert result.field("box").equals(original.schema.field("box"), check_metadata=True)
    file_metadata = pq.read_metadata(cli.directory / "n.parquet")
    assert all(f"field_id={field_id} " in str(file_metadata.schema) for field_id in (11, 12, 13))
    assert file_metadata.metadata[b"owner"] == b"lab"
    spark_fields[0]["type"] = "double"
    assert json.loads(file_metadata.metadata[SPARK_SCHEMA_KEY])["fields"] == spark_fields


def test_metadata_that_is_not_in_the_arrow_schema_is_kept(cli):
    table = pa.table({"x": X})
    with pq.ParquetWriter(cli.directory / "t.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"source": "scale 4"})
    run_fit_apply(cli)
    assert pq.read_metadata(cli.directory / "n.parquet").metadata[b"source"] == b"scale 4"


@pytest.mark.parametrize("codec", ["none", "gzip", "brotli", "lz4", "zstd"])
def test_the_codec_is_kept(cli, codec):
    def read_codec(name):
        return pq.read_metadata(cli.directory / name).row_group(0).column(0).compression

    save_table(cli, {"x": X}, compression=codec, data_page_version="2.0")
    run_fit_apply(cli)
    assert read_codec("n.parquet") == read_codec("t.parquet")


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_files_of_other_writers(cli, writer):
    table = pa.table({"x": X, "text": ["a", None, "c"], "lists": [[1], [], None]})
    if writer == "polars":
        pl.from_arrow(table).write_parquet(cli.directory / "t.parquet")
    else:
        with duckdb.connect() as database:
            database.from_arrow(table).write_parquet(str(cli.directory / "t.parquet"))
    assert run_fit_apply(cli, "-m", "minmax").to_pydict() == table.to_pydict() | {"x": SCALED}


@pytest.mark.parametrize(
    ("unit", "epoch_values"),
    [("ns", [1_700_000_000_123_456_789, None, -1]), ("us", [253_402_300_799_999_999, None, 1])],
    ids=["nanoseconds", "year 9999"],
)
def test_int96_timestamps_are_copied_losslessly(cli, unit, epoch_values):
    timestamps = pa.array(epoch_values, pa.timestamp(unit))
    save_table(
        cli, {"x": X, "at": timestamps}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    result = run_fit_apply(
        cli, read=lambda path: pq.read_table(path, coerce_int96_timestamp_unit=unit)
    )
    assert result["at"].combine_chunks().equals(timestamps)


def test_int96_timestamps_without_a_lossless_unit_are_copied_but_rejected_for_csv(cli):
    columns = {
        "x": X,
        "precise": pa.array([1, 2, 3], pa.timestamp("ns")),
        "distant": pa.array([253_402_300_799_000_000] * 3, pa.timestamp("us")),
    }
    save_table(cli, columns, use_deprecated_int96_timestamps=True, store_schema=False)
    for name, unit in (("precise", "ns"), ("distant", "us")):
        result = run_fit_apply(cli, read=partial(pq.read_table, coerce_int96_timestamp_unit=unit))
        assert result[name].combine_chunks().equals(columns[name])
    message = "INT96 timestamps that cannot be written as text"
    cli.assert_fails(1, message, "fit-apply", "t.parquet", "-o", "n.csv")


def test_an_empty_file_keeps_its_schema_but_cannot_be_fitted(cli):
    table = pa.table({"x": [2, 4], "text": ["a", "b"]})
    normcli.fit(table).save(cli.directory / "p.json")
    pq.ParquetWriter(cli.directory / "t.parquet", table.schema).close()
    cli.assert_fails(1, "t.parquet has no rows to fit", "fit", "t.parquet")
    cli("apply", "p.json", "t.parquet", "-o", "n.parquet")
    result = read_with_all_engines(cli.directory / "n.parquet")
    assert (len(result), result.schema.types) == (0, [pa.float64(), pa.string()])
    assert cli("invert", "p.json", "n.parquet", "--format", "csv").text == "x,text\n"


def test_a_truncated_file_is_an_error(cli):
    save_table(cli, {"x": X})
    cli.write("part.parquet", (cli.directory / "t.parquet").read_bytes()[:-20])
    cli.assert_fails(1, "part.parquet is truncated, corrupt or not Parquet", "fit", "part.parquet")


def test_pipe_and_file_input_produce_identical_output(cli):
    save_table(cli, {"x": np.arange(5000) / 3, "text": ["a", "b"] * 2500}, row_group_size=700)
    piped = cli("fit-apply", "-j", 1, stdin=(cli.directory / "t.parquet").read_bytes()).out
    assert piped == cli("fit-apply", "t.parquet", "-j", 3).out
    assert pq.read_table(io.BytesIO(piped))["text"].to_pylist() == ["a", "b"] * 2500


def test_each_list_column_is_normalized_as_a_separate_vector(cli):
    columns = {
        "ragged": pa.array([[3, None, 4], None, [], [0, 0], [-2]], pa.list_(pa.float64())),
        "fixed": pa.array([[3, 4], [0, 5], [0, 0], [6, 8], [-1, 0]], pa.list_(pa.float32(), 2)),
        "large": pa.array([[3, 4]] * 5, pa.large_list(pa.int16())),
    }
    original = save_table(cli, columns, row_group_size=3)
    result = run_fit_apply(cli, "-m", "unit", "-c", "ragged,fixed,large", "--norm-column", "norm")
    assert result["ragged"].to_pylist() == [[0.6, None, 0.8], None, [], [0, 0], [-1]]
    assert result["large"].to_pylist() == [[0.6, 0.8]] * 5
    assert result["fixed"].type == original["fixed"].type
    assert_allclose(result["fixed"].to_pylist()[:3], [[0.6, 0.8], [0, 1], [0, 0]], rtol=1e-7)
    assert result["norm_fixed"].to_pylist() == [5, 5, 0, 10, 1]
    restored = run_invert(cli)
    assert restored.column_names == original.column_names
    assert restored.select(["ragged", "large"]).equals(
        original.select(["ragged", "large"]).cast(restored.select(["ragged", "large"]).schema)
    )
    assert_allclose(restored["fixed"].to_pylist(), original["fixed"].to_pylist(), rtol=1e-6)
    cli.assert_fails(
        1, "CSV cannot hold the list column", "apply", "p.json", "t.parquet", "-o", "n.csv"
    )


def test_keys_compare_as_text_across_formats(cli):
    cli.write("t.csv", "g,x\n7,1\n7,3\n12345678901234,100\n12345678901234,300\n,5\n,7\n")
    normcli.fit(cli.directory / "t.csv", by="g").save(cli.directory / "p.json")
    for dtype in (pa.int64(), pa.float64(), pa.decimal128(20, 2)):
        keys = pa.array(["7", "12345678901234", None]).cast(dtype)
        table = pa.table({"g": keys, "x": [1, 300, 6]})
        assert normcli.load(cli.directory / "p.json").apply(table)["x"].to_pylist() == [-1, 1, 0]


CSV_COLUMNS = {
    "integer": (["1", "NA", "-3"], pa.int64(), [1, None, -3]),
    "long": (["9007199254740993", "", "-1"], pa.int64(), [2**53 + 1, None, -1]),
    "fraction": (["1", "1.10", "2e3"], pa.float64(), [1, 1.1, 2000]),
    "quoted": (['"1"', '" 2"', "3"], pa.int64(), [1, 2, 3]),
    "code": (["007", "12", "13"], pa.string(), ["007", "12", "13"]),
    "exceeds_int64": (["9223372036854775808", "1", "2"], pa.string(), [str(2**63), "1", "2"]),
    "huge_float": (["9007199254740993", "1.5", ""], pa.string(), [str(2**53 + 1), "1.5", None]),
    "strings": (['"a ""b"", c"', "NA", '""'], pa.string(), ['a "b", c', "NA", ""]),
}


def test_csv_columns_get_lossless_types(cli):
    rows = zip(["2", "?", "10"], *(cells for cells, _, _ in CSV_COLUMNS.values()), strict=True)
    cli.write("t.csv", "\n".join(map(",".join, [["x", *CSV_COLUMNS], *rows])))
    result = run_fit_apply(cli, "-m", "minmax", "-c", "x", source="t.csv")
    assert result["x"].to_pylist() == [0, None, 1]
    for name, (_, dtype, values) in CSV_COLUMNS.items():
        assert (result[name].type, result[name].to_pylist()) == (dtype, values), name


def test_type_inference_includes_the_last_row_of_a_pipe(cli):
    content = "x,a,b,c\n" + "2,1,1,1\n" * 300_000 + "4,1.5,n/k,2\n"
    out = cli("fit-apply", "-c", "x", "--format", "parquet", stdin=content).out
    types = pq.read_schema(io.BytesIO(out)).types
    assert types == [pa.float64(), pa.float64(), pa.string(), pa.int64()]


def test_parquet_to_csv(cli):
    day = datetime.date(2024, 2, 29)
    save_table(cli, {"x": [2, None, 10], "a,b": ['say "hi"', None, "two\nlines"], "day": [day] * 3})
    assert cli("fit-apply", "t.parquet", "-m", "minmax", "--format", "csv").text == (
        'x,"a,b",day\n0.0,"say ""hi""",2024-02-29\n,,2024-02-29\n1.0,"two\nlines",2024-02-29\n'
    )
    save_table(cli, {"x": X, "lists": [[1], [2], [3]]})
    cli.assert_fails(1, "cannot be written as text", "fit-apply", "t.parquet", "-o", "n.csv")


def test_a_file_with_no_columns_is_an_error(cli):
    pq.write_table(pa.table({}), cli.directory / "t.parquet")
    cli.assert_fails(1, "t.parquet has no column to fit: it has none at all.", "fit", "t.parquet")


def test_files_that_differ_only_in_metadata_or_types_do_not_share_a_layout(cli):
    (cli.directory / "in").mkdir()
    variants = {"a": (pa.int32(), "one"), "b": (pa.int32(), "two"), "c": (pa.uint32(), "one")}
    for name, (dtype, value) in variants.items():
        table = pa.table({"x": pa.array([2, 4 if name != "c" else 2**32 - 2], dtype)})
        with pq.ParquetWriter(
            cli.directory / f"in/{name}.pq", table.schema, store_schema=False
        ) as out:
            out.write_table(table)
            out.add_key_value_metadata({"note": value})
    assert cli("fit", "in").json["columns"]["x"]["max"] == 2**32 - 2
    cli("fit", "in", "-o", "p.json")
    cli("apply", "p.json", "in", "-o", "out")
    for name, (_, value) in variants.items():
        metadata = pq.read_metadata(cli.directory / f"out/{name}.pq").metadata
        assert metadata[b"note"] == value.encode()
