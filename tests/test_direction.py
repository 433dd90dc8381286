"""apply stops on normalized input, and invert on raw input."""

import numpy as np
import pandas as pd
import pytest
from conftest import format_table, get_first_flags

import normcli
from normcli.methods.registry import METHODS

RANDOM = np.random.default_rng(3)
PRICES = RANDOM.lognormal(12, 0.4, 200).round()
AGES = RANDOM.uniform(0.5, 90, 200).round(1)


@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].is_row_wise])
@pytest.mark.parametrize("by", [None, "g"])
def test_each_method_detects_both_directions(method, by):
    raw = pd.DataFrame({"g": ["a", "b"] * 100, "price": PRICES})
    params = normcli.fit(raw, method, by=by)
    normalized = params.apply(raw)
    with pytest.raises(normcli.DataError, match='normalized already: "price" lies outside'):
        params.apply(normalized)
    with pytest.raises(normcli.DataError, match=r"in real units already.*--force"):
        params.invert(raw)
    pd.testing.assert_frame_equal(params.invert(normalized), raw)


def test_ranges_that_overlap_and_the_row_threshold():
    raw = pd.DataFrame({"age": AGES})
    params = normcli.fit(raw)
    with pytest.raises(normcli.DataError, match="normalized already"):
        params.apply(params.apply(raw).head(20))
    assert len(params.apply(params.apply(raw).head(19))) == 19
    assert len(params.apply(params.apply(raw), force=True)) == 200


def test_drift_and_extrapolating_forecasts_pass():
    rates = pd.DataFrame({"x": RANDOM.uniform(0, 0.3, 100)})
    assert normcli.fit(rates).apply(rates + 0.35)["x"].min() > 2
    forecasts = pd.DataFrame({"age": np.linspace(2, 3, 30)})
    assert normcli.fit(pd.DataFrame({"age": AGES})).invert(forecasts)["age"].min() > 90


def test_the_commands_stop_and_force_overrides(cli):
    table = format_table(y=PRICES)
    cli("fit", "-o", "p.json", stdin=table)
    normalized = cli("apply", "p.json", stdin=table).out
    for command, stdin in (("apply", normalized), ("invert", table)):
        cli.assert_fails(1, "pass --force", command, "p.json", "-o", "out.csv", stdin=stdin)
        assert not (cli.directory / "out.csv").exists()
        assert (
            "200 values outside the fitted range"
            in cli(command, "p.json", "--force", stdin=stdin).err
        )
    assert "outside" not in cli("invert", "p.json", stdin=normalized).err


def test_map_does_not_leave_the_truth_column_normalized(cli):
    cli("fit", "--target", "y", "-o", "p.json", stdin=format_table(y=PRICES))
    scores = cli("apply", "p.json", stdin=format_table(y=PRICES)).get_numbers("y")
    arguments, table = ["invert", "p.json", "--map", "pred=y"], format_table(y=scores, pred=scores)
    flags = get_first_flags(
        cli.assert_fails(1, "Pass -c y to invert it too", *arguments, stdin=table).err
    )
    both = cli(*arguments, *flags, stdin=table)
    assert both.get_numbers("y") == both.get_numbers("pred") == PRICES.tolist()
    assert cli(*arguments, "-x", "y", stdin=table).get_numbers("y") == scores
    beside_raw = cli(*arguments, stdin=format_table(y=PRICES, pred=scores))
    assert beside_raw.get_numbers("y") == beside_raw.get_numbers("pred")
