"""An input that changes during a run is an error.

Each test changes the file while the command is blocked on a pipe, so none depends on timing.
"""

import os
import pickle
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND

import normcli
from normcli.errors import DataError
from normcli.executors.threads import ThreadExecutor
from normcli.formats.reading import Reading, SnifferHints
from normcli.formats.registry import ReaderFactory
from normcli.scan.dataset import discover_sources, open_dataset

TABLE = "x\n1.5\n3.5\n"
LARGE_TABLE = b"x,note\n" + b"2.125,some words to fill the row\n" * 400_000  # several batches


def truncate_file(path):
    os.truncate(path, path.stat().st_size - 4)


def append_row(path):
    with path.open("a") as file:
        file.write("5.5\n")


def rewrite_keeping_mtime(path):
    status = path.stat()
    path.write_text(TABLE.replace("1", "2"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace_with_copy(path):
    shutil.copy2(path, path.with_name("copy")).replace(path)


def start_command(cli, arguments, stdin=None):
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *arguments.split()], cwd=cli.directory, bufsize=0, **pipes)


def assert_reports_change(process, label, change):
    stderr = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 1 and stderr.count("\n") == 1, stderr
    assert f"{label} changed during the run: {change}" in stderr


@pytest.mark.parametrize(
    ("change_file", "change"),
    [
        (truncate_file, "its size went from 10 to 6 bytes"),
        (append_row, "its size went from 10 to 14 bytes"),
        (rewrite_keeping_mtime, "it was modified"),
        (replace_with_copy, "it was replaced"),
        (os.unlink, "it was removed"),
    ],
)
def test_a_file_changes_after_it_was_read(cli, change_file, change):
    path = cli.write("a.csv", TABLE)
    os.mkfifo(cli.directory / "fifo")
    with start_command(cli, "fit a.csv fifo -j 1 -o p.json") as process:
        with (cli.directory / "fifo").open("w") as fifo:
            change_file(path)
            fifo.write(TABLE)
        assert_reports_change(process, "a.csv", change)
    assert not (cli.directory / "p.json").exists()


def test_new_permissions_and_hard_links_are_not_changes(cli):
    path = cli.write("a.csv", TABLE)
    os.mkfifo(cli.directory / "fifo")
    with start_command(cli, "fit a.csv fifo -q") as process:
        with (cli.directory / "fifo").open("w") as fifo:
            path.chmod(0o400)
            os.link(path, cli.directory / "backup")
            fifo.write(TABLE)
        assert (process.communicate(timeout=120)[1], process.returncode) == (b"", 0)


@pytest.mark.parametrize("label", ["t.csv", "standard input"])
def test_a_csv_file_is_truncated_during_a_pass(cli, label):
    normcli.fit(cli.write("small.csv", TABLE)).save(cli.directory / "p.json")
    path = cli.write("t.csv", LARGE_TABLE)
    arguments = f"apply p.json {'t.csv' if label == 't.csv' else '-'} -j 1"
    with path.open("rb") as stdin, start_command(cli, arguments, stdin) as process:
        process.stdout.read(1)
        os.truncate(path, LARGE_TABLE.index(b"\n", 10_000_000) + 1)
        assert_reports_change(process, label, "its size went from")


def test_a_truncated_parquet_file_is_reported_as_changed_not_corrupt(cli):
    normcli.fit(cli.write("small.csv", TABLE)).save(cli.directory / "p.json")
    path = cli.directory / "t.parquet"
    values = np.arange(600_000) / 7  # with a passthrough column, each row group is written in turn
    pq.write_table(pa.table({"x": values, "y": values}), path, row_group_size=100_000)
    with start_command(cli, "apply p.json t.parquet -j 1") as process:
        process.stdout.read(1)
        os.truncate(path, 100)
        assert_reports_change(process, "t.parquet", "its size went from")


def test_a_file_changes_between_the_passes_of_fit_apply(cli):
    # The params of so many groups exceed a pipe's capacity, and are written between the passes.
    path = cli.write("t.csv", "g,x\n" + "".join(f"g{n // 2},{n}.5\n" for n in range(10_000)))
    with start_command(cli, "fit-apply t.csv --by g --save - -o out.csv") as process:
        process.stdout.read(1)
        replace_with_copy(path)
        assert_reports_change(process, "t.csv", "it was replaced")
    assert not (cli.directory / "out.csv").exists()


def test_a_worker_may_see_another_inode_but_not_another_size(cli):
    path = cli.write("t.csv", TABLE)
    with open_dataset(
        discover_sources([str(path)]), ReaderFactory(Reading(), SnifferHints()), ThreadExecutor(1)
    ) as dataset:
        worker_source = pickle.loads(pickle.dumps(dataset.fragments[0])).source
    replace_with_copy(path)
    worker_source.verify_unchanged()
    append_row(path)
    with pytest.raises(DataError, match="changed during the run: its size"):
        worker_source.verify_unchanged()
