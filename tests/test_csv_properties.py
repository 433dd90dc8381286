"""Property tests against `csv`, `float` and `repr`, with batch sizes that cross every boundary."""

import csv
import decimal
import io
import math
import random
import struct

import numpy as np
import pytest

from normcli.errors import DataError
from normcli.formats import batch_size, parse_stats
from normcli.formats.base import NumericColumns, TransformedBatch
from normcli.formats.csv.reader import CsvReader
from normcli.formats.csv.writer import CsvWriter
from normcli.formats.reading import Reading, SnifferHints
from normcli.formats.schema import OutputColumn, OutputSchema
from normcli.storage.input_stream import InputStream

SEEDS = range(4)
LINE_ENDS = ("\n", "\r\n", "\r")


class MemorySink(io.BytesIO):
    """An in-memory substitute for `Sink`."""

    def compress(self, data):
        return bytes(data)


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def open_reader(rng, monkeypatch):
    def create_reader(text, delimiter=",", separator=".", batch_bytes=None):
        size = batch_bytes or rng.choice([1, 7, 63, 64, 65, 200, 4096])
        monkeypatch.setattr(batch_size, "BATCH_BYTES", size)
        reading = Reading(delimiter, header_line=1, decimal_mark=separator, skip_footer=0)
        return CsvReader(
            InputStream(io.BytesIO(text.encode()), "t"), None, None, reading, SnifferHints()
        )

    return create_reader


def read_batches(reader, positions=()):
    numeric_columns = NumericColumns(positions, [()] * len(positions))
    return (load_batch() for load_batch in reader.read_batches(numeric_columns, None))


def read_cells(reader):
    columns = range(len(reader.names))
    return [
        [batch.get_text(row, p) for p in columns]
        for batch in read_batches(reader)
        for row in range(batch.row_count)
    ]


def read_column(open_reader, rng, cells, separator="."):
    """Return the parsed values of `cells`, and the count of those rejected as numbers."""
    text = "k;x\nk;\n" + "".join(f"k;{cell}\n" for cell in cells)
    reader = open_reader(text, ";", separator, rng.choice([300, 5000, 1 << 20]))
    numbers = [batch.read_numbers() for batch in read_batches(reader, [1])]
    rejected_count = sum(
        column_stats[0, parse_stats.NON_NUMERIC_COUNT]
        + column_stats[0, parse_stats.FORMAT_MISMATCH_COUNT]
        for _, column_stats in numbers
    )
    return np.concatenate([values[0] for values, _ in numbers])[1:].tolist(), rejected_count


def rewrite_csv(reader, output_schema, values):
    out, start_row = MemorySink(), 0
    writer = CsvWriter(reader, output_schema, out)
    for batch in read_batches(reader):
        batch_values = np.ascontiguousarray(
            np.array(values, float)[:, start_row : start_row + batch.row_count]
        )
        writer.write(writer.encode(batch, TransformedBatch(batch_values, None, ())))
        start_row += batch.row_count
    writer.finish()
    assert start_row == len(values[0])
    return out.getvalue().decode()


def generate_text_field(rng, delimiter):
    """Return a raw field: quoted, or unquoted with possible stray quotes."""
    length = rng.choice([0, 1, 2, 5, 30, 70, 140])
    if rng.random() < 0.5:
        letters = ["a", "é", "1", " ", '""', delimiter, *LINE_ENDS]
        return '"' + "".join(rng.choices(letters, k=length)) + '"'
    return length * "b" and "b" + "".join(rng.choices("ab1é \"'", k=length - 1))


def generate_rows(rng, delimiter, width):
    """Return random rows. The first cell is never empty, since a row of delimiters is skipped."""
    return [
        [f"r{row}", *(generate_text_field(rng, delimiter) for _ in range(width - 1))]
        for row in range(rng.randint(1, 25))
    ]


def generate_line_ends(rng, delimiter, count):
    """Return line terminators, some followed by a blank line. The last may be empty."""
    spacers = ["", "", "", "\n", "\r\n", delimiter * 2 + "\n"]
    line_ends = [rng.choice(LINE_ENDS) + rng.choice(spacers) for _ in range(count)]
    return [*line_ends[:-1], rng.choice([line_ends[-1], ""])]


def join_rows(rows, line_ends, delimiter):
    return "".join(delimiter.join(row) + end for row, end in zip(rows, line_ends, strict=True))


def generate_float(rng):
    case = rng.randrange(6)
    if case == 0:
        value = struct.unpack("d", rng.randbytes(8))[0]
        return value if math.isfinite(value) else 0.0
    if case == 1:
        power = rng.choice([2.0 ** rng.randint(-1074, 1023), 10.0 ** rng.randint(-30, 30)])
        return rng.choice([power, math.nextafter(power, 0), math.nextafter(power, math.inf)])
    if case == 2:
        return round(rng.uniform(-1000, 1000), rng.randint(0, 8)) + 0.0
    if case == 3:
        return float(rng.randint(-(10 ** rng.randint(1, 19)), 10 ** rng.randint(1, 19)))
    return rng.gauss(0, 1) * 10.0 ** (rng.randint(-20, 20) if case == 4 else 0)


def generate_number_text(rng):
    def generate_digits(max_digits):
        return "".join(rng.choices("01234567890099", k=rng.randint(1, max_digits)))

    case = rng.randrange(5)
    if case == 0:
        return repr(generate_float(rng))
    if case == 1:  # halfway between two floats, where the last of many digits decides
        low = rng.uniform(1, 10) * 10.0 ** rng.randint(-8, 20)
        with decimal.localcontext(prec=200):
            middle = (decimal.Decimal(low) + decimal.Decimal(math.nextafter(low, math.inf))) / 2
        return f"{middle:f}"[: rng.choice([18, 19, 20, 21, 200])]
    max_digits = rng.choice([3, 9, 25])
    body = rng.choice(
        [
            generate_digits(max_digits),
            f"{generate_digits(max_digits)}.{generate_digits(max_digits)}",
            f".{generate_digits(max_digits)}",
        ]
    )
    exponent = f"{rng.choice('eE')}{rng.choice(['', '+', '-'])}{rng.randint(0, 330)}"
    return rng.choice(["", "", "-", "+"]) + body + (exponent if case == 2 else "")


def test_cells_match_the_csv_module(open_reader, rng):
    for _ in range(40):
        delimiter, width = rng.choice(",;\t|"), rng.randint(2, 6)
        rows = [[f"c{p}" for p in range(width)], *generate_rows(rng, delimiter, width)]
        text = join_rows(rows, generate_line_ends(rng, delimiter, len(rows)), delimiter)
        parsed = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        expected = [[cell.strip() for cell in row] for row in parsed if any(row)]
        reader = open_reader(text, delimiter)
        assert [reader.names, *read_cells(reader)] == expected, repr(text)


def test_space_delimited_cells_match_str_split(open_reader, rng):
    def format_line(cells):
        gaps = [" " * rng.choice([1, 1, 2, 9, 70]) for _ in cells]
        body = "".join(gap + cell for gap, cell in zip(gaps, cells, strict=True))
        return body[rng.choice([0, len(gaps[0])]) :] + rng.choice(["", " ", "   "])

    for _ in range(25):
        width = rng.randint(2, 6)
        rows = [[f"c{p}" for p in range(width)]]
        rows += [
            [generate_number_text(rng) for _ in range(width)] for _ in range(rng.randint(1, 20))
        ]
        text = "".join(format_line(row) + rng.choice(LINE_ENDS) for row in rows)
        reader = open_reader(text, " ")
        assert [reader.names, *read_cells(reader)] == rows, repr(text)


def test_ragged_row_is_reported_with_its_line_number(open_reader, rng):
    for _ in range(25):
        rows = [["a", "b", "c"], *(["k", "1", "2"] for _ in range(5)), *generate_rows(rng, ",", 3)]
        valid_text = join_rows(rows, rng.choices(LINE_ENDS, k=len(rows)), ",")
        text = valid_text + rng.choice(["k,1", "k,1,2,3"]) + "\nk,1,2" * rng.randint(0, 3)
        with pytest.raises(
            DataError, match=f"t line {len(valid_text.splitlines()) + 1} has [24] f"
        ):
            read_cells(open_reader(text))


@pytest.mark.parametrize("separator", ".,")
def test_parsed_numbers_match_float(open_reader, rng, separator):
    numbers = [generate_number_text(rng) for _ in range(3000)]
    templates = ["{}", "{}", "{}", '"{}"', " {} ", '" {}"']
    cells = [rng.choice(templates).format(number.replace(".", separator)) for number in numbers]
    values, rejected_count = read_column(open_reader, rng, cells, separator)
    assert not rejected_count
    for cell, number, value in zip(cells, numbers, values, strict=True):
        assert value == float(number), cell


def test_short_numbers_match_float(open_reader, rng):
    """A tile without long numbers takes a separate code path."""
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randint(0, 8) for _ in range(3000)]
    cells = [f"{number:.{rng.randint(0, 7)}f}" for number in numbers]
    values, rejected_count = read_column(open_reader, rng, cells)
    assert not rejected_count
    assert list(map(repr, values)) == [repr(float(cell)) for cell in cells]


def test_numbers_and_na_tokens_are_found_in_a_mostly_text_column(open_reader, rng):
    texts = ["north", "Nab", "a", "in", "x1", "é", "a 1", "e5"]
    expected_by_token = {
        "5": 5.0,
        "+.5": 0.5,
        "Inf": math.inf,
        "nULL": None,
        "n/a": None,
        "?": None,
        "": None,
    }
    tokens = rng.choices(
        [*texts, *expected_by_token], [50] * len(texts) + [1] * len(expected_by_token), k=5000
    )
    cells = [rng.choice(["{}", '"{}"', " {}", '"{}" ']).format(token) for token in tokens]
    values, rejected_count = read_column(open_reader, rng, cells)
    assert [None if math.isnan(value) else value for value in values] == list(
        map(expected_by_token.get, tokens)
    )
    assert rejected_count == sum(token in texts for token in tokens)


@pytest.mark.parametrize(
    ("separator", "thousands_separator"), [(".", ","), (",", "."), (",", " "), (".", "'")]
)
def test_thousands_separators_and_signs_do_not_change_the_value(
    open_reader, rng, separator, thousands_separator
):
    template = rng.choice(["{}", "${}", "{} €", "{}%"])
    numbers = [
        f"{rng.uniform(-1, 1) * 10 ** rng.randint(0, 20):,.{rng.randint(0, 4)}f}"
        for _ in range(500)
    ]
    cells = [
        template.format(n.translate({ord("."): separator, ord(","): thousands_separator}))
        for n in numbers
    ]
    expected = [float(number.replace(",", "")) for number in numbers]
    assert read_column(open_reader, rng, cells, separator) == (expected, 0)


def test_text_that_float_rejects_is_non_numeric(open_reader, rng):
    def parse_or_none(cell):
        try:
            return float(cell)
        except ValueError:
            return None

    cells = ["".join(rng.choices("0011559-+.eEx/:", k=rng.randint(2, 12))) for _ in range(3000)]
    # More points could be thousands separators.
    cells = [cell for cell in cells if cell.count(".") < 2]
    values, rejected_count = read_column(open_reader, rng, cells)
    for cell, value in zip(cells, values, strict=True):
        assert (None if math.isnan(value) else value) == parse_or_none(cell), cell
    assert rejected_count == sum(parse_or_none(cell) is None for cell in cells)


def test_formatted_numbers_match_repr(open_reader, rng):
    values = [generate_float(rng) for _ in range(10_000)]
    reader = open_reader("x\n" + "1\n" * len(values), batch_bytes=rng.choice([100, 1 << 20]))
    text = rewrite_csv(reader, OutputSchema([OutputColumn("x", 0)]), [values])
    assert text.split()[1:] == list(map(repr, values))


def test_rewriting_preserves_all_other_bytes(open_reader, rng):
    def format_expected(template, value, delimiter, separator):
        if math.isnan(value):
            return template.format(7)
        text = repr(value).replace(".", separator)
        return template.format(
            f'"{text}"' if separator == delimiter and '"' not in template else text
        )

    for _ in range(40):
        delimiter, separator, width = rng.choice(",;\t|"), rng.choice(".,"), rng.randint(2, 6)
        names = [f"c{p}" for p in range(width)]
        positions = sorted(rng.sample(range(1, width), rng.randint(1, width - 1)))
        before = generate_rows(rng, delimiter, width)
        after = [list(row) for row in before]
        values = [[rng.choice([generate_float(rng), math.nan]) for _ in before] for _ in positions]
        for position, column in zip(positions, values, strict=True):
            for old, new, value in zip(before, after, column, strict=True):
                template = rng.choice(["{}", "{}", '"{}"', "  {} "])
                old[position], new[position] = (
                    template.format(7),
                    format_expected(template, value, delimiter, separator),
                )
        line_ends = generate_line_ends(rng, delimiter, len(before) + 1)
        reader = open_reader(
            join_rows([names, *before], line_ends, delimiter), delimiter, separator
        )
        output_schema = OutputSchema(
            [OutputColumn(names[position], position) for position in positions]
        )
        assert rewrite_csv(reader, output_schema, values) == join_rows(
            [names, *after], line_ends, delimiter
        )


def test_an_appended_column_can_be_dropped_again(open_reader, rng):
    for _ in range(25):
        rows = [["k", "x", "t"], *([k, "7.0", text] for k, text in generate_rows(rng, ",", 2))]
        line_ends, sevens = generate_line_ends(rng, ",", len(rows)), [7.0] * (len(rows) - 1)
        norms = [generate_float(rng) for _ in sevens]
        text, outputs = (
            join_rows(rows, line_ends, ","),
            [OutputColumn("x", 1), OutputColumn("n", None)],
        )
        wider = rewrite_csv(open_reader(text), OutputSchema(outputs), [sevens, norms])
        added = ["n", *map(repr, norms)]
        assert wider == join_rows(
            [[*row, n] for row, n in zip(rows, added, strict=True)], line_ends, ","
        )
        assert (
            rewrite_csv(open_reader(wider), OutputSchema(outputs[:1], dropped=[3]), [sevens])
            == text
        )
