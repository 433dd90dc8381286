"""Pickles of `Params` and `TableScaler`: stored ones load, and new ones hold the JSON document.

Release 1 wrote fixtures/pickles, so those files are never regenerated. params-1.pickle holds each
file of fixtures/params by its name. scaler-1.pickle was fitted on train.csv, and scaler-1.csv is
its output for input.csv.
"""

import pickle
import pickletools
from pathlib import Path

import pandas as pd
import pytest

import normcli

FIXTURES = Path(__file__).parent / "fixtures"
INPUT = FIXTURES / "params" / "input.csv"


def load_pickle(name):
    return pickle.loads((FIXTURES / "pickles" / name).read_bytes())


def test_released_params_pickles_equal_their_params_files():
    params_by_name = load_pickle("params-1.pickle")
    assert {"zscore", "quantile", "unit", "grouped", "shared"} <= set(params_by_name)
    for name, params in params_by_name.items():
        assert params.to_json() == normcli.load(FIXTURES / "params" / f"{name}.json").to_json()
        expected = pd.read_csv(FIXTURES / "params" / f"{name}.csv")
        pd.testing.assert_frame_equal(params.apply(pd.read_csv(INPUT)), expected, atol=1e-13)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_released_scaler_pickle_transforms_and_refits():
    scaler = load_pickle("scaler-1.pickle")
    expected = pd.read_csv(FIXTURES / "pickles" / "scaler-1.csv")
    pd.testing.assert_frame_equal(scaler.transform(pd.read_csv(INPUT)), expected, atol=1e-13)
    scaler.fit(pd.read_csv(FIXTURES / "params" / "train.csv"))
    pd.testing.assert_frame_equal(scaler.transform(pd.read_csv(INPUT)), expected, atol=1e-6)


def test_a_new_pickle_holds_the_json_document_and_names_one_class():
    params = normcli.load(FIXTURES / "params" / "grouped.json")
    content = pickle.dumps(params)
    arguments = [argument for _, argument, _ in pickletools.genops(content)]
    assert [text for text in arguments if isinstance(text, str | bytes)] == [
        "normcli.api",
        "Params",
        params.to_json(),
    ]
    assert pickle.loads(content).to_json() == params.to_json()
