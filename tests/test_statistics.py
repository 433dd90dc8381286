"""Means and standard deviations against exact fractions, and quantiles against NumPy."""

import math
import resource
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normcli
from normcli.formats import batch_size
from normcli.stats import order_statistics
from normcli.storage import spill

ROW_COUNT = 6000
random = np.random.default_rng(0)
MOMENT_CASES = {
    "normal": random.normal(5, 2, ROW_COUNT),
    "large offset": 1e12 + random.normal(0, 1, ROW_COUNT),
    "last bits": 1 + random.integers(0, 4, ROW_COUNT) * 2.0**-52,
    "drifting": np.arange(ROW_COUNT) * 0.1 + 1e9,
    "cancelling": random.normal(0, 1e8, ROW_COUNT),
    "outlier first": np.append(1e15, random.random(ROW_COUNT - 1)),
    "huge": random.uniform(1e307, 1.7e308, ROW_COUNT),
    "tiny": random.uniform(1e-300, 3e-300, ROW_COUNT),
    "wide magnitudes": 10 ** np.linspace(-200, 200, ROW_COUNT),
}
QUANTILE_CASES = {
    "distinct": random.normal(0, 1, ROW_COUNT),
    "ties": random.integers(-3, 4, ROW_COUNT) * 1.5,
    "mostly zero": np.where(random.random(ROW_COUNT) < 0.9, 0, random.lognormal(0, 3, ROW_COUNT)),
    "ascending": np.arange(ROW_COUNT) / 7,
    "descending": -np.arange(ROW_COUNT) / 7,
    "periodic": np.arange(ROW_COUNT) % 64 * 0.5,
    "mostly missing": np.where(random.random(ROW_COUNT) < 0.7, np.nan, random.random(ROW_COUNT)),
    "leading missing": np.append(np.full(ROW_COUNT - 3, np.nan), [2.5, -1, 8]),
}


@pytest.fixture(params=["one batch", "many batches", "spilled"])
def storage(request, monkeypatch, tmp_path):
    if request.param != "one batch":
        monkeypatch.setattr(batch_size, "BATCH_BYTES", 4 * 8)
    if request.param == "spilled":
        monkeypatch.setattr(spill, "MEMORY_BUDGET_BYTES", 20_000)
        monkeypatch.setattr(order_statistics, "VALUES_PER_FETCH", 4000)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.iterdir())


def compute_exact_mean_and_std(values):
    values = list(map(Fraction, values))
    mean = sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / len(values)
    max_magnitude = max(map(abs, values))
    scale = Fraction(2) ** (math.frexp(max_magnitude)[1] - 1)  # keeps the variance within float64
    return float(mean), math.sqrt(variance / scale**2) * float(scale)


@pytest.mark.parametrize("name", MOMENT_CASES)
@pytest.mark.parametrize("batch_cells", [16, 1 << 18])
def test_mean_and_std_are_as_accurate_as_two_passes(name, batch_cells, monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", batch_cells * 8)
    values = MOMENT_CASES[name]
    column = normcli.fit(pd.DataFrame({"x": values})).columns["x"]
    mean, std = compute_exact_mean_and_std(values)
    assert abs(column.mean - mean) <= 1e-15 * (np.abs(values) / ROW_COUNT).sum()
    assert abs(column.std - std) <= 1e-15 * std
    assert (column.count, column.min, column.max) == (ROW_COUNT, values.min(), values.max())


def test_distant_groups_keep_precision_and_merge_to_the_overall_fit():
    keys = np.arange(ROW_COUNT) % 3
    values = MOMENT_CASES["normal"] + np.array([0, 1e13, -1e7])[keys]
    arrays = normcli.fit(pd.DataFrame({"g": keys, "x": values}), by="g").columns["x"].arrays
    samples = [values, *(values[keys == key] for key in range(3))]
    means, stds = zip(*map(compute_exact_mean_and_std, samples), strict=True)
    assert_allclose(arrays["center"], means, rtol=4e-16)
    assert_allclose(arrays["scale"], stds, rtol=1e-15)


def test_multiple_files_are_fitted_as_one_table(tmp_path):
    frame = pd.DataFrame({"x": MOMENT_CASES["large offset"], "y": QUANTILE_CASES["distinct"]})
    paths = [tmp_path / name for name in ("a.csv", "b.parquet", "c.csv", "d.csv")]
    frame[:1].to_csv(paths[0], index=False)
    frame[1:4000][["y", "x"]].to_parquet(paths[1], index=False)
    frame[:0].to_csv(paths[2], index=False)
    frame[4000:].to_csv(paths[3], index=False)
    columns = normcli.fit(paths, {"y": "robust"}).columns
    assert_allclose(
        [columns["x"].mean, columns["x"].std], compute_exact_mean_and_std(frame["x"]), 1e-15
    )
    assert columns["y"].arrays["center"][0] == np.percentile(frame["y"], 50)


@pytest.mark.parametrize("percentiles", [(25, 75), (0, 100), (0.1, 97.3)])
def test_percentiles_match_numpy(storage, percentiles):
    params = normcli.fit(pd.DataFrame(QUANTILE_CASES), "robust", percentiles=percentiles)
    for name, values in QUANTILE_CASES.items():
        low, high, median = np.nanpercentile(values, [*percentiles, 50])
        arrays = params.columns[name].arrays
        expected_scale = high - low or (np.nanmax(values) - np.nanmin(values)) / 2 or 1
        assert (arrays["center"][0], arrays["scale"][0]) == (median, expected_scale), name


def compute_numpy_knots(values, knots):
    values = values[~np.isnan(values)]
    percentages = np.linspace(0, 1, min(knots, len(values))) * 100
    return np.percentile(values, percentages, method="averaged_inverted_cdf")


@pytest.mark.parametrize("knots", [2, 1000, 10 * ROW_COUNT])
def test_knots_match_numpy(storage, knots):
    params = normcli.fit(pd.DataFrame(QUANTILE_CASES), "quantile", knots=knots)
    for name, values in QUANTILE_CASES.items():
        assert_array_equal(
            params.columns[name].arrays["quantiles"], compute_numpy_knots(values, knots)
        )


def test_knots_match_numpy_for_groups_of_every_size(storage):
    keys = np.random.default_rng(1).zipf(1.5, ROW_COUNT).astype(str)
    frame = pd.DataFrame({"g": keys, "a": QUANTILE_CASES["distinct"], "b": QUANTILE_CASES["ties"]})
    params = normcli.fit(frame, "quantile", by="g", knots=9)
    for name in ("a", "b"):
        values = frame[name].to_numpy()
        samples = [values, *(values[keys == key] for (key,) in params.group_keys)]
        expected = np.concatenate([compute_numpy_knots(sample, 9) for sample in samples])
        assert_array_equal(params.columns[name].arrays["quantiles"], expected)


def test_shared_knots_match_numpy(storage):
    frame = pd.DataFrame(QUANTILE_CASES)
    knots = normcli.fit(frame, "quantile", shared=True).columns["ties"].arrays["quantiles"]
    assert_array_equal(knots, compute_numpy_knots(frame.to_numpy().ravel(), 1000))


def test_lambda_matches_scipy_in_every_storage_mode(storage):
    from scipy import stats

    values = np.random.default_rng(2).gamma(2, 3, ROW_COUNT)
    frame = pd.DataFrame({"boxcox": values, "yeojohnson": values - 4})
    columns = normcli.fit(frame, {name: name for name in frame}).columns
    for name, oracle in (("boxcox", stats.boxcox), ("yeojohnson", stats.yeojohnson)):
        assert columns[name].arrays["lambda"][0] == pytest.approx(oracle(frame[name])[1], abs=1e-6)


def test_a_failed_spill_write_reports_the_temp_directory(cli):
    cli.write("t.csv", "x\n" + "".join(f"{number}.5\n" for number in range(50_000)))
    temp_directory = cli.directory / "scratch"
    temp_directory.mkdir()
    normcli.fit(cli.directory / "t.csv", "robust")  # so that no kernel remains to be cached
    script = (
        "import normcli.storage.spill, normcli.__main__, tempfile;"
        "normcli.storage.spill.MEMORY_BUDGET_BYTES = 0; tempfile.tempdir = "
        f"{str(temp_directory)!r};normcli.__main__.main()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, "fit", "t.csv", "-m", "robust"],
        cwd=cli.directory,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr == (
        f"normcli fit: cannot write temporary data to {temp_directory}: File too large. "
        "Set TMPDIR to a directory with more free space.\n"
    )
    assert not list(temp_directory.iterdir())


@pytest.mark.parametrize(("center", "spread"), [(1.7e15, 300), (0, 1e-200), (1e300, 1e299)])
def test_many_small_groups_keep_full_precision(center, spread, monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", 50 * 8)
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"g": random.integers(60, size=4000)})
    frame["x"] = random.normal(center, spread, len(frame))
    frame.loc[::7, "x"] = np.nan
    params = normcli.fit(frame, by="g")
    fitted = params.columns["x"].arrays
    for slot, (key,) in enumerate(params.group_keys, 1):
        mean, std = compute_exact_mean_and_std(frame["x"][frame["g"] == int(key)].dropna().tolist())
        assert fitted["center"][slot] == pytest.approx(mean, rel=1e-15, abs=1e-15 * spread)
        assert fitted["scale"][slot] == pytest.approx(std, rel=1e-15, abs=0)
