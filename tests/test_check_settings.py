"""`check` follows the config and the settings of the fit, and fails where `apply` does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import normcli

STRICT_FLAGS = ["--max-outside", 0, "--max-shift", 0, "--max-spread-ratio", 1]
STRICT_FLAGS += ["--max-missing-increase", 0]
VALUES = np.linspace(1, 2, 200)


def write_params(cli, columns, /, **options):
    normcli.fit(pa.table(columns), **options).save(cli.directory / "p.json")


def run_check(cli, columns, *flags, status=3):
    """Return the findings by (column, kind), which must be unique."""
    pq.write_table(pa.table(columns), cli.directory / "t.parquet")
    findings = cli("check", "p.json", "t.parquet", "--json", *flags, status=status).json["findings"]
    result = {(finding["column"], finding["kind"]): finding for finding in findings}
    assert len(result) == len(findings)
    return result


def test_config_precedence_and_reading_options(cli):
    names = ["a1", "a2", "b"]
    write_params(cli, dict.fromkeys(names, VALUES))
    shifted = pd.DataFrame(dict.fromkeys(names, VALUES + 1))
    cli.write("t.csv", shifted.to_csv(index=False) + "x,y,z\n")
    cli.write(
        "c.toml",
        "threads = 1\n[reading]\nskip_footer = 1\n[check]\nmax_shift = 1\nmax_outside = 1\n"
        '[check.column.a1]\nmax_shift = 3\n[check.column."a*"]\nmax_shift = 2\n',
    )
    for flags, limits in (([], [3, 2, 1]), (["--max-shift", 0.5], [0.5] * 3)):
        result = cli("check", "p.json", "t.csv", "--config", "c.toml", "--json", *flags, status=3)
        found = [(f["column"], f["kind"], f["limit"]) for f in result.json["findings"]]
        assert found == [(name, "shift", limit) for name, limit in zip(names, limits, strict=True)]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[check]\nmax_shift = true", 'c.toml, [check]: "max_shift" must be a number, not True.'),
        (
            "[check.column.x]\nmax_outside = 5",
            'c.toml, [check.column."x"]: "max_outside" needs a fraction from 0 to 1, not 5.',
        ),
        ("[check.column.y]", 'c.toml: check.column "y" matches no column that was fitted.'),
    ],
)
def test_invalid_config_is_a_usage_error(cli, config, message):
    write_params(cli, {"x": VALUES})
    cli.write("c.toml", config)
    cli.assert_fails(2, message, "check", "p.json", "--config", "c.toml", stdin="x\n1\n")


@pytest.mark.parametrize("options", [{"weights": "w"}, {"winsorize": (20, 60)}])
def test_training_data_passes_with_adjusted_statistics(cli, options):
    columns = {"x": VALUES**8, "w": VALUES**6}
    write_params(cli, columns, **options)
    run_check(cli, columns, *STRICT_FLAGS, status=0)


def test_mapped_column_has_its_own_missing_count_and_indicator(cli):
    columns = {"x": VALUES, "lag": np.where(np.arange(200) % 3, VALUES, np.nan)}
    write_params(cli, columns, map={"lag": "x"}, fill="mean", missing_indicator=True)
    run_check(cli, columns, status=0)
    found = run_check(cli, columns | {"lag": columns["lag"] + 9, "lag_missing": VALUES})
    assert set(found) == {("lag", "shift"), ("lag", "outside"), ("lag_missing", "name-conflict")}
    assert found["lag_missing", "name-conflict"]["fitted"] == 'the missing indicator of "lag"'


def test_clamped_values_are_not_domain_or_overflow_errors(cli):
    cli.write(
        "c.toml",
        'method = "log1p"\n[column.clipped]\nclip = true\n[column.winsorized]\n'
        'method = "boxcox"\nwinsorize = [1, 99]\n[column.small]\nmethod = "zscore"\n',
    )
    train = dict.fromkeys(["clipped", "winsorized", "plain"], VALUES) | {"small": VALUES * 1e-300}
    write_params(cli, train, config=cli.directory / "c.toml")
    found = run_check(cli, {name: [1e10 if name == "small" else -5.0] for name in train})
    errors = {key: f["seen"] for key, f in found.items() if f["limit"] is None}
    assert set(errors) == {("plain", "domain"), ("small", "overflow")}
    assert errors["plain", "domain"].startswith('"-5')


def test_normalized_input_fails_under_any_thresholds(cli):
    write_params(cli, {"x": VALUES + 100}, method="minmax")
    found = run_check(cli, {"x": VALUES - 1}, "--max-outside", 1, "--max-shift", "inf")
    assert list(found) == [("x", "normalized")]
    assert found["x", "normalized"]["seen"] == "values in the normalized range"


def test_list_positions(cli):
    vectors = np.column_stack([VALUES, VALUES * 10])
    write_params(cli, dict.fromkeys("uvw", vectors.tolist()), columns=list("uvw"))
    cli.write(
        "c.toml",
        "[check]\nmax_outside = 1\n"
        '[check.column."v[1]"]\nmax_shift = 2\n[check.column.v]\nmax_shift = 1\n',
    )
    found = run_check(
        cli, {"u": VALUES, "v": np.add(vectors, [1, 10]).tolist()}, "--config", "c.toml"
    )
    assert [(*key, finding["limit"] or finding["seen"]) for key, finding in found.items()] == [
        ("u", "non-numeric", "no lists"),
        ("v[0]", "shift", 1),
        ("v[1]", "shift", 2),
        ("w", "absent", "no such column"),
    ]
    pq.write_table(pa.table({"v": [[1.0, 10], [1.0]]}), cli.directory / "t.parquet")
    message = 'column "v": the list has 1 item, not 2.'
    cli.assert_fails(1, message, "check", "p.json", "t.parquet", "-c", "v")


def test_whole_lists_have_group_ranges_and_cell_errors(cli):
    lists = [[value + 10 * (row % 2)] * (1 + row % 3) + [None] for row, value in enumerate(VALUES)]
    columns = {"g": ["a", "b"] * 100, "v": lists}
    write_params(cli, columns, columns="v", method="log1p", shared=True, by="g")
    run_check(cli, columns, *STRICT_FLAGS, status=0)
    found = run_check(cli, {"g": ["b", "a"] * 100, "v": [*lists[:-1], [2, -2, 9999, np.inf]]})
    assert "outside their group's range" in found["v", "outside"]["seen"]
    texts = [found["v", kind]["seen"].split()[0] for kind in ("domain", "no-data-code", "infinite")]
    assert texts == ['"-2.0"', '"9999.0"', '"inf"']
