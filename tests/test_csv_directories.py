"""Directories of many small CSV files: each file is parsed as it would be individually."""

import csv
import gzip
import io
import random

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import read_directory

FILE_COUNT, MODIFIED_INDEX = 130, 70
HEADER = "x,note,y\n"
NOTES = ["a", '"b, c"', '"two\nlines"', '"say ""hi"""', "café", "Toyota", "summer", ""]
# Equivalent serializations of the same rows.
SERIALIZERS = [
    lambda rows: "\n".join(rows) + "\n",
    lambda rows: "\n".join(rows),
    lambda rows: "\r\n".join(rows) + "\r\n",
    lambda rows: "\r".join(rows) + "\r",
    lambda rows: "\n" + "\n\n".join(rows) + "\n,,\n \n",
]


def get_file_name(file_index):
    return f"g={file_index // 3:02}/{file_index:03}.csv"


def parse_rows(content):
    rows = csv.DictReader(io.StringIO(content.decode(), newline=""))
    return [row for row in rows if row["x"].strip()]


def write_data_file(cli, file_index, content):
    return cli.write(f"data/{get_file_name(file_index)}", content)


@pytest.fixture(autouse=True)
def rows_by_file(cli):
    """Write the files and return their rows. Some have none; a batch spans several partitions."""
    rng = random.Random(0)
    for file_index in range(FILE_COUNT):
        rows = [
            f"{rng.gauss(file_index, 9):.2f},{rng.choice(NOTES)},{rng.randint(2, 99)}"
            for _ in range(0 if file_index % 7 == 4 else 3 + file_index % 4)
        ]
        write_data_file(cli, file_index, HEADER + SERIALIZERS[file_index % len(SERIALIZERS)](rows))
    return {
        name: parse_rows(content)
        for name, content in read_directory(cli.directory / "data").items()
    }


def test_each_row_has_the_partition_of_its_source_file(cli, rows_by_file):
    fitted = cli("fit", "data", "--by", "g", "-m", "robust").json
    medians = [
        np.median(
            [
                float(row["x"])
                for name in rows_by_file
                if f"g={key}/" in name
                for row in rows_by_file[name]
            ]
        )
        for [key] in fitted["groups"]["keys"]
    ]
    assert len(medians) == 44 and fitted["rows"] == sum(map(len, rows_by_file.values()))
    assert fitted["columns"]["x"]["groups"]["center"] == pytest.approx(medians, rel=1e-14)


def test_each_file_keeps_its_rows_and_round_trips_byte_for_byte(cli, rows_by_file):
    cli("fit-apply", "data", "--save", "p.json", "-o", "out")
    x = np.array([float(row["x"]) for rows in rows_by_file.values() for row in rows])
    for name, content in read_directory(cli.directory / "out").items():
        expected = [(float(row["x"]) - x.mean()) / x.std() for row in rows_by_file[name]]
        assert [float(row["x"]) for row in parse_rows(content)] == pytest.approx(
            expected, abs=1e-12
        )
    cli("invert", "p.json", "out", "-o", "back")
    assert read_directory(cli.directory / "back") == read_directory(cli.directory / "data")


def test_each_parquet_output_has_the_rows_of_its_source_file(cli, rows_by_file):
    token = rows_by_file[get_file_name(MODIFIED_INDEX)][1]["y"]
    cli("fit-apply", "data", "--na", f"y={token}", "--format", "parquet", "-o", "out")
    for name, rows in rows_by_file.items():
        written = pq.read_table(cli.directory / "out" / name.replace("csv", "parquet")).to_pydict()
        assert written["note"] == [row["note"] or None for row in rows]
        assert [y is None for y in written["y"]] == [row["y"] == token for row in rows]


DIALECT_VARIANTS = {
    "decimal commas": HEADER + '"1000,5",a,1\n"2000,5",b,2\n',
    "a currency": HEADER + "$1000.5,a,1\n$2000.5,b,2\n",
    "another order": "y,note,x\n1,a,1000.5\n2,b,2000.5\n",
    "a title": "Report\n\n" + HEADER + "1000.5,a,1\n2000.5,b,2\n",
    "DOS end-of-file character": HEADER + "1000.5,a,1\n2000.5,b,2\n,,\x1a",
    "gzip": gzip.compress(f"{HEADER}1000.5,a,1\n2000.5,b,2\n".encode()),
}


@pytest.mark.parametrize("content", DIALECT_VARIANTS.values(), ids=DIALECT_VARIANTS)
def test_dialect_is_detected_per_file(cli, rows_by_file, content):
    write_data_file(cli, MODIFIED_INDEX, content)
    rows_by_file[get_file_name(MODIFIED_INDEX)] = [{"x": 1000.5}, {"x": 2000.5}]
    x = [float(row["x"]) for rows in rows_by_file.values() for row in rows]
    fitted = cli("fit", "data").json
    assert fitted["rows"] == len(x)
    assert fitted["columns"]["x"]["mean"] == pytest.approx(np.mean(x), rel=1e-14)


def test_file_prefix_is_sniffed_regardless_of_the_previous_file(cli):
    for file_index in (MODIFIED_INDEX - 1, MODIFIED_INDEX):
        row = '"2,5",a,1\n' if file_index == MODIFIED_INDEX else "2.5,a,1\n"
        write_data_file(cli, file_index, HEADER + row * 20_000)
    assert cli("fit", "data", "-m", "robust").json["columns"]["x"]["center"] == 2.5


ERROR_CASES = {
    "text": ('1.5,"a\nb",1\n\n12y,b,2\n', 'line 5, column "x": "12y" is not a number'),
    "text in the first row": ("12y,b,2\n", 'line 2, column "x": "12y" is not a number'),
    "infinity": ("1.5,a,1\ninf,b,2\n", 'line 3, column "x": "inf" is'),
    "a short row": ("1.5,a,1\n2.5,b\n3.5,c,3\n", "line 3 has 2 fields where 3 are expected"),
    "a total": ("1.5,a,1\n2.5,b,2\n4.0,Total,3\n", 'line 4: the last row is labelled "Total"'),
    "a subtotal": ("1,a,1\n2,b,2\n3,Subtotal,3\n4,c,4\n", 'line 4: "Subtotal" is a subtotal'),
}


@pytest.mark.parametrize("command", ["fit", "apply p.json"])
@pytest.mark.parametrize(("rows", "message"), ERROR_CASES.values(), ids=ERROR_CASES)
def test_error_location_names_the_source_file(cli, command, rows, message):
    cli("fit", f"data/{get_file_name(0)}", "-o", "p.json")
    write_data_file(cli, MODIFIED_INDEX - 1, HEADER)
    write_data_file(cli, MODIFIED_INDEX, HEADER + rows)
    cli.assert_fails(
        1, f"data/{get_file_name(MODIFIED_INDEX)} {message}", *command.split(), "data", "-o", "out"
    )
    assert not (cli.directory / "out").exists()


def test_the_next_file_does_not_close_a_quote(cli):
    write_data_file(cli, MODIFIED_INDEX, HEADER + '1.5,"a,1\n')
    write_data_file(cli, MODIFIED_INDEX + 1, HEADER + '2.5,b",2\n')
    cli.assert_fails(
        1,
        f"{get_file_name(MODIFIED_INDEX)} line 2: a quote opens here and is not closed",
        "fit",
        "data",
    )


def test_a_file_outside_the_partitions_is_reported(cli):
    cli.write("data/g=20x.csv", HEADER + "1.5,a,1\n")
    cli.assert_fails(1, 'data/g=20x.csv is not in a "g=" directory', "fit", "data", "--by", "g")


def test_skip_footer_applies_to_every_file(cli, rows_by_file):
    for name, rows in rows_by_file.items():
        cli.write(f"data/{name}", HEADER + "1.5,a,1\n2.5,b,2\n" * (1 + len(rows)) + "999,end,9\n")
    assert cli("fit", "data", "--skip-footer", 1).json["columns"]["x"]["max"] == 2.5


def test_files_of_one_column_gain_no_missing_cells(cli):
    for file_index in range(FILE_COUNT):
        write_data_file(cli, file_index, f"x\n{file_index}.5\n7\n")
    fitted = cli("fit", "data").json
    assert (fitted["rows"], fitted["columns"]["x"]["missing"]) == (2 * FILE_COUNT, 0)
