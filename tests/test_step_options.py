"""--fill, --missing-indicator, stored --clip and --map, --winsorize and --weights."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import format_table

import normcli
from normcli.cli.app import run_command
from normcli.methods.registry import METHODS

TABLE = "x,y,w\n0,10,1\nNA,30,1\n4,,2\n"
SKEWED = np.random.default_rng(5).lognormal(size=300)


def test_fill_and_indicators_round_trip(cli):
    options = ["-m", "minmax", "-x", "w", "--fill", "mean", "--fill", "y=20", "--missing-indicator"]
    result = cli("fit-apply", *options, "--save", "p.json", stdin=TABLE)
    assert result.text == "x,y,w,x_missing,y_missing\n0.0,0.0,1,0,0\n0.5,1.0,1,1,0\n1.0,0.5,2,0,1\n"
    assert "2 missing cells filled" in result.err
    assert cli("invert", "p.json", stdin=result.out).text == TABLE.replace("NA", "")
    assert cli("invert", "p.json", stdin="x\n0.5\n").text == "x\n2\n"
    cli.assert_fails(1, 'already has a column "x_missing"', "apply", "p.json", stdin=result.out)
    message = 'line 2, column "x_missing": "0.3" is not 0 or 1'
    cli.assert_fails(1, message, "invert", "p.json", stdin="x,x_missing\n0.5,0.3\n")


def test_indicators_of_a_table_without_a_header(cli):
    table = "1.5,5.5\n,7.5\n3.5,9.5\n"
    result = cli(
        "fit-apply",
        "--no-header",
        "--fill",
        "0",
        "--missing-indicator",
        "--save",
        "p.json",
        stdin=table,
    )
    assert [line.split(",")[2] for line in result.text.splitlines()] == ["0", "1", "0"]
    assert cli("invert", "p.json", stdin=result.out).text == table


def test_null_nan_and_a_numeric_token_are_all_filled(cli):
    pq.write_table(pa.table({"x": [0.0, 4.0, None, np.nan, -999.0]}), cli.directory / "t.parquet")
    options = ["--na", "-999", "--fill", "median", "--missing-indicator", "--save", "p.json"]
    cli("fit-apply", "t.parquet", *options, "-o", "n.parquet")
    assert pq.read_table(cli.directory / "n.parquet").to_pydict() == {
        "x": [-1, 1, 0, 0, 0],
        "x_missing": [0, 0, 1, 1, 1],
    }
    cli("invert", "p.json", "n.parquet", "-o", "b.parquet")
    assert pq.read_table(cli.directory / "b.parquet").to_pydict() == {"x": [0, 4, None, None, None]}


def test_a_target_is_filled_only_if_named_and_never_clamped():
    train, test = pd.DataFrame({"x": [0.0, 4], "y": [0.0, 4]}), pd.DataFrame({"x": [None, 8.0]})
    test["y"] = test["x"]
    options = {"method": "minmax", "target": "y", "clip": True, "winsorize": (0, 100)}
    result = normcli.fit(train, fill={"*": "mean"}, **options).apply(test)
    np.testing.assert_array_equal(result, [[0.5, np.nan], [1, 2]])
    assert list(normcli.fit(train, fill={"y": 1}, **options).apply(test)["y"]) == [0.25, 2]


def test_a_column_that_is_left_out_and_stays_unfilled_is_named(cli):
    table = "x,flag\n2,0\n4,\n9,1\n"
    assert 'missing cells stay: "flag"' in cli("fit", "--fill", "0", stdin=table).err
    result = cli("fit-apply", "--fill", "flag=0", "-m", "minmax", stdin=table)
    assert result.get_numbers("flag") == [0, 0, 1]


def test_an_empty_or_unseen_group_takes_the_overall_fill():
    train = pd.DataFrame({"g": list("aabbc"), "x": [0, 2, 10, 20, None]})
    test = pd.DataFrame({"g": list("abcd"), "x": np.nan})
    params = normcli.fit(train, by="g", fill="median")
    assert list(params.invert(params.apply(test, unseen="global"), unseen="global")["x"]) == [
        1,
        15,
        6,
        6,
    ]


def test_stored_clip_can_be_overridden_and_does_not_apply_to_invert(cli):
    cli("fit", "-m", "minmax", "--clip", "-o", "p.json", stdin="x\n0\n4\n")
    result = cli("apply", "p.json", stdin="x\n8\n")
    assert result.get_numbers("x") == [1] and "1 value clipped to the fitted range" in result.err
    assert cli("apply", "p.json", "--no-clip", stdin="x\n8\n").get_numbers("x") == [2]
    assert cli("invert", "p.json", stdin="x\n2\n").get_numbers("x") == [8]
    cli.assert_fails(1, '"inf" is infinite', "apply", "p.json", stdin="x\n1\ninf\n")


@pytest.mark.parametrize("method", METHODS)
def test_winsorizing_equals_a_fit_of_clamped_values(method):
    frame = pd.DataFrame({"x": SKEWED, "z": SKEWED[::-1] + 1})
    clamped = frame.clip(*np.percentile(frame, [5, 90], axis=0), axis=1)
    expected = normcli.fit(clamped, method).apply(clamped)
    actual = normcli.fit(frame, method, winsorize=(5, 90)).apply(frame)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_winsorizing_can_clamp_into_the_domain():
    frame = pd.DataFrame({"x": [-7.5, *SKEWED]})
    assert normcli.fit(frame, "log1p", winsorize=(1, 99)).apply(frame)["x"].notna().all()
    with pytest.raises(normcli.DataError, match=r"--winsorize limit -7\.5 is outside the domain"):
        normcli.fit(frame, "log1p", winsorize=(0, 99))


def test_a_target_is_not_winsorized_beside_its_features():
    frame = pd.DataFrame({"x": SKEWED, "y": SKEWED})
    result = normcli.fit(frame, "log1p", target="y", winsorize=(5, 95)).apply(frame)
    np.testing.assert_allclose(result["y"], normcli.fit(frame, "log1p").apply(frame)["y"])


def test_a_mean_fill_stays_within_the_clipped_range():
    frame = pd.DataFrame({"x": [*SKEWED, 1.5e9, None]})
    result = normcli.fit(frame, "percentile", clip=True, fill="mean").apply(frame)
    assert result["x"].between(0, 1).all()


def test_a_stored_map_makes_lags_of_the_target_features(cli):
    table = format_table(y=[0, 4, 8], y_lag1=["", 0, 4], y_lag2=["", "", 0])
    options = ["--target", "y", "--map", "y_lag*=y", "--fill", "mean", "--missing-indicator"]
    assert list(cli("fit", "-m", "minmax", *options, stdin=table).json["columns"]) == ["y"]
    cli("fit", "-m", "minmax", "--clip", *options, "-o", "p.json", stdin=table)
    result = cli("apply", "p.json", stdin="y_lag1,y_lag2\n16,\n2,6\n")
    assert (
        result.text == "y_lag1,y_lag2,y_lag1_missing,y_lag2_missing\n1.0,0.5,0,1\n0.25,0.75,0,0\n"
    )
    assert cli("invert", "p.json", stdin=cli("apply", "p.json", stdin=table).out).text == table
    cli.assert_fails(1, 'lacks the fitted column "y_lag2"', "apply", "p.json", stdin="y_lag1\n1\n")


def test_a_mapped_column_keeps_its_own_type():
    frame = pd.DataFrame({"y": [2, 20, 7], "lag": [1.5, 2.5, 3.25]})
    params = pickle.loads(pickle.dumps(normcli.fit(frame, map="lag=y")))
    pd.testing.assert_frame_equal(params.invert(params.apply(frame), dtype="fitted"), frame)


def test_indicators_keep_the_order_of_the_fit():
    frame = pd.DataFrame({"a": [1.5, None, 3.5], "b": [None, 2.5, 7.5]})
    params = normcli.fit(frame, fill="mean", missing_indicator=True)
    result = params.apply(frame.rename(columns={"a": "new"}), map="new=a")
    assert list(result) == ["new", "b", "new_missing", "b_missing"]


def test_pandas_reads_indicators_beside_integer_labels(cli):
    pd.DataFrame([[1.5, 2.5], [None, 4.0], [3.0, 9.0]]).to_parquet(cli.directory / "t.parquet")
    cli("fit-apply", "t.parquet", "--fill=mean", "--missing-indicator", "-o", "n.parquet")
    assert list(pd.read_parquet(cli.directory / "n.parquet")) == ["0", "1", "0_missing"]


def test_a_row_of_only_missing_cells_survives_two_round_trips(cli):
    options = ["--fill=mean", "--missing-indicator", "--save", "p.json"]
    normalized = cli("fit-apply", *options, stdin="a,b\n2,4\nNA,\n4,8\n").out
    repeated = cli("apply", "p.json", stdin=cli("invert", "p.json", stdin=normalized).out)
    assert repeated.get_numbers("a") == [-1, 0, 1] and repeated.get_numbers("a_missing") == [
        0,
        1,
        0,
    ]


def test_weights_are_precise_far_from_zero_and_ignore_rows_of_weight_zero():
    rng = np.random.default_rng(0)
    offsets, weights = rng.integers(0, 100, 5000) / 8, rng.choice([0, 1e-9, 3e-7], 5000)
    frame = pd.DataFrame({"x": np.where(weights > 0, 1e12 + offsets, np.inf), "w": weights})
    params = normcli.fit(frame, weights="w")
    mean = np.average(offsets, weights=weights)
    assert list(params.columns) == ["x"] and params.columns["x"].count == np.count_nonzero(weights)
    assert params.columns["x"].mean == pytest.approx(1e12 + mean, rel=1e-15)
    expected_std = np.sqrt(np.average((offsets - mean) ** 2, weights=weights))
    assert params.columns["x"].std == pytest.approx(expected_std, rel=1e-12)


@pytest.mark.parametrize(
    ("options", "table", "status", "message"),
    [
        ("--fill mode", TABLE, 2, "--fill needs mean, median or a finite number, not 'mode'"),
        ("--fill nan", TABLE, 2, "--fill needs mean, median or a finite number"),
        ("--fill 1 --fill 2", TABLE, 2, "can set only one default"),
        ("--fill x=1 --fill x=2", TABLE, 2, '--fill gives "x" both 1 and 2'),
        ("--fill q=1", TABLE, 2, '--fill "q" matches no column'),
        ("--fill -5 -m log1p", TABLE, 1, "the --fill value -5 is outside the domain of log1p"),
        ("--fill 0", "a,b\n2,4\n,\n5,8\n", 1, "line 3 has only empty cells"),
        ("--missing-indicator", TABLE, 2, "Pass --fill"),
        ("--fill 0 --missing-indicator", "x,x_missing\n2,a\n,b\n5,c\n", 2, '"x_missing", which is'),
        ("--winsorize 50 10", TABLE, 2, "--winsorize needs finite LO and HI with LO below HI"),
        ("--winsorize 1 101", TABLE, 2, "--winsorize must lie from 0 to 100"),
        ("--weights w", "x,w\n2,1\n5,-1\n", 1, 'line 3, column "w": "-1" cannot be a weight'),
        ("--weights w", "x,w\n2,1\n5,\n", 1, "because it is missing"),
        ("--weights w", "x,w\n2,1\n5,many\n", 1, "not a finite number"),
        ("--weights w", "x,w\n2,0\n5,0\n", 1, "no row has a weight above 0"),
        ("--weights ww", TABLE, 2, '--weights "ww" matches no column'),
        ("--weights w -c w,x", TABLE, 2, 'column "w" cannot be fitted: weights'),
        ("--weights w -m robust", TABLE, 2, "robust needs quantiles or a lambda"),
        ("--weights w -m yeojohnson", TABLE, 2, "yeojohnson needs quantiles or a lambda"),
        ("--weights w --fill median", TABLE, 2, "--fill median needs quantiles"),
        ("--weights w --winsorize 1 99", TABLE, 2, "--winsorize needs quantiles"),
        ("--weights w --ddof 1", TABLE, 2, "--ddof depends on whether weights are counts"),
        ("--map x=y --map y=w", TABLE, 2, '"y", which is excluded or mapped itself'),
        ("--map x=y -m unit", TABLE, 2, "has no parameters under unit"),
        ("--map x=y -m x=robust", TABLE, 2, '"x" has both --map and a method'),
        ("--map x=y", "x,y\nabc,2\n3,5\n", 1, 'column "x": "abc" is not a number'),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(
    options, table, status, message, cli, capfd, monkeypatch
):
    monkeypatch.chdir(cli.write("t.csv", table).parent)
    command = ["fit-apply", "t.csv", *options.split(), "-o", "out.csv", "--save", "p.json"]
    assert run_command(command) == status
    stderr = capfd.readouterr().err
    assert message in stderr and stderr.count("\n") == 1
    assert [path.name for path in cli.directory.iterdir()] == ["t.csv"]
