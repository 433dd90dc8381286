"""Output on a terminal and on a pipe: progress bars, colours, help and completion."""

import os
import pty
import re
import select
import subprocess
import sys

import pytest

import normcli
from normcli.cli import console
from normcli.cli.app import COMMANDS, run_command
from normcli.scan.dataset import Progress

COLOUR = re.compile(r"\x1b\[(\d+;)*(3|9)\d(;\d+)*m")


class TerminalProcess:
    """A process whose stdout and stderr go to a pseudo-terminal that is 80 columns wide."""

    def __init__(self, cli, *args, **env):
        self._master_fd, slave_fd = pty.openpty()
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "normcli", *args],
            stdin=subprocess.PIPE,
            stdout=slave_fd,
            stderr=slave_fd,
            cwd=cli.directory,
            env=inherited | {"TERM": "xterm", "COLUMNS": "80"} | env,
        )
        os.close(slave_fd)
        self.output = b""

    def read_chunk(self, timeout_seconds):
        try:
            ready = select.select([self._master_fd], [], [], timeout_seconds)[0]
            chunk = os.read(self._master_fd, 1 << 16) if ready else b""
        except OSError:  # Linux raises EIO once the slave end is closed
            chunk = b""
        self.output += chunk
        return chunk

    def wait_for_exit(self):
        self.process.stdin.close()
        while self.read_chunk(120):
            pass
        os.close(self._master_fd)
        assert self.process.wait() == 0
        return self.output.decode()


def test_a_long_run_shows_progress_on_a_terminal(cli):
    terminal = TerminalProcess(cli, "fit", "-o", "p.json")
    terminal.process.stdin.write(b"x\n")
    for _ in range(600):
        terminal.process.stdin.write(b"1\n2\n" * 100_000)
        terminal.read_chunk(0.1)
        if b"B/s" in terminal.output:
            break
    text = terminal.wait_for_exit()
    assert "Fitting" in text and "B/s" in text and "Fitted 1 column" in text
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l"), "the cursor is shown again"


def test_no_progress_thread_starts_without_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(console.threading, "Thread", None)
    with console.show_progress(Progress(1, 2), "Fitting"):
        pass
    assert capsys.readouterr() == ("", "")


def test_tables_fit_the_terminal_and_respect_no_color(cli):
    data = "a_column_with_a_long_name\n-0.00012345\n123456789\n"
    cli("fit", "-o", "p.json", stdin=data)
    assert COLOUR.search(TerminalProcess(cli, "show", "p.json").wait_for_exit())
    uncoloured = TerminalProcess(cli, "show", "p.json", NO_COLOR="1").wait_for_exit()
    assert not COLOUR.search(uncoloured)
    assert "123,456,789" in uncoloured
    assert max(map(len, re.sub(r"\x1b\[.*?m", "", uncoloured).splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    assert run_command([command, "-h"]) == 0
    assert re.search(rf"Examples?:\n(.*\n)*? .*normcli {command}\b", capsys.readouterr().out)


def test_help_and_version(cli):
    assert cli("--version").text == f"normcli {normcli.__version__}\n"
    text = cli("-h").text
    assert all(f"\n  {command} " in text for command in COMMANDS)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("normcli fit", ["fit", "fit-apply"]), ("normcli check --max-sh", ["--max-shift"])],
)
def test_completion(cli, line, expected):
    env = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert cli(env=env | {"_NORMCLI_COMPLETE": "complete_bash"}).text.split() == expected
