"""Tests drive the real command, each in a temporary directory."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

# Every kernel checks its indices, here and in the processes that the tests start.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

COMMAND = [sys.executable, "-m", "normcli"]


@dataclass
class Result:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()

    @property
    def json(self):
        return json.loads(self.out)

    def get_cells(self, name, delimiter=","):
        rows = csv.DictReader(io.StringIO(self.text, newline=""), delimiter=delimiter)
        return [row[name] for row in rows]

    def get_numbers(self, name):
        return [float(cell) for cell in self.get_cells(name)]


class Cli:
    """`cli("fit", "t.csv")` must succeed; `cli.assert_fails(1, "message", ...)` must not."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *args, stdin=b"", status=0, env=None):
        process = subprocess.run(
            [*COMMAND, *map(str, args)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            timeout=120,
        )
        result = Result(process.returncode, process.stdout, process.stderr.decode())
        assert "Traceback" not in result.err and "internal error" not in result.err, result.err
        assert result.status == status, result.err
        return result

    def assert_fails(self, status, message, *args, **options):
        result = self(*args, status=status, **options)
        assert message in result.err
        assert result.err.count("\n") == 1, "an error is one line"
        return result

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path


def extend_python_path(directory):
    """Return the environment that puts `directory` first on the module search path."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.getenv("PYTHONPATH")]))}


def format_table(**columns):
    """Return CSV text with the given cells by column name."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def get_first_flags(message):
    """Return the arguments of the first remedy that an error message offers."""
    return shlex.split(re.search(r"Pass (-.*?) to ", message)[1])


def read_directory(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
