"""The params file: old ones keep their meaning, new ones match the schema, invalid ones fail.

In fixtures/params, NAME.json was fitted on train.csv, and NAME.csv is what it makes of input.csv.
lists.json was fitted on the table "train" of lists_tables.json, which also has its results.
Users keep such files beside their models, so these are never regenerated, only added to.
"""

import functools
import json
import operator
from decimal import Decimal
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import normcli
from normcli.cli.app import run_command
from normcli.methods.registry import METHODS

FIXTURES = Path(__file__).parent / "fixtures" / "params"
TRAIN, INPUT = FIXTURES / "train.csv", FIXTURES / "input.csv"
SCHEMA = json.loads((Path(__file__).parents[1] / "docs" / "params.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
ABSENT = object()


def load_fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def edit_fixture(name, path, value):
    document = load_fixture(name)
    *parents, key = path.split(".")
    parent = functools.reduce(operator.getitem, parents, document)
    parent[key] = value
    if value is ABSENT:
        del parent[key]
    return json.dumps(document)


def list_member_paths(members):
    for key, value in members.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{path}" for path in list_member_paths(value))


@pytest.mark.parametrize("name", [*METHODS, "grouped", "shared", "bounds"])
def test_a_stored_file_gives_the_stored_results(name, tmp_path):
    params, expected, output = FIXTURES / f"{name}.json", FIXTURES / f"{name}.csv", tmp_path / "o"
    VALIDATOR.validate(load_fixture(name))
    assert run_command(["apply", str(params), str(INPUT), "-o", str(output)]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(output), pd.read_csv(expected), rtol=1e-13, atol=1e-13
    )
    assert run_command(["invert", str(params), str(expected), "-o", str(output)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(output), pd.read_csv(INPUT), rtol=1e-13, atol=1e-13)


def test_a_stored_complete_step_gives_the_stored_results():
    VALIDATOR.validate(load_fixture("step"))
    params, expected = normcli.load(FIXTURES / "step.json"), pd.read_csv(FIXTURES / "step.csv")
    options = {"check_dtype": False, "rtol": 1e-13, "atol": 1e-13}
    pd.testing.assert_frame_equal(params.apply(pd.read_csv(INPUT)), expected, **options)
    clamped = pd.read_csv(FIXTURES / "step_inverted.csv")
    pd.testing.assert_frame_equal(params.invert(expected), clamped, **options)


def test_stored_list_positions_give_the_stored_results():
    VALIDATOR.validate(load_fixture("lists"))
    params, tables = normcli.load(FIXTURES / "lists.json"), load_fixture("lists_tables")
    for transform, source, expected in [
        (params.apply, "input", "output"),
        (params.invert, "output", "input"),
    ]:
        result = transform(pa.table(tables[source]))["action"].to_pylist()
        assert_allclose(np.array(result, float), np.array(tables[expected]["action"], float), 1e-13)


def test_the_schema_is_valid_and_lists_every_method():
    VALIDATOR.check_schema(SCHEMA)
    assert SCHEMA["$defs"]["column"]["properties"]["method"]["enum"] == list(METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_written_files_match_the_schema(method):
    common = {"exclude": "change", "na": ["lost", "count=-1"]}
    if METHODS[method].is_row_wise:
        variants = [{}, {"norm": "max", "norm_column": "norm"}]
    else:
        variants = [{"target": "count"}, {"by": "shop"}, {"by": "shop", "shared": True}]
    for options in variants:
        VALIDATOR.validate(json.loads(normcli.fit(TRAIN, method, **common, **options).to_json()))


VERSION_CASES = [
    (1, {}),
    (1, {"method": "minmax", "bounds": (0, 255), "by": "g"}),
    (1, {"weights": "w"}),
    (1, {"where": "w > 1"}),
    (1, {"clip": True, "columns": "x", "target": "x"}),
    (1, {"method": "unit", "columns": "vector"}),
    (2, {"method": "percentile"}),
    (2, {"method": "asinh"}),
    (2, {"method": "squash"}),
    (2, {"clip": True}),
    (2, {"winsorize": (10, 90), "by": "g"}),
    (2, {"fill": "median", "missing_indicator": True, "by": "g"}),
    (2, {"fill": "0"}),
    (2, {"map": {"lag": "x"}, "by": "g"}),
    (2, {"map": {"lag": "x"}, "fill": "mean", "winsorize": (10, 90), "na": "lag=-1"}),
    (2, {"columns": "vector"}),
    (2, {"columns": "ragged", "shared": True}),
    (2, {"method": "unit", "columns": "vector", "na": "vector=-1"}),
]


@pytest.mark.parametrize(("version", "options"), VERSION_CASES, ids=str)
def test_each_feature_has_its_version_and_matches_the_schema(version, options, tmp_path):
    table = pa.table(
        {
            "g": ["a", "a", "b", "b"],
            "x": [1.5, None, 4.0, 9.5],
            "lag": [None, 1.5, 2.5, 4.0],
            "w": [1.0, 2.5, 3.0, 1.5],
            "vector": [[1.0, 2.0], [3.0, 5.0], [4.0, 1.0], [2.0, 2.5]],
            "ragged": [[1.0], [3.0, 5.0], [], [2.0, 2.5, 7.0]],
        }
    )
    params = normcli.fit(table, **options)
    params.save(tmp_path / "p.json")
    document = json.loads(params.to_json())
    VALIDATOR.validate(document)
    assert document["version"] == version
    assert normcli.load(tmp_path / "p.json").to_json() == params.to_json()


@pytest.mark.parametrize(
    "path", ["columns.count.fill_value", "columns.count.groups.winsorize_max", "map.change.column"]
)
def test_the_schema_requires_the_parameters_of_each_setting(path):
    key = path.rpartition(".")[2]
    with pytest.raises(jsonschema.ValidationError, match=f"'{key}' is a required property"):
        VALIDATOR.validate(json.loads(edit_fixture("step", path, ABSENT)))


def test_typed_columns_match_the_schema_and_load(tmp_path):
    table = pa.table(
        {"g": ["a"], "cash": [Decimal("1.50")], "half": pa.array([2.5], pa.float32()), "v": [[3.0]]}
    )
    normcli.fit(table, {"v": "unit"}, by="g").save(tmp_path / "p.json")
    VALIDATOR.validate(json.loads((tmp_path / "p.json").read_text()))
    types = [column.type.name for column in normcli.load(tmp_path / "p.json").columns.values()]
    assert types == ["decimal128(3, 2)", "float32", "list"]


def test_the_file_is_indented_and_depends_on_the_data_alone(cli):
    result = cli("fit", cli.write("secret/t.csv", "x\n1\n5\n10\n"), "-m", "minmax")
    assert result.out == cli("fit", "-m", "minmax", stdin="x\n1\n5\n10\n").out
    assert result.text.startswith('{\n  "format": "normcli-params",\n  "version": 1,\n  "rows": 3,')


def test_a_minimal_file_is_accepted(cli):
    column = {"method": "minmax", "count": 3, "missing": 0, "min": 1.0, "max": 10.0}
    column |= {"mean": 16 / 3, "std": 3.681787005729087, "center": 1.0, "scale": 9.0}
    document = {"format": "normcli-params", "version": 1, "rows": 3, "columns": {"x": column}}
    VALIDATOR.validate(document)
    cli.write("p.json", "\ufeff" + json.dumps(document))
    assert cli("apply", "p.json", stdin="x\n5.5\n").get_numbers("x") == [0.5]
    written = cli("fit", "-m", "minmax", stdin="x\n1\n5\n10\n").json["columns"]["x"]
    assert {key: written[key] for key in column} == column | {
        key: pytest.approx(column[key], rel=1e-15) for key in ("mean", "std")
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edit_fixture("mean", "version", 3), "p.json has params version 3, but normcli"),
        (json.dumps(load_fixture("mean"))[:-30], "p.json is corrupt"),
        ('{"name": "something else"}', "p.json is not a params file"),
        ("x\n1\n", "PARAMS comes before the input"),
    ],
    ids=["newer", "truncated", "other JSON", "a table"],
)
def test_the_command_rejects_an_unusable_file(cli, content, message):
    cli.write("p.json", content)
    assert cli.assert_fails(1, message, "apply", "p.json", INPUT).out == b""


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("mean", "version", "1", '"version" in the file must be an integer'),
        ("mean", "columns", {}, '"columns" in the file must be non-empty'),
        ("mean", "columns.count.method", "sigmoid", '"sigmoid" is not a method'),
        ("mean", "columns.count.scale", 0, '"scale" in column "count" must be above 0'),
        ("mean", "columns.count.center", ABSENT, '"center" in column "count" must be present'),
        ("mean", "columns.count.center", float("nan"), "is corrupt"),
        ("mean", "columns.count.min", 1e9, 'must be at most "max"'),
        ("minmax", "columns.count.range", [1, 0], "LO below HI"),
        ("minmax", "columns.count.range", "12", "needs two numbers"),
        ("boxcox", "columns.count.type", "string", "must be a numeric type"),
        (
            "bounds",
            "columns.count.bounds",
            [5, 5],
            "--bounds needs finite LO and HI with LO below HI",
        ),
        ("percentile", "columns.count.upper", ABSENT, '"upper" in column "count" must be present'),
        ("squash", "columns.count.percentiles", [0, 101], "--percentiles must lie from 0 to 100"),
        ("step", "columns.count.clip", 1, "clip is true or false, not 1"),
        ("step", "columns.count.fill", "mode", "--fill needs mean, median or a finite number"),
        (
            "step",
            "columns.count.fill",
            ABSENT,
            '"fill" in column "count" must be present with "missing_indicator"',
        ),
        (
            "step",
            "columns.count.fill_value",
            ABSENT,
            '"fill_value" in column "count" must be present',
        ),
        (
            "step",
            "columns.count.groups.fill_value",
            [1],
            '"fill_value" in column "count" must be as long',
        ),
        ("step", "columns.count.missing_indicator", "yes", "missing_indicator is true or false"),
        ("step", "columns.count.winsorize", [90, 10], "--winsorize needs finite LO and HI"),
        ("step", "columns.count.winsorize_min", 1e9, 'must be at most "winsorize_max"'),
        (
            "step",
            "columns.count.winsorize_max",
            "9",
            '"winsorize_max" in column "count" must be a number',
        ),
        ("step", "columns.count.raw_std", -1, '"raw_std" in column "count" must be 0 or more'),
        ("step", "columns.count.raw_mean", None, '"raw_mean" in column "count" must be a number'),
        (
            "step",
            "map.change.column",
            "shop",
            '"column" in map "change" must be another fitted column',
        ),
        ("step", "map.change.fill_value", ABSENT, '"fill_value" in map "change" must be present'),
        ("step", "weights", 1, '"weights" in the file must be text'),
        ("step", "where", "a > 1", '"where" in the file must be a list'),
        ("lists", "lists.action", 0, '"lists" in the file must be lengths from 1'),
        ("quantile", "columns.count.quantiles", [5, 4, 3, 2, 1], "must be in ascending order"),
        ("quantile", "columns.count.quantile_count", 6, "must be as long as its count"),
        ("grouped", "groups.keys", [["north"], ["north"]], "must be distinct lists"),
        ("grouped", "groups", ABSENT, '"groups" in column "weight" must be absent'),
        ("grouped", "columns.change.groups.scale", [1], "must be as long as its count"),
    ],
)
def test_an_invalid_member_is_named(name, path, value, message, cli):
    with pytest.raises(normcli.ParamsError, match=message):
        normcli.load(cli.write("p.json", edit_fixture(name, path, value)))


@pytest.mark.parametrize("name", ["grouped", "unit", "shared", "step"])
def test_an_invalid_member_raises_only_normcli_errors(name, cli):
    frame = pd.read_csv(INPUT)
    for path in list_member_paths(load_fixture(name)):
        for value in (ABSENT, None, -1, "text", [], [None], {}):
            try:
                params = normcli.load(cli.write("p.json", edit_fixture(name, path, value)))
                params.invert(params.apply(frame, threads=1), threads=1)
            except normcli.NormcliError as error:
                assert str(error).endswith("."), (path, value)
