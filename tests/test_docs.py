"""The manual's commands run, its links resolve, and its reference matches the help."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def read_recipes():
    """Return the shell script of each section of docs/recipes.md that has one, by heading."""
    pattern = r"^## ([^\n]+)\n(?:(?!^## ).)*?^```sh\n(.*?)^```"
    return dict(re.findall(pattern, (ROOT / "docs/recipes.md").read_text(), re.M | re.S))


def read_columns(path):
    """Return a table's columns as arrays, with NaN for a missing number."""
    read_table = pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.parquet.read_table
    columns = read_table(path).to_pydict()
    return {
        name: np.array(values, float if None in values else None)
        for name, values in columns.items()
    }


def run_shell(script, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=directory,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")


def read_training_prices(samples):
    with (samples / "houses_train.csv").open() as file:
        return [float(row["price"]) for row in csv.DictReader(file) if row["price"]]


def test_readme_commands_turn_a_prediction_into_a_price(samples):
    (script,) = read_code_blocks("README.md", "sh")
    output_lines = run_shell(script, samples.parent).splitlines()
    low, high = min(read_training_prices(samples)), max(read_training_prices(samples))
    assert float(output_lines[output_lines.index("pred") + 2]) == pytest.approx((low + high) / 2)


def assert_regression_results(samples):
    train, test, actual = (
        read_columns(samples / name) for name in ("houses_train.csv", "houses_test.csv", "test.csv")
    )
    assert list(actual) == [*test, "year_built_missing", "lot_m2_missing"]
    for name in ("year_built", "lot_m2"):
        is_missing = np.isnan(test[name])
        assert is_missing.any()
        assert actual[f"{name}_missing"].tolist() == is_missing.tolist()
        filled = np.where(is_missing, np.nanmedian(train[name]), test[name])
        expected = (filled - np.nanmean(train[name])) / np.nanstd(train[name])
        assert actual[name] == pytest.approx(expected)
    predictions = read_columns(samples / "predictions.csv")["pred"]
    assert predictions == pytest.approx([np.expm1(np.log1p(train["price"]).mean())] * 100)


def assert_classification_results(samples):
    expected = read_columns(samples / "loans.csv")
    for name in ("income", "debt_ratio"):
        deviations = expected[name] - np.average(expected[name], weights=expected["weight"])
        variance = np.average(deviations**2, weights=expected["weight"])
        expected[name] = deviations / np.sqrt(variance)
    actual = read_columns(samples / "train.csv")
    assert actual == {name: pytest.approx(values) for name, values in expected.items()}


def assert_backtest_results(samples):
    source = read_columns(samples / "demand.csv")
    for cutoff in ("2025-03-01", "2025-04-01"):
        history = source["demand"][source["date"].astype(str) < cutoff]
        actual = read_columns(samples / f"fold-{cutoff}.csv")
        for name in ("demand", "demand_lag1", "demand_lag7"):
            assert actual[name] == pytest.approx((source[name] - history.mean()) / history.std())
    next_lag = read_columns(samples / "next.csv")["demand_lag1"]
    assert next_lag == pytest.approx([(770.5 - history.mean()) / history.std()])


def assert_robot_results(samples):
    source, train = read_columns(samples / "robot.parquet"), read_columns(samples / "train.parquet")
    states, actions = source["state"], source["action"]
    expected_states = (states - states.mean(axis=0)) / states.std(axis=0)
    assert train["state"] == pytest.approx(expected_states, abs=1e-6)
    assert train["action"].min(axis=0) == pytest.approx([-1] * 6 + [0])
    assert train["action"][:, 6].tolist() == actions[:, 6].tolist()
    (commands,) = read_columns(samples / "commands.parquet").values()
    assert commands == pytest.approx(np.array([actions.min(axis=0), actions.max(axis=0)]))


RECIPE_ASSERTIONS = {
    "Regression with gaps": assert_regression_results,
    "Classification with weights": assert_classification_results,
    "A back-test without look-ahead": assert_backtest_results,
    "Robot states and actions": assert_robot_results,
}


def test_every_recipe_is_collected():
    assert list(read_recipes().values()) == read_code_blocks("docs/recipes.md", "sh")
    assert RECIPE_ASSERTIONS.keys() <= read_recipes().keys()


@pytest.mark.parametrize("heading", read_recipes())
def test_recipe_runs(heading, samples):
    run_shell(read_recipes()[heading], samples)
    assert (samples / "params.json").exists()
    if heading in RECIPE_ASSERTIONS:
        RECIPE_ASSERTIONS[heading](samples)


def test_makefile_recipe_predicts_the_mean_price(samples):
    (samples / "Makefile").write_text(*read_code_blocks("docs/recipes.md", "make"))
    run_shell("make -j2", samples)
    with (samples / "predictions.csv").open() as file:
        (predicted,) = {float(row["pred"]) for row in csv.DictReader(file)}
    prices = read_training_prices(samples)
    assert predicted == pytest.approx(sum(prices) / len(prices))


def test_reference_matches_the_help():
    generated = run_shell("python docs/make_reference.py", ROOT)
    assert generated == (ROOT / "docs/commands.md").read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
