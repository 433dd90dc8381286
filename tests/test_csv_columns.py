"""Column selection, column naming and missing values."""

import pandas as pd
import pytest
from csv_helpers import fit_columns

from normcli.errors import DataError, UsageError

TABLE = 'x1,x2,x_label,"a,b",price[usd]\n1,2,p,3,4\n5,6,q,7,8\n'


def write_with_x_column(cli, name, cells):
    rows = "".join(f"{cell},{index + 2}\n" for index, cell in enumerate(cells))
    return cli.write("t.csv", f"{name},x\n{rows}")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"columns": "x2,x1"}, ["x1", "x2"]),
        ({"columns": ["x2", "x1"]}, ["x1", "x2"]),
        ({"columns": "x*"}, ["x1", "x2"]),
        ({"columns": "a,b"}, ["a,b"]),
        ({"columns": "price[usd]"}, ["price[usd]"]),
        ({"columns": " X1 "}, ["x1"]),
        ({"exclude": "x?"}, ["a,b", "price[usd]"]),
        ({"columns": "x*", "exclude": "x1"}, ["x2"]),
    ],
)
def test_selectors(cli, options, names):
    assert list(fit_columns(cli.write("t.csv", TABLE), **options)) == names


def test_unmatched_selector_suggests_similar_names(cli):
    with pytest.raises(UsageError, match=r'matches no column.*Did you mean "price\[usd\]"'):
        fit_columns(cli.write("t.csv", TABLE), columns="price_usd")


def test_duplicate_names_get_numeric_suffixes(cli):
    assert list(fit_columns(cli.write("t.csv", "x,x,x\n1,2,3\n4,5,6\n"))) == ["x", "x.1", "x.2"]


def test_names_match_in_any_order_case_and_padding(cli):
    cli("fit", "-m", "minmax", "-o", "p.json", stdin="a,b\n0,10\n2,20\n")
    assert cli("apply", "p.json", stdin=" B ,A\n15,2\n").text == " B ,A\n0.5,1.0\n"


def test_name_of_another_fitted_column_does_not_match(cli):
    cli("fit", "-c", "a", "-o", "p.json", stdin="a,A\n0,10\n2,20\n")
    cli.assert_fails(1, '"a"', "apply", "p.json", stdin="A,k\n15,z\n")


def test_headerless_input_must_have_the_fitted_column_count(cli):
    cli("fit", "--no-header", "-o", "p.json", stdin="1,2\n3,4\n")
    assert cli("apply", "p.json", stdin="3,\n").text == "1.0,\n"
    cli.assert_fails(1, "3 columns", "apply", "p.json", stdin="1,2,3\n")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("zip", ["01001", "35004"]),
        ("big", ["9007199254740993", "5"]),
        ("id", ["7", "8"]),
        ("id", ["7.0", "", "8.0"]),
        ("id", ["7", "1e+05"]),
        ("user_id", ["7", "8"]),
        ("PassengerId", ["7", "8"]),
        ("", ["7", "8"]),
        ("Unnamed: 0", ["7", "8"]),
        ("flag", ["0", "1"]),
        ("flag", ["0.0", "", "1.0"]),
    ],
)
def test_id_or_binary_column_is_excluded_unless_selected(cli, name, cells):
    path, selector = write_with_x_column(cli, name, cells), name or "Unnamed: 0"
    assert list(fit_columns(path)) == ["x"]
    assert list(fit_columns(path, columns=selector)) == [selector]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("paid", ["7", "8"]),
        ("id", ["7.5", "8"]),
        ("id", ["8.0", "-7.5"]),
        ("mass", ["1e20", "5"]),
        ("p", ["0.5", "0"]),
        ("n", ["0", "2"]),
        ("n", ["-1", "1"]),
    ],
)
def test_column_that_only_resembles_an_id_or_binary_is_included(cli, name, cells):
    assert list(fit_columns(write_with_x_column(cli, name, cells))) == [name, "x"]


@pytest.mark.parametrize(("last", "names"), [(9.0, ["x"]), (9.5, ["id", "x"])])
def test_id_detection_uses_values_from_every_file(cli, last, names):
    cli.write("data/a.csv", "id,x\n7,1\n8,2\n")
    pd.DataFrame({"id": [None, last], "x": [3, 4]}).to_parquet(cli.directory / "data/b.parquet")
    assert list(cli("fit", "data").json["columns"]) == names


def test_summary_lists_excluded_columns_with_reasons(cli):
    stderr = cli("fit", stdin="id,zip,ok,none,x\n1,007,true,,5\n2,008,false,NA,6\n").err
    assert '"id" (id); "zip" (zero-padded codes); "ok" (text); "none" (no values)' in stderr


@pytest.mark.parametrize("cells", [[*"234", "n.d.", "n.d."], [*"23456789" * 3, "12y", "old"]])
def test_text_in_a_mostly_numeric_column_is_an_error(cli, cells):
    with pytest.raises(DataError, match=rf'line {len(cells)}, column "c": "{cells[-2]}" is not a'):
        fit_columns(write_with_x_column(cli, "c", cells))


@pytest.mark.parametrize("cells", [[*"234", "A/5", "PC 17"], ["a", "b", "c", "d", "5"]])
def test_column_with_many_text_cells_is_excluded(cli, cells):
    assert list(fit_columns(write_with_x_column(cli, "c", cells))) == ["x"]


def test_missing_cells_are_skipped_and_pass_through_unchanged(cli):
    tokens = ["", "NA", "n/a", "#N/A", "nan", "NULL", "None", "?", "-", ".", '""', " na ", "tbd"]
    path = write_with_x_column(cli, "c", ["1", *tokens, "3"])
    lines = cli("fit-apply", path, "-c", "c", "--na", "c=tbd").text.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == ["-1.0", *tokens, "1.0"]


def test_a_numeric_token_matches_by_value_and_is_written_empty(cli):
    output = cli("fit-apply", "--na", "-200", stdin="k;x\na;1,0\nb;-200,0\nc;3\n").text
    assert output == "k;x\na;-1,0\nb;\nc;1,0\n"
