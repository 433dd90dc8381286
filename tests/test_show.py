"""`show` lists the fitted parameters, and plots histograms before and after `apply`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import extend_python_path

import normcli


def write_params_and_data(cli, columns, **options):
    frame = pd.DataFrame(columns)
    normcli.fit(frame, **options).save(cli.directory / "p.json")
    return cli.write("t.csv", frame.to_csv(index=False)).read_text()


def split_output(result):
    return [line.split() for line in result.text.splitlines()]


def test_lists_the_fit(cli):
    table = {"x": [1, 5, 10, None], "name": list("abcd")}
    write_params_and_data(cli, table, method="minmax", range=(-1, 1), target="x")
    result = cli("show", "-", stdin=(cli.directory / "p.json").read_bytes())
    assert result.text == (
        "1 column fitted on 4 rows: minmax (range -1 to 1).\n"
        'Target: "x".\n'
        'Left alone: "name" (not numbers).\n'
        "\n"
        "column  method  count  missing  min  max   mean    std  center  scale\n"
        "x       minmax      3        1    1   10  5.333  3.682       1      9\n"
    )


def test_every_method_is_listed_and_plotted(cli):
    methods = ["minmax", "zscore", "mean", "robust", "unit", "maxabs", "log1p", "boxcox"]
    methods += ["yeojohnson", "quantile"]
    table = {name: [1.0, 2, 4, 9] for name in methods}
    write_params_and_data(cli, table, method={name: name for name in methods}, norm_column="length")
    line_prefixes = [line[:2] for line in split_output(cli("show", "p.json", "t.csv"))]
    assert all(
        [name, name] in line_prefixes and [name, "before"] in line_prefixes for name in methods
    )


def test_histograms_from_a_pipe(cli):
    data = write_params_and_data(
        cli, {"x": [0, 0, 0, 0, 16, 32, 32, -999]}, method="minmax", na=-999
    )
    before, after = cli("show", "p.json", "-", stdin=data).text.splitlines()[-2:]
    bars = "█" + " " * 15 + "▂" + " " * 14 + "▄"
    assert before == f"x       before    0  {bars}  32"
    assert after == f"        after     0  {bars}  1"


def test_a_directory_is_one_table_and_list_columns_are_plotted(cli):
    (cli.directory / "d").mkdir()
    for index, vectors in enumerate([[[3.0, 4.0]], [[0.0, 8.0]]]):
        pq.write_table(pa.table({"e": vectors}), cli.directory / "d" / f"{index}.parquet")
    normcli.fit(cli.directory / "d", "unit", columns="e").save(cli.directory / "p.json")
    before, after = split_output(cli("show", "p.json", "d"))[-2:]
    assert (before[2], before[-1], after[1], after[-1]) == ("0", "8", "0", "1")


def test_column_names_are_not_interpreted_as_markup(cli):
    names = ["[bold]a[/bold]", "$\\nope$", "\x1b[2Jb", ":smile:", "größe"]
    write_params_and_data(cli, {name: [1, 2, 3] for name in names})
    text = cli("show", "p.json", "t.csv", "--plot", "h.svg").text
    assert "\x1b" not in text
    assert all(text.count(name.replace("\x1b", r"\x1b")) == 2 for name in names)
    assert "$\\nope$, after" in (cli.directory / "h.svg").read_text()
    ascii_text = cli("show", "p.json", "t.csv", env={"PYTHONIOENCODING": "ascii"}).text
    assert r"gr\xf6\xdfe" in ascii_text and "@" in ascii_text


def test_png_of_huge_constant_and_all_missing_columns(cli):
    write_params_and_data(cli, {"huge": [1e308, 1.5e308], "flat": [5, 5], "missing": [2, 3]})
    data = "huge,flat,missing\n1e308,5,\n1.5e308,5,\n"
    result = cli("show", "p.json", "-", "--plot", "h.PNG", stdin=data)
    assert result.err == "Saved h.PNG.\n" and "no values" in result.text
    assert (cli.directory / "h.PNG").read_bytes().startswith(b"\x89PNG")


def test_many_columns(cli):
    write_params_and_data(cli, {f"c{index}": [1, 2] for index in range(1000)})
    assert split_output(cli("show", "p.json"))[-1][0] == "c999"
    assert [
        line[0] for line in split_output(cli("show", "p.json", "-c", "c99?", "-x", "c99[2-9]"))[3:]
    ] == [
        "c990",
        "c991",
    ]


def test_many_groups(cli):
    write_params_and_data(cli, {"g": np.arange(200_000) // 2, "x": np.arange(200_000.0)}, by="g")
    text = cli("show", "p.json").text
    assert '100,000 groups by "g"' in text and len(text) < 600
    assert split_output(cli("show", "p.json", "--group", 7))[-1] == [
        "x",
        "zscore",
        "2",
        "14",
        "15",
        "14.5",
        "0.5",
    ]
    cli.assert_fails(2, '--group "x" was not fitted', "show", "p.json", "--group", "x")


@pytest.mark.parametrize(
    ("status", "message", "args"),
    [
        (2, "ends in .png or .svg", ["t.csv", "--plot", "h.pdf"]),
        (2, "--plot needs input data", ["--plot", "h.png"]),
        (2, "--plot h.png would replace an input", ["h.png", "--plot", "h.png"]),
        (2, "--group needs a fit that was made with --by", ["--group", "a"]),
        (1, '"oops" is not a number', ["bad.csv", "--plot", "h.png"]),
        (1, "empty.csv has no rows", ["empty.csv", "--plot", "h.png"]),
    ],
)
def test_a_failure_preserves_the_existing_plot_file(cli, status, message, args):
    write_params_and_data(cli, {"x": [1, 2]})
    for name, text in {"h.png": "x\n1\n", "bad.csv": "x\n1\noops\n", "empty.csv": "x\n"}.items():
        cli.write(name, text)
    cli.assert_fails(status, message, "show", "p.json", *args)
    assert (cli.directory / "h.png").read_text() == "x\n1\n"
    assert not list(cli.directory.glob(".*"))


def test_names_the_extra_when_matplotlib_is_missing(cli):
    cli.write("site/sitecustomize.py", "import sys\nsys.modules['matplotlib'] = None\n")
    args = ["show", "p.json", "t.csv", "--plot", "h.png"]
    cli.assert_fails(1, "pip install 'normcli[plot]'", *args, env=extend_python_path("site"))
