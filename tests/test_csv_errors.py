"""Ambiguous or malformed input raises an error with the location, the cause and the remedy."""

import pytest
from csv_helpers import fit_columns

from normcli.errors import DataError
from normcli.formats.reading import Reading

ROWS = "a,1\nb,2\nc,3\n"
MANY_ROWS = ROWS * 120_000  # more than the sniffer samples

ERROR_CASES = {
    "numbers as names": ("k,1990,2000\na,1,2\n", "line 1 may be data.*--header.*--no-header"),
    "years over years": ("a,2019,2020\nb,2001,2005\nc,1999,2003\n", "line 1 may be data"),
    "a bad cell and no header": ("5.1,oops,1.4\n4.9,3,1.4\n4.7,3.2,1.3\n", "line 1 may be data"),
    "bad cells and no header": ("5.1,3,a,b,c\n4.9,3,1,4,1\n4.7,2,1,3,1\n", "line 1 may be data"),
    "NA markers and no header": ("a,***\nb,2\nc,***\nd,4\ne,***\nf,5\ng,6\n", "line 1 may be data"),
    "a title and no header": ("Readings\n1,2,3\n4,5,6\n", "line 2 may be data"),
    "prose and no header": ("Readings of the week\n1 2\n4 5\n", "line 2 has 2 f.*--no-header"),
    "ambiguous separator": ('k,x\na,"1,234"\nb,"2,345"\n', 'line 2, column "x".*--decimal-mark'),
    "ambiguous separator in one column": ("x\n1,234\n999\n5,678\n", "line 2, col.*--decimal-mark"),
    "conflicting separators": ("x;y;z\n1,5;1.5;1,234\n", 'column "z".*--decimal-mark'),
    "row numbers or decimals": ("x\n1,5\n2,5\n3,7\n", "--decimal-mark , .* --delimiter ,"),
    "units": ("t,x\ns,kg\n1,2\n3,4\n", 'line 2, column "t": "s" is not.*--skip-rows 1 '),
    "a unit with a number": ("k,x\n,1000 t\n" + ROWS, 'line 2, column "x".*--skip-rows 1 '),
    "units over one row": ("t,x\n[s],[kg]\n1,2\n", "line 2.*--skip-rows 1 "),
    "units under a blank name": (",x,y\nunit,m,s\na,1,2\nb,3,4\n", "line 2.*--skip-rows 1 "),
    "units after a blank line": ("k,x,y\n\nname,m,s\na,1,2\nb,3,4\n", "line 3.*--skip-rows 1 "),
    "units in doubled lines": ("t,x\n\ns,kg\n\n1,2\n\n3,4\n", "line 3.*--skip-rows 1 "),
    "two rows of units": ("t,x\ns,kg\nraw,mean\n1,2\n3,4\n", "line 2.*--skip-rows 2 "),
    "a rule under the names": ("t   x\n--  --\n1   2\n3   4\n", "line 2.*--skip-rows 1 "),
    "a comment under the names": ("k,x\n# raw\n" + ROWS, "line 2 has 1 field.*--skip-rows"),
    "a bad first cell": ("k,x\nz,12y\n" + ROWS, 'line 2, column "x": "12y".* Pass -x x'),
    "a bad first cell beside a blank name": ("k,x,\nz,12y,q\na,1,q\nb,2,q\n", 'line 2.*"12y"'),
    "total": ("k,x\n" + ROWS + "Total,6\n\n", 'line 5.*"Total".*--skip-footer 1 '),
    "total in a later batch": (
        "k,x\n" + MANY_ROWS + "GRAND TOTAL:,6",
        "line 360002.*--skip-footer 1 ",
    ),
    "total among years": ("y,x\n2020,1\n2021,2\nTotal,3\n", "line 4.*--skip-footer 1 "),
    "total in more words": ("k,x\n" + ROWS + "Total sales,6\n", "line 5.*--skip-footer 1 "),
    "total in a later cell": ("n,k,x\n1,a,2\n2,b,3\n9,Total,5\n", "line 4.*--skip-footer 1 "),
    "total above a note": ("k,x\n" + ROWS + "Total,6\n,\nSource: us,\n", "line 5.*-footer 2 "),
    "notes at the end": ("k,x\n" + ROWS + "note\n" * 9, "line 5 has 1 field.*--skip-footer"),
    "a long last row": ("x,y\n1,2\n3,4,5\n", "line 3 has 3 fields where 2"),
    "a long first row": ("x,y\n1,2,3\n4,5\n6,7\n", "line 2 has 3 fields where 2"),
    "a first row with a trailing separator": ("x,y\n1,2,\n4,5\n6,7\n", "line 2 has 3 fields"),
    "a short last row": ("x,y,z\n1,2,3\n4,5\n", "line 3 has 2 fields where 3"),
    "a short first row": ("x,y,z\n1,2\n3,4,5\n6,7,8\n", "line 2 has 2 fields where 3"),
    "short rows": ("x,y\n1\n2\n3\n", "line 2 has 1 field where 2"),
    "rows that grow": ("x,y\n1,2\n" + "3,4,5\n" * 9, "line 3 has 3 fields where 2"),
    "text rows that grow": ("k,x\na,2\n" + "b,4,5\n" * 9, "line 3 has 3 fields where 2"),
    "bare decimal commas": ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 fields where 2"),
    "a long row among decimal commas": ("k;x\na;1,5\nb;2,5;z\nc;3,5\n", "line 3 has 3 fields"),
    "a gap in aligned columns": ("x  y\n1  2\n   4\n5  6\n", "line 3 has 1 field where 2"),
    "two tables": ("x,y\n1,2\n3,4\n5,6\n\np,q,r\n" + "1,2,3\n" * 9, "line 2.*--header-line 6 "),
    "two tables of one width": ("x,y\n1,2\n3,4\n\np,q\n" + "1,2\n" * 9, "line 5.*--header-line 5 "),
    "a repeated header": ("k,x\n" + ROWS + "k,x\n" + ROWS, "line 5 repeats the header"),
    "an unclosed quote": ('k,x\na,1\n"b,2\nc,3\n', "line 3: a quote opens here"),
    "an unclosed quote in the header": ('k,"x\n' + ROWS, "line 1: a quote opens here"),
    "a quote closed by another cell": ('k,x\n"a,1\n"b",2\nc,3\n', "line 2: a quote opens here"),
    "a late decimal comma": ("k,x\n" + MANY_ROWS + 'z,"1,5"\n', "line 360002.*--decimal-mark"),
    "a late sign": ("k,x\n" + MANY_ROWS + "z,$5\n", "line 360002.*currency or percent sign"),
    "a late last field": ("x,y\n" + "1,2,\n" * 9000 + "1,2,3\n", "line 9002 has a value after"),
    "two signs": ("k,x\na,$5\nb,€6\nc,$7\n", "line 3.*currency or percent sign"),
    "infinity": ("k,x\n" + ROWS + "d,-inf\n", 'line 5, column "x": "-inf" is infinite'),
    "infinity first": ("k,x\nd,inf\n" + ROWS, 'line 2, column "x": "inf" is infinite'),
    "UTF-16": (("k,x\n" + ROWS).encode("utf-16"), "is UTF-16. Pass --encoding utf-16"),
    "UTF-16 with no BOM": (("k,x\n" + ROWS).encode("utf-16-le"), "--encoding utf-16"),
    "empty file": ("", "is empty"),
    "blank lines": ("\n \n\r\n", "is empty"),
    "only a header": ("k,x\n", "has no rows"),
}


@pytest.mark.parametrize(("content", "message"), ERROR_CASES.values(), ids=ERROR_CASES)
def test_invalid_input_is_rejected(cli, content, message):
    with pytest.raises(DataError, match=message):
        fit_columns(cli.write("t.csv", content))


def test_text_in_the_first_row_is_resolved_by_na_or_exclude(cli):
    path = cli.write("t.csv", "k,x,y\nz,unknown,\na,1,2\nb,2,3\n")
    with pytest.raises(DataError, match="--na unknown to treat it as missing, or -x x"):
        fit_columns(path)
    assert fit_columns(path, na="unknown")["x"]["missing"] == 1
    assert list(fit_columns(path, exclude="x")) == ["y"]


def test_a_header_line_past_the_end_is_rejected(cli):
    with pytest.raises(DataError, match="has no names on --header-line 9"):
        fit_columns(cli.write("t.csv", "k,x\n" + ROWS), reading=Reading(header_line=9))


def test_cli_suggests_a_flag_that_resolves_the_error(cli):
    cli.write("t.csv", "t,x\ns,kg\n1,2\n3,6\n")
    cli.assert_fails(1, "Pass --skip-rows 1", "fit-apply", "t.csv")
    assert cli("fit-apply", "t.csv", "--skip-rows", 1).text == "t,x\ns,kg\n-1.0,-1.0\n1.0,1.0\n"


IRIS = "5.1,3.5,1.4,0.2,0\n4.9,3.0,1.3,0.3,2\n"
COUNTS_MESSAGE = (
    "line 1 seems to count the rows and columns, as in scikit-learn's files. Pass --no-header"
)
SHORT_ROW_MESSAGE = (
    "line 1 is one field short of the rows under it. Pass --no-header if it is a title, or --h"
)
HEADERLESS_PREAMBLES = {
    "counts as wide as the rows": ("150,4,setosa,versicolor,virginica\n", IRIS, COUNTS_MESSAGE),
    "counts that are one short": ("2,4,malignant,benign\n", IRIS, COUNTS_MESSAGE),
    "a title over measurements": ("Readings\n", "1.5 2\n4.5 5\n", SHORT_ROW_MESSAGE),
    "a title over integers": ("weekly readings\n", "1 2 3\n4 5 6\n", SHORT_ROW_MESSAGE),
    "a title over numbered rows": ("Weekly readings\n", "1 2 3\n2 5 6\n", SHORT_ROW_MESSAGE),
    "a title over labels": ("Weekly Readings\n", "a 2 3\nb 5 6\n", SHORT_ROW_MESSAGE),
    "a title over a blank line": ("Readings\n\n", "a 2\nb 5\n", SHORT_ROW_MESSAGE),
    "a title over repeated labels": ("Readings\n", "a,2\na,5\n", SHORT_ROW_MESSAGE),
    "a title with a comma": ("Sales, by region\n", "a,2,3\nb,5,6\n", SHORT_ROW_MESSAGE),
    "a title over decimal commas": ("Sales, by region\n", "a;1,5\nb;2,5\n", SHORT_ROW_MESSAGE),
}


@pytest.mark.parametrize(
    ("prefix", "rows", "message"), HEADERLESS_PREAMBLES.values(), ids=HEADERLESS_PREAMBLES
)
def test_preamble_of_a_headerless_table_is_not_read_as_a_header(cli, prefix, rows, message):
    cli.write("t.csv", prefix + rows)
    cli.assert_fails(1, message, "fit", "t.csv")
    cli("fit", "t.csv", "--no-header", "-o", "p.json")
    assert cli("apply", "p.json", "t.csv").text == prefix + cli("apply", "p.json", stdin=rows).text


@pytest.mark.parametrize("content", ["150,4,a,b,c\n" + IRIS, "Dry mass\na 2 3\nb 5 6\n"])
def test_params_record_that_an_ambiguous_line_is_a_header(cli, content):
    cli("fit", "--header", "-o", "p.json", stdin=content)
    assert cli("apply", "p.json", stdin=content).text.count("-1.0") >= 2


@pytest.mark.parametrize(
    ("prefix", "rows"),
    [
        ("t,x\n\ns,kg\n", "1,2\n3,4\n"),
        ("k,x\n\na,kg\n", "b,2\nc,4\n"),
        (",x\n\nunit,kg\n", "b,2\nc,4\n"),
        ("x\n\nkg\n", "2\n4\n"),
        ("t x y\n\ns kg m\n", "1 2 3\n3 4 5\n"),
    ],
)
def test_text_after_a_blank_line_may_be_units_or_names(cli, prefix, rows):
    cli.write("t.csv", prefix + rows)
    message = cli.assert_fails(1, "--skip-rows 1 for 1 row of units", "fit", "t.csv").err
    assert "--header-line 3 " in message
    assert "t.csv line 3, column" in message
    assert cli("fit", "t.csv", "--skip-rows", 1).json["columns"]["x"]["mean"] == 3
    assert cli("fit", "t.csv", "--header-line", 3).json["columns"]["kg"]["mean"] == 3


def test_a_title_does_not_hide_units_after_a_blank_line(cli):
    content = "Readings of the week\nx\n\nkg\n2\n4\n"
    cli.assert_fails(1, 'line 4, column "x": "kg" is not a number', "fit", stdin=content)


def test_the_wrong_encoding_is_rejected(cli):
    cli.write("t.csv", "k,x\né,1\n".encode("cp1252"))
    cli.assert_fails(1, "not utf-8 text", "fit", "t.csv", "--encoding", "utf-8")
    cli.assert_fails(2, "is not a known text encoding", "fit", "t.csv", "--encoding", "hex")
