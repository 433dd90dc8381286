"""List columns: a fit per position, or one for all positions under --shared."""

import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import normcli
from normcli.cli.app import run_command
from normcli.formats import batch_size
from normcli.formats.parquet import reader
from normcli.methods.registry import METHODS

VECTORS = np.random.default_rng(0).lognormal([0, 2, 4], size=(200, 3))
LIST_TYPES = [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 2)]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].is_row_wise])
def test_positions_are_fitted_like_columns(method, by):
    groups = ["a", "b"] * 100
    table = pa.table({"g": groups, "v": list(VECTORS)})
    frame = pd.DataFrame(VECTORS, columns=["v[0]", "v[1]", "v[2]"]).assign(g=groups)
    for shared in (False, True):
        params = normcli.fit(table, method, columns="v", by=by, shared=shared)
        expected = normcli.fit(frame, method, by=by, shared=shared).apply(frame).drop(columns="g")
        assert list(params.columns) == (["v"] if shared else list(expected))
        result = params.apply(table)
        np.testing.assert_allclose(result["v"].to_pylist(), expected, atol=1e-6)
        np.testing.assert_allclose(params.invert(result)["v"].to_pylist(), VECTORS, rtol=1e-9)


@pytest.mark.parametrize("list_type", LIST_TYPES, ids=str)
def test_nulls_excluded_positions_and_the_type_survive(cli, list_type):
    lists = [[0, 7], None, [4, None], [None, 9]]
    pq.write_table(pa.table({"v": pa.array(lists, list_type)}), cli.directory / "t.parquet")
    cli("fit-apply", "t.parquet", "-c", "v", "-x", "v[1]", "--save", "p.json", "-o", "n.parquet")
    result = pq.read_table(cli.directory / "n.parquet")
    assert result["v"].to_pylist() == [[-1, 7], None, [1, None], [None, 9]]
    assert result.schema == pq.read_schema(cli.directory / "t.parquet")
    assert normcli.load(cli.directory / "p.json").invert(result)["v"].to_pylist() == lists


@pytest.mark.parametrize("list_type", LIST_TYPES, ids=str)
def test_null_lists_and_items_are_filled_and_restored(list_type):
    table = pa.table({"v": pa.array([None, [0, 10], [4, None], [None, 30]], list_type)})
    params = normcli.fit(table, columns="v", fill="mean", missing_indicator=True)
    result = params.apply(table)
    assert result.to_pydict() == {
        "v": [[0, 0], [-1, -1], [1, 0], [0, 1]],
        "v[0]_missing": [1, 0, 0, 1],
        "v[1]_missing": [1, 0, 1, 0],
    }
    assert params.invert(result).to_pydict() == table.to_pydict()


def test_predicted_vectors_are_inverted_through_a_map():
    table = pa.table({"action": pa.array([[0, 10, 1], [4, 30, 0]], pa.list_(pa.int16()))})
    params = normcli.fit(table, columns="action", exclude="action[2]")
    predictions = pd.DataFrame({"pred": [[0.5, -1.0, 0.9]]})
    assert list(params.invert(predictions, map={"pred": "action"})["pred"][0]) == [3, 10, 0.9]
    assert params.invert(pd.DataFrame({"p": [1.0]}), map={"p": "action[1]"})["p"][0] == 30
    whole = normcli.fit(table, columns="action")
    assert whole.invert(whole.apply(table), dtype="fitted").equals(table)


def test_a_stored_map_pairs_the_positions():
    table = pa.table({"v": [[0.0, 10], [4, 30]], "previous": [[2.0, 40], [0, 10]]})
    params = normcli.fit(table, map={"previous": "v"}, exclude="v[1],previous[1]")
    assert params.apply(table)["previous"].to_pylist() == [[0, 40], [-1, 10]]


def test_ragged_lists_need_shared(cli):
    table = pa.table({"v": [[0.0, 2], [], [4, None, 8], None]})
    pq.write_table(table, cli.directory / "t.parquet")
    message = 'row 2, column "v": the list has 0 items, not 2. Lists of differing lengths need'
    cli.assert_fails(1, message, "fit", "t.parquet", "-c", "v", "-o", "p.json")
    assert not (cli.directory / "p.json").exists()
    params = normcli.fit(table, "minmax", columns="v", shared=True, fill=4)
    assert params.apply(table)["v"].to_pylist() == [[0, 0.25], [], [0.5, 0.5, 1], None]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"v": [[1.0, 2, 3]]}, "the list has 3 items, not 2"),
        ({"v": [[1.0, 2], [1, np.inf]]}, r'row 2, column "v\[1\]": "inf" is infinite'),
        ({"v": [1.0]}, 'column "v" does not hold lists of numbers'),
        ({"w": [1.0]}, 'lacks the fitted column "v"'),
    ],
)
def test_apply_rejects_other_lists(table, message):
    params = normcli.fit(pa.table({"v": [[0.0, 10], [4, 30]]}), columns="v")
    with pytest.raises(normcli.DataError, match=message):
        params.apply(pa.table(table))


def test_unit_takes_a_large_item_at_any_position():
    params = normcli.fit(pa.table({"v": [[1.0, 2], [3, 4]]}), "unit", columns="v")
    assert params.apply(pa.table({"v": [[0, 5000.5]]}))["v"].to_pylist() == [[0, 1]]


def test_a_list_target_is_optional_but_must_hold_lists():
    params = normcli.fit(pa.table({"x": [2, 4], "v": [[1.5, 2], [3, 4]]}), target="v")
    assert params.apply(pa.table({"x": [4]}))["x"].to_pylist() == [1]
    with pytest.raises(normcli.DataError, match='column "v" does not hold lists'):
        params.apply(pa.table({"x": [4], "v": [1.5]}))


def test_a_frame_without_a_single_list_is_filled():
    frame = pd.DataFrame({"v": [[1.0, 2], None, [5.0, 8]]})
    params = normcli.fit(frame, columns="v", fill="mean")
    assert list(params.apply(frame[1:2])["v"][1]) == [0, 0]
    assert params.apply(frame[:0]).shape == (0, 1)


@pytest.mark.parametrize("is_nullable", [False, True])
@pytest.mark.parametrize("list_size", [-1, 3])
def test_other_readers_accept_the_list_pages(cli, list_size, is_nullable):
    item = pa.field("element", pa.float32(), is_nullable)
    schema = pa.schema([pa.field("v", pa.list_(item, list_size), is_nullable)])
    table = pa.table({"v": VECTORS.tolist()}, schema)
    pq.write_table(table, cli.directory / "t.parquet", row_group_size=70)
    path = cli.directory / "n.parquet"
    cli("fit-apply", "t.parquet", "-c", "v", "-o", path)
    expected = (VECTORS - VECTORS.mean(axis=0)) / VECTORS.std(axis=0)
    assert pq.read_schema(path) == schema
    for lists in (
        pq.read_table(path)["v"].to_pylist(),
        pl.read_parquet(path)["v"].to_list(),
        [row[0] for row in duckdb.read_parquet(str(path)).fetchall()],
    ):
        np.testing.assert_allclose(lists, expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}, {"write_statistics": False}],
    ids=str,
)
@pytest.mark.parametrize("item_type", [pa.float32(), pa.float64()], ids=str)
def test_list_pages_decode_as_pyarrow_decodes_them(options, item_type, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", 200)
    monkeypatch.setattr(batch_size, "MIN_ROWS", 1)
    monkeypatch.setattr(reader, "SMALL_CHUNK_BYTES", 0)
    lists = [*VECTORS.tolist(), [1.0, None, 2.0], None]
    table, path = pa.table({"v": pa.array(lists, pa.list_(item_type))}), tmp_path / "t.parquet"
    sizes = {"row_group_size": 190, "data_page_size": 300, "write_batch_size": 20}
    pq.write_table(table, path, **sizes, **options)
    normcli.fit(path, "minmax", columns="v").save(params_path := tmp_path / "p.json")
    assert (
        run_command(["apply", str(params_path), str(path), "-o", str(tmp_path / "n.parquet")]) == 0
    )
    expected = normcli.fit(table, "minmax", columns="v").apply(table)
    assert pq.read_table(tmp_path / "n.parquet").to_pydict() == expected.to_pydict()


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([[1.5, 2], [3.0], [4.0, 5, 6]], "not every list has 2 items"),
        ([[1.5, 2], [3.0, np.inf]], r'row 2, column "v\[1\]": "inf" is infinite'),
    ],
)
def test_errors_in_list_pages_are_named(lists, message, tmp_path):
    pq.write_table(pa.table({"v": lists}), tmp_path / "t.parquet")
    with pytest.raises(normcli.DataError, match=message):
        normcli.fit(tmp_path / "t.parquet", columns="v")


def test_the_length_comes_from_the_first_file_with_a_list(cli):
    for index, lists in enumerate([[None], [None, [2.0, 5]], [[4.0, 9]]]):
        table = pa.table({"v": pa.array(lists, pa.list_(pa.float64()))})
        pq.write_table(table, cli.directory / f"{index}.parquet")
    assert cli("fit", ".", "-c", "v").json["columns"]["v[1]"]["mean"] == 7


@pytest.mark.parametrize("options", [{"method": "unit"}, {"shared": True}])
def test_one_long_list_costs_only_its_own_length(options):
    table = pa.table({"v": [[3.0, 4.0]] * 5000 + [[1.0] * 40_000]})
    normcli.fit(table[:2], columns="v", **options).apply(table[:2])  # compiles the kernels
    tracemalloc.start()
    result = normcli.fit(table, columns="v", **options).apply(table)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6 and len(result["v"][-1]) == 40_000  # padding would take 1.6 GB
