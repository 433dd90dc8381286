"""`normcli demo-net`, through the real command."""

import csv
import functools
import io
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import extend_python_path

from normcli.cli.app import run_command
from normcli.demo_net import pipeline, training
from normcli.demo_net.network import Network
from normcli.demo_net.task import build_classic_task

FAST_OPTIONS = ["--epochs", "20", "--hidden", "6,5"]
TABLE_OPTIONS = ["houses.csv", "--target", "price"]
OUTPUT_FILES = ["params.json", "predictions.csv", "training.png", "weights.json"]


@pytest.fixture(autouse=True)
def houses(tmp_path, monkeypatch):
    """Work in a directory with a table of 100 houses, of which two have a missing cell."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    lines = ["id,town,area,year,sold,price"]
    for row in range(100):
        area, year = round(rng.uniform(30, 200), 1), rng.integers(1950, 2020)
        price = round(3000 * area + 1000 * (year - 1950) + rng.normal(0, 5000))
        area, price = "NA" if row == 3 else area, "" if row == 7 else price
        lines.append(f"{row},{'ABC'[row % 3]}x,{area},{year},{row % 2},{price}")
    Path("houses.csv").write_text("\n".join(lines) + "\n")


@pytest.fixture
def run_demo(cli):
    """Run demo-net as if matplotlib were not installed, because plotting is the slowest part."""
    hook = cli.write("site/sitecustomize.py", "import sys; sys.modules['matplotlib'] = None")
    return functools.partial(cli, "demo-net", env=extend_python_path(hook.parent))


def parse_columns(text):
    names, *rows = csv.reader(io.StringIO(text))
    return dict(zip(names, np.array(rows, float).T, strict=True))


def read_predictions():
    return parse_columns(Path("run/predictions.csv").read_text())


def predict_with_weights(table):
    """Run the example code in the docs, which shares no code with the network."""
    net = json.loads(Path("run/weights.json").read_text())
    x = np.column_stack([table[name] for name in net["inputs"]])
    for layer in net["layers"]:
        x = x @ layer["weights"] + layer["bias"]
        if norm := layer["layer_norm"]:
            std = np.sqrt(x.var(axis=1, keepdims=True) + norm["epsilon"])
            x = (x - x.mean(axis=1, keepdims=True)) / std * norm["gamma"] + norm["beta"]
        if layer["activation"] == "tanh":
            x = np.tanh(x)
    return x[:, 0]


@pytest.mark.parametrize("options", ["", "--norm layer --epochs 100", "--norm none --epochs 100"])
def test_the_default_task_is_learned_and_exported_weights_reproduce_it(run_demo, options):
    metrics = run_demo(*options.split(), "--json", "--out", "run").json
    table = read_predictions()
    errors = table["predicted"] - table["y"]
    assert list(metrics) == ["train_mse_normalized", "test_rmse", "test_r2"]
    assert list(table) == ["x1", "x2", "y", "predicted_normalized", "predicted"]
    assert metrics["test_rmse"] < 0.03
    assert metrics["test_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert 1 - metrics["test_r2"] == pytest.approx(np.mean(errors**2) / table["y"].var())
    np.testing.assert_allclose(table["y"], np.sin(table["x1"]) + 0.2 * table["x2"] ** 2)
    np.testing.assert_allclose(predict_with_weights(table), table["predicted"], rtol=0, atol=1e-9)


def test_invert_reproduces_the_predictions(cli, run_demo):
    run_demo(*FAST_OPTIONS, "--out", "run")
    params = json.loads(Path("run/params.json").read_text())
    assert params["rows"] == 4000
    assert [column["range"] for column in params["columns"].values()] == [[-1, 1]] * 3
    files = ["run/params.json", "run/predictions.csv"]
    inverted = cli("invert", *files, "--map", "predicted_normalized=y")
    table = parse_columns(inverted.text)
    np.testing.assert_array_equal(table["predicted_normalized"], table["predicted"])


def test_the_seed_determines_the_output(run_demo):
    first, again, other = (run_demo(*FAST_OPTIONS, "--seed", seed).text for seed in "112")
    assert first == again != other


def test_the_report_traces_the_first_row_and_compares_norms(run_demo):
    text = run_demo(*TABLE_OPTIONS, "--compare", "--out", "run").text
    # Some releases of rich pad lines with spaces.
    report = "".join(f"{line.rstrip()}\n" for line in text.splitlines())
    row = {name: values[0] for name, values in read_predictions().items()}
    assert f"raw             area={row['area']:.6g}  year={row['year']:.6g}\n" in report
    assert f"network output  {row['predicted_normalized']:.6g}\n" in report
    assert f"denormalized    price={row['predicted']:.6g}\n" in report
    assert f"truth           price={row['price']:.6g}\n" in report
    assert "Prediction against truth, 20 held-out rows" in report
    assert "\x1b" not in report and " \n" not in report
    compared = [line.split() for line in report.splitlines()[-3:]]
    assert [cells[0] for cells in compared] == ["batch", "layer", "none"]
    assert all(float(raw) > 10 * float(normalized) for _, raw, normalized, *_ in compared)
    assert f"RMSE {compared[0][2]}," in report


def test_a_terminal_gets_a_progress_bar():
    master_fd, slave_fd = os.openpty()
    command = [sys.executable, "-m", "normcli", "demo-net", *FAST_OPTIONS]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=slave_fd, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(slave_fd)
        output = b""
        while b"20/20" not in output:
            output += os.read(master_fd, 4096) or pytest.fail("The progress bar never completed.")
    os.close(master_fd)
    assert b"Training" in output


def test_classic_has_no_held_out_rows(run_demo):
    result = run_demo("--classic", "--json", "--out", "run", "-q")
    metrics = result.json
    assert metrics.pop("train_mse_normalized") < 1e-4
    assert metrics == {"test_rmse": None, "test_r2": None}
    assert result.err == ""
    np.testing.assert_allclose(read_predictions()["x2"], np.linspace(-2, 1.5, 100))


def test_classic_reaches_the_target_mse_from_any_seed_by_restarting():
    task, stalling_seed = build_classic_task(), 43
    params = pipeline.fit_scalers(task, ["minmax"])
    for seed in [*range(20), stalling_seed]:
        config = training.TrainingConfig((3,), "none", None, seed, classic=True)
        result = pipeline.run_pipeline(task, params, config, lambda *progress: None)
        assert result.train_mse_normalized < 1e-4
    assert not result.model.summary.endswith("start 1")


def test_a_piped_table_is_cleaned_split_and_fitted_on_its_training_rows(run_demo):
    text = Path("houses.csv").read_text()
    methods = ["-m", "robust", "-m", "year=minmax", "-m", "price=maxabs"]
    result = run_demo("--target", "PRICE", *methods, "--json", "--out", "run", stdin=text)
    assert result.json["test_r2"] > 0.9
    assert 'Inputs: "area", "year".\nDropped 2 rows with missing values.' in result.err
    table, params = read_predictions(), json.loads(Path("run/params.json").read_text())
    assert (params["rows"], len(table["price"])) == (78, 20)
    assert params["columns"]["area"]["method"] == "robust"
    np.testing.assert_allclose(predict_with_weights(table), table["predicted"], rtol=1e-9)


def test_percentile_is_centered_on_zero_and_folds(run_demo):
    run_demo(*TABLE_OPTIONS, *FAST_OPTIONS, "-m", "percentile", "--out", "run")
    table, params = read_predictions(), json.loads(Path("run/params.json").read_text())
    assert params["columns"]["price"]["range"] == [-1, 1]
    np.testing.assert_allclose(predict_with_weights(table), table["predicted"], rtol=1e-9)


@pytest.mark.parametrize("method", ["asinh", "squash"])
def test_tail_compression_trains_but_does_not_fold(run_demo, method):
    result = run_demo(*TABLE_OPTIONS, "-m", method, "--json", "--out", "run")
    assert result.json["test_r2"] > 0.9
    assert "No weights.json: only linear methods fold" in result.err


def test_a_prediction_beyond_the_squash_limit_is_clamped(monkeypatch):
    monkeypatch.setattr(Network, "predict", lambda self, x: np.full(len(x), 3.5))
    arguments = [*TABLE_OPTIONS, *FAST_OPTIONS, "-m", "squash", "--out", "run"]
    assert run_command(["demo-net", *map(str, arguments)]) == 0
    maximum = json.loads(Path("run/params.json").read_text())["columns"]["price"]["max"]
    assert set(read_predictions()["predicted"]) == {maximum}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([*TABLE_OPTIONS, "-x", "area"], ["year", "price"]),
        ([*TABLE_OPTIONS, "-m", "unit"], ["area", "year", "price"]),
        (["houses.csv", "--target", "sold", "-c", "price"], ["price", "sold"]),
    ],
)
def test_column_selection(run_demo, options, names):
    run_demo(*options, *FAST_OPTIONS, "--out", "run")
    assert list(read_predictions())[:-2] == names


def test_skipped_output_files_are_reported_and_stale_ones_removed(run_demo):
    Path("run").mkdir()
    for name in [*OUTPUT_FILES, "notes.txt"]:
        Path("run", name).write_text("old")
    notices = run_demo(*TABLE_OPTIONS, *FAST_OPTIONS, "-m", "price=log1p", "--out", "run").err
    assert "No weights.json: only linear methods fold" in notices and '"price"' in notices
    assert "No training.png: it needs matplotlib" in notices
    remaining_files = sorted(path.name for path in Path("run").iterdir())
    assert remaining_files == ["notes.txt", "params.json", "predictions.csv"]


def test_names_are_neither_markup_nor_mathtext(cli):
    target = r"$\nope$ [/x] 価"
    text = Path("houses.csv").read_text().replace("price", target).replace("area", "a[red]")
    result = cli("demo-net", "--target", target, *FAST_OPTIONS, "--out", "run", stdin=text)
    assert f"{target}=" in result.text and "a[red]=" in result.text
    assert "Warning" not in result.err
    assert sorted(path.name for path in Path("run").iterdir()) == OUTPUT_FILES
    assert Path("run/training.png").read_bytes().startswith(b"\x89PNG")


def test_out_never_replaces_the_input(run_demo):
    before = Path("houses.csv").rename("predictions.csv").read_bytes()
    result = run_demo("predictions.csv", "--target", "price", "--out", ".", status=2)
    assert "predictions.csv would replace the input table" in result.err
    assert Path("predictions.csv").read_bytes() == before


def test_huge_numbers_diverge_only_when_raw(run_demo):
    text = "x,y\n" + "".join(f"{i},{i}e200\n" for i in range(1, 30))
    report = run_demo("--target", "y", *FAST_OPTIONS, "--compare", stdin=text).text
    assert re.search(r"batch +diverged +\d", report)
    assert not re.search(r"\b(nan|inf)\b", report)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["houses.csv"], 2, "a table needs --target COL"),
        (["houses.csv", "--target", "prise"], 2, 'Did you mean "price"?'),
        (["houses.csv", "--target", "town"], 1, '"town" is not one of the numeric columns'),
        ([*TABLE_OPTIONS, "-x", "area,year"], 1, 'no numeric column to predict "price" from'),
        ([*TABLE_OPTIONS, "--out", "houses.csv"], 2, "--out needs a local directory"),
        ([*TABLE_OPTIONS, "--classic"], 2, "--classic uses built-in data"),
        (["--classic", "--norm", "batch"], 2, "Leave out --hidden and --norm"),
        (["--classic", "--compare"], 2, "--compare has nothing to measure"),
        (["--classic", "--epochs", "1"], 1, "Raise --epochs"),
        (["--hidden", "8,0"], 2, "--hidden needs integers from 1 to 4096"),
    ],
)
def test_invalid_options(cli, options, status, message):
    assert cli.assert_fails(status, message, "demo-net", *options).text == ""


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("x,y\n" + "2,3\n" * 9 + ",4\n", 1, 'there are 9. "x" has 1 missing cell; -x excludes it'),
        ("x,y\n" + "2,7\n3,7\n" * 9, 1, '"y" is 7 in every training row'),
        ("predicted,y\n" + "2,5\n3,7\n" * 9, 2, "Pass -x predicted."),
        ("x,y\n" + "2,1\n3,2\n4,3\n" * 9 + "5,1e200\n" * 3, 1, "diverged in epoch 1"),
    ],
    ids=["too few rows", "constant target", "name collision", "diverging"],
)
def test_invalid_tables(run_demo, text, status, message):
    result = run_demo("--target", "y", "-m", "robust", "--out", "run", stdin=text, status=status)
    assert message in result.err
    assert result.text == "" and not Path("run").exists()


def test_k_means_needs_scaling(capsys):
    pytest.importorskip("sklearn")
    runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/kmeans_scaling.py"))
    lines = capsys.readouterr().out.splitlines()
    scores = {name: float(score) for name, score in map(str.split, lines[1:])}
    assert scores["raw"] < 0.5 and scores["zscore"] > 0.99
