"""--where fits the matching rows, whatever the format stores them as."""

from datetime import date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import normcli

DAYS = [date(2019, 12, 31), date(2020, 1, 1), date(2020, 1, 2), None]
TIMES = [datetime(2020, 1, 1), datetime(2020, 1, 1, 9, 30), datetime(2020, 1, 2, 0, 0, 1), None]
ZONED_TIMES = pa.array(TIMES, pa.timestamp("ms", "UTC"))
LARGE = [2**60, 2**60 + 1, 2**60 + 2, None]


def get_fitted_rows(table, where):
    """Row n has x = 2^n, so the sum of x identifies the rows."""
    column = normcli.fit(table, columns="x", where=where).columns["x"]
    return [row for row in range(8) if round(column.mean * column.count) >> row & 1]


@pytest.mark.parametrize(
    ("values", "where", "expected"),
    [
        ([9, 10, 11, None], "k < 10", [0]),
        ([9, 10, 11, None], "k<=1e1", [0, 1]),
        ([9, 10, 11, None], "k != 10", [0, 2, 3]),
        ([9, 10, 11, None], "k == 10.0", [1]),
        ([9, 10, 11, None], "k =", [3]),
        ([9, 10, 11, None], ["k > 9", "k < 11"], [1]),
        (pa.array([0.1, 0.2, 0.3], pa.float32()), "k <= 0.2", [0, 1]),
        (["9", "10", "11", None], "k >= 10", [1, 2]),
        (LARGE, f"k = {2**60 + 1}", [1]),
        (LARGE, f"k > {2**60}", [1, 2]),
        (["train", "test", 'a "b", c', None], "k = train", [0]),
        (["train", "test", 'a "b", c', None], "k != 'test'", [0, 2, 3]),
        (["train", "test", 'a "b", c', None], 'k = a "b", c', [2]),
        (["2020-Q4", "2021-Q1"], "k < 2021-Q1", [0]),
        (["US", "NA", "EU"], "k = NA", [1]),
        ([True, False, True, None], "k = True", [0, 2]),
        (DAYS, "k < 2020-01-01", [0]),
        (DAYS, "k >= 2020", [1, 2]),
        (DAYS, "k < 2020-01", [0]),
        (DAYS, "k = 2020-01-01 00:00", [1]),
        (["2019-05-01", "NA", "2021-05-01"], "k > 2020-01-01", [2]),
        (TIMES, "k <= 2020-01-01", [0]),
        (TIMES, "k < 2020-01-01T09:30:01", [0, 1]),
        (["2020-01-01T08:00:00", "2020-01-01T10:00:00"], "k < 2020-01-01 09:00", [0]),
        (ZONED_TIMES, "k >= 2020-01-01T10:30+01:00", [1, 2]),
    ],
)
def test_every_format_selects_the_same_rows(values, where, expected, tmp_path):
    table = pa.table({"k": values, "x": [2.0**row for row in range(len(values))]})
    pq.write_table(table, tmp_path / "t.parquet")
    pyarrow.csv.write_csv(table, tmp_path / "t.csv")
    for source in (table, tmp_path / "t.parquet", tmp_path / "t.csv"):
        assert get_fitted_rows(source, where) == expected, source


def test_the_other_rows_leave_no_trace_in_the_fit(cli):
    matching = "split,g,x\ntrain,a,2\ntrain,a,6\n"
    table = f"{matching}test,b,hidden\ntest,b,-9999\n"
    document = cli("fit", "--by", "g", "--where", "split=train", stdin=table).json
    assert document.pop("where") == ["split = train"]
    assert document == cli("fit", "--by", "g", stdin=matching).json
    message = 'line 4, column "x": "hidden" is not a number'
    cli.assert_fails(1, message, "fit", "-c", "x", "--where", "split=test", stdin=table)


def test_fit_apply_transforms_every_row(cli):
    arguments, table = ["fit-apply", "-c", "x", "--where", "x<5"], "g,x\na,0\na,2\nb,9\n"
    assert cli(*arguments, stdin=table).get_numbers("x") == [-1, 1, 8]
    cli.assert_fails(1, "Pass --unseen global", *arguments, "--by", "g", stdin=table)
    assert cli(*arguments, "--by", "g", "--unseen", "global", stdin=table).get_numbers("x")[2] == 8


def test_a_partition_can_be_compared(cli):
    for row, year in enumerate([999, 2019, 2020]):
        cli.write(f"data/year={year}/part.csv", f"x,name\n{2**row},a\n")
    assert get_fitted_rows(cli.directory / "data", "year < 2020") == [0, 1]


def test_no_match_is_an_error_and_writes_nothing(cli):
    message = "has no rows to fit: no row matches --where 'x > 5'"
    cli.assert_fails(1, message, "fit", "--where", "x>5", "-o", "p.json", stdin="x\n2\n3\n")
    assert not list(cli.directory.iterdir())


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x", "--where needs 'COL OP VALUE'"),
        ("x => 3", "--where needs 'COL OP VALUE'"),
        ("x > 1 and x < 9", "takes one condition"),
        ("x <", "needs a value to compare with"),
        ("x < 1,000", "needs a number without a comma"),
        ("x < ten", "compares a column of type float64 with text"),
        ("dayy < 2020-01-01", 'matches no column in the DataFrame. Did you mean "day"'),
        ("day < 01/02/2020", "needs a valid date of the form YYYY-MM-DD"),
        ("day < 2020-02-30", "needs a valid date of the form YYYY-MM-DD"),
        ("day < 2020-01-01", 'row 2, column "day": "12/31/2021" cannot be ordered'),
        ("day < 2021-3", "needs a valid date of the form YYYY-MM-DD"),
        ("day < 7/2020", "needs a valid date of the form YYYY-MM-DD"),
        ("day < Jan 6 2020", "needs a valid date of the form YYYY-MM-DD"),
        ("day < 20210101", 'row 1, column "day": "2019-01-01" cannot be ordered'),
        ("day < 2021-Q1", 'row 1, column "day": "2019-01-01" cannot be ordered'),
        ("code < 3O", 'row 1, column "code": "7" cannot be ordered'),
        ("code < 30", 'row 2, column "code": "unknown" cannot be ordered'),
        ("day < 2020", 'row 2, column "day": "12/31/2021" cannot be ordered'),
    ],
)
def test_a_condition_that_could_select_the_wrong_rows_is_rejected(where, message):
    frame = pd.DataFrame(
        {"x": [2.0, 5.0], "day": ["2019-01-01", "12/31/2021"], "code": ["7", "unknown"]}
    )
    with pytest.raises(normcli.NormcliError, match=message):
        normcli.fit(frame, where=where)
