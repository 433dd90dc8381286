"""Compares the held-out error of an MLP under `suggest`'s config with two baselines.

Usage: python benchmarks/suggest_quality.py DATA_DIRECTORY [--tables NAME ...] [--seeds N]

DATA_DIRECTORY holds the CSV files that docs/suggest.md lists.
"""

import argparse
import math
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import normcli
from normcli.cli.app import run_command

TRAINING_FRACTION, BATCH_SIZE, STEP_COUNT = 0.75, 64, 1000
CONFIG_NAMES = ("zscore", "log1p", "suggest")


class Task(NamedTuple):
    source: str  # a file name, or the name of a scikit-learn loader
    target: str
    is_tuning: bool  # whether the rule's thresholds were chosen with this table
    feature_pattern: str = ".*"  # must match the whole name of a numeric column
    read_options: tuple[tuple[str, str], ...] = ()  # for `pandas.read_csv`


_WINE_OPTIONS = (("sep", ";"),)
_STORE_OPTIONS = (("sep", "\t"), ("decimal", ","))
_STORE_FEATURES = "Sales|Quantity|Discount|Profit|Shipping Cost"
TASKS = {
    "diabetes": Task("load_diabetes", "target", True),
    "breast-cancer": Task("load_breast_cancer", "worst area", True, "(?!target).*"),
    "wine-quality": Task("winequality-red.csv", "quality", True, ".*", _WINE_OPTIONS),
    "wine-sugar": Task("winequality-red.csv", "residual sugar", True, ".*", _WINE_OPTIONS),
    "counties": Task("bls_county_thousands.csv", "Unemployed", True, "Labor Force"),
    "store-profit": Task(
        "superstore_decimal_comma.tsv", "Profit", True, _STORE_FEATURES, _STORE_OPTIONS
    ),
    "store-shipping": Task(
        "superstore_decimal_comma.tsv", "Shipping Cost", True, _STORE_FEATURES, _STORE_OPTIONS
    ),
    "castles": Task("embedded_newlines_castles.csv", "Castle 10", True),
    "wine-cultivars": Task("load_wine", "proline", False, "(?!target).*"),
    "penguins": Task("penguins_raw.csv", "Body Mass (g)", False, "(?!Sample).*"),
    "bitcoin": Task("pandas_index_btc.csv", "Transaction-fees-BTC", False, "(?!Unnamed).*"),
    "pollsters": Task("duplicate_headers_pollsters.csv", "# of Polls", False),
    "volcanoes": Task(
        "latin1_volcanoes.csv", "Elev", False, "L.*itude", (("encoding", "latin-1"),)
    ),
    "elections": Task("currency_percent_elections.csv", "Median Household Income", False),
    "nutrition": Task("wide_nutrition.csv", "DT_KCAL", True, "GROUP_.*_TOTAL_GRAMS"),
}


def load_table(task: Task, data_directory: Path) -> pd.DataFrame:
    """Return the numeric features and the target, for the rows that have a target."""
    if task.source == "load_diabetes":
        table = datasets.load_diabetes(as_frame=True, scaled=False).frame
    elif task.source.startswith("load_"):
        table = getattr(datasets, task.source)(as_frame=True).frame
    else:
        table = pd.read_csv(data_directory / task.source, **dict(task.read_options))
    table = table.loc[
        :, table.columns.str.fullmatch(task.feature_pattern) | (table.columns == task.target)
    ]
    table = table.apply(parse_numbers)
    return table.loc[:, table.notna().mean() > 0.5].dropna(subset=[task.target])


def parse_numbers(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        column = column.str.replace(r"[$%,\s]", "", regex=True)
    return pd.to_numeric(column, errors="coerce").astype(float)


def fit_params(training: pd.DataFrame, target: str) -> dict[str, normcli.Params]:
    """Fit each config. All fill every feature with its median, and add the same indicators."""
    skewed_names = training.columns[(training.min() >= 0) & (training.skew() > 1)]
    common = {"target": target, "fill": "median", "missing_indicator": True}
    with tempfile.TemporaryDirectory() as directory:
        table_path, config_path = f"{directory}/train.csv", f"{directory}/config.toml"
        training.to_csv(table_path, index=False)
        arguments = ["suggest", table_path, "--target", target, "-o", config_path, "-q", "-j1"]
        if status := run_command(arguments):
            raise SystemExit(status)
        log_methods = dict.fromkeys(skewed_names, "log1p")
        return {
            "zscore": normcli.fit(table_path, **common),
            "log1p": normcli.fit(table_path, log_methods, **common),
            "suggest": normcli.fit(table_path, config=config_path, **common),
        }


def measure_error(
    params: normcli.Params, training: pd.DataFrame, test: pd.DataFrame, target: str, seed: int
) -> float:
    """Return the mean absolute error on `test`, in the units of `target`."""
    features, test_features = params.apply(training), params.apply(test.drop(columns=target))
    labels = features.pop(target)
    batch_size = min(BATCH_SIZE, len(training))
    epoch_count = math.ceil(STEP_COUNT / math.ceil(len(training) / batch_size))
    model = MLPRegressor(
        hidden_layer_sizes=(32, 32),
        batch_size=batch_size,
        learning_rate_init=2e-3,
        max_iter=epoch_count,
        n_iter_no_change=epoch_count,
        random_state=seed,
    ).fit(features.to_numpy(float), labels.to_numpy(float))
    predictions = pd.DataFrame({target: model.predict(test_features.to_numpy(float))})
    inverted = params.invert(predictions, force=True)[target]
    return float(np.abs(inverted.to_numpy() - test[target].to_numpy()).mean())


def measure_task(table: pd.DataFrame, target: str, seed_count: int) -> dict[str, float]:
    """Return each config's mean error. A seed determines the split and the initial weights."""
    errors = {name: list[float]() for name in CONFIG_NAMES}
    for seed in range(seed_count):
        shuffled = table.sample(frac=1, random_state=seed).reset_index(drop=True)
        training_count = int(TRAINING_FRACTION * len(table))
        training, test = shuffled[:training_count], shuffled[training_count:]
        for name, params in fit_params(training, target).items():
            errors[name].append(measure_error(params, training, test, target, seed))
    return {name: statistics.fmean(values) for name, values in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    print("| Table | Set | Rows | Target | Its skewness | z-score MAE | log1p | suggest |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    ratios_by_set = dict[str, list[list[float]]]()
    for name in arguments.tables:
        task = TASKS[name]
        table = load_table(task, arguments.data_directory)
        errors = measure_task(table, task.target, arguments.seeds)
        ratios = [errors[config] / errors["zscore"] for config in CONFIG_NAMES[1:]]
        set_name = "tuning" if task.is_tuning else "held out"
        ratios_by_set.setdefault(set_name, []).append(ratios)
        print(
            f"| {name} | {set_name} | {len(table):,} | {task.target} | "
            f"{table[task.target].skew():.1f} | {errors['zscore']:.5g} | "
            f"{ratios[0]:.2f} | {ratios[1]:.2f} |",
            flush=True,
        )
    ratios_by_set["all"] = [ratios for rows in ratios_by_set.values() for ratios in rows]
    for set_name, rows in ratios_by_set.items():
        log1p_mean, suggest_mean = map(statistics.geometric_mean, zip(*rows, strict=True))
        print(f"| Geometric mean | {set_name} | | | | | {log1p_mean:.2f} | {suggest_mean:.2f} |")


if __name__ == "__main__":
    main()
