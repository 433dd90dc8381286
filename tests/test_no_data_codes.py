"""Numbers such as -9999 that stand for a missing value stop fit, apply and check."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import format_table, get_first_flags

import normcli

TEMPERATURES = [round(-4 + index * 0.37 % 30, 1) for index in range(60)]
RAINFALL = [0, 12.5, 80, 310, 640]


def fit_values(values, dtype="float64", **options):
    return normcli.fit(pd.DataFrame({"x": np.array(values, dtype)}), **options)


@pytest.mark.parametrize(
    ("rest", "codes", "dtype", "flags"),
    [
        (TEMPERATURES, [-999], "float64", "--na -999"),
        (TEMPERATURES, [-999.9], "float32", "--na -999.9000244140625"),
        (TEMPERATURES, [-200] * 3, "float64", "--na -200"),
        (RAINFALL, [-99], "float64", "--na -99"),
        (TEMPERATURES, [9999] * 2, "float64", "--na 9999"),
        (TEMPERATURES, [1e20], "float64", "--na 1e+20"),
        (TEMPERATURES, [9.96921e36], "float32", "--na 9.969209968386869e+36"),
        (TEMPERATURES, [-3.4028235e38], "float64", "--na -3.4028235e+38"),
        (TEMPERATURES, [-9999, -999], "float64", "--na -9999 --na -999"),
        (TEMPERATURES, [-999, 999, 999], "float64", "--na -999 --na 999"),
    ],
)
def test_fit_names_every_code_and_both_remedies_work(rest, codes, dtype, flags):
    with pytest.raises(normcli.DataError, match="no-data code") as error:
        fit_values([*rest, *codes], dtype)
    assert f"Pass {flags} to treat" in str(error.value)
    tokens = flags.split()[1::2]
    assert fit_values([*rest, *codes], dtype, na=tokens).columns["x"].count == len(rest)
    accepted = fit_values([*rest, *codes], dtype, not_na=tokens)
    assert accepted.columns["x"].count == len(rest) + len(codes)


@pytest.mark.parametrize(
    "values",
    [
        [19, 250, 480, 720, 999, 999],
        [-999, -640, -20, 5, 310, 880],
        [*TEMPERATURES, 999],
        [*TEMPERATURES, -200, -200],
        [*RAINFALL, *[99999] * 5],
        [-120] * 3 + [-100] * 3 + RAINFALL,
        [-999, -999, 5, 5],
    ],
)
def test_ordinary_extremes_are_data(values):
    assert fit_values(values).columns["x"].count == len(values)


def test_occurrences_are_counted_across_files(cli):
    for index in range(3):
        cli.write(f"data/{index}.csv", format_table(x=[*TEMPERATURES, -200]))
    cli.write("data/3.csv", format_table(x=[-3, 2]))
    cli.assert_fails(1, 'no-data code: -200 in "x"', "fit", "data")


def test_the_advice_spares_a_column_in_which_the_value_is_data(cli):
    table = format_table(wind=[3.5, 999, 7, 999, 5], price=[19, 250, 999, 720, 1400])
    flags = get_first_flags(cli.assert_fails(1, "--na wind=999", "fit", stdin=table).err)
    columns = cli("fit", *flags, stdin=table).json["columns"]
    assert (columns["wind"]["count"], columns["price"]["count"]) == (3, 5)


def test_a_code_is_named_before_a_domain_error(cli):
    cli.assert_fails(
        1, "Pass --na -999 ", "fit", "-m", "log1p", stdin=format_table(x=[*RAINFALL, -999])
    )


@pytest.mark.parametrize("options", [[], ["-m", "log1p"], ["-m", "quantile"], ["--by", "g"]])
def test_apply_and_check_stop_at_a_code(cli, options):
    cli("fit", *options, "-o", "p.json", stdin=format_table(g="aaabb", x=RAINFALL))
    table = format_table(g="ab", x=[12.5, -999])
    message = 'line 3, column "x": "-999" looks like a no-data code'
    flags = get_first_flags(
        cli.assert_fails(1, message, "apply", "p.json", "--clip", stdin=table).err
    )
    assert cli("apply", "p.json", *flags, stdin=table).get_cells("x")[1] == ""
    findings = cli("check", "p.json", "--json", stdin=table, status=3).json["findings"]
    assert {"kind": "no-data-code", "flag": "--na -999"}.items() <= next(
        finding for finding in findings if finding["kind"] == "no-data-code"
    ).items()


def test_a_code_that_continues_a_drifted_column_is_data():
    params, drifted = fit_values(RAINFALL), pd.DataFrame({"x": [-60.0, -85.0, -99.0, -110.0]})
    assert params.apply(drifted)["x"].notna().all()
    with pytest.raises(normcli.DataError, match="no-data code"):
        params.apply(pd.DataFrame({"x": [3.0, -99.0]}))


def test_not_na_is_recorded_and_can_be_given_later(cli):
    pq.write_table(
        pa.table({"x": pa.array([1, -999.9], pa.float32())}), cli.directory / "t.parquet"
    )
    cli("fit", "-o", "plain.json", stdin="x\n0\n2\n")
    cli("fit", "--not-na", "x=-999.9", "-o", "p.json", stdin="x\n0\n2\n")
    assert json.loads((cli.directory / "p.json").read_text())["columns"]["x"]["not_na"] == [-999.9]
    cli.assert_fails(1, "no-data code", "apply", "plain.json", "t.parquet")
    for arguments in (["p.json"], ["plain.json", "--not-na", "-999.9"]):
        result = cli("apply", *arguments, "t.parquet", "--format", "csv")
        assert result.get_numbers("x") == pytest.approx([0, -1000.9])
    cli.assert_fails(
        2, "--not-na needs a number, not abc.", "fit", "--not-na", "abc", stdin="x\n0\n2\n"
    )
