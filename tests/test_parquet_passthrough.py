"""Columns that are not normalized keep their values and types, across formats and files."""

import datetime
import json
import math
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import normcli
from normcli.column_types import widen_dtype

INSTANT = datetime.datetime(2024, 1, 1, 10, tzinfo=datetime.UTC)


def write_parquet(cli, name, table, **options):
    path = cli.write(name, b"")
    pq.write_table(pa.table(table), path, **options)
    return path


def run_query(sql):
    with duckdb.connect() as database:
        relation = database.sql(sql)
        return relation.types, relation.select("columns(*)::varchar").fetchall()


def read_output_files(cli):
    """Return the output directory's rows, after checking that every engine reads one schema."""
    paths = sorted((cli.directory / "out").glob("*.parquet"))
    schemas = [pq.read_schema(path) for path in paths]
    assert all(schema.equals(schemas[0]) for schema in schemas)
    types = [run_query(f"from '{path}' limit 0")[0] for path in paths]
    assert types == [types[0]] * len(paths)
    table = pa.concat_tables(map(pq.read_table, paths))
    assert len(pl.read_parquet(paths)) == len(table)
    return table


@pytest.mark.parametrize(
    "expression",
    [
        "{'a': i}::variant",
        "timetz '10:00:00+00'",
        "[timetz '10:00:00+00']",
        "'POINT(1 2)'::geometry",
    ],
)
def test_types_outside_the_allow_list_are_copied(cli, expression):
    source, output = cli.directory / "t.parquet", cli.directory / "n.parquet"
    with duckdb.connect() as database:
        database.execute(
            f"copy (select i::double x, {expression} v from range(5000) r(i)) to '{source}' "
            "(row_group_size 2048, geoparquet_version 'NONE')"
        )
    cli("fit-apply", source, "-c", "x", "-o", output)
    assert run_query(f"select v from '{output}'") == run_query(f"select v from '{source}'")
    assert pq.read_metadata(output).num_row_groups == 3


def test_an_unknown_logical_type_is_copied(cli):
    path = write_parquet(
        cli, "t.parquet", {"x": [2, 5], "s": ["a", "b"]}, row_group_size=1, store_schema=False
    )
    string_type, unknown_type = b"\x01s\x25\x00\x4c\x1c", b"\x01s\x6c\x0c\x7e"  # union field 63
    assert path.read_bytes().count(string_type) == 1
    content = path.read_bytes().replace(string_type, unknown_type)
    footer_size = int.from_bytes(content[-8:-4], "little") - 1
    path.write_bytes(content[:-8] + footer_size.to_bytes(4, "little") + b"PAR1")
    assert unknown_type in cli("fit-apply", path).out


def test_int96_keeps_its_time_zone(cli):
    times = pa.array([INSTANT] * 2, pa.timestamp("ms", "Europe/Paris"))
    path = write_parquet(cli, "t.parquet", {"x": [2.0, 5.0], "at": times}, flavor="spark")
    assert pl.read_parquet(cli("fit-apply", path).out)["at"].equals(
        pl.read_parquet(path)["at"], check_dtypes=True
    )
    cell = cli("fit-apply", path, "--format", "csv").get_cells("at")[0]
    assert datetime.datetime.fromisoformat(cell) == INSTANT
    output = cli("fit-apply", path, "--by", "at", "--save", "p.json", "--format", "csv").out
    assert cli("invert", "p.json", stdin=output).get_numbers("x") == [2, 5]


def test_hugging_face_features_are_kept_and_updated(cli):
    def build_value(dtype):
        return {"dtype": dtype, "_type": "Value"}

    features = {
        "vector": {"feature": build_value("int64"), "_type": "List"},
        "x": build_value("int64"),
        "label": {"names": ["a", "b"], "_type": "ClassLabel"},
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"vector": [[3, 4], [1, 0]], "x": [2, 5], "label": [0, 1]}
    path = write_parquet(cli, "t.parquet", pa.table(columns, metadata=metadata))
    cli("fit-apply", path, "-c", "x", "-o", "n.parquet")
    cli("fit-apply", "n.parquet", "-c", "vector", "-m", "unit", "-o", "n.parquet")
    features["x"] = features["vector"]["feature"] = build_value("float64")
    stored = pq.read_schema(cli.directory / "n.parquet").metadata[b"huggingface"]
    assert json.loads(stored)["info"]["features"] == features


def test_identifier_codes_stay_strings_and_numbers_are_parsed(cli):
    texts = {
        "phone": ["+15550100123", "+4915550100456"],
        "spaced": ["+33 123 456 789", "+33 123 456 780"],
        "sku": ["12E3", "7E2"],
        "digest": ["12e345", "123456"],
    }
    numbers = {
        "signed": ["+1.5", "+2"],
        "offset": ["+1", "+120"],
        "delta": ["+15000000", "-12000000"],
        "rate": ["1e-05", "1E5"],
        "round": ["1e6", "1e7"],
        "scientific": ["1.2E3", "12E3"],
    }
    columns = {"x": ["2", "5"], **texts, **numbers}
    content = "\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)]))
    output = cli("fit-apply", "-c", "x", "--format", "parquet", stdin=content).out
    result = pl.read_parquet(output).drop("x").to_dict(as_series=False)
    assert result == texts | {name: list(map(float, cells)) for name, cells in numbers.items()}


def test_floats_and_uuids_keep_their_type_in_csv(cli):
    identifier = uuid.UUID(int=2**100 + 7)
    columns = {
        "x": [2, 5, 9],
        "double": [10.0, -20.0, None],
        "single": pa.array([1, 2, 3], pa.float32()),
        "id": pa.array([identifier.bytes, None, identifier.bytes], pa.uuid()),
    }
    result = cli("fit-apply", write_parquet(cli, "t.parquet", columns), "-c", "x", "--format=csv")
    assert result.get_cells("double") == ["10.0", "-20.0", ""]
    assert pl.read_csv(result.out).schema["single"] == pl.Float64
    assert result.get_cells("id") == [str(identifier), "", str(identifier)]


def test_keys_match_after_conversion_to_csv(cli):
    columns = {
        "double": [math.nan, None, 1e-7, 1e-7],
        "single": pa.array([0.1, 0.1, 3e10, 3e10], pa.float32()),
        "at": pa.array([1500, 1500, 0, 0], pa.timestamp("ms", "Asia/Kolkata")),
    }
    path = write_parquet(cli, "t.parquet", {**columns, "x": [1, 2, 30, 50]})
    output = cli("fit-apply", path, "--by", ",".join(columns), "--save=p.json", "--format=csv")
    assert output.get_numbers("x") == [-1, 1, -1, 1]
    assert cli("invert", "p.json", stdin=output.out).get_numbers("x") == [1, 2, 30, 50]


def test_equal_keys_form_one_group_across_files(cli):
    for name, unit, zone in (("a", "ms", "UTC"), ("b", "ns", "Europe/Paris")):
        columns = {
            "at": pa.array([INSTANT], pa.timestamp(unit, zone)),
            "naive": pa.array([500], pa.timestamp("ms")).cast(pa.timestamp(unit)),
            "rate": [1e-5],
            "gap": [math.nan],
        }
        write_parquet(cli, f"in/{name}.parquet", {**columns, "x": [2.5]})
    row = "2024-01-01T05:00:00-05:00,1970-01-01 00:00:00.5,1e-05,NaN,4\n"
    cli.write("in/c.csv", "at,naive,rate,gap,x\n" + row)
    keys = cli("fit", "in", "--by", "at,naive,rate,gap").json["groups"]["keys"]
    assert keys == [["2024-01-01 10:00:00Z", "1970-01-01 00:00:00.5", "0.00001", ""]]


def test_the_string_nan_and_null_are_distinct_keys():
    table = pa.table({"language": ["nan", "nan", None, None], "x": [1, 3, 100, 300]})
    assert normcli.fit(table, by="language").apply(table)["x"].to_pylist() == [-1, 1, -1, 1]


def test_non_canonical_keys_in_params_keep_their_groups(cli):
    stored = ["2024-01-01 10:00:00.000Z", "2024-01-01 10:00:00.000000Z", "nan", ""]
    params = cli("fit", "--by=g", stdin="g,x\na,1\na,3\nb,2\nb,4\nc,3\nc,5\nd,4\nd,6\n").json
    params["groups"]["keys"] = [[key] for key in stored]
    cli.write("p.json", json.dumps(params))
    content = "g,x\n" + "".join(f"{key},2\n" for key in stored)
    assert cli("apply", "p.json", stdin=content).get_numbers("x") == [0, -1, -2, -3]


@pytest.mark.parametrize("row_group_size", [1, 9], ids=["merged", "copied"])
def test_output_files_have_a_unified_schema(cli, row_group_size):
    first = {
        "x": pa.array([5, 9], pa.float32()),
        "key": pa.array([0.1, 0.1], pa.float32()),
        "count": pa.array([1, 2], pa.int32()),
        "note": pa.nulls(2),
        "same": [[1], [2, 3]],
        "price": pa.array([Decimal("1.5")] * 2),
        "at": pa.array([INSTANT] * 2, pa.timestamp("ms", "UTC")),
        "tag": pa.array(["a", "b"]).dictionary_encode() if row_group_size > 1 else ["a", "b"],
    }
    second = {
        "x": [5.123456789012, 9.25],
        "key": [0.1, 0.1],
        "count": [0.5, 2.0],
        "note": ["n", None],
        "same": [[], None],
        "price": pa.array([Decimal("100.25")] * 2),
        "at": pa.array([INSTANT] * 2, pa.timestamp("us", "Europe/Paris")),
        "tag": pa.array(["c", "d"], pa.large_string()),
    }
    tables = [pa.table(first), pa.table(dict(reversed(second.items())))]
    required = [field.with_nullable(field.name != "x") for field in tables[0].schema]
    tables[0] = tables[0].cast(pa.schema(required))
    for index, table in enumerate(tables):
        write_parquet(cli, f"in/{index}.parquet", table, row_group_size=row_group_size)
    result = cli("fit-apply", "in", "-c", "x", "--by", "key", "-o", "out", "--save", "p.json")
    assert "4 rows of 2 files" in result.err
    output = read_output_files(cli)
    assert output.column_names == list(first)
    assert output["key"].to_pylist() == [0.1] * 4
    for name in first.keys() - {"x", "key"}:
        assert output[name].to_pylist() == tables[0][name].to_pylist() + tables[1][name].to_pylist()
    cli("invert", "p.json", "out", "-o", "back")
    assert pl.read_parquet(cli.directory / "back/1.parquet")["x"].to_list() == second["x"]


@pytest.mark.parametrize("csv_name", ["a.csv", "c.csv"], ids=["CSV first", "CSV last"])
def test_csv_and_parquet_inputs_have_a_unified_schema(cli, csv_name):
    day = datetime.date(2024, 2, 29)
    columns = {"x": [2], "code": ["a"], "count": [1], "empty": [7], "day": [day], "flag": [True]}
    write_parquet(cli, "in/b.parquet", columns)
    cli.write(f"in/{csv_name}", "flag,day,empty,count,code,x\nfalse,NA,,2.5,1.10,4\n")
    cli("fit-apply", "in", "-c", "x", "--format", "parquet", "-o", "out")
    assert read_output_files(cli).sort_by("x").to_pydict() == {
        "x": [-1, 1],
        "code": ["a", "1.10"],
        "count": [1, 2.5],
        "empty": [7, None],
        "day": [day, None],
        "flag": [True, False],
    }


def test_parquet_inputs_have_one_column_order_in_csv_output(cli):
    write_parquet(cli, "in/a.parquet", {"x": [2], "s": ["a"]})
    write_parquet(cli, "in/b.parquet", {"s": ["b"], "x": [4]})
    cli("fit-apply", "in", "--format", "csv", "-o", "out")
    assert (cli.directory / "out/b.csv").read_text() == "x,s\n1.0,b\n"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (["a"], 'column "v" is int64 in in/a.parquet but string in in/b.parquet, so the output'),
        ([0.5], 'in/a.parquet, column "v": cannot convert int64 to double'),
    ],
)
def test_files_without_a_common_type_are_an_error(cli, other, message):
    write_parquet(cli, "in/a.parquet", {"x": [2], "v": [2**60 + 1]})
    write_parquet(cli, "in/b.parquet", {"x": [4], "v": other})
    cli.assert_fails(1, message, "fit-apply", "in", "-c", "x", "-o", "out")
    assert not (cli.directory / "out").exists()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("float32", "float64", "float64"),
        ("float16", "float32", "float32"),
        ("int32", "float32", "float64"),
        ("null", "int8", "int8"),
        ("boolean", "null", "boolean"),
        ("uint8", "int8", "int16"),
        ("uint8", "uint32", "uint32"),
        ("uint64", "int64", "decimal128(20, 0)"),
        ("decimal128(9, 2)", "decimal128(5, 4)", "decimal128(11, 4)"),
        ("decimal32(9, 2)", "int32", "decimal64(12, 2)"),
        ("decimal128(9, 2)", "float32", "float64"),
    ],
)
def test_widen_dtype(first, second, expected):
    assert widen_dtype(first, second) == widen_dtype(second, first) == expected


def test_int128_is_copied_but_not_decoded(cli):
    frame = pl.DataFrame(
        {
            "x": [2, 5],
            "big": pl.Series([2**100, -1], dtype=pl.Int128),
            "nested": pl.Series([[1], [2]], dtype=pl.List(pl.UInt128)),
        }
    )
    frame.write_parquet(path := cli.directory / "t.parquet", row_group_size=1)
    output = pl.read_parquet(cli("fit-apply", path).out)
    assert output.schema == {**frame.schema, "x": pl.Float64}
    assert output.drop("x").equals(frame.drop("x"))
    message = 'column "big": writing Int128 values as text is unsupported'
    cli.assert_fails(1, message, "fit-apply", path, "-o", "n.csv")
    cli.assert_fails(
        1, 'unsupported Parquet feature (column "big" is Int128)', "fit", path, "--by=big"
    )


def test_lzo_is_copied_but_not_decoded(cli):
    path = write_parquet(cli, "t.parquet", {"x": [2, 5], "y": [3, 9]}, row_group_size=1)
    path.write_bytes(path.read_bytes().replace(b"\x01y\x15\x02", b"\x01y\x15\x06"))
    cli.assert_fails(
        1, 'unsupported Parquet feature (column "y" is compressed with LZO)', "fit", path
    )
    cli("fit-apply", path, "-c", "x", "-o", "n.parquet")
    assert pq.read_metadata(cli.directory / "n.parquet").row_group(1).column(1).compression == "LZO"


def test_encrypted_columns_are_unsupported(cli):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class PlaintextKmsClient(encryption.KmsClient):
        def wrap_key(self, key_bytes, master_key_identifier):
            return key_bytes.hex()

    properties = encryption.CryptoFactory(
        lambda config: PlaintextKmsClient()
    ).file_encryption_properties(
        encryption.KmsConnectionConfig(),
        encryption.EncryptionConfiguration("a", column_keys={"b": ["y"]}, plaintext_footer=True),
    )
    columns = {"x": [2, 5], "y": [3, 9]}
    path = write_parquet(cli, "t.parquet", columns, encryption_properties=properties)
    cli("fit", path, "-c", "x", "-o", "p.json")
    message = 'unsupported Parquet feature (column "y" is encrypted)'
    cli.assert_fails(1, message, "fit", path)
    cli.assert_fails(1, message, "apply", "p.json", path, "-o", "n.parquet")
    path.write_bytes(path.read_bytes()[:-4] + b"PARE")
    cli.assert_fails(1, "unsupported Parquet feature (its footer is encrypted)", "fit", path)


@pytest.mark.parametrize(
    ("valid", "corrupt"),
    [(b"\x01s\x15\x02", b"\x01s\x15\x0c"), (b"\x15\x0c\x25\x02\x18", b"\x15\x04\x25\x02\x18")],
    ids=["codec", "physical type"],
)
def test_a_corrupt_footer_entry_of_a_copied_column_is_an_error(cli, valid, corrupt):
    columns = {"x": [2, 5], "s": [b"a", b"b"]}
    path = write_parquet(cli, "t.parquet", columns, store_schema=False)
    assert path.read_bytes().count(valid) == 1
    path.write_bytes(path.read_bytes().replace(valid, corrupt))
    cli.assert_fails(
        1, "is truncated, corrupt or not Parquet", "fit-apply", path, "-c", "x", "-o", "n.parquet"
    )


def test_a_csv_column_keeps_the_type_inferred_by_fit(cli):
    cli("fit", "-c", "x", "-o", "p.json", stdin="grade,fraction,n,x\ngood,0.5,1,2\nfair,1,2,5\n")
    for rows in (",,,3\n", "7,1,3,3\n"):
        cli("apply", "p.json", "-o", "o.parquet", stdin=f"grade,fraction,n,x\n{rows}")
        types = pq.read_schema(cli.directory / "o.parquet").types
        assert types == [pa.string(), pa.float64(), pa.int64(), pa.float64()]


def test_the_fitted_type_is_the_widest_of_all_files(cli):
    (cli.directory / "parts").mkdir()
    pq.write_table(
        pa.table({"x": pa.array([5, 9], pa.float32())}), cli.directory / "parts/0.parquet"
    )
    pq.write_table(pa.table({"x": [5.123456789012, 9.25]}), cli.directory / "parts/1.parquet")
    cli("fit-apply", "parts", "-o", "normalized", "--save", "p.json")
    cli("invert", "p.json", "normalized", "-o", "restored", "--dtype", "fitted")
    restored = pq.read_table(cli.directory / "restored")["x"].to_pylist()
    assert restored == [5, 9, 5.123456789012, 9.25]
