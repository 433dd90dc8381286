"""The scikit-learn transformer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from normcli.sklearn import TableScaler

X = np.random.default_rng(0).lognormal(size=(60, 3))
Y = X @ [1.0, 2.0, 3.0] + 100


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_the_estimator_checks():
    check_estimator(TableScaler())


@pytest.mark.parametrize(
    ("scaler", "reference"),
    [
        (TableScaler(), preprocessing.StandardScaler()),
        (TableScaler("minmax", range=(-1, 1)), preprocessing.MinMaxScaler((-1, 1))),
        (TableScaler("robust"), preprocessing.RobustScaler()),
    ],
)
def test_every_column_of_an_array_is_scaled(scaler, reference):
    flagged = np.column_stack([X, X[:, 0] > 1])
    result = scaler.fit_transform(flagged)
    np.testing.assert_allclose(result, reference.fit_transform(flagged), atol=1e-12)
    np.testing.assert_allclose(scaler.inverse_transform(result), flagged, atol=1e-12)


def test_a_pipeline_with_a_scaled_target_can_be_tuned_and_pickled():
    pipeline = make_pipeline(TableScaler(), LinearRegression())
    model = TransformedTargetRegressor(pipeline, transformer=TableScaler("minmax"))
    frame = pd.DataFrame(X, columns=list("abc"))
    search = GridSearchCV(model, {"regressor__tablescaler__method": ["log1p", "robust"]}, cv=2)
    search.fit(frame, pd.Series(Y, name="price"))
    assert search.best_params_ == {"regressor__tablescaler__method": "robust"}
    np.testing.assert_allclose(pickle.loads(pickle.dumps(search)).predict(frame), Y)


def test_a_frame_keeps_its_other_columns():
    frame = pd.DataFrame({"g": list("AABB"), "y": [1.0, 3, 100, 300]}, index=[9, 8, 7, 6])
    scaler = TableScaler(by="g").fit(frame)
    pd.testing.assert_frame_equal(scaler.transform(frame), frame.assign(y=[-1.0, 1, -1, 1]))
    assert list(scaler.get_feature_names_out()) == ["g", "y"]
    with pytest.raises(ValueError, match="feature names should match"):
        scaler.transform(frame[["y", "g"]])


def test_pandas_output_and_clipping():
    scaler = TableScaler("minmax", clip=True).set_output(transform="pandas").fit([[0], [10]])
    assert scaler.transform([[20]]).to_dict("list") == {"x0": [1]}
    assert scaler.inverse_transform([[2]]).tolist() == [[20]]


def test_sample_weight_matches_standard_scaler():
    weights = np.random.default_rng(1).choice([0, 0.01, 1, 30], len(X))
    values = np.where(X > 4, np.nan, X)
    reference = preprocessing.StandardScaler().fit(values, sample_weight=weights)
    for table in (values, pd.DataFrame(values, columns=list("abc"))):
        scaler = TableScaler().fit(table, sample_weight=weights)
        np.testing.assert_allclose(scaler.transform(table), reference.transform(values), atol=1e-13)
        assert len(scaler.params_.input_names) == 3
    with pytest.raises(ValueError, match="cannot be a weight, because it is negative"):
        TableScaler().fit(X, sample_weight=-weights)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("is_frame", [False, True])
def test_indicators_are_appended_named_and_inverted(is_frame, output):
    values = np.array([[1, 10], [np.nan, 20], [3, 60]])
    table = pd.DataFrame(values, columns=["x0", "x1"]) if is_frame else values
    scaler = TableScaler(fill="mean", missing_indicator=True).set_output(transform=output)
    result = scaler.fit_transform(table)
    assert list(scaler.get_feature_names_out()) == ["x0", "x1", "x0_missing"]
    assert np.asarray(result)[:, [0, 2]].tolist() == [[-1, 0], [0, 1], [1, 0]]
    result = result if is_frame else np.asarray(result)
    np.testing.assert_array_equal(scaler.inverse_transform(result), values)


def test_a_config_is_not_overridden_by_defaults(tmp_path):
    (tmp_path / "c.toml").write_text('method = "minmax"\nclip = true\n')
    assert TableScaler(config=tmp_path / "c.toml").fit([[0], [10]]).transform([[20]]) == [[1]]


def test_clip_spares_a_target():
    scaler = TableScaler("minmax", target="x1", clip=True).fit([[0, 0], [10, 10]])
    assert scaler.transform([[20, 20]]).tolist() == [[1, 2]]


def test_must_be_fitted_first():
    with pytest.raises(NotFittedError, match="not fitted yet"):
        TableScaler().transform(X)
