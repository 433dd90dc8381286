"""Terminal output. rich is imported lazily, only to render a table or a progress bar."""

import contextlib
import io
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from normcli.executors.threads import fork_lock
from normcli.scan.dataset import Progress

if TYPE_CHECKING:
    from rich.console import Console

PROGRESS_DELAY_SECONDS = 0.7  # a shorter run shows no progress bar


def create_console(stderr: bool = False) -> Console:
    """Create a console that parses no markup, and neither colours nor wraps piped output."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    is_terminal = bool(stream and stream.isatty())
    width = None if is_terminal else 10_000
    console = Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        force_terminal=is_terminal,
        width=width,
    )
    console.on_broken_pipe = _raise_broken_pipe  # type: ignore[method-assign]
    return console


def _raise_broken_pipe() -> None:
    raise BrokenPipeError(32, "Broken pipe")


def print_table(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    right_aligned: Collection[str] = (),
    no_wrap: Collection[str] = (),
    optional_groups: Sequence[Sequence[str]] = (),
) -> None:
    """Print a table to standard output.

    The last three parameters name columns by header. `optional_groups` are dropped in order until
    the table fits the terminal's width.
    """
    from rich.cells import cell_len
    from rich.table import Table
    from rich.text import Text

    console = create_console()
    columns = {header: [row[index] for row in rows] for index, header in enumerate(headers)}
    widths = {header: max(map(cell_len, [header, *cells])) for header, cells in columns.items()}
    for group in optional_groups:
        if sum(widths[header] + 2 for header in columns) - 2 > console.width:
            columns = {header: cells for header, cells in columns.items() if header not in group}
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in columns:
        table.add_column(
            header,
            justify="right" if header in right_aligned else "left",
            style="cyan" if header == headers[0] else "",
            overflow="fold",
            no_wrap=header in no_wrap,
        )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    with console.capture() as captured:
        console.print(table)
    print_lines(line.rstrip() for line in captured.get().splitlines())


def print_lines(lines: Iterable[str]) -> None:
    """Print `lines` to standard output, escaping characters that its encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print("\n".join(lines), flush=True)


def print_status(lines: Iterable[str]) -> None:
    """Print the non-empty `lines` to standard error."""
    with contextlib.suppress(OSError):  # a failed status write must not fail a finished command
        if sys.stderr:
            sys.stderr.write("".join(f"{line}\n" for line in lines if line))
            sys.stderr.flush()


@contextlib.contextmanager
def show_progress(progress: Progress, label: str) -> Iterator[None]:
    """Show a progress bar on a terminal. A thread polls `progress`, so workers have no overhead."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    finished = threading.Event()
    poller = threading.Thread(target=_poll_progress, args=(progress, label, finished), daemon=True)
    poller.start()
    try:
        yield
    finally:
        finished.set()
        poller.join()


def _poll_progress(progress: Progress, label: str, finished: threading.Event) -> None:
    while not finished.wait(PROGRESS_DELAY_SECONDS) and not progress.bytes_done:
        pass
    if finished.is_set():
        return
    with fork_lock:  # a worker forked during this import would deadlock on the module's lock
        from rich import progress as rich_progress

    columns = [
        rich_progress.TextColumn(label),
        rich_progress.BarColumn(),
        rich_progress.DownloadColumn(),
        rich_progress.TransferSpeedColumn(),
        rich_progress.TimeRemainingColumn(),
    ]
    with rich_progress.Progress(
        *columns,
        console=create_console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(label, total=progress.bytes_total, completed=int(progress.bytes_done))
        while not finished.wait(0.1):
            bar.update(task, completed=progress.bytes_done, total=progress.bytes_total)
