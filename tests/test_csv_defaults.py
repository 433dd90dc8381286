"""Decimal separators, subtotals, repeated headers and remedies: the correct value or an error."""

import random
import re
import shlex

import pytest
from csv_helpers import fit_columns

import normcli
from normcli.errors import DataError
from normcli.formats import batch_size
from normcli.formats.reading import Reading

ROWS = "a,1\nb,2\nc,9\n"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batch_size, "BATCH_BYTES", 1 << 17)


def write_files(cli, *contents):
    for index, content in enumerate(contents):
        cli.write(f"data/{index}.csv", content)
    return cli.directory / "data"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('tags,x\n"10,6,11",4.146\n"1,7",8.597\n16,1.909\n', 8.597),
        ("tags\tx\n1,7\t4.146\n2,5\t8.597\n3,12,5\t1.909\n", 8.597),
        ("host,x\n192.168.100.200,1.250\n192.168.100.201,1.5e0\n10.0.0.1,2.500\n", 2.5),
        ("y;x\n38,40;950\n40,42;2.500\n", 2500),
        ("y;x\n0,5;1.250\nn.d.;2.500\n1,5;1.000\n", 2500),
        ("y\tz\tx\n38,4\t1,5\t1.250\n40,4\t2,5\t2.500\n", 2500),
        ("y;x\n1.234.567;1.250\n2.345.678,5;2.500\n", 2500),
    ],
)
def test_only_numeric_columns_decide_the_separator(cli, content, expected):
    assert fit_columns(cli.write("t.csv", content), columns="x")["x"]["max"] == expected


@pytest.mark.parametrize("delimiter", ",;\t")
def test_id_pairs_do_not_decide_the_separator(cli, delimiter):
    content = 'sizes|x\n"38,40"|1.250\n"40,42"|2.500\n'.replace("|", delimiter)
    with pytest.raises(DataError, match="--decimal-mark"):
        fit_columns(cli.write("t.csv", content), columns="x")


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("k;x\na;10.5\nb;20.5\n", "k;x\na;12,125\nb;22,250\n"),
        ("k;x\na;10.5\nb;20.5\n", "k;x\na;12.125\nb;22.250\n"),
        ("k,x\na,10.5\nb,20.5\n", 'k,x\na,"12,125"\n'),
        ("k;x\na;10,5\nb;20,5\n", 'k,x\na,"12,125"\n'),
        ("k\tx\na\t10,5\nb\t20,5\n", "k\tx\na\t12.125\n"),
    ],
)
def test_another_file_does_not_resolve_an_ambiguous_one(cli, first, later):
    directory = write_files(cli, first, later)
    with pytest.raises(DataError, match=r"1\.csv.*--decimal-mark"):
        fit_columns(directory)
    normcli.fit(directory / "0.csv").save(cli.directory / "p.json")
    cli.assert_fails(1, "--decimal-mark", "apply", "p.json", "data/1.csv")


def test_a_later_decimal_comma_makes_the_first_file_ambiguous(cli):
    directory = write_files(cli, "k\tx\na\t1.250\n", "k\tx\na\t10,5\n")
    with pytest.raises(DataError, match="Pass --decimal-mark , "):
        fit_columns(directory)
    assert fit_columns(directory, reading=Reading(decimal_mark=","))["x"]["max"] == 1250


def test_a_later_file_may_group_thousands_with_points(cli):
    directory = write_files(cli, "k,x\na,1.5\nb,2.5\n", "k,x\na,1.250\nb,1.234.567\n")
    assert fit_columns(directory)["x"]["mean"] == (4 + 1250 + 1234567) / 4


def format_sales(row_count, sign=1):
    generator = random.Random(row_count)
    sales = [sign * generator.randint(10, 99) for _ in range(row_count)]
    return "".join(f"East,item{index},{value}\n" for index, value in enumerate(sales)), sum(sales)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("label", ["Subtotal,", "East Total,all", "Total,all", "Total sales,all"])
@pytest.mark.parametrize(("row_count", "sign"), [(5000, 1), (9000, -1), (30_000, 1)])
def test_a_subtotal_is_rejected_at_any_offset(cli, label, row_count, sign):
    rows, total = format_sales(row_count, sign)
    path = cli.write("t.csv", f"region,item,x\n{rows}{label},{total}\n{rows}")
    with pytest.raises(DataError, match=f"line {row_count + 2}: .* is a subtotal"):
        fit_columns(path)


@pytest.mark.usefixtures("small_batches")
def test_subtotals_of_short_groups_in_a_later_batch_are_rejected(cli):
    groups = "a,p,70\na,q,80\nSubtotal,,150\n" * 5
    rows, _ = format_sales(20_000)
    with pytest.raises(DataError, match='"Subtotal" is a subtotal of the rows above'):
        fit_columns(cli.write("t.csv", f"region,item,x\n{rows}{groups}{rows}"))


def test_a_subtotal_of_an_earlier_file_is_rejected(cli):
    rows, total = format_sales(50)
    header = "region,item,x\n"
    write_files(cli, header + rows, f"{header}Subtotal,,{total}\n{rows}")
    cli("fit", "data/0.csv", "-o", "p.json")
    for command in ("fit data -j 1", "apply p.json data -o out -j 2", "check p.json data"):
        cli.assert_fails(1, '1.csv line 2: "Subtotal" is a subtotal', *command.split())


def test_subtotals_above_their_rows_are_rejected(cli):
    content = "k,x\nEast Total,12\n" + ROWS + "West Total,24\n" + ROWS * 2
    with pytest.raises(DataError, match=r"line 2: .* of the rows below it\. Remove"):
        fit_columns(cli.write("t.csv", content))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("scenario", ["sexes", "films", "losses"])
def test_categories_in_a_long_file_are_data(cli, scenario):
    generator, lines = random.Random(1), []
    for index in range(20_000):
        a, b = (int(100 * generator.paretovariate(1.2)) for _ in range(2))
        lines += {
            "sexes": [f"Male,{a}", f"Female,{b}", f"Total,{a + b}"],
            "films": [f"Total Recall,{20 * a}" if index % 3001 == 7 else f"Alien,{a}"],
            "losses": [f"{generator.choice(['Total loss', 'Minor', 'Major'])},{a}"],
        }[scenario]
    path = cli.write("t.csv", "\n".join(["k,x", *lines, "z,1\n"]))
    assert fit_columns(path)["x"]["count"] == len(lines) + 1


@pytest.mark.usefixtures("small_batches")
def test_a_mean_row_after_several_batches_is_rejected(cli):
    rows = "".join(f"k{index},{index}\n" for index in range(40_001))
    with pytest.raises(DataError, match='labelled "Mean"'):
        fit_columns(cli.write("t.csv", f"k,x\n{rows}Mean,20000\n"))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("k,x\n", ROWS),
        ("k,x\n", ROWS * 30_000),
        ("k,x\n", ""),
        ('\ufeff"k","x"\r\n', ROWS),
        ("k,2019,2020\n", "a,1,2\nb,3,4\n"),
        ('"x","y"\n', '"1",1.5,2\n"2",2.5,4\n'),
        ("Readings\nk,x\n", ROWS),
    ],
    ids=["plain", "later batch", "adjacent", "BOM", "years", "R", "title"],
)
def test_a_repeated_header_is_reported_with_its_line(cli, header, rows):
    line = (header + rows + header).count("\n")
    with pytest.raises(DataError, match=f"line {line} repeats the header"):
        fit_columns(cli.write("t.csv", header + rows + header + (rows or ROWS)))


YEARS = "2001,1\n2002,2\n2003,9\n"
REMEDIES = {
    "metadata": ("Source,Units\nModel,w/m2\nYear,x\n" + YEARS, "--header-line 3"),
    "numeric metadata": ("Source,Height\nModel,94\nYear,x\n" + YEARS, "--header-line 3"),
    "logger": ("TOA5,1000x\nYear,x\nTS,kg\n,Avg\n" + YEARS, "--header-line 2 --skip-rows 2"),
    "units": ("k,x\nname,kg\n" + ROWS, "--skip-rows 1"),
    "comments": ("k,x\n# raw\n\n# in May\n" + ROWS, "--skip-rows 2"),
    "first total": ("k,x\nAll total,12\n" + ROWS, "--skip-rows 1"),
    "marker": ("k,x\nz,unknown\n" + ROWS, "--na unknown"),
    "error cell": ("k,x\nz,#DIV/0!\n" + ROWS, "--na '#DIV/0!'"),
    "padded notes": (
        "t,x\n" + YEARS + ",\n,\nData from: us,\nUpdated: today,\n",
        "--skip-footer 2",
    ),
    "labelled notes": ("k,x\n" + ROWS + "Source:,Census\n", "--skip-footer 1"),
    "short notes": ("k,x\n" + ROWS + "\nnote\n\nanother note\n", "--skip-footer 2"),
    "total above notes": ("k,x\n" + ROWS + "Total,12\nnote\nnote\n", "--skip-footer 3"),
    "second table": ("p,q\n1,2\n3,4\n\nt,x\n" + YEARS, "--header-line 5"),
    "years as names": ("k,1990,2005\na,5,1\nb,5,2\nc,6,9\n", "--header"),
    "no header": (ROWS, "--no-header"),
    "name with unit": ("Weight, kg\n1,0\n2,0\n9,0\n", "--decimal-mark ,"),
}


@pytest.mark.parametrize(("content", "flags"), REMEDIES.values(), ids=REMEDIES)
def test_the_first_suggested_remedy_gives_the_correct_result(cli, content, flags):
    with pytest.raises(DataError) as error:
        fit_columns(cli.write("t.csv", content))
    assert re.search(r" (--?[a-z].*)", str(error.value))[1].startswith(flags + " ")
    column = list(cli("fit", "t.csv", *shlex.split(flags)).json["columns"].values())[-1]
    assert (column["count"], column["mean"]) == (3, 4)


@pytest.mark.parametrize("content", ["x,y\n1,2\n3,4\n5,6,7\n", "x,y\n1,2,3\n4,5\n6,7\n"])
def test_a_ragged_data_row_error_suggests_no_skip_flag(cli, content):
    with pytest.raises(DataError, match=r"are expected\. Fix the row"):
        fit_columns(cli.write("t.csv", content))
