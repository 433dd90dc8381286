"""Fault injection on a real process. The old output survives, and no temporary file remains."""

import contextlib
import io
import os
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND

import normcli

SMALL_TABLE, NORMALIZED_TABLE = "x,note\n2,a\n4,b\n", "x,note\n-1.0,a\n1.0,b\n"
LARGE_TABLE = b"x,note\n" + b"2.125,some words to fill the row\n" * 200_000  # several batches
OLD_OUTPUT = b"the old output\n"


@pytest.fixture(autouse=True)
def input_files(cli):
    normcli.fit(cli.write("t.csv", SMALL_TABLE)).save(cli.directory / "p.json")
    (cli.directory / "scratch").mkdir()


@pytest.fixture
def start_command(cli):
    """A function that starts the command with pipes. Teardown kills the process."""
    with contextlib.ExitStack() as stack:

        def start_command(arguments, env=None, **popen_options):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(
                [*COMMAND, *arguments.split()],
                cwd=cli.directory,
                env={**os.environ, "TMPDIR": str(cli.directory / "scratch"), **(env or {})},
                bufsize=0,
                **(pipes | popen_options),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_command


def wait_for_exit(process):
    """Return the exit status and stderr, without closing standard input first."""
    return process.wait(120), process.stderr.read().decode()


def snapshot_files(cli):
    return {path: path.is_file() and path.read_bytes() for path in cli.directory.rglob("*")}


@contextlib.contextmanager
def assert_files_unchanged(cli):
    before = snapshot_files(cli)
    yield
    assert snapshot_files(cli) == before


def wait_for_temp_file(cli):
    deadline = time.monotonic() + 120
    while not any(path.stat().st_size > 1000 for path in cli.directory.glob(".*.tmp")):
        assert time.monotonic() < deadline, "nothing was written"
        time.sleep(0.01)


def limit_file_size(max_bytes):
    """Return a `preexec_fn` that simulates a full disk with RLIMIT_FSIZE."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


@pytest.mark.parametrize(
    "arguments",
    [
        "apply p.json bad.csv -o old.csv",
        "invert p.json bad.csv -o new.parquet",
        "fit bad.csv -o p.json",
        "fit-apply bad.csv -o bad.csv --save p.json",
    ],
)
def test_invalid_last_row_leaves_files_unchanged(cli, arguments):
    cli.write("bad.csv", LARGE_TABLE + b"12y,last\n")
    cli.write("old.csv", OLD_OUTPUT)
    with assert_files_unchanged(cli):
        cli.assert_fails(
            1, 'bad.csv line 200002, column "x": "12y" is not a number', *arguments.split()
        )


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_standard_input_is_stalled(cli, start_command, signal_number, thread_count):
    cli.write("old.csv", OLD_OUTPUT)
    with assert_files_unchanged(cli):
        process = start_command(
            f"apply p.json -o old.csv -j {thread_count}",
            preexec_fn=lambda: signal.signal(
                signal_number, signal.SIG_DFL
            ),  # nohup may have ignored it
        )
        process.stdin.write(LARGE_TABLE)
        wait_for_temp_file(cli)
        process.send_signal(signal_number)
        assert wait_for_exit(process) == (128 + signal_number, "")


def test_a_signal_while_spooling(cli, start_command):
    with assert_files_unchanged(cli):
        process = start_command("fit-apply --save p.json -o new.parquet")
        process.stdin.write(LARGE_TABLE)  # exceeds the pipe's capacity, so it is being read
        process.send_signal(signal.SIGINT)
        assert wait_for_exit(process) == (130, "")


def test_a_signal_while_standard_output_is_stalled(cli, start_command):
    cli.write("large.csv", LARGE_TABLE)
    process = start_command("apply p.json large.csv")
    assert process.stdout.read(1) == b"x"
    process.terminate()
    assert wait_for_exit(process) == (143, "")


def test_sigkill_leaves_the_old_output_and_at_most_a_hidden_temp_file(cli, start_command):
    old_path = cli.write("old.csv", OLD_OUTPUT)
    before = snapshot_files(cli)
    process = start_command("apply p.json -o old.csv")
    process.stdin.write(LARGE_TABLE)
    wait_for_temp_file(cli)
    process.kill()
    process.wait()
    assert old_path.read_bytes() == OLD_OUTPUT
    assert all(path.name.startswith(".") for path in snapshot_files(cli).keys() - before.keys())
    cli("apply", "p.json", "t.csv", "-o", "old.csv")
    assert old_path.read_text() == NORMALIZED_TABLE


@pytest.mark.parametrize("thread_count", [1, 2])
def test_invalid_row_is_reported_while_stdin_is_stalled(cli, start_command, thread_count):
    with assert_files_unchanged(cli):
        process = start_command(f"apply p.json -o new.csv -j {thread_count}")
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(f"{SMALL_TABLE}12y,c\n".encode() + LARGE_TABLE.partition(b"\n")[2])
        status, stderr = wait_for_exit(process)
    assert status == 1 and 'line 4, column "x": "12y" is not a number' in stderr


@pytest.mark.parametrize(
    ("arguments", "target"),
    [
        ("apply p.json large.csv -o old.csv", "old.csv"),
        ("apply p.json large.csv -o new.csv.gz", "new.csv.gz"),
        ("apply p.json large.csv -o new.parquet", "new.parquet"),
        ("fit large.csv -o p.json", "p.json"),
        ("fit-apply t.csv --save p.json -o old.csv", "p.json"),
        ("fit-apply -o old.csv", "temporary data to"),
    ],
)
def test_full_disk_is_reported(cli, start_command, arguments, target):
    cli.write("old.csv", OLD_OUTPUT)
    with cli.write("large.csv", LARGE_TABLE).open("rb") as table, assert_files_unchanged(cli):
        status, stderr = wait_for_exit(
            start_command(arguments, stdin=table, preexec_fn=limit_file_size(200))
        )
    assert status == 1 and f"cannot write {target}" in stderr and "File too large" in stderr


@pytest.mark.parametrize(
    ("arguments", "stdin_name", "max_file_size"),
    [
        ("fit-apply -o /dev/null", "large.csv", 100_000),
        ("fit-apply -o /dev/null", "t.csv", 0),  # too full even for the probe of `tempfile`
        ("fit", "t.parquet", 100),
        ("fit -m robust constant.parquet", "t.csv", 100_000),
    ],
)
def test_full_temporary_directory_is_a_one_line_error(
    cli, start_command, arguments, stdin_name, max_file_size
):
    cli.write("large.csv", LARGE_TABLE)
    pq.write_table(pa.table({"x": [2.5, 4.5]}), cli.directory / "t.parquet")
    if "constant.parquet" in arguments:  # more values than the memory budget holds
        pq.write_table(
            pa.table({"x": pa.repeat(2.5, 9_000_000)}), cli.directory / "constant.parquet"
        )
    with (cli.directory / stdin_name).open("rb") as table:
        status, stderr = wait_for_exit(
            start_command(arguments, stdin=table, preexec_fn=limit_file_size(max_file_size))
        )
    assert status == 1 and stderr.count("\n") == 1, stderr
    assert f"cannot write temporary data to {cli.directory}/scratch: File too large." in stderr


@pytest.mark.parametrize(
    ("descriptor", "arguments", "message"),
    [
        (1, "fit-apply t.csv --save new.json", "cannot write standard output: it is closed."),
        (1, "fit-apply t.csv --save - -o new.csv", "cannot write standard output: it is closed."),
        (1, "check p.json t.csv --json", "cannot write standard output: it is closed."),
        (1, "show p.json", "cannot write standard output: it is closed."),
        (1, "--help", "cannot write standard output: it is closed."),
        (3, "fit-apply t.csv --save new.json -o /dev/fd/3", "write /dev/fd/3: it is closed."),
        (0, "apply - t.csv -o new.csv", "cannot read standard input: Bad file descriptor."),
    ],
)
def test_a_closed_descriptor_is_an_error(cli, start_command, descriptor, arguments, message):
    with assert_files_unchanged(cli):
        close_descriptor = (lambda: os.close(descriptor)) if descriptor < 3 else None
        status, stderr = wait_for_exit(start_command(arguments, preexec_fn=close_descriptor))
    assert status == 1 and stderr.count("\n") == 1 and message in stderr, stderr


def test_closed_standard_streams_are_not_reused_for_files(cli, start_command):
    process = start_command(
        "fit-apply t.csv --save new.json -o new.csv", preexec_fn=lambda: os.closerange(0, 3)
    )
    assert process.wait(120) == 0
    assert (cli.directory / "new.csv").read_text() == NORMALIZED_TABLE
    assert (cli.directory / "new.json").read_bytes() == (cli.directory / "p.json").read_bytes()
    with assert_files_unchanged(cli):
        arguments = "fit-apply t.csv --save other.json -o /dev/stderr"
        assert start_command(arguments, preexec_fn=lambda: os.close(2)).wait(120) == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", ["fit t.csv", "apply p.json t.csv --format parquet"])
def test_full_standard_output_is_reported(start_command, arguments):
    with Path("/dev/full").open("wb") as full_device:
        status, stderr = wait_for_exit(start_command(arguments, stdout=full_device))
    assert status == 1
    assert stderr.endswith(": cannot write standard output: No space left on device.\n")


def test_missing_input_file_or_output_directory_is_reported(cli):
    with assert_files_unchanged(cli):
        cli.assert_fails(
            1, "missing.csv: No such file or directory.", "fit", "missing.csv", "-o", "p.json"
        )
        cli.assert_fails(
            1, "cannot write missing/n.csv: No such", "fit-apply", "t.csv", "-o", "missing/n.csv"
        )


@pytest.mark.parametrize(
    "arguments",
    ["apply p.json t.csv", "fit-apply t.csv --format parquet --save new.json", "fit --help"],
)
def test_broken_pipe_exits_silently(cli, start_command, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as broken_pipe, assert_files_unchanged(cli):
        assert wait_for_exit(start_command(arguments, stdout=broken_pipe)) == (141, "")


def test_a_failed_parquet_stream_has_no_footer(cli):
    values = pa.concat_arrays([pa.repeat(2.5, 3_000_000), pa.array([float("inf")])])
    pq.write_table(pa.table({"x": values}), cli.directory / "t.parquet")
    result = cli.assert_fails(
        1, 'row 3000001, column "x": "inf" is infinite', "apply", "p.json", "t.parquet"
    )
    assert len(result.out) > 1000, "some rows were written before the error"
    with pytest.raises(pa.ArrowInvalid):
        pq.read_metadata(io.BytesIO(result.out))


def test_a_table_may_replace_its_input_and_keeps_its_mode(cli):
    table = cli.directory / "t.csv"
    table.chmod(0o640)
    cli("fit-apply", "t.csv", "-o", "t.csv")
    assert (table.read_text(), stat.S_IMODE(table.stat().st_mode)) == (NORMALIZED_TABLE, 0o640)


@pytest.mark.parametrize(
    ("arguments", "protected_file"),
    [
        ("fit t.csv -o ./t.csv", "an input table"),
        ("fit t.csv -o link", "an input table"),
        ("fit -o t.csv", "an input table"),
        ("fit-apply t.csv --save t.csv", "an input table"),
        ("apply p.json t.csv -o p.json", "the params file"),
        ("fit-apply t.csv --save new -o new", "the params file"),
    ],
)
def test_params_and_tables_never_replace_each_other(cli, start_command, arguments, protected_file):
    (cli.directory / "link").symlink_to("t.csv")
    with (cli.directory / "t.csv").open("rb") as table, assert_files_unchanged(cli):
        status, stderr = wait_for_exit(start_command(arguments, stdin=table))
    assert status == 2 and f"would replace {protected_file}" in stderr


def test_a_symlink_is_followed(cli):
    target, link = cli.write("elsewhere/real.csv", OLD_OUTPUT), cli.directory / "link.csv"
    link.symlink_to(target)
    cli("apply", "p.json", "t.csv", "-o", "link.csv")
    assert link.is_symlink() and target.read_text() == NORMALIZED_TABLE
    assert list(target.parent.iterdir()) == [target]


def test_fifos_serve_as_input_and_output(cli, start_command):
    source, target = cli.directory / "in", cli.directory / "out"
    os.mkfifo(source)
    os.mkfifo(target)
    # Opened without waiting for the other end, so that a command that fails cannot hang the test.
    with os.fdopen(os.open(target, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        process = start_command("fit-apply in -o out -q")
        while process.poll() is None:
            with contextlib.suppress(OSError):
                with os.fdopen(os.open(source, os.O_WRONLY | os.O_NONBLOCK), "w") as writer:
                    writer.write(SMALL_TABLE)
                break
            time.sleep(0.01)
        assert wait_for_exit(process) == (0, "")
        assert reader.read() == NORMALIZED_TABLE
    assert target.is_fifo()


@pytest.fixture
def fit_parquet(cli):
    """The arguments of the command that compiles the fewest kernels, and its expected output."""
    pq.write_table(pa.table({"x": [2.5, 4.5]}), cli.directory / "t.parquet")
    return "fit t.parquet -q", normcli.fit(cli.directory / "t.parquet").to_json()


def test_concurrent_cold_starts_and_recovery_from_a_corrupt_cache(cli, start_command, fit_parquet):
    (arguments, expected), cache = fit_parquet, cli.directory / "cache"
    env = {"NORMCLI_CACHE_DIR": str(cache)}
    for process in [start_command(arguments, env) for _ in range(3)]:
        assert process.communicate(timeout=240) == (expected, b"")
    cache_entries = sorted(cache.iterdir())
    assert cache_entries and all(path.is_file() for path in cache_entries)

    corrupt_entries = {path: path.read_bytes()[:-200] + bytes(200) for path in cache_entries}
    for path, content in corrupt_entries.items():
        path.write_bytes(content)
    assert cli(*arguments.split(), env=env).out == expected
    assert sorted(cache.iterdir()) == cache_entries
    assert all(path.read_bytes() != content for path, content in corrupt_entries.items())


def test_unwritable_cache_does_not_affect_the_output(cli, fit_parquet):
    arguments, expected = fit_parquet
    unwritable_cache_env = {
        "NORMCLI_CACHE_DIR": str(cli.directory / "t.csv" / "cache")
    }  # even for root
    with assert_files_unchanged(cli):
        result = cli(*arguments.split(), env=unwritable_cache_env)
    assert (result.out, result.err) == (expected, "")
