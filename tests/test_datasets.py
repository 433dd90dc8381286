"""Several inputs, directories and Hive partitions."""

import gzip
import os
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND

FRAGMENTS = {
    "year=2020/a.csv": "x,note\n1,p\n3,q\n",
    "year=2021/a.csv": "note,x\nr,100\ns,300\n",
}


def read_text_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in files}


def list_entries(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def data(cli):
    for name, text in FRAGMENTS.items():
        cli.write(f"data/{name}", text)
    cli("fit", "data", "--by", "year", "-o", "p.json")
    return cli.directory / "data"


def test_directory_is_one_table_with_columns_matched_by_name(cli):
    cli.write("data/a.csv", "x,y\n1,10\n")
    cli.write("data/deep/b.csv.gz", gzip.compress(b"y;x\n20;2\n"))
    pq.write_table(pa.table({"y": [60], "x": [6]}), cli.directory / "data/c.parquet")
    for skipped in ("_SUCCESS", ".a.csv.crc", "_temporary/0/d.csv"):
        cli.write(f"data/{skipped}", "not,a\ntable")
    cli.write("data/part-without-rows.csv", "")
    fitted = cli("fit", "data").json
    assert fitted["rows"] == 3
    assert [fitted["columns"][name]["mean"] for name in "xy"] == [3, 30]


def test_many_files_fit_the_same_at_any_thread_count(cli):
    for n in range(40):
        rows = "".join(f"g{(n * i) % 7},{(n + 1) * 0.37 * i + 0.1}\n" for i in range(9))
        cli.write(f"data/{n}.csv", "g,x\n" + rows)
    serial_output, parallel_output = (
        cli("fit", "data", "--by", "g", "-m", "boxcox", "-j", thread_count).out
        for thread_count in (1, 4)
    )
    assert serial_output == parallel_output


def test_partitions_group_and_the_layout_is_mirrored(cli, data):
    cli("apply", "p.json", "data", "-o", "out")
    assert read_text_files(cli.directory / "out") == {
        "year=2020/a.csv": "x,note\n-1.0,p\n1.0,q\n",
        "year=2021/a.csv": "note,x\nr,-1.0\ns,1.0\n",
    }
    # As from a shell's glob: the files keep the partition directories that differ.
    cli("invert", "p.json", *(f"out/{name}" for name in FRAGMENTS), "-o", "restored")
    assert read_text_files(cli.directory / "restored") == FRAGMENTS


def test_partition_values_give_the_same_group_keys_as_a_column(cli):
    cli.write("data/city=New%20York/a.csv", "x\n1\n3\n")
    cli.write("data/city=__HIVE_DEFAULT_PARTITION__/a.csv", "x\n100\n300\n")
    cli("fit", "data", "--by", "city", "-o", "p.json")
    assert cli("apply", "p.json", stdin="city,x\nNew York,3\n,100\n").get_numbers("x") == [1, -1]
    cli.write("data/stray.csv", "x\n5\n")
    cli.assert_fails(
        1, 'data/stray.csv is not in a "city=" directory', "fit", "data", "--by", "city"
    )


def test_a_new_format_renames_the_files_and_gives_them_one_schema(cli):
    cli.write("data/a.csv", "x,n\n1,1\n")
    cli.write("data/b.csv.gz", gzip.compress(b"x,n\n3,2.5\n"))
    cli("fit-apply", "data", "-c", "x", "--format", "parquet", "-o", "out")
    assert list_entries(cli.directory / "out") == ["a.parquet", "b.parquet"]
    assert pq.read_table(cli.directory / "out").to_pydict() == {"x": [-1, 1], "n": [1, 2.5]}


def test_each_parquet_file_keeps_its_key_value_metadata(cli):
    (cli.directory / "data").mkdir()
    for name in "abc":
        field = pa.field("x", pa.float64())
        table = pa.table([[1.5, 2.5]], pa.schema([field], {"part": name}))
        pq.write_table(table, cli.directory / f"data/{name}.parquet")
    cli("fit-apply", "data", "-o", "out")
    for name in "abc":
        old, new = (
            pq.read_schema(cli.directory / f"{directory}/{name}.parquet")
            for directory in ("data", "out")
        )
        assert new.equals(old, check_metadata=True)


def test_trailing_slash_selects_directory_output(cli):
    cli.write("a.csv", "x\n1\n3\n")
    cli("fit-apply", "a.csv", "-o", "out/")
    assert list_entries(cli.directory / "out") == ["a.csv"]
    cli.assert_fails(1, "cannot write new/: Is a directory", "fit", "a.csv", "-o", "new/")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", "x,z\n1,2\n", 'data/b.csv does not have the columns of data/a.csv: it lacks "y"'),
        ("_delta_log/0.json", "{}", "data contains a table in Delta format"),
        ("metadata/v1.metadata.json", "{}", "data contains a table in Iceberg format"),
        (".hoodie/hoodie.properties", "a=b", "data contains a table in Hudi format"),
    ],
)
def test_mismatched_columns_and_table_formats_are_rejected(cli, name, text, message):
    cli.write("data/a.csv", "x,y\n1,2\n")
    cli.write(f"data/{name}", text)
    cli.assert_fails(1, message, "fit", "data")


def test_directory_without_tables_is_rejected(cli):
    cli.write("data/_SUCCESS", "")
    cli.assert_fails(1, "data contains no files to read", "fit", "data")


def test_several_inputs_need_an_output_directory_and_unique_names(cli, data):
    cli.assert_fails(2, "several inputs need -o DIRECTORY", "apply", "p.json", "data")
    cli.write("existing", "")
    cli.assert_fails(2, "existing is a file", "apply", "p.json", "data", "-o", "existing")
    same_name_paths = [cli.write(f"{directory}/t.csv", "x\n1\n3\n") for directory in "ab"]
    cli.assert_fails(2, 'both be written as "t.csv"', "fit-apply", *same_name_paths, "-o", "out")


def test_only_a_successful_run_with_overwrite_replaces_a_directory(cli, data):
    old = {"old.csv": "x\n1\n", "_SUCCESS": ""}
    for name, text in old.items():
        cli.write(f"out/{name}", text)
    command = ("apply", "p.json", "data", "-o", "out")
    cli.assert_fails(1, "out is not empty. Pass --overwrite", *command)
    invalid_path = cli.write("data/year=2021/z.csv", "x,note\n12y,t\n")
    cli.assert_fails(1, 'data/year=2021/z.csv line 2, column "x"', *command, "--overwrite")
    assert read_text_files(cli.directory / "out") == old
    invalid_path.unlink()
    cli(*command, "--overwrite")
    assert read_text_files(cli.directory / "out").keys() == FRAGMENTS.keys()
    assert list_entries(cli.directory) == ["data", "out", "p.json"]


def test_overwrite_preserves_inputs_params_and_non_table_files(cli, data):
    def assert_rejected(status, message, params, source, output):
        cli.assert_fails(status, message, "apply", params, source, "-o", output, "--overwrite")

    (cli.directory / "link").symlink_to("data")
    assert_rejected(2, "-o link contains data, which this run uses", "p.json", "data", "link")
    assert_rejected(
        2, "is inside the input directory data", "p.json", "data", f"file://{data}/year=2020"
    )
    assert_rejected(
        2, "contains data/year=2020/a.csv", "p.json", "data/year=2020/a.csv", "data/year=2020/"
    )
    cli.write("out/p.json", (cli.directory / "p.json").read_bytes())
    assert_rejected(2, "-o out contains out/p.json", "out/p.json", "data", "out")
    assert_rejected(
        1, 'out contains "p.json", which is not named as a table', "p.json", "data", "out"
    )
    save_command = ("fit-apply", "data", "-o", "empty", "--save", "empty/p.json")
    (cli.directory / "empty").mkdir()
    cli.assert_fails(2, "-o empty contains empty/p.json", *save_command)
    assert read_text_files(data) == FRAGMENTS


@pytest.mark.parametrize("unreadable_directory", ["out", "out/private", "data/year=2020"])
def test_unreadable_directory_is_not_treated_as_empty(cli, data, unreadable_directory):
    cli.write("out/private/notes.txt", "mine")
    command = [*COMMAND, "apply", "p.json", "data", "-o", "out", "--overwrite"]
    if os.geteuid() == 0:  # root could list anything
        command[:0] = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    before = read_text_files(cli.directory / "out")
    (cli.directory / unreadable_directory).chmod(0o300)
    process = subprocess.run(command, cwd=cli.directory, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (
        1,
        f"normcli apply: {unreadable_directory}: Permission denied.\n",
    )
    (cli.directory / unreadable_directory).chmod(0o700)
    assert read_text_files(cli.directory / "out") == before


def test_interrupted_run_leaves_no_output_directory(cli, data):
    fifo = data / "year=2021/stalled"
    os.mkfifo(fifo)
    arguments = ["apply", "p.json", "data/year=2020/a.csv", fifo, "-o", "out"]
    # The second input is opened only once the output directory is being written.
    with subprocess.Popen([*COMMAND, *arguments], cwd=cli.directory) as process, fifo.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert list_entries(cli.directory) == ["data", "p.json"]


FORMATTED_NUMBERS = [('"2,5"', 2.5), ("$2.5", 2.5), ("2.5 €", 2.5), ("2.5%", 2.5)]


@pytest.mark.parametrize(
    ("cell", "value"), [*FORMATTED_NUMBERS, ('"1,002.5"', 1002.5), ("2.5", 2.5)]
)
def test_number_format_is_detected_in_a_later_file_with_quoted_text(cli, cell, value):
    cli.write("data/a.csv", 'x,note\n0.5,"paid, in full"\n')
    cli.write("data/b.csv", f'x,note\n{cell},"café, late"\n')
    assert cli("fit", "data").json["columns"]["x"]["max"] == value


@pytest.mark.parametrize(
    ("cell", "value"), [*FORMATTED_NUMBERS, ('"1,002.5"', 1002.5), ("2.5", 2.5)]
)
@pytest.mark.parametrize("indent", [0, 47])  # the cell then spans two 64-byte SIMD blocks
def test_number_format_is_detected_in_the_last_cell_of_a_later_file(cli, cell, value, indent):
    cli.write("data/a.csv", 'note,x\n"paid, in full",0.5\n')
    cli.write("data/b.csv", f'note,x\n"café, late{"r" * indent}",{cell}')
    assert cli("fit", "data").json["columns"]["x"]["max"] == value


@pytest.mark.parametrize("note", ["paid", "café"])
def test_later_file_may_use_a_period_as_thousands_separator(cli, note):
    cli.write("data/a.csv", f"x;note\n0.5;{note}\n")
    cli.write("data/b.csv", f"x;note\n1.234;{note}\n950;{note}\n1.234.567;{note}\n")
    assert cli("fit", "data").json["columns"]["x"]["max"] == 1234567


@pytest.mark.parametrize(("cell", "value"), FORMATTED_NUMBERS)
@pytest.mark.parametrize("note", ["paid", '"café, late"'])
def test_column_empty_in_the_first_file_may_have_its_first_value_late_in_the_next(
    cli, cell, value, note
):
    rows_with_empty_cells = f"7,{note},\n9,{note},\n"
    cli.write("data/a.csv", "x,note,refund\n" + rows_with_empty_cells)
    cli.write("data/b.csv", "x,note,refund\n" + rows_with_empty_cells * 5000 + f"8,{note},{cell}\n")
    assert cli("fit", "data").json["columns"]["refund"]["max"] == value


def test_a_column_that_is_text_in_the_first_file_is_read_in_the_others(cli):
    cli.write("data/a.csv", "x,y\n1.5,soon\n")
    cli.write("data/b.csv", "x,y\n" + "".join(f"{n}.5,{n}.25\n" for n in range(30)))
    cli.assert_fails(1, 'data/a.csv line 2, column "y": "soon" is not a number', "fit", "data")
    fitted = cli("fit", "data", "--na", "soon").json["columns"]["y"]
    assert (fitted["count"], fitted["max"], fitted["decimals"]) == (30, 29.25, [2, 2])


@pytest.mark.parametrize("note", ["e", "é"])
@pytest.mark.parametrize("preceding_row_count", [0, 9000])
def test_integers_in_the_first_file_do_not_determine_the_decimal_separator(
    cli, note, preceding_row_count
):
    cli.write("data/a.csv", f"x;note\n5;{note}\n7;{note}\n")
    cli.write("data/b.csv", "x;note\n" + f"950;{note}\n" * preceding_row_count + f"1.234;{note}\n")
    assert "data/b.csv" in cli.assert_fails(1, "--decimal-mark", "fit", "data").err
    assert cli("fit", "data", "--decimal-mark", ",").json["columns"]["x"]["max"] == 1234
