"""`normcli suggest`: its rule, and that `fit --config` accepts its output."""

import os
import tomllib
from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import format_table

import normcli

NORMAL = np.array([NormalDist().inv_cdf((index + 0.5) / 200) for index in range(200)])
LOG_NORMAL, HEAVY_TAILED = np.exp(6 + NORMAL), np.sinh(3 * NORMAL)
MILDLY_SKEWED = np.exp(0.5 * NORMAL) - 2  # negative, so log1p does not apply


def suggest_and_fit(cli, path, *flags):
    """Return the config's text, its parsed form, and the params of `fit --config`."""
    assert cli("suggest", path, *flags, "-o", "config.toml").out == b""
    text = (cli.directory / "config.toml").read_text()
    return text, tomllib.loads(text), cli("fit", path, "--config", "config.toml")


def get_methods(config):
    return {name: table["method"] for name, table in config["column"].items()}


def replace_first_cell(values):
    return ["", *values[1:]]


def test_method_follows_the_shape_and_the_target(cli):
    columns = {
        "normal": NORMAL,
        "log_normal": LOG_NORMAL,
        "huge": LOG_NORMAL * 1e140,
        "fractions": np.exp(2 * NORMAL) / 1e6,
        "signed": HEAVY_TAILED,
        "negative": -np.exp(2 * NORMAL),
        "mild": MILDLY_SKEWED,
        "sparse": [0] * 160 + np.exp(6 + 2 * NORMAL[::5]).tolist(),
        "sparse_signed": [0] * 190 + HEAVY_TAILED[-9:].tolist() + [-5],
        "rare": [0] * 199 + [50],
        "constant": [2.5] * 200,
        "few": [1.5, 2, 3, 900] + [""] * 196,
    }
    cli.write("t.csv", format_table(**columns))
    text, config, _ = suggest_and_fit(cli, "t.csv", "--target", "normal")
    expected = dict.fromkeys(columns, "zscore")
    expected |= dict.fromkeys(["log_normal", "huge", "sparse"], "log1p")
    expected |= dict.fromkeys(["fractions", "signed", "negative"], "asinh")
    assert get_methods(config) == expected
    assert '# "normal": target; no long tail (skewness 0)\n' in text
    assert '# "constant": constant\n' in text

    config = tomllib.loads(cli("suggest", "t.csv", "--target", "signed").text)
    assert get_methods(config) == expected | {"mild": "asinh", "rare": "log1p"}


def test_rare_outlier_between_knots_is_found_with_any_thread_count(cli):
    values = np.random.default_rng(0).normal(size=(2, 20_000))
    values[1, 7] = 1e4
    table = format_table(normal=values[0], outlier=values[1])
    result = cli("suggest", "-j", 1, stdin=table)
    assert get_methods(tomllib.loads(result.text)) == {"normal": "zscore", "outlier": "asinh"}
    assert result.err.startswith("Suggested methods for 2 columns on 20,000 rows: zscore for 1, ")
    quiet = cli("suggest", "-j", 2, "-q", stdin=table)
    assert (quiet.out, quiet.err) == (result.out, "")


def test_features_with_missing_cells_are_filled_and_targets_are_not(cli):
    table = format_table(
        id=replace_first_cell(range(200)),
        city=["Oslo", "Rome"] * 100,
        x=replace_first_cell(NORMAL),
        flag=replace_first_cell([0, 1, 1, 1] * 50),
        ones=replace_first_cell([1] * 200),
        z=replace_first_cell(NORMAL),
        z_missing=[1] + [0] * 199,
        y=replace_first_cell(LOG_NORMAL),
    )
    cli.write("t.csv", table)
    text, config, params = suggest_and_fit(cli, "t.csv", "--target", "y")
    assert config["column"]["y"] == {"method": "log1p"}
    assert config["column"]["z"] == {"method": "zscore", "fill": "median"}
    assert 'no indicator, because "z_missing" is already a column\n' in text
    assert '# "id": left out (id), so its missing cells stay\n' in text
    assert '# "city": left out (text)\n' in text
    assert '# "z_missing": left out (0/1 flag)\n' in text
    applied = cli("apply", "-", "t.csv", stdin=params.out)
    assert applied.text.partition("\n")[0].endswith(",y,x_missing,flag_missing,ones_missing")
    assert applied.get_numbers("flag")[:5] == [1, 1, 1, 1, 0]
    assert set(applied.get_numbers("ones")) == {1}
    assert applied.get_cells("y")[0] == ""


def test_any_column_name_selects_exactly_its_column(cli):
    names = ["a*", "a,b", "a=b", "[ab]", "a.b", "A", " a", 'q"\\', "x\nshared = true", "x\r#"]
    names += ["\x00\x1b\x7f", "\u2028é\U000e0001", "'''", "]\n[check"]
    columns = dict.fromkeys(names, LOG_NORMAL) | {"a": NORMAL, "b": NORMAL}
    pq.write_table(pa.table(columns | {"text\nby = 'a'": ["t"] * 200}), cli.directory / "t.parquet")
    text, config, result = suggest_and_fit(cli, "t.parquet", "--target", "a*")
    assert config.keys() == {"target", "column"}
    assert all(line.isprintable() for line in text.split("\n"))
    assert text.count("\n# ") == len(columns) + 1
    fitted = normcli.load(cli.write("params.json", result.out)).columns
    expected = dict.fromkeys(names, "log1p") | {"a": "zscore", "b": "zscore"}
    assert {name: column.method.name for name, column in fitted.items()} == expected
    assert [name for name, column in fitted.items() if column.is_target] == ["a*"]


def test_config_records_the_flags_that_affect_a_fit(cli):
    rows = ["1km|-999|5|train", "2km|4|6|train", "?|8|7|train", "90km|9|8|test", "end"]
    cli.write("t.csv", "\n".join(["d1|d2|d3|split", *rows, ""]).encode("utf-16"))
    flags = ["-c", "d*", "-x", "d3", "--where", "split = train", "--na", "d1=?", "--not-na", "-999"]
    flags += ["--suffix", "km", "--delimiter", "|", "--header", "--skip-footer", 1]
    flags += ["--encoding", "utf-16"]
    text, config, params = suggest_and_fit(cli, "t.csv", *flags, "-j", 1)
    assert "threads" not in config
    assert '# "d3": left out (excluded)\n' in text
    expected = cli("fit", "t.csv", *flags, "--fill", "d1=median", "--missing-indicator")
    assert params.json == expected.json


def test_list_appears_as_its_positions(cli):
    vectors = np.column_stack([NORMAL, LOG_NORMAL, NORMAL]).tolist()
    pq.write_table(pa.table({"v": vectors, "w": vectors}), cli.directory / "t.parquet")
    text, config, params = suggest_and_fit(cli, "t.parquet", "-c", "v", "-x", "v[2]")
    assert get_methods(config) == {"v[0]": "zscore", "v[1]": "log1p"}
    assert '# "v[2]": left out (excluded)\n\n# "w": left out (not selected)\n' in text
    assert 'zscore for "v[0]"; log1p for "v[1]"' in params.err


@pytest.mark.parametrize(
    ("status", "message", "arguments"),
    [
        (2, "-o data/t.csv would replace an input table.", ["-o", "data/t.csv"]),
        (2, "a config is written as uncompressed TOML, not as .json.", ["-o", "c.json"]),
        (2, "a config is written as uncompressed TOML, not as .gz.", ["-o", "c.toml.gz"]),
        (2, "-o data/c.txt is inside the input directory data", ["-o", "data/c.txt"]),
        (2, '--target "c" matches no column', ["--target", "c", "-o", "c.toml"]),
        (2, "is not valid UTF-8, so a config cannot contain it.", ["--na", os.fsdecode(b"\xff")]),
        (1, "has no column to fit.", ["-x", "a", "-o", "c.toml"]),
    ],
)
def test_failure_leaves_the_files_unchanged(cli, status, message, arguments):
    table, config = cli.write("data/t.csv", "a,b\n1.5,x\n2.5,y\n"), cli.write("c.toml", "# old\n")
    assert cli.assert_fails(status, message, "suggest", "data", *arguments).out == b""
    assert (table.read_text(), config.read_text()) == ("a,b\n1.5,x\n2.5,y\n", "# old\n")
    assert {path for path in cli.directory.rglob("*") if path.is_file()} == {table, config}
