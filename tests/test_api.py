"""The Python API on DataFrames and Arrow tables."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import normcli
from normcli.methods.registry import METHODS


def scale_table(table, **options):
    return normcli.fit(table, "minmax", **options).apply(table)


@pytest.fixture
def frame():
    columns = {
        "x": [1.0, 5.0, 9.0],
        "name": ["a", None, "c"],
        "kind": pd.Categorical(["u", "v", "u"]),
        "when": pd.date_range("2024-01-01", periods=3, tz="UTC"),
        "mixed": [1, "a", (2,)],
        "flag": [True, False, True],
        "user_id": [7, 8, 9],
        "z": [1j, 2j, 3j],
    }
    return pd.DataFrame(columns).set_axis(pd.Index(["r", "r", "q"], name="row"))


def test_only_numeric_columns_change_and_the_input_is_not_mutated(frame):
    frame.attrs["source"] = "test"
    original, params = frame.copy(deep=True), normcli.fit(frame, "minmax")
    result = params.apply(frame)
    assert_frame_equal(result, original.assign(x=[0, 0.5, 1]))
    assert_frame_equal(params.invert(result), original)
    assert result.attrs == {"source": "test"}
    result.iloc[0, 0], result.iloc[0, 6] = -1, -1
    params.apply(frame, na=5)
    assert_frame_equal(frame, original)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([10, 0]),
        pd.Index(["a", "a"]),
        pd.MultiIndex.from_tuples([("a", "p"), ("a", "q")], names=["top", "low"]),
    ],
    ids=["integers", "repeated", "levels"],
)
def test_labels_are_kept(labels):
    index = pd.MultiIndex.from_tuples([(1, "a"), (1, "a")])
    frame = pd.DataFrame([[2.0, 30.0], [4.0, 10.0]], index, labels)
    assert_frame_equal(scale_table(frame), pd.DataFrame([[0.0, 1.0], [1.0, 0.0]], index, labels))
    params = normcli.fit(frame, "unit", norm_column="length")
    assert_frame_equal(params.invert(params.apply(frame)), frame)


def test_columns_are_chosen_by_their_labels():
    assert list(scale_table(pd.DataFrame([[2, 3], [4, 5]]), columns=[1])[1]) == [0, 1]
    frame = pd.DataFrame({("a", "p"): [2, 4], ("a", "q"): [3, 5]})
    assert scale_table(frame, columns=[("a", "q")]).to_numpy().tolist() == [[2, 0], [4, 1]]


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("Int64", "float64"),
        ("UInt8", "float64"),
        ("Float64", "float64"),
        ("float32", "float32"),
        ("float16", "float64"),
        ("int64[pyarrow]", "float64"),
        ("float32[pyarrow]", "float32"),
        ("object", "float64"),
        ("category", "float64"),
    ],
)
def test_numeric_types(dtype, result):
    frame = pd.DataFrame({"x": pd.Series([2, None, 6], dtype=dtype)})
    expected = pd.DataFrame({"x": pd.Series([0, np.nan, 1], dtype=result)})
    assert_frame_equal(scale_table(frame, columns="x"), expected)


def test_categories_that_are_numbers_are_left_alone():
    frame = pd.DataFrame({"x": [2.0, 4.0], "grade": pd.Categorical([3, 5])})
    assert_frame_equal(scale_table(frame), frame.assign(x=[0.0, 1.0]))


def test_unusual_numpy_types():
    frame = pd.DataFrame({"x": np.array([2, 4], ">f8"), "y": np.array([2, 4], np.longdouble)})
    frame["sparse"] = pd.arrays.SparseArray([0.0, 4.0], fill_value=0.0)
    assert scale_table(frame).to_numpy().tolist() == [[0, 0, 0], [1, 1, 1]]


def test_invert_to_the_fitted_types():
    frame = pd.DataFrame({"a": np.int16([2, 5, 9]), "b": pd.array([2, None, 7], "UInt8")})
    frame["c"] = [Decimal("1.10"), Decimal("2.25"), None]
    params = normcli.fit(frame)
    assert_frame_equal(params.invert(params.apply(frame), dtype="fitted"), frame)


def test_empty_tables(frame):
    params = normcli.fit(frame)
    assert_frame_equal(params.apply(frame[:0]), frame[:0])
    assert params.apply(pd.DataFrame(columns=["x"])).shape == (0, 1)
    assert params.apply(pa.table({"x": pa.array([], pa.int8())})).schema.types == [pa.float64()]
    with pytest.raises(normcli.DataError, match="has no rows"):
        normcli.fit(frame[:0])
    with pytest.raises(normcli.DataError, match="has no column to fit"):
        normcli.fit(pd.DataFrame())


def test_many_batches_of_a_strided_frame():
    values = np.random.default_rng(0).normal(size=(400_000, 3))[::2]
    frame = pd.DataFrame(values, copy=False)
    result = normcli.fit(frame).apply(frame)
    np.testing.assert_allclose(result, (values - values.mean(0)) / values.std(0), atol=1e-12)
    assert_frame_equal(result, normcli.fit(frame, threads=1).apply(frame, threads=3))


def test_chunked_and_sliced_arrow():
    x = pa.chunked_array([[99, 2], [], [None, 4, 6, 99]], pa.int32())
    table = pa.table({"x": x, "s": pa.chunked_array([list("abc"), list("def")])}).slice(1, 4)
    result = scale_table(table.replace_schema_metadata({"k": "v"}))
    assert result.to_pydict() == {"x": [0, None, 0.5, 1], "s": list("bcde")}
    assert result.schema.metadata == {b"k": b"v"}
    assert list(scale_table(table.to_pandas(types_mapper=pd.ArrowDtype)).x.dropna()) == [0, 0.5, 1]


def test_embeddings():
    frame = pd.DataFrame({"e": [np.float32([3, 4]), np.float32([0, 2])]})
    result = normcli.fit(frame, "unit", columns="e").apply(frame)
    np.testing.assert_array_equal(np.stack(result.e), np.float32([[0.6, 0.8], [0, 1]]))


def test_groups_maps_and_spread():
    frame = pd.DataFrame({"g": pd.Categorical(list("AABB")), "y": [1, 3, 100, 300]})
    params = normcli.fit(frame, by="g")
    assert list(params.apply(frame).y) == [-1, 1, -1, 1]
    predictions = pd.DataFrame({"g": ["B"], "pred": [0.5]})
    assert params.invert(predictions, map={"pred": "y"}).pred[0] == 250
    assert params.invert(predictions, map="pred=y", spread=True).pred[0] == 50


def test_the_commands_give_the_same_numbers(cli):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.lognormal(size=50).round(3) for name in METHODS})
    path = cli.write("t.csv", frame.to_csv(index=False))
    methods = [f"-m{name}={name}" for name in METHODS]
    written = cli("fit-apply", "t.csv", *methods, "--save", "p.json")
    expected = pd.DataFrame({name: written.get_numbers(name) for name in METHODS})
    methods_by_column = {name: name for name in METHODS}
    for params in (normcli.fit(frame, methods_by_column), normcli.load(cli.directory / "p.json")):
        assert_frame_equal(params.apply(frame), expected, check_exact=True)
        assert params.apply(pa.table(frame)).to_pydict() == expected.to_dict("list")
    normcli.fit(path, methods_by_column).save(cli.directory / "q.json")
    assert (cli.directory / "q.json").read_bytes() == (cli.directory / "p.json").read_bytes()


def test_params_and_errors_can_be_pickled(frame):
    params = normcli.fit(frame, "quantile", by="kind")
    copy = pickle.loads(pickle.dumps(params))
    assert isinstance(copy, normcli.Params)
    assert_frame_equal(copy.apply(frame), params.apply(frame))
    assert str(pickle.loads(pickle.dumps(normcli.DataError("why")))) == "why"


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (normcli.UsageError, "is not a method", lambda t, p: normcli.fit(t, "zcore")),
        (normcli.UsageError, "matches no column", lambda t, p: normcli.fit(t, columns="y")),
        (normcli.UsageError, "not ndarray", lambda t, p: p.apply(np.ones((2, 1)))),
        (normcli.UsageError, "not Series", lambda t, p: normcli.fit(t.x)),
        (normcli.UsageError, "threads must be", lambda t, p: p.apply(t, threads=0)),
        (normcli.DataError, "lacks the fitted column", lambda t, p: p.apply(t[["name"]])),
        (normcli.DataError, "does not hold numbers", lambda t, p: p.apply(t.assign(x="1"))),
        (normcli.DataError, "row 1, .* is infinite", lambda t, p: p.apply(t.assign(x=np.inf))),
        (normcli.ParamsError, "not a params file", lambda t, p: normcli.load(__file__)),
        (FileNotFoundError, "absent.csv", lambda t, p: normcli.fit("absent.csv")),
    ],
)
def test_errors(frame, error, message, call):
    with pytest.raises(error, match=message):
        call(frame, normcli.fit(frame))
