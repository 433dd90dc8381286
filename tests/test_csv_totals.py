"""Total rows are rejected, and categories with similar labels are accepted."""

import pytest

from normcli.formats.batch_size import BATCH_BYTES

ROWS = "a,1\nb,2\nc,9\n"
MARGINS = {
    "sum": ("k,x\n" + ROWS, "All,12\n"),
    "mean": ("k,x\n" + ROWS, "All,4.0\n"),
    "rounded mean": ("k;x\na;1\nb;2\nc;4\n", "Average;2,3\n"),
    "weighted mean": ("k,x\n" + ROWS, "All,2.6666666666666665\n"),
    "two keys": ("k,l,x\na,p,1\na,q,2\nb,p,9\n", "All,,2.6666666666666665\n"),
    "margins both ways": ("k,p,q,All\na,1,2,1.5\nb,7,9,8\n", "All,2,3,2.5\n"),
    "a sum beside a year": ("k,y,x\na,2024,1\nb,2024,-5\n", "All regions,2024,-4\n"),
    "a mean under the total": ("k,x\n" + ROWS, "Total,12\nMean,4\n"),
    "a note under it": ("k,x\n" + ROWS, "All,12\nSource: us,\n"),
    "several batches": ("k,x\n" + ROWS * 400_000, "All,4800000\n"),
}


@pytest.mark.parametrize(("table", "footer"), MARGINS.values(), ids=MARGINS)
def test_a_final_aggregate_row_is_rejected(cli, table, footer):
    cli.write("t.csv", table + footer)
    line_count, footer_row_count = table.count("\n"), footer.count("\n")
    error = cli.assert_fails(
        1, f"line {line_count + 1}: the last row is labelled", "fit", "t.csv"
    ).err
    assert f"Pass --skip-footer {footer_row_count} " in error
    assert cli("fit", "t.csv", "--skip-footer", footer_row_count).json["rows"] == line_count - 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_batch_boundary_in_the_footer_does_not_hide_the_total(cli, line_end):
    row = "a" * (14 - len(line_end)) + ",1\n"
    row_count = 2 * BATCH_BYTES // 16 - 3
    content = "k,x\n" + row * row_count + f"Total,{row_count}\n" + "Some words about it,\n" * 5
    cli.write("t.csv", content.replace("\n", line_end))
    message = f'line {row_count + 2}: the last row is labelled "Total". Pass --skip-footer 6 '
    cli.assert_fails(1, message, "fit", "t.csv")
    cli("fit", "-o", "p.json", stdin="k,x\n" + ROWS)
    cli.assert_fails(1, message, "apply", "p.json", "t.csv", "-o", "out.csv")


SUBTOTALS = {
    "Subtotal": "k,x\n" + ROWS + "Subtotal,12\n" + ROWS + "Subtotal,12\nTotal,24\n",
    "a Total": "k,x\na,1\na,2\na,9\na Total,12\n" + ROWS * 400_000,
    "Total": "k,l,x\na,p,1\na,q,2\na,r,9\n,Total,12\nb,p,1\n",
    "Zwischensumme": "k;x\na;1,5\nb;2\nc;9\nZwischensumme;12,5\nd;1\n",
}


@pytest.mark.parametrize(("label", "content"), SUBTOTALS.items(), ids=SUBTOTALS)
def test_subtotals_are_rejected(cli, label, content):
    cli.write("t.csv", content)
    message = f'line 5: "{label}" is a subtotal of the rows above it. Remove such rows, or pass '
    cli.assert_fails(1, message + "--skip-footer 0 ", "fit", "t.csv")
    assert cli("fit", "t.csv", "--skip-footer", 0).json["rows"] == content.count("\n") - 1


CATEGORIES = {
    "All with an unrelated value": "k,x\n" + ROWS + "All,7\n",
    "All that recurs": "k,x\nAll,1\nb,2\nc,9\nAll,12\n",
    "All among records": "k,x\n" + ROWS * 2 + "All,2.6666666666666665\n",
    "All in a later column": "k,l,x\na,p,1\nb,q,2\nc,All,3\n",
    "Total as one of the sexes": "k,l,x\n" + "a,F,1\na,M,2\na,Total,3\n" * 2 + "b,F,4\n",
    "Total in the middle": "k,x\na,1\nb,2\nTotal,3\nc,4\n",
    "a sum by chance": "k,x\n" + "a,1\nb,2\nTotal loss,3\n" + "a,2\nb,2\nTotal loss,1\nc,1\n" * 3,
    "a last row of empty quotes": "k,x\n" + ROWS + '"",""\n',
    "a total in each row": "k,x\nTotal cash,1\nTotal debt,2\nTotal assets,9\nTotal tax,4\n",
}


@pytest.mark.parametrize("content", CATEGORIES.values(), ids=CATEGORIES)
def test_a_category_that_is_named_like_a_total_is_data(cli, content):
    assert cli("fit", stdin=content).json["rows"] == content.count("\n") - 1
