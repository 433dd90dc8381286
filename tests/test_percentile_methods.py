"""The behavior of `percentile`, `asinh` and `squash` beyond the contract of every method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normcli
from normcli.cli.app import run_command

HEAVY_TAILED = np.random.default_rng(0).standard_cauchy(500)
SPARSE = [0.0] * 300 + [4.0, 10.0]


def make_frame(values, **other_columns):
    return pd.DataFrame({"x": np.array(values, float), **other_columns})


@pytest.mark.parametrize("result_range", [(0, 1), (-1, 1), (0.2, 0.9), (-3, 0.7)])
def test_clipped_percentile_results_span_exactly_the_range_in_each_group(result_range):
    frame = make_frame(HEAVY_TAILED, g=list("abcdefghij") * 50)
    params = normcli.fit(frame, "percentile", by="g", range=result_range, clip=True)
    extremes = params.apply(frame).groupby("g")["x"].agg(["min", "max"])
    assert_array_equal(extremes, [result_range] * 10)


def test_percentile_extrapolates_unless_clipped():
    frame = make_frame(HEAVY_TAILED)
    params = normcli.fit(frame, "percentile", clip=True)
    assert (~params.apply(frame, clip=False)["x"].between(0, 1)).sum() == 10
    clamped = HEAVY_TAILED.clip(*np.percentile(HEAVY_TAILED, [1, 99]))
    assert_allclose(params.invert(params.apply(frame))["x"], clamped, atol=1e-13)


@pytest.mark.parametrize(
    "values", [SPARSE, [0.3] * 150 + [0.1 + 0.2] * 150 + [-4, 10]], ids=["equal", "noise"]
)
def test_coinciding_percentiles_fall_back_to_min_and_max(values):
    frame = make_frame(values)
    result = normcli.fit(frame, "percentile", clip=True).apply(frame)
    assert_allclose(result["x"], (np.array(values) - min(values)) / np.ptp(values))


def test_percentile_inverts_a_spread():
    params = normcli.fit(make_frame(np.arange(101) + 0.5), "percentile", range=(-1, 1))
    assert_allclose(params.invert(make_frame([0.5]), spread=True)["x"], [24.5])


@pytest.mark.parametrize("method", ["asinh", "squash"])
def test_center_and_scale_are_those_of_robust(method):
    values = [*HEAVY_TAILED, *SPARSE, 7, 7]
    frame = make_frame(values, g=np.repeat(["tailed", "sparse", "constant"], [500, 302, 2]))
    actual, expected = (
        normcli.fit(frame, name, by="g").columns["x"] for name in (method, "robust")
    )
    for name in ("center", "scale"):
        assert_array_equal(actual.arrays[name], expected.arrays[name])


@pytest.mark.parametrize("method", ["asinh", "squash"])
def test_tail_compression_rejects_spread(method):
    params = normcli.fit(make_frame(HEAVY_TAILED), method)
    with pytest.raises(
        normcli.UsageError, match=f'needs a linear method, but "x" was fitted with {method}'
    ):
        params.invert(make_frame([0.5]), spread=True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, -1, 2], [0.49319696, -1.34164079, 0]),
        ([0, 1, 1, 1, 2], [-0.9486833, 0, 0, 0, 0.9486833]),
    ],
)
def test_squash_matches_the_examples_in_the_skrub_documentation(values, expected):
    frame = make_frame(values)
    assert_allclose(normcli.fit(frame, "squash").apply(frame)["x"], expected, atol=1e-8)


def test_squash_is_bounded_even_if_z_overflows():
    params = normcli.fit(make_frame(HEAVY_TAILED * 1e-6), "squash")
    magnitudes = np.geomspace(1, 1.7e308, 5000)
    for sign in (1, -1):
        result = sign * params.apply(make_frame(sign * magnitudes), force=True)["x"]
        assert result.between(2.99, 3).all() and result.iloc[-1] == 3


@pytest.mark.parametrize(
    ("method", "value"),
    [("squash", 3.0), ("squash", -3.0), ("squash", 3.5), ("squash", -1e200), ("asinh", 800.0)],
)
def test_a_value_without_an_inverse_is_an_error_unless_clipped(method, value):
    params = normcli.fit(make_frame(HEAVY_TAILED), method)
    with pytest.raises(normcli.DataError, match=f"has no inverse under the fitted {method}"):
        params.invert(make_frame([value]))
    expected = HEAVY_TAILED.max() if value > 0 else HEAVY_TAILED.min()
    assert params.invert(make_frame([value]), clip=True)["x"].tolist() == [expected]


@pytest.mark.parametrize("method", ["percentile", "asinh", "squash"])
def test_percentiles_beyond_100_are_rejected(method):
    with pytest.raises(normcli.UsageError, match="percentiles must lie from 0 to 100"):
        normcli.fit(make_frame(HEAVY_TAILED), method, percentiles=(5, 101))


def test_the_help_names_the_default_of_each_method(capfd):
    assert run_command(["fit", "--help"]) == 0
    text = " ".join(capfd.readouterr().out.split())
    assert "Default: 25 75 for robust, asinh, squash; 1 99 for percentile." in text
    assert "minmax, percentile: the range of the result. Default: 0 1." in text
