"""Rounding noise, zero interquartile ranges and extreme lambdas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import preprocessing as sk

import normcli
from normcli.drift.significance import SummaryStatistics
from normcli.drift.thresholds import ColumnSample, Comparison, DriftThresholds, find_violations
from normcli.methods.registry import METHODS

COLUMN_METHODS = [name for name, method in METHODS.items() if not method.is_row_wise]
DTYPES = ["float16", "float32", "float64"]


def make_noise(dtype, ulp_count=4, value=0.3):
    """Return `value` and the next `ulp_count` numbers of `dtype`, as float64."""
    start = np.dtype(dtype).type(value)
    return float(start) + float(np.spacing(start)) * np.arange(ulp_count + 1)


def fit_values(values, method, dtype="float64", **options):
    return normcli.fit(pa.table({"x": np.array(values, dtype)}), method, columns="x", **options)


def apply_values(params, values, **keys):
    return params.apply(pd.DataFrame({"x": np.array(values, float), **keys}))["x"].to_numpy()


def get_parameter(params, name):
    return params.columns["x"].arrays[name]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", COLUMN_METHODS)
@pytest.mark.parametrize("layout", ["column", "group", "shared"])
def test_noise_is_fitted_like_a_constant(method, dtype, layout):
    noise = make_noise(dtype)

    def fit_and_apply(values):
        new = pd.DataFrame({"x": [*noise, 0.25, 0.5], "y": 0.3, "g": "a"})
        if layout == "group":
            table = {"x": np.array([*values, 2, 4, 7], dtype), "g": list("aaaaabbb")}
        else:
            table = {"x": values.astype(dtype), "y": values[::-1].astype(dtype)}
        by = "g" if layout == "group" else None
        return normcli.fit(pa.table(table), method, by=by, shared=layout == "shared").apply(new)[
            "x"
        ]

    expected = fit_and_apply(np.full(5, noise[-1]))
    assert_allclose(fit_and_apply(noise), expected, atol=20 * np.finfo(dtype).eps + 1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
def test_five_ulps_are_spread(dtype):
    values = make_noise(dtype, 5)
    assert_allclose(apply_values(fit_values(values, "minmax", dtype), values), np.arange(6) / 5)


@pytest.mark.parametrize(
    ("dtype", "start"), [("float64", 2**53 - 4), ("int64", 2**53 - 4), ("float32", 2**24 - 4)]
)
@pytest.mark.parametrize("method", ["zscore", "minmax", "robust", "quantile", "yeojohnson"])
def test_exact_integers_are_spread(method, dtype, start):
    values = [start + step for step in range(4)]
    result = apply_values(fit_values(values, method, dtype), values)
    assert np.diff(result).min() > 0.3 and np.ptp(result) < 4


def test_interpolated_quartiles_of_exact_integers_are_spread():
    values = np.array([1000, 1001, 1002, 1003, 1040, 990])
    assert get_parameter(fit_values(values, "robust", "float16"), "scale") == stats.iqr(values)


def test_floats_beyond_the_exact_integers_can_be_noise():
    assert get_parameter(fit_values(make_noise("float64", value=1e22), "zscore"), "scale") == 1


@pytest.mark.parametrize(
    ("values", "dtype", "expected_scale"),
    [
        ([0] * 8 + [300_000], "float64", 150_000),
        ([-40] + [7] * 8 + [10], "int64", 25),
        ([0, 2**-54, -(2**-54)] * 4 + [4.5, 12], "float64", 6),
        ([*make_noise("float32", value=1000.5)] * 3 + [0.5, 2000.5], "float32", 1000),
        ([-1e308] + [0] * 8 + [1e308], "float64", 1e308),
        ([1e-20, 2e-20, 3e-20, 4e-20, 9e-20], "float64", 2e-20),
        ([1, 2, 3, 4, 3e20], "float64", 2),
    ],
)
def test_robust_scale(values, dtype, expected_scale):
    assert_allclose(get_parameter(fit_values(values, "robust", dtype), "scale"), expected_scale)


def test_a_rounding_error_in_the_rank_is_not_an_interquartile_range():
    values = [0] * 56 + [300_000] * 45  # the 55th percentile has the rank 55.00000000000001
    assert get_parameter(fit_values(values, "robust", percentiles=(5, 55)), "scale") == 150_000


def test_only_constant_groups_take_the_overall_scale_and_are_counted(cli):
    groups = {"a": [10, 50, 90, 130, 200], "b": [0, 0, 0, 0, 6], "c": [3.3, 3.3000000000000003]}
    rows = "".join(f"{key},{value}\n" for key, values in groups.items() for value in values)
    result = cli("fit", "--by", "g", "-m", "robust", stdin="g,x\n" + rows)
    overall_scale = stats.iqr(np.concatenate(list(groups.values())))
    assert_allclose(result.json["columns"]["x"]["groups"]["scale"], [80, 3, overall_scale])
    assert "takes the overall scale: 1 group of" in result.err


def test_check_passes_noise_and_reports_a_real_change(cli):
    table = "x\n" + "0.3\n0.30000000000000004\n" * 20
    assert "Constant" in cli("fit", "-o", "p.json", stdin=table).err
    noise = "x\n" + "0.3000000000000001\n" * 40
    report = cli("check", "p.json", "--json", "--max-outside", 0, stdin=noise).json
    assert report["findings"] == report["allowed"] == []
    report = cli("check", "p.json", "--json", stdin="x\n" + "0.31\n" * 40, status=3).json
    seen = {finding["kind"]: finding["seen"] for finding in report["findings"]}
    assert seen.keys() == {"outside", "shift"} and seen["shift"] == "mean 0.31"


@pytest.mark.parametrize(
    ("fitted", "new", "dtype", "expected"),
    [
        (make_noise("float32", 1), make_noise("float32")[3:], "float32", set()),
        (make_noise("float32", 1), make_noise("float32")[3:], "float64", {"outside", "shift"}),
        (make_noise("float16", 5), make_noise("float16")[1:], "float16", set()),
        ([2.0**53 - 2], [2.0**53 - 1], "int64", {"outside", "shift"}),
    ],
)
def test_drift_uses_the_noise_of_the_column_type(fitted, new, dtype, expected):
    def summarize_sample(values):
        x = np.repeat(values, 32)
        return ColumnSample(
            SummaryStatistics(len(x), x.min(), x.max(), x.mean(), x.std()), 0, len(x)
        )

    outside_count = 32 * np.count_nonzero(np.array(new) > max(fitted))
    comparison = Comparison(
        summarize_sample(fitted), summarize_sample(new), outside_count, dtype=dtype
    )
    assert {
        violation.metric for violation in find_violations(comparison, DriftThresholds(), 1)
    } == expected


# The fitted values, and ordinary new values in ascending order.
DISTRIBUTIONS = {
    "ceiling": ([100] * 62 + [99, 98, 97, 95], [70, 90, 100, 101, 110]),
    "ratings": ([5] * 900 + [4] * 60 + [3] * 20, [1, 2, 5, 6]),
    "zero-heavy": ([0] * 95 + [1, 1, 1, 2, 3], [0, 3, 5, 6, 25]),
    "zero-heavy with a tail": ([0] * 950 + list(range(1, 30)), [0, 30, 60, 200]),
    "years": ([1990, 2005, 2008, 2010, 2011], [1950, 1980, 2030, 2050]),
    "one high": ([1000, 1001, 1002, 1003, 1020], [950, 1050, 1150]),
    "timestamps": ([1.7e9, 1.7e9 + 1, 1.7e9 + 5, 1.7e9 + 600], [1.7e9 - 900, 1.7e9 + 5000]),
    "three values": ([10, 10.1, 12], [7, 9, 15, 20]),
    "both signs": ([0] * 95 + [-0.1, 1, 2, 3], [-1, 0, 6]),
    "negative ceiling": ([-100] * 62 + [-99, -98, -97, -95], [-110, -101, -90]),
    "negative zero-heavy": ([0] * 95 + [-1, -1, -2, -3], [-20, -5, 0]),
}
POWER_CASES = [
    (distribution, method)
    for distribution, (fitted, _) in DISTRIBUTIONS.items()
    for method in ("yeojohnson", "boxcox")
    if min(fitted) > METHODS[method].exclusive_lower_bound
]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("distribution", "method"), POWER_CASES)
def test_values_near_the_range_are_ordered_moderate_and_invertible(
    distribution, method, standardize
):
    fitted, new = DISTRIBUTIONS[distribution]
    params = fit_values(fitted, method, standardize=standardize)
    result = apply_values(params, new)
    assert (np.diff(result) > 0).all()
    assert np.abs(result).max() < (1000 if standardize else max(1000, 5 * max(new)))
    assert_allclose(params.invert(pd.DataFrame({"x": result}))["x"], new, rtol=1e-9, atol=1e-9)


def test_lambda_bound_of_a_group_matches_an_ungrouped_fit():
    groups = {
        distribution: fitted
        for distribution, (fitted, _) in DISTRIBUTIONS.items()
        if distribution != "timestamps"
    }
    frame = pd.concat(pd.DataFrame({"g": key, "x": values}) for key, values in groups.items())
    params = normcli.fit(frame, "yeojohnson", by="g")
    for distribution, fitted in groups.items():
        new = DISTRIBUTIONS[distribution][1]
        expected = apply_values(fit_values(fitted, "yeojohnson"), new)
        assert_allclose(apply_values(params, new, g=distribution), expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["yeojohnson", "boxcox"])
def test_tiny_groups_accept_values_one_width_outside(method):
    values = np.random.default_rng(0).normal(200, 10, (300, 3)).round(1)
    keys = np.arange(300).repeat(3)
    params = normcli.fit(pd.DataFrame({"g": keys, "x": values.ravel()}), method, by="g")
    new = values.mean(axis=1, keepdims=True) + np.ptp(values, axis=1, keepdims=True) * [
        -1.5,
        0,
        1.5,
    ]
    result = apply_values(params, new.ravel(), g=keys).reshape(-1, 3)
    assert_array_equal(np.diff(result) > 0, True)
    assert np.abs(result).max() < 1000


@pytest.mark.parametrize("standardize", [True, False])
def test_an_ordinary_lambda_is_the_maximum_likelihood_estimate(standardize):
    random = np.random.default_rng(1)
    columns = [
        random.lognormal(12, 1, 500),
        random.uniform(1e5, 1e6, 500),
        100 * random.beta(8, 2, 500),
        random.poisson(0.5, 500),
        -random.exponential(30, 500),
        np.append(random.lognormal(8, 2, 498), [-5, -1]),
    ]
    frame = pd.DataFrame(dict(zip("abcdef", columns, strict=True)))
    params = normcli.fit(frame, "yeojohnson", standardize=standardize)
    lambdas = [column.arrays["lambda"][0] for column in params.columns.values()]
    assert_allclose(lambdas, sk.PowerTransformer().fit(frame).lambdas_, atol=1e-5)
