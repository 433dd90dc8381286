"""The process executor on many small files: identical results, and cleanup after a failure."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import sys

import numpy as np
import object_store
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND, extend_python_path, read_directory, wait_until

FILE_COUNT = 70
# The process that opens the file publishes its PID as a symlink, and pauses until that is deleted.
PAUSE_HOOK = """
import os, pathlib, sys, time

def pause_on_open(event, arguments):
    if event == "open" and str(arguments[0]).endswith("data/g=1/40.csv"):
        marker = pathlib.Path("hooks/paused")
        marker.symlink_to(str(os.getpid()))
        while marker.is_symlink():
            time.sleep(0.01)

sys.addaudithook(pause_on_open)
"""
LOG_FORKS_HOOK = "import os; os.register_at_fork(before=lambda: os.write(2, b'fork'))"
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="other systems use threads")


def get_file_name(file_index):
    return f"data/g={file_index // 30}/{file_index:02}.csv"


@pytest.fixture(autouse=True)
def data(cli):
    """Write FILE_COUNT files. Some have no rows, another column order, or another format."""
    rng = random.Random(0)
    for file_index in range(FILE_COUNT):
        rows = [("x", "y", "note")]
        for _ in range(0 if file_index % 9 == 5 else 12):
            x, y = (f"{rng.lognormvariate(file_index / 30, 1):.4f}" for _ in "xy")
            rows.append((x, rng.choice([y, y, "NA"]), rng.choice("abc")))
        lines = (",".join(row[::-1] if file_index % 7 == 3 else row) + "\n" for row in rows)
        path = cli.write(get_file_name(file_index), "".join(lines))
        if file_index == 52:
            pq.write_table(pyarrow.csv.read_csv(path), path.with_suffix(".parquet"))
            path.unlink()
    cli("fit", get_file_name(0), "-x", "note", "-o", "p.json")


def install_startup_hook(cli, code):
    """Write `code` as sitecustomize.py, and return the environment in which Python runs it."""
    directory = cli.write("hooks/sitecustomize.py", code).parent
    return extend_python_path(directory)


@pytest.fixture
def paused_worker(cli):
    """A running `apply` process, and the PID of its worker that is paused in PAUSE_HOOK."""
    hook_directory = cli.directory / "hooks"
    with subprocess.Popen(
        [*COMMAND, "apply", "p.json", "data", "-o", "out", "-j", "3", "-q"],
        cwd=cli.directory,
        env={**os.environ, **install_startup_hook(cli, PAUSE_HOOK)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # nohup may have ignored SIGHUP.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            wait_until((hook_directory / "paused").is_symlink)
            worker_pid = int((hook_directory / "paused").readlink().name)
            assert worker_pid != process.pid
            yield process, worker_pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_exit(process):
    """Return the exit status and stderr. Workers share stderr, so this waits for them too."""
    stderr = process.communicate(timeout=60)[1]
    return process.returncode, stderr


def list_unexpected_files(cli):
    return {path.name for path in cli.directory.iterdir()} - {"data", "p.json", "hooks"}


@pytest.mark.parametrize(
    "options",
    ["", "--by g", "--by g,note", "--by g -m robust -m y=boxcox", "--by note -m quantile"],
    ids=str,
)
def test_any_thread_count_gives_the_same_bytes(cli, options):
    command = ("fit-apply", "data", "-c", "x,y", *options.split())
    serial, parallel = (
        cli(*command, "-j", thread_count, "-o", f"out{thread_count}", "--save", "-")
        for thread_count in (1, 4)
    )
    assert serial == parallel
    written = read_directory(cli.directory / "out4")
    assert len(written) == FILE_COUNT and written == read_directory(cli.directory / "out1")


@requires_fork
@pytest.mark.parametrize(("group_count", "expected_forks"), [(3, "forkfork"), (300, "")])
def test_files_with_many_groups_fall_back_to_threads(cli, group_count, expected_forks):
    for file_index in range(40):
        rows = (f"k{(row + file_index) % group_count},{row * file_index}.5\n" for row in range(300))
        cli.write(f"keyed/{file_index:02}.csv", "key,x\n" + "".join(rows))
    command = ("fit", "keyed", "--by", "key", "-q", "-j")
    serial, parallel = (
        cli(*command, 1),
        cli(*command, 2, env=install_startup_hook(cli, LOG_FORKS_HOOK)),
    )
    assert (parallel.out, parallel.err) == (serial.out, expected_forks)


@pytest.mark.parametrize("large_file_index", [0, 25])
def test_small_file_may_exceed_the_result_size_limit(cli, large_file_index):
    rng, values = np.random.default_rng(0), []
    for file_index in range(40):
        file_values, repeat_count = (
            rng.normal(file_index, 1, 100).round(3),
            12_000 if file_index == large_file_index else 1,
        )
        text = "x\n" + "".join(f"{x}\n" for x in file_values) * repeat_count
        compressed = pyarrow.compress(text.encode(), "zstd", asbytes=True)
        padding = b"\x50\x2a\x4d\x18" + (4000).to_bytes(4, "little") + bytes(4000)
        cli.write(
            f"compressed/{file_index:02}.csv.zst", compressed + padding
        )  # a skippable frame evens the sizes
        values.append(np.tile(file_values, repeat_count))
    fitted = cli("fit", "compressed", "-m", "robust", "-j", 2).json["columns"]["x"]
    low, median, high = np.percentile(np.concatenate(values), [25, 50, 75])
    assert (fitted["count"], fitted["center"], fitted["scale"]) == (1_203_900, median, high - low)


def test_workers_read_parquet_after_the_first_file_has_started_pyarrows_threads(cli):
    cli("apply", "p.json", "data", "--format", "parquet", "-o", "typed")
    for thread_count in (1, 4):
        cli(
            "invert",
            "p.json",
            "typed",
            "--format",
            "csv",
            "-o",
            f"out{thread_count}",
            "-j",
            thread_count,
        )
    assert read_directory(cli.directory / "out4") == read_directory(cli.directory / "out1")


@pytest.mark.parametrize(("command", "status"), [("check", 3), ("show --unseen global", 0)])
def test_any_thread_count_gives_the_same_report(cli, command, status):
    cli("fit", "data/g=0", "--by", "g", "-o", "p.json")
    serial, parallel = (
        cli(*command.split(), "p.json", "data", "-j", thread_count, status=status)
        for thread_count in (1, 4)
    )
    assert serial == parallel


@pytest.mark.parametrize("command", ["fit -x note", "fit -c x", "apply p.json"])
def test_error_names_the_first_invalid_file(cli, command):
    for file_index in range(20, FILE_COUNT, 4):
        cli.write(get_file_name(file_index), "x,y,note\n1.5,2.5,a\n12y,3.5,b\n")
    message = f'{get_file_name(20)} line 3, column "x": "12y" is not a number'
    cli.assert_fails(1, message, *command.split(), "data", "-o", "out", "-j", 4)
    assert not list_unexpected_files(cli)


@requires_fork
def test_a_run_that_uses_object_storage_does_not_fork(cli):
    command, env = ("data", "-j", 2, "-q"), install_startup_hook(cli, LOG_FORKS_HOOK)
    local = cli("check", "p.json", *command, env=env)
    with object_store.serve_s3() as server:
        bucket = server.create_bucket()
        bucket.put_object("p.json", (cli.directory / "p.json").read_text())
        remote = cli("check", f"{bucket.url}/p.json", *command, env=env)
    assert (local.err, remote.err) == ("forkfork", "")


def test_full_disk_is_reported(cli):
    cli.write(get_file_name(40), "x,y,note\n" + "1.5,2.5,a\n" * 200)
    cli("apply", "p.json", get_file_name(40))  # warm the kernel cache before limiting writes
    process = subprocess.run(
        [*COMMAND, "apply", "p.json", "data", "-o", "out", "-j", "2"],
        cwd=cli.directory,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert process.stderr == "normcli apply: cannot write out/g=1/40.csv: File too large.\n"
    assert process.returncode == 1 and not list_unexpected_files(cli)


@requires_fork
@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGHUP), (os.kill, signal.SIGTERM)],
)
def test_a_signal_stops_every_worker(cli, paused_worker, send_signal, signal_number):
    process, _ = paused_worker
    send_signal(process.pid, signal_number)
    assert wait_for_exit(process) == (128 + signal_number, "")
    assert not list_unexpected_files(cli)


@requires_fork
def test_a_killed_worker_fails_the_run(cli, paused_worker):
    process, worker_pid = paused_worker
    os.kill(worker_pid, signal.SIGKILL)
    status, stderr = wait_for_exit(process)
    assert status == 1 and "normcli apply: a worker process was killed by signal 9." in stderr
    assert not list_unexpected_files(cli)


@requires_fork
def test_workers_exit_when_the_parent_is_killed(cli, paused_worker):
    process, _ = paused_worker
    process.kill()
    assert wait_for_exit(process) == (-signal.SIGKILL, "")
    assert all(name.startswith(".") for name in list_unexpected_files(cli))


@requires_fork
def test_error_names_a_file_removed_during_the_run(cli, paused_worker):
    process, _ = paused_worker
    (cli.directory / get_file_name(40)).unlink()
    (cli.directory / "hooks/paused").unlink()
    status, stderr = wait_for_exit(process)
    assert status == 1 and stderr.count("\n") == 1
    assert f"normcli apply: {get_file_name(40)} changed during the run: it was removed." in stderr
    assert not list_unexpected_files(cli)
