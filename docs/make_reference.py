"""Prints commands.md from the help text: `make docs`."""

import os
import subprocess
import sys

from normcli.cli.app import COMMANDS

INTRODUCTION = """\
# Commands

`make docs` writes this page from the help text.

With no INPUT, or with `-`, a command reads standard input. Standard output carries data and nothing
else; summaries, progress and errors go to standard error.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | Invalid data, or an I/O error |
| 2 | Usage error |
| 3 | `check` found drift |
| 130, 143 | Interrupted by SIGINT or SIGTERM |
| 141 | The reader closed the pipe |

| Variable | Effect |
|---|---|
| `NORMCLI_CACHE_DIR` | The cache for compiled kernels. Default: `normcli` in the user's cache. |
| `TMPDIR` | The directory for spooled pipes, and values or row groups spilled past 64 MiB. |
| `NO_COLOR` | Disables colours. |
| `NORMCLI_DEBUG` | Prints a traceback for an internal error. |
"""


def format_help_section(*command: str) -> str:
    arguments = [sys.executable, "-m", "normcli", *command, "--help"]
    text = subprocess.check_output(arguments, env={**os.environ, "COLUMNS": "100"}, text=True)
    return f"\n## {' '.join(command) or 'normcli'}\n\n```text\n{text}```\n"


if __name__ == "__main__":
    print(
        INTRODUCTION + format_help_section() + "".join(map(format_help_section, COMMANDS)), end=""
    )
