"""The benchmark runs, and detects mismatched outputs. Nothing here asserts a time."""

import json
from dataclasses import replace
from pathlib import Path

import pytest


def test_benchmark_reports_matching_and_mismatched_outputs(tmp_path, monkeypatch, capsys):
    pytest.importorskip("polars")
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import __main__ as benchmark

    name = "main/parquet/mixed/apply/small"
    matching_cell = next(cell for cell in benchmark.get_cells(["small"]) if cell.name == name)
    other_job = replace(matching_cell.rivals["polars"], method="minmax")
    mismatched_cell = replace(matching_cell, name="mismatched", rivals={"polars": other_job})
    monkeypatch.setattr(benchmark, "get_cells", lambda sizes: [mismatched_cell, matching_cell])

    results_path = tmp_path / "results.json"
    options = [
        "--peers",
        "polars",
        "--repeats",
        "1",
        "--data",
        str(tmp_path),
        "--json",
        str(results_path),
    ]
    assert benchmark.main(options) == 1

    failed, passed = json.loads(results_path.read_text())["results"]
    assert failed["error"].startswith("OutputMismatchError: column x0")
    assert passed["error"] == ""
    assert len(passed["ours"]["runs"]) == len(passed["rivals"]["polars"]["runs"]) == 1
    output = capsys.readouterr().out
    assert "| mismatched | 1,000 | failed |" in output
    assert f"| {name} | 1,000 | 1 |" in output


@pytest.fixture
def benchmark_package(monkeypatch):
    pytest.importorskip("polars")
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    import benchmarks.__main__

    return benchmarks


@pytest.mark.parametrize("option", ["where-number", "where-text"])
def test_condition_drops_a_fifth_of_the_rows(option, benchmark_package, tmp_path):
    tables = benchmark_package.tables.TableCache(tmp_path, seed=5)
    column, operator, value = tables.build_condition("mixed", option)
    query = f"SELECT * FROM self WHERE {column} {operator} {value!r}"
    assert len(tables.generate_table("mixed", 5000).sql(query)) == pytest.approx(4000, abs=150)


def test_option_must_change_the_output_and_match_the_reference(benchmark_package, tmp_path):
    import polars as pl

    agreement, runner = benchmark_package.agreement, benchmark_package.runner
    samples = []
    for last_item in (2.0, 3.0):
        pl.DataFrame({"vector": [[1.0, last_item]]}).write_parquet(tmp_path / "output.parquet")
        samples.append(agreement.sample_output(tmp_path / "output.parquet"))
    clipped, unclipped = samples
    ours = runner.Job("apply", "small", option="clip")
    plain, reference = replace(ours, option=""), replace(ours, tool="polars")

    runner.verify_samples(ours, {ours: clipped, plain: unclipped, reference: clipped})
    with pytest.raises(agreement.OutputMismatchError, match="did not change the output"):
        runner.verify_samples(ours, {ours: clipped, plain: clipped})
    with pytest.raises(agreement.OutputMismatchError, match=r"column vector\[1\]"):
        runner.verify_samples(ours, {ours: clipped, reference: unclipped})


def test_report_evaluates_the_option_and_list_targets(benchmark_package):
    runner = benchmark_package.runner
    results = [
        runner.Result(
            cell,
            ours=runner.Timing([1.3 if cell.ours.option == "where-text" else 1.2], peak_mb=351),
            rivals={label: runner.Timing([1.0]) for label in cell.rivals},
        )
        for cell in benchmark_package.cells.get_cells()
        if cell.name.startswith(("step/", "lists/"))
    ]
    rows = {
        row[0].split(",")[0]: row[1:] for row in benchmark_package.report.build_target_rows(results)
    }
    assert rows == {
        "Lists of 32 floats": [2, "at least 1.00x", "0.83x", "not reached"],
        "`--fill mean`": [2, "at most 1.25x", "1.20x", "reached"],
        "`--clip`": [4, "at most 1.25x", "1.20x", "reached"],
        "`--where`": [6, "at most 1.25x", "1.30x", "not reached"],
        "`--weights`": [2, "at most 1.25x", "1.20x", "reached"],
        "Peak memory": [16, "at most 350 MB", "351 MB", "not reached"],
    }
