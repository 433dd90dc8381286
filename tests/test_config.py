"""--config: top-level keywords, column tables, and what overrides what."""

import json

import pandas as pd
import pytest

import normcli

TABLE = "price,pixel_1,pixel_2,age,note\n10,0,51,20,a\n30,102,255,n.a.,b\n90,51,0,60,c\n"
CONFIG = """
method = "robust"
target = ["price"]
fill = "median"

[column.price]
method = "log1p"

[column."pixel_*"]
method = "minmax"
range = [-1, 1]

[column.pixel_2]
range = [0, 5]
clip = true

[column.age]
na = "n.a."

[check]
max_shift = 0.5

[check.column.age]
max_shift = 2
"""


@pytest.fixture
def fit_columns(cli):
    cli.write("t.csv", TABLE)
    cli.write("c.toml", "\ufeff" + CONFIG.replace("\n", "\r\n"))
    return lambda *flags: cli("fit", "t.csv", "--config", "c.toml", *flags).json["columns"]


def test_tables_override_the_top_level_and_a_name_overrides_a_glob(cli, fit_columns):
    columns = fit_columns()
    assert [column["method"] for column in columns.values()] == [
        "log1p",
        "minmax",
        "minmax",
        "robust",
    ]
    assert [column.get("fill") for column in columns.values()] == [None, *["median"] * 3]
    assert (columns["pixel_1"]["range"], columns["pixel_2"]["range"]) == ([-1, 1], [0, 5])
    assert columns["pixel_2"]["clip"] and "clip" not in columns["pixel_1"]
    params = normcli.fit(cli.directory / "t.csv", config=cli.directory / "c.toml")
    assert json.loads(params.to_json())["columns"] == columns


def test_flags_override_the_config(fit_columns):
    columns = fit_columns("-m", "pixel_2=zscore", "--fill", "0", "--range", "2", "3")
    assert [column["method"] for column in columns.values()] == [
        "log1p",
        "minmax",
        "zscore",
        "robust",
    ]
    assert (columns["age"]["fill"], columns["pixel_1"]["range"]) == (0, [2, 3])
    columns = fit_columns("-m", "maxabs", "--no-clip", "-x", "pixel_1")
    assert [column["method"] for column in columns.values()] == ["log1p", "minmax", "maxabs"]
    assert "clip" not in columns["pixel_2"]


def test_reading_options_and_roles(cli):
    config = (
        '[reading]\ndecimal_mark = ","\n[column.y]\ntarget = true\n[column.z]\nexclude = true\n'
    )
    cli.write("c.toml", f'threads = 1\nwhere = "y < 9"\n{config}[column.lag]\nmap = "y"\n')
    table = "y;z;lag\n1,500;2;3\n2,500;4;5\n10;6;7\n"
    document = cli("fit", "--config", "c.toml", stdin=table).json
    assert list(document["columns"]) == ["y"] and document["map"]["lag"]["column"] == "y"
    assert (document["columns"]["y"]["mean"], document["columns"]["y"]["target"]) == (2, True)


def test_a_column_can_opt_out_and_a_flag_can_bring_it_back(tmp_path):
    config = 'fill = 0\nexclude = ["z"]\n[column.x]\nfill = false\n[column.lag]\nmap = "x"\n'
    (tmp_path / "c.toml").write_text(config)
    frame = pd.DataFrame({name: [2.5, 7] for name in ("x", "y", "z", "lag")})
    params = normcli.fit(frame, {"z": "minmax"}, map="lag=y", config=tmp_path / "c.toml")
    assert [column.settings.fill for column in params.columns.values()] == [None, 0, 0]
    assert params.mapped_columns["lag"].source == "y"


def test_an_unknown_key_names_the_nearest_and_writes_nothing(cli):
    cli.write("c.toml", 'methd = "robust"\n')
    message = 'c.toml: "methd" is not a valid key. Did you mean "method"?'
    cli.assert_fails(2, message, "fit", "--config", "c.toml", "-o", "p.json", stdin=TABLE)
    assert not (cli.directory / "p.json").exists()
    cli.assert_fails(1, "absent.toml: No such file", "fit", "--config", "absent.toml", stdin=TABLE)
    cli.write("c.toml", "")
    cli.assert_fails(2, "the config", "fit", "--config", "c.toml", "-o", "c.toml", stdin=TABLE)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("missing-indicator = true", 'Did you mean "missing_indicator"'),
        ("[column.x]\nwinsorise = [1, 99]", r'\[column."x"\]: "winsorise" .* mean "winsorize"'),
        ("[column.x]\nshared = true", "It belongs above the first table"),
        ("[column.a.b]\nclip = true", "contains a point in quotes"),
        ("[columns.x]\nclip = true", r"Did you mean \[column.NAME\]"),
        ("[check]\nmax_shfit = 1", 'Did you mean "max_shift"'),
        ("[reading]\nskip_rows = -1", '"skip_rows" must be an integer of 0 or more'),
        ("column = 3", '"column" must be a table'),
        ("method = robust", "is not valid TOML"),
        ('shared = "no"', '"shared" must be true or false'),
        ('clip = "false"', "clip is true or false"),
        ("fill = true", "--fill needs mean, median or a finite number"),
        ("[column.z]\nclip = true", 'column "z" matches no column'),
        ("[column.x]\nknots = 5", "sets knots, which is an option of quantile"),
        ("[column.x]\nexclude = false", '"exclude" can only be true'),
        ("[column.x]\nmissing_indicator = true", "which is not filled"),
        ("[column.x]\nfill = 'mode'", r'\[column."x"\]: fill needs mean'),
        ("target = true", '"target" must be a string or a list'),
        ("knots = 5", "is an option of quantile, which no column uses"),
        ('target = "y"\n[column.y]\nclip = true', "a target is never clamped"),
    ],
)
def test_an_invalid_config_is_rejected(config, message, tmp_path):
    (tmp_path / "c.toml").write_text(config)
    with pytest.raises(normcli.UsageError, match=message):
        normcli.fit(pd.DataFrame({"x": [2, 5], "y": [3, 9]}), config=tmp_path / "c.toml")
