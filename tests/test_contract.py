"""The contract that every method in the registry must meet. These tests run in process."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import preprocessing as sk
from sklearn.pipeline import make_pipeline

import normcli
from normcli.cli.app import run_command
from normcli.formats import batch_size
from normcli.methods.registry import METHODS

COLUMN_NAMES = ["skewed", "gaussian", "tied"]
POWER_METHODS = ["boxcox", "yeojohnson"]
LINEAR_METHODS = [name for name, method in METHODS.items() if method.is_linear]
COLUMN_METHODS = [name for name, method in METHODS.items() if not method.is_row_wise]


def normalize_by_mean(x):
    return (x - x.mean(axis=0)) / np.ptp(x, axis=0)


def make_quantile_oracle(distribution="uniform", knots=1000):
    def transform(x):
        options = {"output_distribution": distribution, "subsample": None}
        return sk.QuantileTransformer(n_quantiles=min(knots, len(x)), **options).fit_transform(x)

    return transform


def make_percentile_oracle(percentiles=(1, 99), result_range=(0, 1)):
    def transform(x):
        lower, upper = np.percentile(x, percentiles, axis=0)
        return result_range[0] + np.ptp(result_range) * (x - lower) / (upper - lower)

    return transform


def squash_robust_scale(x, percentiles=(25, 75)):
    """The formula of skrub's SquashingScaler, at its default `max_absolute_value` of 3."""
    z = sk.robust_scale(x, quantile_range=percentiles)
    return z / np.hypot(1, z / 3)


ORACLES = {
    "minmax": sk.minmax_scale,
    "zscore": sk.scale,
    "mean": normalize_by_mean,
    "robust": sk.robust_scale,
    "unit": sk.normalize,
    "maxabs": sk.maxabs_scale,
    "log1p": make_pipeline(sk.FunctionTransformer(np.log1p), sk.StandardScaler()).fit_transform,
    "boxcox": sk.PowerTransformer("box-cox").fit_transform,
    "yeojohnson": sk.PowerTransformer("yeo-johnson").fit_transform,
    "quantile": make_quantile_oracle(),
    "percentile": make_percentile_oracle(),
    "asinh": lambda x: np.arcsinh(sk.robust_scale(x)),
    "squash": squash_robust_scale,
}
VARIANTS = [
    ("minmax", {"range": (-3, 0.7)}, sk.MinMaxScaler((-3, 0.7)).fit_transform),
    ("zscore", {"ddof": 1}, lambda x: (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)),
    ("robust", {"percentiles": (5, 90)}, sk.RobustScaler(quantile_range=(5, 90)).fit_transform),
    ("unit", {"norm": 1}, sk.Normalizer("l1").fit_transform),
    ("unit", {"norm": "max"}, sk.Normalizer("max").fit_transform),
    ("unit", {"norm": 3.5}, lambda x: x / np.linalg.norm(x, 3.5, axis=1, keepdims=True)),
    ("log1p", {"standardize": False}, np.log1p),
    (
        "boxcox",
        {"standardize": False},
        lambda x: sk.power_transform(x, "box-cox", **UNSTANDARDIZED),
    ),
    ("yeojohnson", {"standardize": False}, lambda x: sk.power_transform(x, **UNSTANDARDIZED)),
    ("quantile", {"distribution": "normal"}, make_quantile_oracle("normal")),
    ("quantile", {"knots": 17}, make_quantile_oracle(knots=17)),
    ("minmax", {"bounds": (-50, 2000)}, lambda x: (x + 50) / 2050),
    (
        "percentile",
        {"percentiles": (5, 90), "range": (-3, 0.7)},
        make_percentile_oracle((5, 90), (-3, 0.7)),
    ),
    (
        "asinh",
        {"percentiles": (5, 90)},
        lambda x: np.arcsinh(sk.robust_scale(x, quantile_range=(5, 90))),
    ),
    ("squash", {"percentiles": (5, 90)}, lambda x: squash_robust_scale(x, (5, 90))),
]
UNSTANDARDIZED = {"standardize": False}
CASES = [(name, {}, ORACLES.get(name)) for name in METHODS] + VARIANTS

every_method = pytest.mark.parametrize("method", METHODS)
every_column_method = pytest.mark.parametrize("method", COLUMN_METHODS)
every_case = pytest.mark.parametrize(
    ("method", "options", "oracle"),
    CASES,
    ids=["-".join(map(str, [name, *options.values()])) for name, options, _ in CASES],
)


def make_frame(method, row_count=1500, seed=0):
    """Return two-decimal numbers, of both signs if the domain of `method` allows."""
    random = np.random.default_rng(seed)
    columns = [
        random.lognormal(2, 0.8, row_count) + 0.01,
        random.normal(3 if METHODS[method].exclusive_lower_bound == -np.inf else 40, 6, row_count),
        random.integers(2, 12, row_count) / 4,
    ]
    return pd.DataFrame(dict(zip(COLUMN_NAMES, np.round(columns, 2) + 0.0, strict=True)))


def add_groups(frame):
    keys = np.random.default_rng(1).choice(["north", "south", "east"], len(frame))
    return frame.assign(g=keys, skewed=(frame["skewed"] * np.where(keys == "east", 50, 1)).round(2))


def fit_invertible(frame, method, **options):
    """Fit `method`, with the norm column that a row-wise method needs for `invert`."""
    norm_column = "norm" if METHODS[method].is_row_wise else None
    return normcli.fit(frame, method, norm_column=norm_column, **options)


def assert_close(actual, expected, method):
    tolerance = 1e-6 if method in POWER_METHODS else 1e-12
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", 1024)


@every_case
def test_agrees_with_scikit_learn(method, options, oracle):
    frame = make_frame(method)
    result = normcli.fit(frame, method, **options).apply(frame)
    assert_close(result, oracle(frame.to_numpy()), method)


# Some of these row counts put knots between values.
@pytest.mark.parametrize("row_count", [1000, 1001, 1110, 1998, 9990])
def test_quantile_agrees_with_scikit_learns_defaults_on_new_data(row_count):
    train, test = make_frame("quantile", row_count), make_frame("quantile", seed=5)
    expected = sk.QuantileTransformer(subsample=None).fit(train).transform(test)
    assert_close(fit_invertible(train, "quantile").apply(test), expected, "quantile")


@pytest.mark.parametrize(
    ("method", "scaler"),
    [
        ("minmax", sk.MinMaxScaler()),
        ("zscore", sk.StandardScaler()),
        ("robust", sk.RobustScaler()),
        ("maxabs", sk.MaxAbsScaler()),
        ("boxcox", sk.PowerTransformer("box-cox")),
        ("yeojohnson", sk.PowerTransformer()),
        ("quantile", sk.QuantileTransformer(n_quantiles=300, subsample=None)),
    ],
)
def test_new_data_and_predictions_agree_with_scikit_learn(method, scaler):
    train, test = make_frame(method, 300), make_frame(method, seed=5)
    params, scaler = fit_invertible(train, method), scaler.fit(train.to_numpy())
    assert_close(params.apply(test), scaler.transform(test.to_numpy()), method)
    predictions = pd.DataFrame(
        np.random.default_rng(2).uniform(-0.2, 1.2, (200, 3)), columns=COLUMN_NAMES
    )
    assert_close(params.invert(predictions), scaler.inverse_transform(predictions.values), method)


@every_case
def test_two_decimal_data_round_trips_exactly(method, options, oracle):
    frame = make_frame(method)
    params = fit_invertible(frame, method, **options)
    assert_frame_equal(params.invert(params.apply(frame)), frame, check_exact=True)


@every_method
@pytest.mark.parametrize("number_format", ["{:.2f}", "{!r}", "{:g}"])
def test_csv_round_trips_byte_for_byte(method, number_format, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make_frame(method, 300).to_numpy().tolist()
    lines = [",".join(['"007"', *map(number_format.format, row)]) for row in rows]
    content = "\r\n".join(["code,a,b,c", *lines, '"008",NA,,2.25']).encode()
    (tmp_path / "t.csv").write_bytes(content)
    fit_invertible("t.csv", method).save("p.json")
    assert run_command(["apply", "p.json", "t.csv", "-o", "n.csv"]) == 0
    assert run_command(["invert", "p.json", "n.csv", "-o", "back.csv"]) == 0
    assert (tmp_path / "back.csv").read_bytes() == content


@pytest.mark.parametrize("method", [*LINEAR_METHODS, "unit"])
@pytest.mark.parametrize("decimals", [0, 7, 14])
def test_fourteen_digits_round_trip_exactly(method, decimals):
    digits = np.random.default_rng(3).integers(-(10**14) + 1, 10**14, (3000, 2))
    frame = pd.DataFrame(digits / 10.0**decimals, columns=["a", "b"])
    params = fit_invertible(frame, method)
    assert_array_equal(params.invert(params.apply(frame)), frame)


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_full_precision_round_trip_error_is_under_1e_15_of_the_largest_value(method):
    frame = pd.DataFrame({"x": np.random.default_rng(4).normal(30, 100, 5000)})
    params = fit_invertible(frame, method)
    error = params.invert(params.apply(frame)) - frame
    assert error["x"].abs().max() < 1e-15 * frame["x"].abs().max()


@every_column_method
def test_predictions_are_not_rounded(method):
    params = fit_invertible(make_frame(method).drop_duplicates("gaussian"), method)
    predictions = pd.DataFrame({"gaussian": np.random.default_rng(5).uniform(0.1, 0.9, 200)})
    assert_allclose(
        params.apply(params.invert(predictions), columns="gaussian"), predictions, 1e-12
    )


@every_column_method
def test_transform_is_strictly_monotonic(method):
    frame = make_frame(method).sort_values("gaussian")
    steps = np.diff(fit_invertible(frame, method).apply(frame)["gaussian"])
    assert_array_equal(np.sign(steps), np.sign(np.diff(frame["gaussian"])))


@every_method
def test_order_of_rows_and_columns_does_not_matter(method):
    frame = make_frame(method)
    shuffled = frame.sample(frac=1, random_state=0)[COLUMN_NAMES[::-1]]
    result = fit_invertible(shuffled, method).apply(frame)
    assert_allclose(result, fit_invertible(frame, method).apply(frame), rtol=1e-9, atol=1e-9)


@every_method
def test_a_row_result_is_independent_of_other_rows(method):
    frame = make_frame(method)
    params = fit_invertible(frame, method)
    full_result = params.apply(frame)
    for rows in ([7], [900, 3, 3, 41], []):
        subset_result = params.apply(frame.iloc[rows][COLUMN_NAMES[::-1]])
        assert_frame_equal(
            subset_result[full_result.columns], full_result.iloc[rows], check_exact=True
        )


@every_method
def test_any_subset_of_columns_inverts(method):
    frame = make_frame(method)
    params = fit_invertible(frame, method)
    subset = params.apply(frame).drop(columns=["skewed", "tied"])
    assert_frame_equal(params.invert(subset), frame[["gaussian"]], check_exact=True)


@every_method
def test_missing_cells_are_skipped_and_stay_missing(method):
    frame = make_frame(method)
    frame = frame.mask(np.random.default_rng(6).random(frame.shape) < 0.2)
    params = fit_invertible(frame, method)
    result = params.apply(frame)
    for name in COLUMN_NAMES:
        present = frame[name].notna()
        if METHODS[method].is_row_wise:
            expected = ORACLES[method](frame.fillna(0))[present, COLUMN_NAMES.index(name)]
        else:
            expected = ORACLES[method](frame.loc[present, [name]].to_numpy())[:, 0]
        assert_close(result.loc[present, name], expected, method)
        assert_array_equal(result[name].notna(), present)
        assert params.columns[name].missing == (~present).sum()
    assert_frame_equal(params.invert(result), frame, check_exact=True)


@every_case
@pytest.mark.parametrize("row_count", [1, 4])
def test_one_row_or_a_constant_stays_invertible(method, options, oracle, row_count):
    frame = pd.DataFrame({"a": [0.7] * row_count, "b": [1234.56] * row_count})
    params = fit_invertible(frame, method, **options)
    result = params.apply(frame)
    assert np.isfinite(result).all(axis=None)
    assert_frame_equal(params.invert(result), frame, check_exact=True)
    if not METHODS[method].saturates:
        assert_frame_equal(params.invert(params.apply(frame * 2)), frame * 2, check_exact=True)


@every_column_method
def test_groups_agree_with_pandas_groupby(method, small_batches):
    frame = add_groups(make_frame(method))
    params = fit_invertible(frame, method, by="g")
    result = params.apply(frame)
    for _, group in frame.groupby("g"):
        assert_close(
            result.loc[group.index, COLUMN_NAMES],
            ORACLES[method](group[COLUMN_NAMES].values),
            method,
        )
    assert_frame_equal(params.invert(result), frame, check_exact=True)


@every_column_method
def test_an_unseen_or_empty_group_takes_the_overall_fit(method):
    frame = add_groups(make_frame(method))
    frame.loc[frame["g"] == "north", "gaussian"] = np.nan
    params, new = fit_invertible(frame, method, by="g"), make_frame(method, 20, seed=7)
    expected = fit_invertible(frame, method).apply(new)
    with pytest.raises(normcli.DataError, match='"west" was not seen'):
        params.apply(new.assign(g="west"))
    assert_close(
        params.apply(new.assign(g="west"), unseen="global")[COLUMN_NAMES], expected, method
    )
    assert_close(params.apply(new.assign(g="north"))["gaussian"], expected["gaussian"], method)


@every_column_method
def test_tiny_and_constant_groups_stay_invertible(method):
    frame = make_frame(method, 400).assign(g=np.random.default_rng(8).integers(0, 150, 400))
    params = fit_invertible(frame, method, by="g")
    assert_frame_equal(params.invert(params.apply(frame)), frame, check_exact=True)


@every_column_method
def test_shared_is_the_fit_of_all_values_together(method):
    frame = make_frame(method)
    params = fit_invertible(frame, method, shared=True)
    result = params.apply(frame)
    expected = ORACLES[method](frame.to_numpy().reshape(-1, 1)).reshape(frame.shape)
    assert_close(result, expected, method)
    assert_frame_equal(params.invert(result), frame, check_exact=True)


@every_column_method
def test_shared_within_each_group(method):
    frame = add_groups(make_frame(method))
    result = fit_invertible(frame, method, shared=True, by="g").apply(frame)
    for _, group in frame.groupby("g"):
        expected = ORACLES[method](group[COLUMN_NAMES].to_numpy().reshape(-1, 1))
        assert_close(
            result.loc[group.index, COLUMN_NAMES].to_numpy().reshape(-1, 1), expected, method
        )


@every_column_method
def test_clip_clamps_to_the_fitted_range_both_ways(method):
    frame = make_frame(method)[["skewed"]]
    params, bounds = fit_invertible(frame, method), frame.agg(["min", "max"])
    if method == "percentile":
        bounds = frame.quantile([0.01, 0.99])
    out_of_range = bounds * np.array([[0.5], [1e6]])
    assert_frame_equal(
        params.apply(out_of_range, clip=True), params.apply(bounds), check_exact=True
    )
    assert_array_equal(params.invert(pd.DataFrame({"skewed": [-1e5, 1e5]}), clip=True), bounds)


@every_method
def test_infinity_is_an_error_naming_the_cell(method):
    frame = make_frame(method, 10)
    params, invalid = fit_invertible(frame, method), frame.copy()
    normalized = params.apply(frame)
    invalid.loc[4, "gaussian"] = normalized.loc[4, "gaussian"] = np.inf
    for operation in (
        lambda: fit_invertible(invalid, method),
        lambda: params.apply(invalid),
        lambda: params.apply(invalid, clip=True),
        lambda: params.invert(normalized),
        lambda: params.invert(normalized, clip=True),
    ):
        with pytest.raises(normcli.DataError, match='row 5, column "gaussian": "inf" is infinite'):
            operation()


@pytest.mark.parametrize(("method", "lower_bound"), [("log1p", -1.0), ("boxcox", 0.0)])
def test_a_value_outside_the_domain_is_an_error_naming_the_cell(method, lower_bound):
    valid, invalid = pd.DataFrame({"x": [2.0, 3, 9]}), pd.DataFrame({"x": [2.0, lower_bound, 9]})
    message = f'row 2, column "x": "{lower_bound}" is outside the domain of {method}'
    with pytest.raises(normcli.DataError, match=message):
        fit_invertible(invalid, method)
    with pytest.raises(normcli.DataError, match=message):
        fit_invertible(valid, method).apply(invalid)


ILL_CONDITIONED = {
    "years": [1990, 2005, 2008, 2010, 2011],
    "one high": [1000, 1001, 1002, 1003, 1020],
    "timestamps": [1.7e9, 1.7e9 + 1, 1.7e9 + 5, 1.7e9 + 600],
    "tiny": [1e-9, 2e-9, 2.1e-9, 2.2e-9],
    "spike above": [5] * 200 + [5.01, 900],
    "spike below": [900] * 200 + [899.99, 5],
    "wide": [1e-12, 1, 5, 1e15],
}


@pytest.mark.parametrize("method", POWER_METHODS)
@pytest.mark.parametrize("standardize", [True, False])
def test_power_transforms_round_trip_ill_conditioned_data(method, standardize):
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype=float) for name, values in ILL_CONDITIONED.items()}
    )
    if method == "yeojohnson":
        frame = frame.join(-frame.add_prefix("minus ")).join((frame - 6).add_prefix("around "))
    params = fit_invertible(frame, method, standardize=standardize)
    assert_allclose(params.invert(params.apply(frame)), frame, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
def test_yeojohnson_round_trips_small_values_between_large_ones(standardize):
    profits = np.append(np.random.default_rng(9).normal(2e9, 3e9, 200), [0, 0.01, -3.5]).round(2)
    frame = pd.DataFrame({"x": profits})
    params = fit_invertible(frame, "yeojohnson", standardize=standardize)
    assert_frame_equal(params.invert(params.apply(frame)), frame, check_exact=True)


def test_min_and_max_round_trip_through_the_normal_distribution():
    frame = pd.DataFrame({"x": [-20497176.21, 5.5, 23805190.42]})
    params = fit_invertible(frame, "quantile", distribution="normal")
    assert_frame_equal(params.invert(params.apply(frame)), frame, check_exact=True)


def test_a_value_that_a_power_transform_cannot_invert_is_an_error():
    params = fit_invertible(pd.DataFrame({"x": ILL_CONDITIONED["one high"]}), "yeojohnson")
    with pytest.raises(normcli.DataError, match='"5000" is too far out for the fitted yeojohnson'):
        params.apply(pd.DataFrame({"x": [5000]}))


@every_method
def test_output_is_identical_at_any_thread_count(method, small_batches, tmp_path):
    source, saved = tmp_path / "t.csv", tmp_path / "p.json"
    add_groups(make_frame(method)).to_csv(source, index=False)
    by = [] if METHODS[method].is_row_wise else ["--by", "g"]
    outputs = set()
    for thread_count in ("1", "2", "5"):
        output = tmp_path / f"{thread_count}.csv"
        arguments = [source, "-m", method, *by, "-j", thread_count, "--save", saved, "-o", output]
        assert run_command(["fit-apply", *map(str, arguments)]) == 0
        outputs.add((saved.read_bytes(), output.read_bytes()))
    assert len(outputs) == 1


@every_case
def test_saving_and_loading_changes_nothing(method, options, oracle, tmp_path):
    frame = add_groups(make_frame(method, 200))
    params = fit_invertible(
        frame, method, by=None if METHODS[method].is_row_wise else "g", **options
    )
    params.save(tmp_path / "p.json")
    loaded = normcli.load(tmp_path / "p.json")
    assert json.loads(loaded.to_json()) == json.loads(params.to_json())
    assert_frame_equal(loaded.apply(frame), params.apply(frame), check_exact=True)


def test_each_column_can_have_a_different_method():
    values = make_frame("boxcox")["skewed"]
    frame = pd.DataFrame(dict.fromkeys(COLUMN_METHODS, values))
    result = normcli.fit(frame, {name: name for name in COLUMN_METHODS}).apply(frame)
    for method in COLUMN_METHODS:
        assert_close(result[[method]], ORACLES[method](frame[[method]].to_numpy()), method)
