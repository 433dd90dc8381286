"""Which files of a directory are read, and which output locations are rejected."""

import gzip
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import read_directory

import normcli
from normcli.errors import DataError

TABLE = "x,y\n1.5,2\n3.5,7\n"
NON_TABLE_FILES = {
    "LICENSE": "MIT License\n",
    "README.md": "# Sales\n",
    "_draft.csv": TABLE,
    "a.csv.bak": TABLE,
    "docs/notes.txt": "These rows were collected in 2020, by the sales team.\n\nAsk them.\n",
    "download": "#!/bin/sh\nexit 0\n",
    "plot.png": b"\x89PNG\r\n\x1a\n\0",
    "schema.json": '[{"name": "x"}]',
    "stats.json": '{\n  "rows": 2\n}\n',
}


def test_non_table_files_are_skipped_and_named_once(cli):
    table_names = ["a.csv", "b.txt", "c.dat", "license.csv", "part-00000", "_key=1/d.csv"]
    for name, content in (dict.fromkeys(table_names, TABLE) | NON_TABLE_FILES).items():
        cli.write(f"data/{name}", content)
    cli.write("data/_SUCCESS", "done")
    skipped_names = ", ".join(f'"data/{name}"' for name in NON_TABLE_FILES)
    expected_line = f"Skipped, not read as tables: {skipped_names}.\n"
    stderr = cli("fit-apply", "data", "-o", "out", "--save", "p.json").err
    assert stderr.endswith(expected_line) and stderr.count("Skipped") == 1
    assert read_directory(cli.directory / "out").keys() == set(table_names)
    assert cli("check", "p.json", "data").err.endswith(expected_line)
    assert cli("fit", "data", "-q").err == ""
    assert normcli.fit(cli.directory / "data").row_count == 2 * len(table_names)


def test_the_summary_names_fifty_skipped_files(cli):
    for index in range(53):
        cli.write(f"data/{index:02}.png", "image")
    cli.assert_fails(1, 'data contains no files to read. Skipped: "data/00.png"', "fit", "data")
    cli.write("data/a.csv", TABLE)
    assert cli("fit", "data").err.endswith('"data/49.png" and 3 more.\n')


def test_tables_that_resemble_other_files_are_read(cli):
    cli.write("data/a.csv", "x,note\n1.5,one\n")
    cli.write("data/notes.txt", "x,note\n,the sensor was not in use\n")
    table = pa.table({"x": [2.5], "note": ["two"]})
    pq.write_table(table, cli.directory / "data/b.parquet.snappy")
    assert cli("fit", "data", "-c", "x").json["rows"] == 3


def test_data_in_an_unsupported_format_is_an_error(cli):
    cli.write("data/a.csv", TABLE)
    for name, content in {
        "b.xlsx": b"PK\x03\x04",
        "b.jsonl": '{"x": 1}\n',
        "b.orc": "ORC",
        "b.csv.xz": b"\xfd7zXZ\0",
        "records.json": '[\n  {"x": 1}\n]',
        "lines.json.gz": gzip.compress(b'{"x": 1}\n{"x": 2}\n'),
        "pandas.json": '{"x":{"0":1.5}}',
    }.items():
        path = cli.write(f"data/{name}", content)
        with pytest.raises(DataError, match=f'normcli does not read: "{name}"'):
            normcli.fit(cli.directory / "data")
        path.rename(path.with_name(f"_{name}"))
    cli.write("data/b.feather", "ARROW1")
    cli.assert_fails(
        1, 'contains data in a format that normcli does not read: "b.feather"', "fit", "data"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit-apply data -o data/out/", "-o data/out/ is inside the input directory data"),
        ("fit-apply data -o alias/out", "-o alias/out is inside the input directory data"),
        ("fit-apply alias -o data/out", "-o data/out is inside the input directory alias"),
        ("fit-apply data -o linked/out", "-o linked/out is inside the input directory data"),
        ("fit data -o data/params", "a later run would read it as a table"),
        ("fit-apply data -o out --save data/p.txt", "--save data/p.txt is inside the input"),
        ("fit-apply data/a.csv -o out.xlsx", "normcli does not write .xlsx files"),
        ("fit-apply data/a.csv -o out.JSON.gz", "normcli does not write .json files"),
        ("fit-apply data/a.csv -o out.csv.xz", "normcli does not write .xz files"),
        ("fit-apply data -o out.zip", "normcli does not write .zip files"),
        ("fit-apply data/a.csv -o out.csv --format parquet", "contradicts --format parquet"),
        ("fit data/a.csv -o out.parquet", "params are written as JSON, not as .parquet"),
    ],
)
def test_an_invalid_output_location_is_a_usage_error(cli, arguments, message):
    cli.write("data/a.csv", TABLE)
    cli.write("linked/b.csv", TABLE)
    (cli.directory / "alias").symlink_to("data")
    (cli.directory / "data/more").symlink_to("../linked")
    paths_before = set(cli.directory.rglob("*"))
    cli.assert_fails(2, message, *arguments.split())
    assert set(cli.directory.rglob("*")) == paths_before


def test_outputs_that_a_later_run_skips_may_be_in_the_input_directory(cli):
    cli.write("data/a.csv", TABLE)
    cli("fit-apply", "data", "--save", "data/p.json.gz", "-o", "data/_out")
    assert cli("fit", "data").json["rows"] == 2
    cli("apply", "data/p.json.gz", "data/a.csv", "-o", "out.txt", "--format", "tsv")


def test_a_long_zstd_window_is_reported_as_unsupported_not_corrupt(cli):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    cli.write("t.csv.zst", compressor.compress(TABLE.encode()) + compressor.flush())
    message = "window over 128 MiB, which is unsupported. Pipe it through `zstd -dc --long=31`."
    cli.assert_fails(1, message, "fit", "t.csv.zst")
