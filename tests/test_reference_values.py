"""Reference results through the command line. Many are regression cases from other tools."""

import json

import numpy as np
import pandas as pd
import pytest

from normcli.methods.registry import METHODS

XY_TABLE = "x1,x2,y\n5,4,0\n-2,2,5\n3,1,2\n8,6,-5\n"


def format_column(*cells, name="x"):
    return "".join(f"{cell}\n" for cell in (name, *cells))


def approx_values(*values):
    return pytest.approx(values, rel=1e-15, abs=1e-15)


def fit(cli, table, *options):
    cli("fit", "-o", "p.json", *options, stdin=table)
    return json.loads((cli.directory / "p.json").read_text())["columns"]


def apply(cli, table, *options):
    return cli("apply", "p.json", *options, stdin=table)


def invert(cli, table, *options):
    return cli("invert", "p.json", *options, stdin=table)


def fit_apply(cli, table, *options):
    return cli("fit-apply", "--save", "p.json", *options, stdin=table)


def test_minmax_round_trips_to_the_same_text(cli):
    fit(cli, format_column(1, 5, 10), "-m", "minmax")
    result = apply(cli, format_column(1, 5, 10))
    assert result.get_numbers("x") == approx_values(0, 4 / 9, 1)
    assert invert(cli, result.out).text == "x\n1\n5\n10\n"


def test_minmax_to_another_range(cli):
    result = fit_apply(cli, XY_TABLE, "-m", "minmax", "--range", -1, 1)
    assert result.get_numbers("x1") == approx_values(0.4, -1, 0, 1)
    assert result.get_numbers("x2") == approx_values(0.2, -0.6, -1, 1)
    assert result.get_numbers("y") == approx_values(0, 1, 0.4, -1)


def test_a_target_may_be_absent_and_inverts_alone(cli):
    fit(cli, XY_TABLE, "-m", "minmax", "--range", -1, 1, "--target", "y")
    result = apply(cli, "x1,x2\n2,3\n")
    assert result.get_numbers("x1") + result.get_numbers("x2") == approx_values(-0.2, -0.2)
    assert invert(cli, "y\n0.5\n").get_numbers("y") == approx_values(2.5)


@pytest.mark.parametrize(
    ("method", "cells", "expected"),
    [
        ("mean", [1, 5, 10], [-13 / 27, -1 / 27, 14 / 27]),
        ("robust", [1, 2, 3, 4, 100], [-1, -0.5, 0, 0.5, 48.5]),
        ("percentile", [0, 50, 100], [-1 / 98, 0.5, 99 / 98]),
        ("asinh", [-1.5, -1, 0, 1, 4.8], np.log([1 / 2, (5**0.5 - 1) / 2, 1, (5**0.5 + 1) / 2, 5])),
        ("squash", [-8, -1, 0, 1, 4.5], [-2.4, -3 / 37**0.5, 0, 3 / 37**0.5, 1.8]),
        ("minmax", ["1e-20", "2e-20", "3e-20"], [0, 0.5, 1]),
        ("zscore", ["1e308", "1.5e308"], [-1, 1]),
    ],
)
def test_single_column_matches_reference_values(cli, method, cells, expected):
    assert fit_apply(cli, format_column(*cells), "-m", method).get_numbers("x") == approx_values(
        *expected
    )


def test_unit_does_not_overflow(cli):
    result = fit_apply(cli, "a,b\n3,4\n3e200,4e200\n", "-m", "unit")
    assert result.get_numbers("a") + result.get_numbers("b") == approx_values(0.6, 0.6, 0.8, 0.8)


@pytest.mark.parametrize(("options", "bounds"), [([], [0, 1]), (["--range", 0.2, 0.9], [0.2, 0.9])])
def test_min_and_max_map_exactly_to_the_range_bounds(cli, options, bounds):
    assert fit_apply(cli, format_column(1, 6), "-m", "minmax", *options).get_numbers("x") == bounds


def test_a_constant_is_exactly_zero(cli):
    assert fit_apply(cli, format_column(0.7, 0.7, 0.7)).get_numbers("x") == [0, 0, 0]


def test_a_constant_has_scale_one(cli):
    fit(cli, format_column(5, 5))
    assert apply(cli, format_column(7)).get_numbers("x") == [2]


def test_nan_is_skipped_and_kept(cli):
    assert fit_apply(cli, format_column(1, "NaN", 3)).get_cells("x") == ["-1.0", "NaN", "1.0"]


def test_std_is_accurate_with_a_large_offset(cli):
    fitted = fit(cli, format_column(*(1_700_000_000_000_000 + i % 1000 for i in range(10_000))))
    assert fitted["x"]["std"] == pytest.approx(288.6749902572, rel=0, abs=1e-9)


def test_a_fraction_after_many_integers_is_fitted(cli):
    assert fit(cli, format_column(*[1] * 30_000, 1.5), "-m", "minmax")["x"]["max"] == 1.5


def test_a_missing_zero_is_not_confused_with_a_normalized_zero(cli):
    result = fit_apply(cli, format_column(0, 2, 4), "-m", "minmax", "--na", 0)
    assert result.get_cells("x") == ["", "0.0", "1.0"]
    assert invert(cli, result.out).get_cells("x") == ["", "2", "4"]


def test_map_inverts_a_prediction_and_its_spread(cli):
    fit(cli, format_column(90, 110, name="y"))
    assert invert(cli, "pred\n0.5\n", "--map", "pred=y").get_numbers("pred") == [105]
    assert invert(cli, "pred\n0.5\n", "--map", "pred=y", "--spread").get_numbers("pred") == [5]


def test_columns_match_by_name(cli):
    fit(cli, "a,b\n0,100\n10,200\n", "-m", "minmax")
    assert invert(cli, "b,a\n1,0\n").text == "b,a\n200,0\n"


def test_groups_are_fitted_separately_and_an_unseen_group_is_an_error(cli):
    result = fit_apply(cli, "g,x\nA,1\nA,3\nB,100\nB,300\n", "--by", "g")
    assert result.get_numbers("x") == approx_values(-1, 1, -1, 1)
    cli.assert_fails(1, 'the group "g" = "C" was not seen', "apply", "p.json", stdin="g,x\nC,1\n")


@pytest.mark.parametrize(
    ("method", "cells"),
    [("boxcox", [1990, 2005, 2008, 2010, 2011]), ("yeojohnson", [1000, 1001, 1002, 1003, 1020])],
)
def test_power_transforms_of_a_narrow_range(cli, method, cells):
    result = fit_apply(cli, format_column(*cells), "-m", method)
    values = result.get_numbers("x")
    assert values == sorted(set(values)) and all(abs(value) < 3 for value in values)
    assert invert(cli, result.out).text == format_column(*cells)


def test_a_prediction_with_no_inverse_is_an_error(cli):
    fit(cli, format_column(1, 2, 3, 4, 100), "-m", "yeojohnson")
    message = 'standard input line 2, column "x": "3" has no inverse'
    cli.assert_fails(1, message, "invert", "p.json", stdin=format_column(3))


def test_the_last_knot_is_the_maximum_at_any_thread_count(cli):
    table = format_column(*range(49_999), "1e6")
    first, second = (
        fit(cli, table, "-m", "quantile", "-j", thread_count) for thread_count in (1, 2)
    )
    assert first == second and first["x"]["quantiles"][-1] == 1e6


@pytest.mark.parametrize("method", METHODS)
def test_passthrough_columns_keep_their_bytes(cli, method):
    passthrough_cells = '"00420",NA,9007199254740993,1.10'
    table = "x,zip,note,big,rate\r\n" + "".join(f"{x},{passthrough_cells}\r\n" for x in (2, 3, 9))
    lines = fit_apply(cli, table, "-m", method, "-x", "rate").text.splitlines(keepends=True)
    assert [line.partition(",")[2] for line in lines[1:]] == [f"{passthrough_cells}\r\n"] * 3
    assert lines[3].partition(",")[0] != "9"


def test_pandas_reads_a_normalized_int64_column(cli):
    pd.DataFrame({"x": pd.array([2, None, 5, 6], "Int64")}).to_parquet(cli.directory / "t.parquet")
    cli("fit-apply", "t.parquet", "-m", "minmax", "-o", "n.parquet")
    expected = pd.DataFrame({"x": [0, None, 0.75, 1]})
    pd.testing.assert_frame_equal(pd.read_parquet(cli.directory / "n.parquet"), expected)


def test_a_unit_vector_is_independent_of_the_batch_size(cli):
    header = ",".join(f"c{index}" for index in range(30)) + "\n"
    numbers = np.random.default_rng(0).normal(size=(6, 30)).tolist()
    rows = [",".join(map(str, row)) + "\n" for row in numbers]
    batch_result = cli("fit-apply", "-m", "unit", "--save", "p.json", stdin=header + "".join(rows))
    single_row_results = [
        cli("apply", "p.json", stdin=header + row).text.removeprefix(header) for row in rows
    ]
    assert batch_result.text == header + "".join(single_row_results)
