"""CSV dialects, each read without flags or with the one flag that it requires."""

import pytest
from csv_helpers import fit_columns, run_round_trip

from normcli.formats.reading import Reading

# In each of these, column x holds 1.5, 2.5 and 5.
SAME_TABLE = {
    "commas": "k,x\na,1.5\nb,2.5\nc,5\n",
    "semicolons": "k;x\na;1.5\nb;2.5\nc;5\n",
    "tabs": "k\tx\na b\t1.5\nc d\t2.5\ne f\t5\n",
    "tabs with numbers in words": "the k\tx\nroute 66\t1.5\nroute 77\t2.5\nroute 88\t5\n",
    "tabs doubled for alignment": "k\tx\tn\na\t1.5\t7\nb\t\t2.5\t8\nc\t5\t9\nd\tNA\t9\n",
    "pipes": "k|x\na|1.5\nb|2.5\nc|5\n",
    "aligned": "  k     x\n  a   1.5  \n bb   2.5\n  c     5\n",
    "aligned with quotes": 'y x k\n7 1.5\t"a, b"\n8 2.5\t"c, d"\n9 5\t"e, f"\n',
    "aligned with decimal commas": "x  y\n1,5  2,5\n2,5  3,5\n5  1,5\n",
    "aligned under a title": "Readings of the second week\n\nk x\na 1.5\nb 2.5\nc 5\n",
    "aligned under a title as wide": "Weekly readings\n\nk x\na 1.5\nb 2.5\nc 5\n",
    "mixed line ends": "k,x\ra,1.5\r\nb,2.5\nc,5",
    "doubled carriage returns": "k,x\r\r\na,1.5\r\r\nb,2.5\r\r\nc,5\r\r\n",
    "end-of-file character": "k,x\r\na,1.5\r\nb,2.5\r\nc,5\r\n\x1a",
    "byte-order mark": '\ufeff"x",k\n1.5,a\n2.5,b\n5,c\n',
    "Latin-1": "größe,x\nä,1.5\nö,2.5\nü,5\n".encode("latin-1"),
    "Shift JIS": "名前,x\n東京,1.5\n大阪,2.5\n京都,5\n".encode("shift-jis"),
    "quoted": '"k","x"\n"a","1.5"\n"b","2.5"\n"c","5"\n',
    "padded": "k, x\na,  1.5 \nb, 2.5\nc, 5\n",
    "line breaks in quotes": '"k\nk",x\n"a\n1,2\n3,4",1.5\n"b\r\n",2.5\nc,5\n',
    "stray quotes": 'k,x\n5\'10",1.5\n6" nail,2.5\nc,5\n',
    "lists in a cell": "k,x\na;b;c,1.5\nd;e;f,2.5\ng;h;i,5\n",
    "numbers in words": "k,x,home town\na,1.5,Ward 10\nb,2.5,Ward 20\nc,5,Ward 30\n",
    "trailing separator": "k,x,\na,1.5,\nb,2.5,\nc,5,\n",
    "trailing separator in rows": "k,x\na,1.5,\nb,2.5,\nc,5,\n",
    "trailing separator in the header": "k,x,\na,1.5\nb,2.5\nc,5\n",
    "two trailing separators": "k;x;;\na;1,5;;\nb;2,5;;\nc;5;;\n;;;\n;;;\n",
    "a remark in a blank column": "k,x,,\n" + "a,,,\n" * 3000 + "a,1.5,,\nb,2.5,,see\nc,5,,\n",
    "blank lines": "\n\nk,x\n\na,1.5\n,\n  \nb,2.5\nc,5\n\n\n",
    "title": "Readings\nk,x\na,1.5\nb,2.5\nc,5\n",
    "padded titles": "Readings,,\nSource:,Census,\n,,\nk,x,y\na,1.5,1\nb,2.5,2\nc,5,3\n",
    "padded title over numbers": "Readings,\ny,x\n1,1.5\n2,2.5\n3,5\n",
    "padded note with a number": "Year,2024,,\nk,x,y,z\na,1.5,1,1\nb,2.5,2,2\nc,5,3,3\n",
    "title with a comma": "Anomalies, May\nUnits: C\nMissing: -999\ny,x\n1,1.5\n2,2.5\n3,5\n",
    "title with a year": "Sales, 2024\n\nk,x\na,1.5\nb,2.5\nc,5\n",
    "title with other separators": "One, two, three\nk;x\na;1,5\nb;2,5\nc;5\n",
    "aligned under a numbered title as wide": "Table 3\n\nk x\na 1.5\nb 2.5\nc 5\n",
    "title with a comma over a blank line": "Sales, by region\n\nk,x\na,1.5\nb,2.5\nc,5\n",
    "padded title over a blank line": "Readings,\n,\nk,x\na,1.5\nb,2.5\nc,5\n",
    "one note with a colon": "Site:,Oslo\n\nk,x\na,1.5\nb,2.5\nc,5\n",
    "notes as wide as the table": "Site,Oslo\nHeight,94\n\nday,x\n1,1.5\n2,2.5\n3,5\n",
    "wide notes": "Site,Oslo,NO\nHeight,94,m\n\nday,x,y\n1,1.5,7\n2,2.5,8\n3,5,9\n",
    "codes in the first row": "c,x\nA/5,1.5\n113803,2.5\nPC 17,5\n349909,\n347742,\n",
    "a year among the names": "k,2020,x\na,7,1.5\nb,8,2.5\nc,9,5\n",
    "notes with colons": "Site:,Oslo\nk,x\na,1.5\nb,2.5\nc,5\n",
    "a small table of notes": "lat,lon,zone\n52.5,13.4,GMT\n\nk,x\na,1.5\nb,2.5\nc,5\n",
    "many notes": "gain,3\n" * 20 + "k,x,y,z\na,1.5,1,1\nb,2.5,2,2\nc,5,3,3\n",
    "many titles": "Some words about it\n" * 300 + "k,x\na,1.5\nb,2.5\nc,5\n",
    "names over groups": ",Men,,Women,\nk,x,p,y,q\na,1.5,1,1,1\nb,2.5,2,2,2\nc,5,3,3,3\n",
    "comments": "# one, two\n#\n# 1,2\nk,x\na,1.5\nb,2.5\nc,5\n",
    "many comments": "# Some words, and more\n" * 5000 + "k,x\na,1.5\nb,2.5\nc,5\n",
    "a quote in a comment": '# cite as, "Readings\n# of May, "24\nk,x\na,1.5\nb,2.5\nc,5\n',
    "names in a comment": "# by hand\n# y,x\n1,1.5\n2,2.5\n3,5\n",
    "aligned names in a comment": "# by hand\n# y x\n1 1.5\n2 2.5\n3 5\n",
    "a column named #": "#,k,x\n1,a,1.5\n2,b,2.5\n3,c,5\n",
    "cells that start with #": "k,x\n#fff,1.5\n#000,2.5\n# 3,5\n",
    "sep=": "sep=;\r\nk;x\r\na,b;1.5\r\nc,d;2.5\r\ne,f;5\r\n",
    "sep= after a byte-order mark": '\ufeff"sep=:"\nk:x\na:1.5\nb:2.5\nc:5\n',
    "R": '"x","y"\n"1",1.5,7\n"2",2.5,8\n"3",5,9\n',
    "R with spaces": '"x" "k"\n"1" 1.5 "a b"\n"2" 2.5 "c"\n"3" 5 "d"\n',
    "R with no quotes": "x mass\n1 1.5 7\n2 2.5 8\n3 5 9\n",
    "R with capitals": "Girth Height x\n1 7 7 1.5\n2 8 8 2.5\n3 9 9 5\n",
    "R with row names": "mpg cyl x\nFiat 7 7 1.5\nAudi 8 8 2.5\nSaab 9 9 5\n",
    "R with tabs": "Dry mass\tx\n7157\t7\t1.5\n672\t8\t2.5\n1956\t9\t5\n",
    "R with quoted names": '"Dry" "mass" "x"\n"7" 7 7 1.5\n"3" 8 8 2.5\n"9" 9 9 5\n',
    "printed with an index": "     Mass    x\n0.5     7  1.5\n0.5     8  2.5\n1.5     9    5\n",
    "R with one column": '"x"\n"1" 1.5\n"2" 2.5\n"3" 5\n',
    "R with decimal commas": '"x"\n"1";1,5\n"2";2,5\n"3";5\n',
    "pandas index": ",x\n0,1.5\n1,2.5\n2,5\n",
    "numbers among the names": "x,1,2,3\n1.5,7,8,9\n2.5,7,8,9\n5,7,8,9\n",
    "decimal commas": "k;x\na;1,5\nb;2,5\nc;5\n",
    "decimal commas and one in a name": "k;l;x;y, m\na;a;1,5;a\nb;b;2,5;b\nc;c;5;c\n",
    "quoted decimal commas": 'k,x\na,"1,5"\nb,"2,5"\nc,"5"\n',
    "one column": "x\n1.5\n2.5\n5\n",
    "one column with a missing cell": "x\n1.5\n\n2.5\n5\n\n",
    "one column with decimal commas": "x\n1,5\n2,5\n5\n",
    "one column under a title": "Readings, May\n\nx\n1.5\n2.5\n5\n",
    "one column right under a title": "Sales, by region\nx\n1.5\n2.5\n5\n",
    "aligned with pipes in words": "k x\na|b 1.5\nc|d 2.5\ne|f 5\n",
    "one column and a trailing separator": "x,\n1.5,\n2.5,\n5,\n",
    "missing cells first": "k,x\na,\nb,NA\nc,?\nd,1.5\ne,2.5\nf,5\n",
    "many missing cells first": "k,x\n" + "a,\n" * 20_000 + "a,1.5\nb,2.5\nc,5\n",
    "lists of numbers in a cell": "k,x\n1;2,1.5\n3;4,2.5\n5;6,5\n",
    "Total in a film title": "k,x,y\nAlien,5,1979\nHeat,2.5,1995\nTotal Recall,1.5,1990\n",
}


def get_statistics(column):
    return column["count"], column["min"], column["max"], column["mean"]


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_reads_with_no_flags(cli, content):
    path = cli.write("t.csv", content)
    assert get_statistics(fit_columns(path)["x"]) == (3, 1.5, 5, 3)
    normalized, restored = run_round_trip(path, "x")
    assert get_statistics(fit_columns(normalized, columns="x")["x"])[0] == 3
    assert fit_columns(normalized, columns="x")["x"]["std"] == pytest.approx(1)
    assert restored.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        ("k,x\n,kg\na,1.5\nb,2.5\nc,5\n", Reading(skip_rows=1)),
        ("k,x\n# raw\n\n,kg\na,1.5\nb,2.5\nc,5\n", Reading(skip_rows=2)),
        ("#y x\n#d m\n1 1.5\n2 2.5\n3 5\n", Reading(skip_rows=1)),
        ("k,x\na,1.5\nb,2.5\nc,5\nTotal,9\n\nSource: none\n", Reading(skip_footer=2)),
        ("k,x\na,1.5\nb,2.5\nc,5\n" + "note\n" * 200, Reading(skip_footer=200)),
        ("k,x\na,1.5\nb,2.5\nTotal,5\n", Reading(skip_footer=0)),
        ('a,b\n"1,2\n3,4\nk,x\na,1.5\nb,2.5\nc,5\n', Reading(header_line=4)),
        ("k:x\na:1.5\nb:2.5\nc:5\n", Reading(delimiter=":")),
        (
            "\ufeffk\tx\r\né\t1.5\r\nb\t2.5\r\nc\t5\r\n".encode("utf-16-le"),
            Reading(encoding="utf-16"),
        ),
        ("\ufeffk,x\né,1.5\nb,2.5\nc,5\n".encode("utf-16-be"), Reading(encoding="utf-16")),
        ("k,x\né,1.5\nb,2.5\nc,5\n".encode("cp1252"), Reading(encoding="cp1252")),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_reads_with_one_flag(cli, content, reading):
    path = cli.write("t.csv", content)
    assert get_statistics(fit_columns(path, reading=reading)["x"]) == (3, 1.5, 5, 3)
    assert run_round_trip(path, "x", reading)[1].read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        "a,1.5\nb,2.5\nc,5\n",
        "7,1.5\n8,2.5\n9,5\n",
        "7;1,5\n8;2,5\n9;5\n",
        "7,5 1,5\n8,5 2,5\n9,5 5\n",
        "39, 1.5, Private\n50, 2.5, State-gov\n38, 5, ?\n",
        "|1x3 Cross validator\n7, 1.5, a\n8, 2.5, b\n9, 5, c\n",
        ' 7   1.5\t"a b"\n 8   2.5\t"c"\n 9   5\t"d"\n',
        "# decimal monthly\n# date\n 7  1.5\n 8  2.5\n 9  5\n",
        "a,?\nb,1.5\nc,2.5\nd,5\n",
        "7,1.5,\n8,2.5,\n9,5,\n",
    ],
)
def test_headerless_table_requires_a_flag_and_keeps_its_first_row(cli, content):
    path, reading = cli.write("t.csv", content), Reading(header=False)
    with pytest.raises(ValueError, match=r"may be data rather than column names.*--no-header"):
        fit_columns(path)
    assert get_statistics(fit_columns(path, reading=reading)["2"]) == (3, 1.5, 5, 3)
    # The params record that there is no header.
    assert (
        run_round_trip(path, "2", reading, transform_reading=Reading())[1].read_bytes()
        == path.read_bytes()
    )


@pytest.mark.parametrize(
    "content",
    [
        "k,2019,2020,2021\na,1,1.5,3\nb,2,2.5,4\nc,3,5,5\n",
        "2021,2020\n1,1.5\n2,2.5\n3,5\n",
        "k,2019,2020,2021,Mean\na,1,1.5,3,2\nb,2,2.5,4,2\nc,3,5,5,2\n",
        "Source,Census,,\nk,2019,2020,2021\na,1,1.5,3\nb,2,2.5,4\nc,3,5,5\n",
        '\ufeff"Data Source","Indicators",\r\n\r\n"Last Updated Date","2024-06-28",\r\n\r\n'
        '"Country Name","Code","2018","2019","2020","2021",\r\n"Aruba","ABW","","","","",\r\n'
        '"Korea, Rep.","KOR","3","","1.5","",\r\n"Chad","TCD","","","2.5","",\r\n'
        '"Peru","PER","4","","5","",\r\n',
    ],
)
def test_consecutive_years_are_a_header(cli, content):
    path = cli.write("t.csv", content)
    assert get_statistics(fit_columns(path)["2020"]) == (3, 1.5, 5, 3)
    assert run_round_trip(path, "2020")[1].read_bytes() == path.read_bytes()


def test_spaces_delimit_headerless_columns_with_decimal_commas(cli):
    path = cli.write("t.csv", "213,88 1590\n250,59 117\n239,67 673\n327,01 ?\n22,19 1389\n")
    assert fit_columns(path, reading=Reading(header=False))["1"]["max"] == 327.01


@pytest.mark.parametrize(
    "content",
    [
        'Report\nx "mass, dry"\n646,80 509\n785,65 843\n',
        'Sales, by region\nSales, by region\n\nk x "mass, dry"\n"New York" 785,65 456,92\n',
    ],
)
def test_a_comma_in_a_quoted_name_does_not_split_aligned_columns(cli, content):
    assert fit_columns(cli.write("t.csv", content))["x"]["max"] == 785.65


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize("title", ["Sales, by region\n\n", "Sales,2024\nSource: us, them\n"])
def test_commas_in_titles_and_names_do_not_split_decimal_commas(cli, title, delimiter):
    prefix = title + f"k{delimiter}x, kg\n"
    result = cli("fit-apply", stdin=prefix + "a;1,5\nb;2,5\n".replace(";", delimiter))
    assert result.text == prefix + "a;-1,0\nb;1,0\n".replace(";", delimiter)


def test_skipped_rows_include_the_titles_of_a_table_with_no_header(cli):
    cli.write("t.csv", "# by hand\n\n# in May\nReadings\n1,2,3\n4,5,6\n7,8,9\n")
    for skipped, rows in [(1, 3), (3, 3), (4, 2)]:
        assert cli("fit", "t.csv", "--no-header", "--skip-rows", skipped).json["rows"] == rows


def test_default_pandas_names_are_a_header(cli):
    assert list(fit_columns(cli.write("t.csv", ",0,1\n0,1.5,7\n1,2.5,8\n"))) == ["0", "1"]


def test_params_record_a_numeric_header(cli):
    path = cli.write("t.csv", "k,1990,2020\na,1,1.5\nb,2,2.5\n")
    restored = run_round_trip(path, "2020", Reading(header=True), transform_reading=Reading())[1]
    assert restored.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("content", "expected_min", "expected_max"),
    [
        ('k,x\na,"1,234.5"\nb,"12,345"\n', 1234.5, 12345),
        ("k;x\na;1.234,5\nb;12.345\n", 1234.5, 12345),
        ("k;x\na;1 234,5\nb;12\u202f345\n", 1234.5, 12345),
        ("k;x\na;1'234.5\nb;12'345\n", 1234.5, 12345),
        ('k,x\na,"1,234"\nb,"1,23,456"\n', 1234, 123456),
        ('k,x\na,"1,234"\nb,"1,234,567"\n', 1234, 1234567),
        ('y,x\n0.5,"1,234"\n1.5,"2,345"\n', 1234, 2345),
        ("y;x\n0,5;1,234\n1,5;2,345\n", 1.234, 2.345),
        ("y;x\n0,5;1.234\n1,5;2.345\n", 1234, 2345),
        ("y;x\n0,5;1.25\n1,5;2.345\n", 1.25, 2.345),
        ("k,x\na,1.234\nb,2.345\n", 1.234, 2.345),
        ('k,x\na,-$5.50\nb,"$1,200.00 "\n', -5.5, 1200),
        ("k;x\na;5,5 €\nb;7 €\n".encode("cp1252"), 5.5, 7),
        ("k,x\na,-3%\nb,42.10%\n", -3, 42.1),
        ("k,x\na,\u22123\nb,+.5E1\n", -3, 5),
        ("x\n1 234\n12 345\n", 1234, 12345),
    ],
)
def test_localized_number_formats(cli, content, expected_min, expected_max):
    path = cli.write("t.csv", content)
    for table in (path, run_round_trip(path, "x")[1]):
        column = fit_columns(table, columns="x")["x"]
        assert (column["min"], column["max"]) == (expected_min, expected_max)


def test_grouping_that_contradicts_the_file_is_text(cli):
    path = cli.write("t.csv", "x;y\n312.43;19.582.027\n1.5;20.111.222\n")
    assert list(fit_columns(path)) == ["x"]


def test_params_resolve_an_ambiguous_decimal_separator(cli):
    cli("fit", "-m", "minmax", "-o", "p.json", stdin="k;x\na;0,0\nb;2,0\n")
    assert cli("apply", "p.json", stdin="k;x\na;1,500\n").text == "k;x\na;0,75\n"


def test_blank_lines_are_rows_only_between_the_values_of_one_column(cli):
    assert fit_columns(cli.write("t.csv", "x\r\n1\r\n\r\n3\r\n\r\n"))["x"]["missing"] == 1
    assert fit_columns(cli.write("t.csv", "x,y\n1,2\n\n,\n3,4\n"))["x"]["missing"] == 0
