"""`check` passes data without drift, and reports the findings for other data."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import normcli
from normcli.drift import significance
from normcli.drift.thresholds import ColumnSample, Comparison, DriftThresholds, find_violations


def make_people(seed, row_count=600):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "height": random.normal(170, 10, row_count).round(1),
            "age": random.uniform(18, 80, row_count).round(1),
            "income": random.lognormal(10, 1.5, row_count).round(),
        }
    )


def write_params_and_data(cli, train, test, **options):
    normcli.fit(train, **options).save(cli.directory / "p.json")
    cli.write("t.csv", test if isinstance(test, str) else test.to_csv(index=False))


def get_findings(cli, *args, data="t.csv"):
    """Run `check`, which must fail, and return its findings by (column, kind)."""
    report = cli("check", "p.json", data, "--json", *args, status=3).json
    assert report["passed"] is False
    return {(finding["column"], finding["kind"]): finding for finding in report["findings"]}


def test_new_sample_passes_from_a_pipe_without_slow_imports(cli):
    write_params_and_data(cli, make_people(0), "")
    data = make_people(1).to_csv(index=False)
    result = cli("check", "p.json", stdin=data)
    assert (result.text, result.err) == ("", "Passed: 3 columns in 600 rows.\n")
    imports = cli("check", "p.json", "--json", stdin=data, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert imports.json["findings"] == []
    assert not {"scipy", "rich", "pandas"} & set(imports.err.split())


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (lambda t: t.assign(height=t.height / 2.54), {("height", "shift"), ("height", "outside")}),
        (lambda t: t.assign(income=t.income / 1000), {("income", "spread")}),
        (lambda t: t.assign(age=t.height, height=t.age), {("age", "shift"), ("height", "shift")}),
        (lambda t: t.assign(age=49.0), {("age", "spread")}),
        (lambda t: t.assign(age=t.age.mask(t.index % 5 == 0)), {("age", "missing")}),
        (lambda t: t.assign(age=np.nan), {("age", "missing")}),
        (lambda t: (t - t.mean()) / t.std(), {(name, "outside") for name in make_people(0)}),
    ],
    ids=["inches", "thousands", "swapped", "constant", "partly-missing", "empty", "normalized"],
)
def test_drift_is_reported_for_the_affected_columns_only(cli, corrupt, expected):
    write_params_and_data(cli, make_people(0), corrupt(make_people(1)))
    found = set(get_findings(cli))
    assert found >= expected
    assert {column for column, _ in found} == {column for column, _ in expected}


def test_a_finding_has_fitted_and_seen_values_and_the_threshold_flag(cli):
    name = "[red]a\x1b[2J"
    write_params_and_data(
        cli, pd.DataFrame({name: [1, 3] * 200}), pd.DataFrame({name: [1, 3, 3, 3, 3] * 80})
    )
    result = cli("check", "p.json", "t.csv", status=3)
    assert result.text.splitlines()[1].split("  ") == [
        r"[red]a\x1b[2J",
        "shift",
        "",
        "mean 2",
        "mean 2.6, 0.6 std away",
        "--max-shift 0.5",
    ]
    assert result.err == "Failed: 1 finding, on 1 column in 400 rows.\n"
    assert cli("check", "p.json", "t.csv", "--max-shift", 0.7, "-q").err == ""


def test_every_invalid_cell_and_absent_column_is_reported(cli):
    train = pd.DataFrame({name: [1.0, 2.0, 3.0] for name in ("a", "b", "c", "size", "y")})
    write_params_and_data(
        cli, train, "a,b,c,sizes\n1,2,2,1\n2y,inf,-1,1\n3y,2,2,1\n", method="log1p", target="y"
    )
    found = get_findings(cli)
    assert {key: finding["seen"] for key, finding in found.items()} == {
        ("a", "non-numeric"): '"2y" at t.csv line 3 and 1 more cell',
        ("b", "infinite"): '"inf" at t.csv line 3',
        ("c", "domain"): '"-1" at t.csv line 3',
        ("size", "absent"): 'no such column. Did you mean "sizes"?',
    }
    assert found["a", "non-numeric"]["flag"] == "--na 2y"
    cli("check", "p.json", "t.csv", "-x", "a,size", "--na", "inf", "--na", "c=-1")
    assert list(get_findings(cli, "-c", "y")) == [("y", "absent")]


def test_an_empty_table_is_a_finding(cli):
    write_params_and_data(cli, make_people(0), "height,age,income\n")
    assert list(get_findings(cli)) == [(None, "no-rows")]


def test_without_a_header_the_width_must_match(cli):
    cli("fit", "--no-header", "-o", "p.json", stdin="1,2\n3,4\n")
    cli.write("t.csv", "1,2,3\n")
    assert get_findings(cli)[None, "width"]["seen"] == "3 columns, no header"


def test_an_insignificant_violation_passes_unless_the_threshold_is_zero(cli):
    write_params_and_data(cli, pd.DataFrame({"x": [1, 5, 10]}), "x\n1\n5\n11\n")
    assert 'within chance for so many rows: "x"' in cli("check", "p.json", "t.csv").err
    assert get_findings(cli, "--max-outside", 0)["x", "outside"]["value"] == 1 / 3
    strict = ["--max-outside", 0, "--max-shift", 0, "--max-spread-ratio", 1]
    cli("check", "p.json", *strict, "--max-missing-increase", 0, stdin="x\n10\n1\n5\n")
    cli.write("t.csv", "x\n1000\n5000\n")
    assert ("x", "outside") in get_findings(cli)


def test_a_column_that_became_constant_is_detected_in_few_rows(cli):
    train = make_people(0, 30).assign(change=[-1, 1, 1] + [0] * 27)
    write_params_and_data(cli, train, make_people(1, 30).assign(height=170.4, change=0))
    assert list(get_findings(cli)) == [("height", "spread")]


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_and_constant_columns(cli, scale):
    train = pd.DataFrame({"x": np.linspace(1, 2, 100) * scale, "flat": 5.0})
    write_params_and_data(cli, train, train.assign(x=train.x * 3, flat=7.0))
    found = get_findings(cli)
    assert {("x", "shift"), ("x", "spread"), ("flat", "shift")} <= set(found)
    assert found["flat", "shift"]["value"] is None


def test_groups_are_checked_against_their_fitted_ranges(cli):
    def make_stores(seed, levels):
        noise = np.random.default_rng(seed).normal(size=200 * len(levels))
        return pd.DataFrame(
            {"store": np.repeat(list(levels), 200), "x": np.repeat([*levels.values()], 200) + noise}
        )

    write_params_and_data(
        cli, make_stores(0, {"A": 10, "B": 20}), make_stores(1, {"A": 20, "B": 10}), by="store"
    )
    assert list(get_findings(cli)) == [("x", "outside")]
    for name, rows in make_stores(2, {"A": 10, "B": 20, "C": 15}).groupby("store"):
        cli.write(f"days/store={name}/part.csv", rows[["x"]].to_csv(index=False))
    found = get_findings(cli, data="days")
    assert {key: finding["seen"] for key, finding in found.items()} == {
        ("store", "unseen-group"): '"C" in 200 rows'
    }
    cli("check", "p.json", "days", "--unseen", "global")
    cli.write("t.csv", "x\n10\n20\n")
    assert list(get_findings(cli)) == [("store", "absent")]


def test_a_shared_fit_has_one_range(cli):
    train = pd.DataFrame({"a": [0.0, 10.0], "b": [5.0, 6.0]})
    write_params_and_data(cli, train, "a,b\n5,1\n", shared=True)
    cli("check", "p.json", "t.csv", "--max-outside", 0)


def test_parquet_lists_and_types(cli):
    def make_table(seed, scale, x):
        vectors = np.random.default_rng(seed).normal(size=(200, 8)) * scale
        return pa.table({"e": vectors.tolist(), "x": [x] * 200})

    write_params_and_data(cli, make_table(0, 1, 2), "", method={"e": "unit"})
    pq.write_table(make_table(1, 1, 2), cli.directory / "good.parquet")
    pq.write_table(make_table(1, 50, "2"), cli.directory / "bad.parquet")
    cli("check", "p.json", "good.parquet")
    assert set(get_findings(cli, data="bad.parquet")) >= {("e", "spread"), ("x", "non-numeric")}


def test_many_batches_give_the_same_report_at_any_thread_count(cli):
    write_params_and_data(
        cli, pd.DataFrame({"x": [1, 2]}), "x\n" + ("1\n2\n" * 300_000 + "oops\n") * 2
    )
    found = get_findings(cli, "-j", 1)
    assert found["x", "non-numeric"]["seen"] == '"oops" at t.csv line 600002 and 1 more cell'
    assert found == get_findings(cli, "-j", 3)


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--max-outside", "5", "a fraction from 0 to 1, not 5"),
        ("--max-shift", "nan", "a number of at least 0, not nan"),
        ("--max-spread-ratio", "0.5", "a number of at least 1, not 0.5"),
    ],
)
def test_invalid_thresholds_are_usage_errors(cli, flag, value, message):
    cli.assert_fails(2, f"{flag} needs {message}", "check", "p.json", "t.csv", flag, value)


@pytest.mark.parametrize(
    ("outside_count", "new_count", "fitted_count"), [(0, 5, 5), (3, 30, 30), (3, 9, 400)]
)
def test_outside_range_score_matches_the_beta_binomial_tail(outside_count, new_count, fitted_count):
    exact = -math.log(stats.betabinom.sf(outside_count - 1, new_count, 2, fitted_count - 1))
    assert significance.score_outside_range(
        outside_count, new_count, fitted_count
    ) == pytest.approx(exact, abs=1e-5)
    assert (
        significance.score_outside_group_ranges(
            outside_count, np.array([new_count]), np.array([fitted_count])
        )
        <= exact + 1e-9
    )


def has_significant_drift(train, test):
    """Return whether `check` would fail. Both arguments have the shape (columns, rows)."""

    def summarize_sample(x):
        return ColumnSample(
            significance.SummaryStatistics(len(x), x.min(), x.max(), x.mean(), x.std()), 0, len(x)
        )

    for fitted_values, new_values in zip(train, test, strict=True):
        outside_count = np.count_nonzero(
            (new_values < fitted_values.min()) | (new_values > fitted_values.max())
        )
        violations = find_violations(
            Comparison(
                summarize_sample(fitted_values), summarize_sample(new_values), outside_count
            ),
            DriftThresholds(),
            len(train),
        )
        if not all(violation.is_insignificant for violation in violations):
            return True
    return False


@pytest.mark.parametrize(("fitted_count", "new_count"), [(30, 30), (500, 500), (1000, 5)])
def test_random_splits_of_heavy_tailed_and_sparse_tables_pass(fitted_count, new_count):
    random, row_count, false_positive_count = np.random.default_rng(0), fitted_count + new_count, 0
    for _ in range(400):
        table = np.array(
            [
                random.normal(size=row_count),
                random.lognormal(0, 2, row_count),
                random.standard_cauchy(row_count),
                random.exponential(size=row_count) * (random.random(row_count) < 0.02),
                random.integers(0, 2, row_count),
            ]
        )
        false_positive_count += has_significant_drift(
            table[:, :fitted_count], table[:, fitted_count:]
        )
    assert false_positive_count <= 4


@pytest.mark.parametrize(
    ("train", "test", "kind"),
    [
        ([1, 2, 3, 4, 5], "x\n40\n41\n42\n", "outside"),
        ([5, 5, 5], "x\n1000\n1000\n1000\n", "outside"),
        ([1, 2, 3, 4, 5], "x\nNA\nNA\nNA\n", "missing"),
    ],
)
def test_small_tables_with_extreme_drift_fail(cli, train, test, kind):
    write_params_and_data(cli, pd.DataFrame({"x": train}), test)
    assert ("x", kind) in get_findings(cli)


def test_small_groups_with_permuted_keys_fail(cli):
    groups = np.repeat(np.arange(20), 4)
    train = pd.DataFrame({"g": groups, "x": 1000 * groups + np.arange(80) % 4})
    write_params_and_data(cli, train, train.assign(g=19 - groups), by="g")
    assert ("x", "outside") in get_findings(cli)
