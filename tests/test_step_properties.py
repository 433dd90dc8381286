"""Seeded combinations of the fit's options, in each format, against `step_oracle`."""

import random

import numpy as np
import pandas as pd
import pytest
from step_oracle import transform_table

import normcli
from normcli.cli.app import run_command
from normcli.formats import batch_size

NAMES = ["a", "b", "c"]


def create_table(rng, row_count, spread=1.0):
    frame = pd.DataFrame(
        {
            name: (rng.lognormal(index, 0.6 * spread, row_count)).round(3)
            for index, name in enumerate(NAMES)
        }
    )
    frame[["a", "c"]] = frame[["a", "c"]].mask(rng.random((row_count, 2)) < 0.15)
    return frame.assign(
        g=rng.choice(["x", "y", "z"], row_count),
        w=rng.choice([0, 0.25, 1, 7.5], row_count),
        day=[f"2024-03-{day:02}" for day in rng.integers(1, 29, row_count)],
    )


def choose_options(choose):
    options = {
        "by": choose([None, "g"]),
        "shared": choose([False, True]),
        "clip": choose([False, True]),
    }
    if choose([False, False, True]):
        methods, fills, options["weights"] = ["zscore", "minmax", "log1p"], [None, "mean", 2.5], "w"
    else:
        methods, fills = ["zscore", "minmax", "log1p", "robust"], [None, "mean", "median", 2.5]
        options["winsorize"] = choose([None, (5, 90)])
    return options | {"method": choose(methods), "fill": choose(fills)}


def format_flags(options):
    flags = []
    for key, value in options.items():
        values = value if isinstance(value, tuple) else [] if value is True else [value]
        flags += [f"--{key.replace('_', '-')}", *map(str, values)] if value else []
    return flags


def write_table(frame, path, holds_lists):
    if holds_lists:
        frame = frame.drop(columns=NAMES).assign(v=list(frame[NAMES].to_numpy()))
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, row_group_size=150)


def read_table(path):
    if path.suffix == ".csv":
        return pd.read_csv(path)
    frame = pd.read_parquet(path)
    if "v" in frame:
        frame[NAMES] = np.stack(frame.pop("v"))
    return frame.rename(columns={f"v[{i}]_missing": f"{n}_missing" for i, n in enumerate(NAMES)})


@pytest.mark.parametrize("layout", ["csv", "parquet", "lists", "frame"])
@pytest.mark.parametrize("seed", range(24))
def test_options_combine_as_the_oracle_does(seed, layout, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", 4096)
    monkeypatch.setattr(batch_size, "MIN_ROWS", 1)
    monkeypatch.chdir(tmp_path)
    choose, rng = random.Random(f"{seed}{layout}").choice, np.random.default_rng(seed)
    train, test, options = (
        create_table(rng, 600),
        create_table(rng, 200, 1.5),
        choose_options(choose),
    )
    where = choose([None, "day < 2024-03-20", "b >= 2"])
    matching = train.query(where.replace("2024-03-20", "'2024-03-20'")) if where else train
    expected = transform_table(matching, test, NAMES, **options)
    has_indicators = options["fill"] is not None and not (layout == "lists" and options["shared"])
    options |= {"missing_indicator": has_indicators, "where": where}

    if layout == "frame":
        params = normcli.fit(train, columns=NAMES, **options)
        params.save("p.json")
        result = params.apply(test)
        restored = normcli.load("p.json").invert(result)
    else:
        suffix, holds_lists = "csv" if layout == "csv" else "parquet", layout == "lists"
        if holds_lists and where == "b >= 2":
            train, options["where"] = train.assign(copy=train["b"]), "copy >= 2"
        for name, table in (("train", train), ("test", test)):
            write_table(table, tmp_path / f"{name}.{suffix}", holds_lists)
        columns = "v" if holds_lists else "a,b,c"
        output = f"out.{'parquet' if holds_lists else choose(['csv', 'parquet'])}"
        for command in (
            ["fit", f"train.{suffix}", "-c", columns, *format_flags(options), "-o", "p.json"],
            ["apply", "p.json", f"test.{suffix}", "-o", output],
            ["invert", "p.json", output, "-o", f"back.{suffix}"],
        ):
            assert run_command(command) == 0
        result, restored = read_table(tmp_path / output), read_table(tmp_path / f"back.{suffix}")

    np.testing.assert_allclose(result[NAMES], expected, rtol=1e-11, atol=1e-11)
    assert sorted(restored) == sorted(test)
    if has_indicators:
        assert list(result.filter(like="_missing")) == ["a_missing", "c_missing"]
        np.testing.assert_array_equal(result[["a_missing", "c_missing"]], test[["a", "c"]].isna())
    if has_indicators or options["fill"] is None:
        np.testing.assert_array_equal(restored[NAMES].isna(), test[NAMES].isna())
        if not (options["clip"] or options.get("winsorize")):
            np.testing.assert_allclose(restored[NAMES], test[NAMES], rtol=1e-12)
