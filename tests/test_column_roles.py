"""Labels, codes, dates and counters are left out, and measurements are never dropped."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import format_table, get_first_flags

import normcli

ROWS = np.arange(200)
MEASUREMENT = ROWS * 0.37 % 11
SHUFFLED = np.random.default_rng(0).permutation(1000)[:200]


def get_exclusions(table, **options):
    return json.loads(normcli.fit(table, **options).to_json()).get("left_out", {})


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("label", ROWS % 10, "class labels"),
        ("Pclass", 1.0 + ROWS % 3, "class labels"),
        ("fine_label", ROWS % 40, "class labels"),
        ("target", ROWS % 3, "class labels"),
        ("payment_type", 1 + ROWS % 4, "codes"),
        ("statusCode", np.array([200, 404, 500])[ROWS % 3], "codes"),
        ("zipcode", 98000 + ROWS, "codes"),
        ("day", 20240101 + ROWS % 28, "dates"),
        ("shipped", 2024013100 + ROWS % 24, "dates"),
        ("period", 202301 + ROWS % 12, "dates"),
        ("index", ROWS, "row counter"),
        ("index", SHUFFLED, "row counter"),
        ("episode_index", ROWS // 50, "row counter"),
        ("photo_idx", ROWS % 100, "row counter"),
        ("label", ROWS * 7 % 190, None),
        ("label", ROWS % 3 + 0.5, None),
        ("target", 25 + ROWS % 7, None),
        ("class_size", 20 + ROWS % 9, None),
        ("lines_of_code", 10 + ROWS % 9, None),
        ("heat_index", 70 + ROWS * 7 % 31, None),
        ("uv_index", ROWS % 12, None),
        ("index", 100 + ROWS * 7 % 31, None),
        ("population", 20240101 + ROWS, None),
        ("price", 200001 + ROWS % 12, None),
        ("year", 1990 + ROWS % 30, None),
        ("rooms", 1 + ROWS % 5, None),
    ],
)
def test_name_and_values_decide_together(name, values, reason):
    frame = pd.DataFrame({name: values, "x": MEASUREMENT})
    assert get_exclusions(frame).get(name) == reason
    assert name in normcli.fit(frame, columns=name).columns


def test_dates_in_only_some_files_are_a_measurement(cli):
    cli.write("data/a.csv", format_table(amount=range(20240101, 20240111)))
    cli.write("data/b.csv", format_table(amount=[5, 20240190]))
    assert list(cli("fit", "data").json["columns"]) == ["amount"]


def test_a_declared_class_label_is_left_out():
    features = {"kind2": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"x": [2.0, 5.0, 9.0], "kind2": [0, 1, 2]}, metadata=metadata)
    assert get_exclusions(table, target="kind2") == {"kind2": "class labels"}


def test_the_summary_and_show_name_each_column_with_its_reason(cli):
    texts = {f"t{index}": ["a", "b"] for index in range(9)}
    table = format_table(**texts, label=[2, 3], skipped=[4, 5], x=[2.5, 7])
    expected = ", ".join(f'"{name}"' for name in texts) + ' (text); "label" (class labels)'
    assert expected in cli("fit", "-x", "skipped", "-o", "p.json", stdin=table).err
    assert f'{expected}; "skipped" (excluded).' in cli("show", "p.json").text


@pytest.mark.parametrize("values", [["cat", "dog"] * 100, ROWS % 2, ROWS % 2 == 0])
@pytest.mark.parametrize("method", ["zscore", "unit"])
def test_a_target_of_classes_is_left_out(cli, values, method):
    frame = pd.DataFrame({"y": values, "x": MEASUREMENT})
    for table in (frame, cli.write("t.csv", frame.to_csv(index=False))):
        assert list(normcli.fit(table, method, target="y").columns) == ["x"]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["007", "008"], [], "cannot be fitted: zero-padded codes"),
        (["", ""], [], "cannot be fitted: no values"),
        ([2.5, 3], ["-m", "unit"], "cannot be fitted: a target cannot be part of a row's norm"),
        ([4, "n.d.", "<5", 9], [], '"n.d." is not a number'),
    ],
)
def test_a_target_that_cannot_be_fitted_is_an_error(cli, values, options, message):
    table = format_table(x=np.arange(len(values)) + 2.5, y=values)
    arguments = ["fit", "--target", "y", *options]
    flags = get_first_flags(cli.assert_fails(1, message, *arguments, stdin=table).err)
    assert ("y" in cli(*arguments, *flags, stdin=table).json["columns"]) == any(values)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.75 km", "2.5 km", "3 km"], [1.75, 2.5, 3]),
        (["66.71K", "1.20M", "950"], [66710, 1.2e6, 950]),
        (["$1.5B", "$20M"], [1.5e9, 2e7]),
        (["273.15 K", "300 K"], [273.15, 300]),
        (["1,75 m²", "2,5 m²"], [1.75, 2.5]),
        (["-1.5°C", "20°C"], [-1.5, 20]),
        (["..", "..", "1.5", "..", "..", "4"], [1.5, 4]),
        (["MM", "MM", "MM", "7", "9"], [7, 9]),
        (["..", "x", "1.5", "..", "x", "4"], [1.5, 4]),
    ],
)
def test_the_first_advice_reads_measurements_that_look_like_text(cli, cells, expected):
    table = format_table(name=["abc"] * len(cells), row=range(len(cells)), x=cells)
    flags = get_first_flags(cli.assert_fails(1, 'column "x"', "fit", stdin=table).err)
    cli("fit", *flags, "-o", "p.json", stdin=table)
    restored = cli("invert", "p.json", stdin=cli("apply", "p.json", stdin=table).out).get_cells("x")
    assert [float(cell.replace(",", ".")) for cell in restored if cell[-1].isdigit()] == expected


def test_categories_with_digits_stay_text(cli):
    table = format_table(
        x=[1.5, 2.5, 4],
        rank=["1st", "2nd", "3rd"],
        seat=["12A", "14C", "9"],
        term=["36 months", "60 months", "36 months"],
        version=["1.2.3", "2.0.1", "1.10.2"],
        heading=["1.1 Terms and scope", "1.2 The method", "2.1 Some results"],
    )
    assert list(cli("fit", stdin=table).json["columns"]) == ["x"]


def test_suffixes_are_recorded_as_version_2_and_others_are_named(cli):
    cli.assert_fails(1, '"500 m" is not', "fit", "--suffix", "km", stdin="x\n1.5 km\n500 m\n2 km\n")
    cli("fit", "--suffix", "K:1e3", "-o", "p.json", stdin="x\n1.5K\n2.5K\n")
    document = json.loads((cli.directory / "p.json").read_text())
    assert (document["version"], document["columns"]["x"]["suffixes"]) == (2, {"K": 1000})
    flags = get_first_flags(
        cli.assert_fails(1, '"0.003M"', "apply", "p.json", stdin="x\n0.003M\n").err
    )
    assert cli("apply", "p.json", *flags, stdin="x\n0.003M\n").get_numbers("x") == [2]
    cli("check", "p.json", stdin="x\n2K\n")
    cli.assert_fails(
        2, "--suffix needs TEXT or TEXT:FACTOR", "fit", "--suffix", "K:0", stdin="x\n2\n"
    )


@pytest.mark.parametrize("strings", [["1.75 km", "2 km"], ["..", "1.5"]])
def test_measurements_in_a_string_column_stop_the_fit(strings):
    frame = pd.DataFrame({"x": [2.0, 5.0], "zip": ["10001", "10002"], "d": strings})
    for table in (frame, frame.astype({"d": object}), pa.table(frame)):
        with pytest.raises(normcli.DataError, match='"d" holds measurements as strings'):
            normcli.fit(table)
        assert list(normcli.fit(table, exclude="d").columns) == ["x"]


def test_another_currency_is_an_error(cli):
    cli.write("data/1.csv", "k,x\na,$10\nb,$20\n")
    cli.write("data/2.csv", "k,x\na,¥15\nb,¥12\n")
    cli.assert_fails(
        1, 'data/2.csv, column "x" has the sign ¥, but data/1.csv has $', "fit", "data"
    )
    cli("fit", "data/1.csv", "-o", "p.json")
    cli.assert_fails(1, '"¥15" has another sign than the fitted $', "apply", "p.json", "data/2.csv")
    assert "the sign $" in cli("check", "p.json", "data/2.csv", status=3).text
    assert cli("apply", "p.json", stdin="k,x\na,20\n").get_numbers("x") == [1]


def test_a_method_option_cannot_have_two_values(cli):
    arguments = ["fit", "-m", "minmax", "--range", "0", "1", "--range"]
    cli.assert_fails(
        2, "--range is given as both 0 1 and -1 1", *arguments, "-1", "1", stdin="x\n2\n5\n"
    )
    cli(*arguments, "0.0", "1", stdin="x\n2\n5\n")
    cli.assert_fails(2, "--ddof is given as both 1 and 0", "fit", "--ddof=1", "--ddof", "0")
