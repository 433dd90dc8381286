"""The output of one command must parse as the same table in the next."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize("output_format", ["csv", "tsv"])
def test_a_row_with_only_na_cells_is_preserved(cli, output_format):
    options = ("--na", 0, "-m", "minmax", "--format", output_format, "--save", "p.json")
    scaled = cli("fit-apply", *options, stdin="a,b\n0,0\n2,0\n0,4\n4,8\n")
    assert scaled.text.replace("\t", ",") == 'a,b\n"",\n0.0,\n,0.0\n1.0,1.0\n'
    cli("invert", "p.json", "-o", "back.parquet", stdin=scaled.out)
    restored = pq.read_table(cli.directory / "back.parquet").to_pydict()
    assert restored == {"a": [None, 2, None, 4], "b": [None, None, 4, 8]}


def test_a_recorded_decimal_comma_is_not_forced_on_plain_csv(cli):
    cli("fit", "-m", "minmax", "-o", "p.json", stdin="a;b\n0,0;0\n2,0;10\n")
    assert cli("apply", "p.json", stdin="a,b\n1.234,5\n").text == "a,b\n0.617,0.5\n"
    assert cli("invert", "p.json", stdin="a,b\n0.617,1\n").text == "a,b\n1.234,10\n"


def test_a_headerless_table_stays_headerless_through_parquet(cli):
    table = "1,2\n3,5\n8,9\n"
    cli("fit-apply", "--no-header", "--save", "p.json", "-o", "n.parquet", stdin=table)
    assert cli("invert", "p.json", "n.parquet", "--format", "csv").text == table


def test_a_single_column_name_containing_a_delimiter_is_preserved(cli):
    pq.write_table(pa.table({"a;b": [2, 4]}), cli.directory / "t.parquet")
    scaled = cli("fit-apply", "t.parquet", "--save", "p.json", "--format", "csv")
    assert cli("invert", "p.json", stdin=scaled.out).text == '"a;b"\n2\n4\n'


def test_float32_is_rounded_in_csv_too(cli):
    values = np.array([0.1, 0.2, 0.7], np.float32)
    pq.write_table(pa.table({"x": values}), cli.directory / "t.parquet")
    cli("fit-apply", "t.parquet", "--save", "p.json", "-o", "n.parquet")
    restored = cli("invert", "p.json", "n.parquet", "--format", "csv", "--dtype", "fitted")
    assert restored.get_numbers("x") == values.tolist()


@pytest.mark.parametrize(
    "keys",
    [
        [True, False],
        pd.to_datetime(["2020-01-01", "2020-01-02"]),
        pd.to_datetime(["2020-01-01 00:00", "2020-01-01 12:30"]),
    ],
)
def test_group_keys_match_between_csv_and_parquet(cli, keys):
    frame = pd.DataFrame({"g": np.repeat(keys, 2), "x": [1, 3, 100, 300]})
    frame.to_parquet(cli.directory / "t.parquet")
    cli("fit", "--by", "g", "-o", "p.json", stdin=frame.to_csv(index=False))
    assert cli("apply", "p.json", "t.parquet", "--format", "csv").get_numbers("x") == [-1, 1, -1, 1]


def test_invert_as_suggests_map_for_a_header_or_a_grouped_fit(cli):
    cli("fit", "--by", "g", "-o", "p.json", stdin="g,y\na,90\nb,110\n")
    invert_args = ("invert", "p.json", "--as", "y")
    cli.assert_fails(2, 'the fit is grouped by "g". Use --map', *invert_args, stdin="0.5\n")
    assert cli(*invert_args, "--unseen", "global", stdin="0.5\n").text == "105\n"
    message = 'line 1: "pred" is not a number. If it is a header, pass --map pred=y instead'
    cli.assert_fails(1, message, *invert_args, "--unseen", "global", stdin="pred\n0.5\n")


def test_a_comment_with_the_field_count_of_aligned_rows_is_skipped(cli):
    table = "Report\n# 1 2\nOslo 10 30\nRome 20 40\n"
    fitted = cli("fit", "--no-header", stdin=table).json
    assert (fitted["rows"], fitted["columns"]["2"]["min"]) == (2, 10)
