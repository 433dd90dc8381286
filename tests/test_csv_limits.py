"""Input over a limit is rejected, even if unbounded, and input within it uses bounded memory."""

import contextlib
import itertools
import resource
import subprocess
import sys

import pytest
from conftest import COMMAND
from csv_helpers import fit_columns, run_round_trip

from normcli.errors import DataError

MEMORY_LIMIT = 1 << 30
ROWS = b"k,x\n" + b"a,1\nb,2\n" * 200_000


def run_fit_with_memory_limit(chunks):
    """Pipe `chunks` to `fit`, and return its exit status and stderr."""
    process = subprocess.Popen(
        [*COMMAND, "fit", "-j", "2"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    with process:
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.writelines(chunks)
        message = process.stderr.read().decode()
    return process.returncode, message


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
UNBOUNDED_INPUTS = {
    "quote in the first batch": (
        b'k,x\na,1\n"b,2\n',
        b"c,3\n",
        "line 3: a quote opens here and is not",
    ),
    "quote in a later batch": (ROWS + b'"b,2\n', b"c,3\n", "line 400002: a quote opens here"),
    "first line": (b"", b"word", "line 1 is longer than 64 MiB"),
    "later line": (ROWS, b"1,2,", "line 400002 is longer than 64 MiB"),
    "header": (b"", b"abc,", "has more than 100,000 columns"),
    "comments": (b"", b"# a\n", "starts with over 4 MiB of comments"),
    "blank lines": (ROWS, b"   \n", "has over 64 MiB of blank lines"),
}


@linux_only
@pytest.mark.parametrize(
    ("prefix", "filler", "expected_message"), UNBOUNDED_INPUTS.values(), ids=UNBOUNDED_INPUTS
)
def test_unbounded_input_is_rejected(prefix, filler, expected_message):
    # Twice the limit simulates unbounded input, so that a regression fails rather than hangs.
    chunks = itertools.repeat(filler * (1 << 18), 2 * MEMORY_LIMIT >> 20)
    status, message = run_fit_with_memory_limit(itertools.chain([prefix], chunks))
    assert status == 1 and expected_message in message
    assert message.count("\n") == 1, "an error is one line"


@pytest.mark.parametrize("prefix", [b"k,x\n", ROWS], ids=["first row", "later row"])
def test_a_cell_of_ten_megabytes_passes_through(cli, prefix):
    path = cli.write("t.csv", prefix + b'"' + b'1, 2; ""3""\n' * 850_000 + b'",5\nc,6\n')
    assert run_round_trip(path, "x")[1].read_bytes() == path.read_bytes()


def build_wide_table(column_count):
    rows = [[f"c{n}" for n in range(column_count)], ["2"] * column_count, ["5"] * column_count]
    return "".join(",".join(row) + "\n" for row in rows)


def test_twenty_thousand_columns_round_trip(cli):
    path = cli.write("t.csv", build_wide_table(20_000))
    assert run_round_trip(path, None)[1].read_bytes() == path.read_bytes()


def test_the_limit_on_columns_is_exact(cli):
    assert list(fit_columns(cli.write("t.csv", build_wide_table(100_000)), columns="c99999")) == [
        "c99999"
    ]
    with pytest.raises(DataError, match="has more than 100,000 columns"):
        fit_columns(cli.write("t.csv", build_wide_table(100_001)))
