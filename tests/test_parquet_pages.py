"""Compares normcli's page decoding, encoding and copying with other libraries."""

import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import normcli

ROW_COUNT = 3000
WRITERS = {
    "dictionary": {},
    "dictionary that overflows": {"dictionary_pagesize_limit": 800, "write_batch_size": 50},
    "plain, version 1": {"use_dictionary": False, "data_page_version": "1.0"},
    "version 2": {"data_page_version": "2.0", "compression": "zstd", "write_page_checksum": True},
    "small pages": {"data_page_size": 500, "write_batch_size": 37, "row_group_size": 1100},
    "small row groups": {"row_group_size": 170},
    "no compression or statistics": {"compression": "none", "write_statistics": False},
    "other encodings": {
        "use_dictionary": False,
        "column_encoding": {"nullable": "BYTE_STREAM_SPLIT", "wide": "DELTA_BINARY_PACKED"},
    },
    "polars": None,
    "duckdb": None,
}
NUMERIC_COLUMNS = ["required", "nullable", "runs", "single", "small", "wide", "constant"]


# With these sizes, small files have many batches, threads share pages, and row groups spill.
SMALL_SIZES = {
    "normcli.formats.batch_size.BATCH_BYTES": 800,
    "normcli.formats.parquet.reader.SMALL_CHUNK_BYTES": 4000,
    "normcli.formats.parquet.writer.MAX_BUFFERED_BYTES": 20_000,
}


@pytest.fixture
def run_with_small_sizes(tmp_path, monkeypatch):
    """Patch `SMALL_SIZES` in this process, and return a CLI runner that patches them too."""
    script = ""
    for name, size in SMALL_SIZES.items():
        monkeypatch.setattr(name, size)
        script += f"import {name.rpartition('.')[0]}; {name} = {size}; "
    command = [sys.executable, "-c", f"{script}import normcli.__main__ as m; m.main()"]
    return lambda *args: subprocess.run([*command, *args], cwd=tmp_path, check=True)


def build_edge_case_table():
    rng = np.random.default_rng(0)
    null_runs = np.repeat(rng.random(ROW_COUNT // 300) < 0.5, 300)
    columns = {
        "required": pa.array(rng.normal(size=ROW_COUNT)),
        "text": pa.array(
            [f"{n} " + "long" * 200 * (n == 0) for n in rng.integers(9, size=ROW_COUNT).tolist()]
        ),
        "nullable": pa.array(rng.normal(size=ROW_COUNT).round(1), mask=rng.random(ROW_COUNT) < 0.3),
        "runs": pa.array(np.arange(ROW_COUNT, dtype=np.int32) // 40, mask=null_runs),
        "single": pa.array(np.where(null_runs, np.nan, rng.random(ROW_COUNT)).astype(np.float32)),
        "small": pa.array(rng.integers(-128, 128, ROW_COUNT).astype(np.int8)),
        "wide": pa.array(rng.integers(2**31, 2**32, ROW_COUNT).astype(np.uint32)),
        "constant": pa.array([7] * ROW_COUNT),
        "lists": pa.array(
            [[1.5] * n if n else None for n in rng.integers(4, size=ROW_COUNT).tolist()]
        ),
        "row_id": pa.array(np.arange(ROW_COUNT) - 5),
    }
    table = pa.table(columns)
    return table.cast(table.schema.set(0, table.schema.field(0).with_nullable(False)))


def write_parquet(table, path, writer):
    if writer == "polars":
        pl.from_arrow(table).write_parquet(path, data_page_size=2000)
    elif writer == "duckdb":
        with duckdb.connect() as database:
            database.from_arrow(table).write_parquet(str(path))
    else:
        pq.write_table(table, path, **WRITERS[writer])


def format_columns(table):
    return {name: str(table[name].to_pylist()) for name in table.column_names}  # NaN equals NaN


@pytest.mark.parametrize("writer", WRITERS)
def test_file_results_match_in_memory_results(cli, writer, run_with_small_sizes):
    table, path = build_edge_case_table(), cli.directory / "t.parquet"
    write_parquet(table, path, writer)
    expected = normcli.fit(table, "minmax")
    params = normcli.fit(path, "minmax", threads=3)
    assert list(params.columns) == NUMERIC_COLUMNS
    for name, column in params.columns.items():
        assert column.mean == pytest.approx(expected.columns[name].mean, rel=1e-13)
    run_with_small_sizes("fit-apply", "t.parquet", "-m", "minmax", "-o", "n.parquet")
    result, scaled = cli.directory / "n.parquet", format_columns(expected.apply(table))
    assert format_columns(pq.read_table(result, page_checksum_verification=True)) == scaled
    assert format_columns(pl.read_parquet(result).to_arrow()) == scaled
    with duckdb.connect() as database:
        assert format_columns(pa.table(database.read_parquet(str(result)))) == scaled


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "by", [["text"], ["name"], ["runs"], ["level"], ["name", "small"]], ids=str
)
def test_groups_match_pandas_groupby(tmp_path, writer, by, run_with_small_sizes):
    table, rng = build_edge_case_table(), np.random.default_rng(2)
    names = pa.array([f"é{n}" if n else None for n in rng.integers(900, size=ROW_COUNT)])
    levels = pa.DictionaryArray.from_arrays(rng.integers(1, 3, ROW_COUNT), ["unused", "a", "b"])
    table = table.append_column("name", names).append_column("level", levels)
    write_parquet(table, tmp_path / "t.parquet", writer)
    params = normcli.fit(tmp_path / "t.parquet", columns="required", by=by)
    keys = [table[name].cast(pa.string()).fill_null("").to_pandas().str.strip() for name in by]
    groups = table["required"].to_pandas().groupby(keys)
    means, deviations = groups.mean(), groups.std(ddof=0)
    assert params.group_keys == [key if len(by) > 1 else (key,) for key in means.index]
    fitted = params.columns["required"].arrays
    assert_allclose(fitted["center"][1:], means, rtol=1e-11)
    assert_allclose(fitted["scale"][1:], deviations.replace(0, fitted["scale"][0]), rtol=1e-11)


@pytest.mark.parametrize("dtype", ["float64", "fitted"])
def test_statistics_are_correct_for_a_spilled_row_group_of_many_batches(
    cli, dtype, run_with_small_sizes
):
    table = build_edge_case_table().drop_columns("lists")
    pq.write_table(table, cli.directory / "t.parquet", row_group_size=2000)
    run_with_small_sizes("fit-apply", "t.parquet", "--save", "p.json", "-o", "n.parquet")
    run_with_small_sizes("invert", "p.json", "n.parquet", "--dtype", dtype, "-o", "b.pq")
    file = pq.ParquetFile(cli.directory / "b.pq")
    assert [len(file.read_row_group(n)) for n in range(file.num_row_groups)] == [2000, 1000]
    assert file.read()["runs"].to_pylist() == table["runs"].to_pylist()
    for group in range(2):
        for column_index, column in enumerate(file.read_row_group(group).columns):
            statistics = file.metadata.row_group(group).column(column_index).statistics
            assert statistics.null_count == column.null_count
            if column.type == pa.uint32() or "nan" in str(column.to_pylist()):
                assert not statistics.has_min_max
            else:
                assert {"min": statistics.min, "max": statistics.max} == pc.min_max(column).as_py()


def test_small_row_groups_are_merged(cli):
    pq.write_table(build_edge_case_table(), cli.directory / "t.parquet", row_group_size=100)
    cli("fit-apply", "t.parquet", "-o", "n.parquet")
    assert pq.read_metadata(cli.directory / "n.parquet").num_row_groups == 1


def test_passthrough_column_chunks_are_copied_byte_for_byte(cli):
    def read_chunk_bytes(name):
        chunk = pq.read_metadata(cli.directory / name).row_group(0).column(1)
        content = (cli.directory / name).read_bytes()
        return content[chunk.dictionary_page_offset :][: chunk.total_compressed_size]

    options = {"compression": "gzip", "compression_level": 2, "write_page_checksum": True}
    pq.write_table(build_edge_case_table(), cli.directory / "t.parquet", **options)
    cli("fit-apply", "t.parquet", "-o", "n.parquet")
    assert read_chunk_bytes("n.parquet") == read_chunk_bytes("t.parquet")


@pytest.mark.parametrize("column_index", [0, 1], ids=["changed", "copied"])
def test_a_page_that_fails_its_checksum_is_an_error(cli, column_index):
    path = cli.directory / "t.parquet"
    pq.write_table(build_edge_case_table(), path, compression="none", write_page_checksum=True)
    cli("fit", "t.parquet", "-o", "p.json")
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(column_index).data_page_offset - 1] ^= 1
    path.write_bytes(content)
    message = "t.parquet is truncated, corrupt or not Parquet (a page does not match its checksum)"
    cli.assert_fails(1, message, "apply", "p.json", "t.parquet", "-o", "n.parquet")
    assert not (cli.directory / "n.parquet").exists()


@pytest.mark.parametrize("writer", ["dictionary", "plain, version 1"])
def test_corrupt_pages_raise_data_error_and_never_crash(tmp_path, writer):
    path, rng = tmp_path / "t.parquet", np.random.default_rng(1)
    write_parquet(
        build_edge_case_table().select(["nullable", "runs", "text"]).slice(290, 40), path, writer
    )
    valid_bytes, rejected_count = path.read_bytes(), 0
    for _ in range(300):
        content = bytearray(valid_bytes)
        content[rng.integers(4, len(valid_bytes) - pq.read_metadata(path).serialized_size - 8)] ^= (
            1 << rng.integers(8)
        )
        (corrupt_path := tmp_path / "d.parquet").write_bytes(content)
        try:
            normcli.fit(corrupt_path, by="text", threads=1)
        except normcli.DataError as error:
            rejected_count += "d.parquet is truncated, corrupt or not Parquet" in str(error)
    assert rejected_count > 30


@pytest.mark.parametrize("row_group_size", [ROW_COUNT, 100], ids=["many batches", "merged"])
def test_predicate_pushdown_does_not_skip_rows_with_nan(cli, row_group_size, run_with_small_sizes):
    x = np.where(np.arange(ROW_COUNT) == 2500, np.nan, np.arange(ROW_COUNT))
    table = pa.table({"x": x, "nested": [{"y": y} for y in x], "other": x})
    options = {"row_group_size": row_group_size, "write_statistics": False}
    pq.write_table(table, cli.directory / "t.parquet", **options)
    run_with_small_sizes("fit-apply", "t.parquet", "-c", "x", "-o", "n.parquet")
    with duckdb.connect() as database:
        result = database.read_parquet(str(cli.directory / "n.parquet"))
        for name in ("x", "nested.y", "other"):
            assert len(result.filter(f"{name} > 1e6").fetchall()) == 1


def test_small_row_groups_keep_a_type_that_arrow_lacks(cli):
    with duckdb.connect() as database:
        rows = database.sql("select range * 2 as x, interval 3 day as duration from range(5000)")
        rows.write_parquet(str(cli.directory / "t.parquet"), row_group_size=2048)
    assert pq.read_metadata(cli.directory / "t.parquet").num_row_groups > 1
    cli("fit-apply", "t.parquet", "-o", "n.parquet")
    assert (
        pq.read_metadata(cli.directory / "n.parquet").schema.column(1).converted_type == "INTERVAL"
    )


def test_a_message_quotes_a_large_integer_exactly(cli):
    x = np.arange(700_000)
    x[654_321] = -(2**63) + 1
    pq.write_table(pa.table({"x": x}), cli.directory / "t.parquet")
    message = 'row 654322, column "x": "-9223372036854775807" is outside the domain of log1p'
    cli.assert_fails(1, message, "fit", "t.parquet", "-c", "x", "-m", "log1p")


@pytest.mark.parametrize(
    ("valid", "corrupt", "reason"),
    [
        (b"\x01x\x15\x00", b"\x01x\x15\x1c", "a column has an unknown codec"),
        (b"\x01x\x15\x00\x16\x06", b"\x01x\x15\x00\x16\x04", "a column's length is not that of"),
        (b"\x16\x06\x26\x08", b"\x16\x04\x26\x08", "a column's length is not that of"),
        (b"\x16\x06\x26\x08", b"\x16\x00\x26\x08", "a column's length is not that of"),
        (b"\x15\x3c\x15\x3c\x2c", b"\x15\x3c\x15\x7e\x2c", "a page header contradicts the footer"),
        (b"\x15\x3c\x15\x3c\x2c", b"\x15\x3d\x15\x3c\x2c", "a page header is malformed"),
    ],
    ids=["codec", "values", "fewer rows", "no rows", "compressed size", "uncompressed size"],
)
def test_a_corrupt_metadata_field_is_an_error(cli, valid, corrupt, reason):
    path = cli.directory / "t.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": [1.0, 2.0, 4.0]}), path, data_page_version="1.0", **options)
    assert path.read_bytes().count(valid) == 1
    path.write_bytes(path.read_bytes().replace(valid, corrupt))
    cli.assert_fails(
        1, f"t.parquet is truncated, corrupt or not Parquet ({reason}", "fit", "t.parquet"
    )


@pytest.mark.parametrize("preceding_file_count", [0, 1], ids=["alone", "after a valid file"])
@pytest.mark.parametrize(
    "corrupt_byte", [lambda byte: byte ^ 4, lambda byte: 0], ids=["bit", "zero"]
)
def test_a_corrupt_footer_never_aborts_or_loses_rows(tmp_path, preceding_file_count, corrupt_byte):
    path = tmp_path / "t.parquet"
    table = pa.table({"x": [1.0, None, 4.0], "name": ["a", "b", "c"]})
    for name in ["t.parquet", "a.parquet"][: 1 + preceding_file_count]:
        pq.write_table(table, tmp_path / name, store_schema=False)
    valid_bytes, rejected_count = path.read_bytes(), 0
    for offset in range(
        len(valid_bytes) - 8 - pq.read_metadata(path).serialized_size, len(valid_bytes) - 8
    ):
        path.write_bytes(
            valid_bytes[:offset]
            + bytes([corrupt_byte(valid_bytes[offset])])
            + valid_bytes[offset + 1 :]
        )
        try:
            assert normcli.fit(tmp_path, threads=1).row_count == 3 + 3 * preceding_file_count
        except normcli.DataError as error:
            rejected_count += "t.parquet is truncated, corrupt or not Parquet" in str(error)
    assert rejected_count > 30


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize("rows_per_page", [3, ROW_COUNT], ids=["hundreds of pages", "one page"])
def test_every_numeric_type_decodes_to_the_nearest_float64(
    tmp_path, version, dictionary, rows_per_page, run_with_small_sizes
):
    rng, columns = np.random.default_rng(3), {}
    for dtype in ("int16", "int32", "uint32", "int64", "uint64", "float32", "float64"):
        if "int" in dtype:
            values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ROW_COUNT, dtype)
        else:
            values = rng.normal(size=ROW_COUNT).astype(dtype)
        null_mask = (rng.random(ROW_COUNT) < 0.2) | (np.arange(ROW_COUNT) // 250 % 5 == 1)
        columns[dtype] = pa.array(values, mask=null_mask)
    table = pa.table(columns)
    options = {"data_page_version": version, "use_dictionary": dictionary}
    pq.write_table(table, tmp_path / "t.parquet", max_rows_per_page=rows_per_page, **options)
    run_with_small_sizes(
        "fit-apply", "t.parquet", "-c", "*", "-m", "maxabs", "--dtype=float64", "-o", "n.parquet"
    )
    result = pq.read_table(tmp_path / "n.parquet")
    for name, column in columns.items():
        floats = [value if value is None else float(value) for value in column.to_pylist()]
        scale = max(abs(value) for value in floats if value is not None)
        assert result[name].to_pylist() == [value and value / scale for value in floats]


def test_a_column_name_may_contain_a_percent_sign(cli):
    table = pa.table({"%b %d": [1.0, 3.0], "100%": ["a", "b"]})
    pq.write_table(table, cli.directory / "t.parquet")
    cli("fit-apply", "t.parquet", "-o", "n.parquet")
    result = pq.read_table(cli.directory / "n.parquet").to_pydict()
    assert result == {"%b %d": [-1, 1], "100%": ["a", "b"]}


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_a_page_shorter_than_its_declared_size_is_an_error(cli, codec):
    path = cli.directory / "t.parquet"
    options = {"compression": codec, "use_dictionary": False, "data_page_version": "1.0"}
    pq.write_table(pa.table({"x": [1.0, 2.0, 4.0]}), path, **options)
    assert normcli.fit(path).columns["x"].max == 4
    valid_header, oversized_header = b"PAR1\x15\x00\x15\x3c", b"PAR1\x15\x00\x15\x4c"
    path.write_bytes(path.read_bytes().replace(valid_header, oversized_header))
    cli.assert_fails(1, "corrupt or not Parquet (a page is truncated)", "fit", "t.parquet")


def test_a_codec_of_the_wrong_type_is_an_error_in_a_later_file(cli):
    for name in "ab":
        pq.write_table(pa.table({"x": [1.0, 2.0]}), path := cli.directory / f"{name}.parquet")
    path.write_bytes(path.read_bytes().replace(b"\x01x\x15\x02", b"\x01x\x13\x02"))
    cli.assert_fails(
        1, "b.parquet is truncated, corrupt or not Parquet (a column has an unknown", "fit", "."
    )
