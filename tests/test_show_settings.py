"""`show` lists and plots the settings of a fit, its mapped columns and its lists."""

import pyarrow as pa
import pyarrow.parquet as pq

import normcli


def write_params_and_data(cli, columns, /, **options):
    pq.write_table(pa.table(columns), cli.directory / "t.parquet")
    normcli.fit(pa.table(columns), **options).save(cli.directory / "p.json")


def get_lines(result):
    return [" ".join(line.split()) for line in result.text.splitlines()]


def get_histogram_ranges(result):
    """Return (name, min, max) for each histogram. The name is empty if it continues a column."""
    rows = [line.split() for line in result.text.rpartition("\n\n")[2].splitlines()[1:]]
    rows = [["", *row] if row[0] == "after" else row for row in rows]
    return [(row[0], float(row[2]), float(row[-1])) for row in rows]


def test_settings_are_listed_overall_and_for_a_group(cli):
    columns = {"g": list("aaabbb"), "x": [0, 2, 4, 10, 20, 30], "lag": [None, 0, 2, 4, 10, 20]}
    options = {"fill": "median", "missing_indicator": True, "clip": True, "winsorize": (0, 50)}
    write_params_and_data(cli, columns, by="g", map={"lag": "x"}, **options)
    lines = get_lines(cli("show", "p.json"))
    assert lines[-3:] == [
        "column mapped to winsorize clip fill indicator",
        "x 0 to 7 (0% to 50%) yes 7 (median)",
        "lag x 0 to 7 (0% to 50%) yes 7 (median) lag_missing",
    ]
    assert not any(line.startswith("Left alone") and "lag" in line for line in lines)
    lines = get_lines(cli("show", "p.json", "--group", "b", "-c", "lag"))
    assert lines[-4].startswith("x zscore 3 10 30")
    assert lines[-1] == "lag x 10 to 20 (0% to 50%) yes 20 (median) lag_missing"


def test_weights_and_conditions_are_listed(cli):
    columns = {"x": [1.0, 2, 4], "w": [1.0, 2, 3], "year": [1, 2, 3]}
    write_params_and_data(cli, columns, weights="w", where=["year > 1", "year < 9"])
    assert {'Weights: "w".', "Where: year > 1 and year < 9."} <= {*get_lines(cli("show", "p.json"))}


def test_histograms_of_list_positions_and_filled_and_mapped_columns(cli):
    columns = {"v": [[0.0, 5, 10], [4.0, 6, 30], None], "x": [0, 10, -999], "lag": [5, 5, 0]}
    options = {"fill": "x=20", "na": -999, "missing_indicator": True, "map": {"lag": "x"}}
    write_params_and_data(
        cli, columns, method="minmax", columns=["v", "x"], exclude="v[1]", **options
    )
    result = cli("show", "p.json", "t.parquet", "--plot", "h.svg")
    assert 'Lists: "v" (3 positions).' in result.text
    assert get_histogram_ranges(result) == [
        *[("v[0]", 0, 4), ("", 0, 1), ("v[2]", 10, 30), ("", 0, 1)],
        *[("x", 0, 10), ("", 0, 2), ("lag", 0, 5), ("", 0, 0.5), ("x_missing", 0, 1)],
    ]
    image = (cli.directory / "h.svg").read_text()
    assert "x_missing, after" in image and "x_missing, before" not in image


def test_histograms_of_whole_lists(cli):
    columns = {"v": [[0.0], [], [4.0, 8], None]}
    write_params_and_data(cli, columns, method="minmax", columns="v", shared=True)
    pq.write_table(pa.table(columns).slice(1, 1), cli.directory / "empty.parquet")
    result = cli("show", "p.json", "t.parquet", "empty.parquet")
    assert 'Lists: "v" (pooled).' in result.text
    assert get_histogram_ranges(result) == [("v", 0, 8), ("", 0, 1)]
