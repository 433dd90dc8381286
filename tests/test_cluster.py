"""`--scheduler`, against a real cluster of two worker processes on loopback."""

import contextlib
import os
import pkgutil
import random
import signal
import socket
import subprocess
import sys

import cloudpickle
import distributed
import object_store
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND, read_directory, wait_until

import normcli
from normcli.methods.registry import METHODS

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import this file

SHORT_TIMEOUT_ENV = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.5s"}
ALL_METHOD_FLAGS = [f"--method=c{index}={name}" for index, name in enumerate(METHODS)]


def start_cluster(worker_count, directory):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=str(directory),
    )


@pytest.fixture(scope="module")
def s3():
    with object_store.serve_s3() as server:
        yield server


@pytest.fixture(scope="module")
def client(s3, tmp_path_factory):
    """A client of a cluster whose workers have another working directory than the commands."""
    with (
        start_cluster(2, tmp_path_factory.mktemp("dask")) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def scheduler(client):
    client.wait_for_workers(2, timeout=60)
    return f"--scheduler={client.scheduler.address}"


@pytest.fixture
def data(cli):
    """Write six files, each with the groups in a different order.

    One has several row groups, and the last ones are small enough to share a task.
    """
    rng = random.Random(0)
    for file_index in range(6):
        row_count = 300 if file_index < 3 or file_index == 4 else 20
        columns = {"g": [rng.choice("abcdefg"[file_index % 3 :]) for _ in range(row_count)]}
        for index in range(len(METHODS)):
            columns[f"c{index}"] = [
                round(rng.lognormvariate(file_index / 4, 1), 4) for _ in range(row_count)
            ]
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = cli.write(
            f"data/year={2020 + file_index % 2}/{file_index}.csv",
            "".join(",".join(map(str, row)) + "\n" for row in rows),
        )
        if file_index == 0:
            path.unlink()
            pq.write_table(pa.table(columns), path.with_suffix(".parquet"), row_group_size=100)


@contextlib.contextmanager
def pause_worker_at(client, directory, function_name):
    """Pause the first worker that calls `function_name`, until the yielded PID file is deleted."""
    pid_file, triggered_marker = directory / "paused", directory / "triggered"

    def install_hook():
        owner = pkgutil.resolve_name(function_name.rpartition(".")[0])
        original = getattr(owner, name := function_name.rpartition(".")[2])

        def pause_then_call(*args):
            setattr(owner, name, original)
            with contextlib.suppress(FileExistsError):
                with triggered_marker.open("x") as file:
                    file.write(str(os.getpid()))
                os.link(triggered_marker, pid_file)
                wait_until(lambda: not pid_file.exists())
            return original(*args)

        setattr(owner, name, pause_then_call)

    client.run(install_hook)
    try:
        yield pid_file
    finally:
        pid_file.unlink(missing_ok=True)


@pytest.mark.parametrize("group_flags", [[], ["--by=g,year"]])
def test_params_match_a_local_run(cli, data, scheduler, group_flags):
    command = ("fit", "data", *ALL_METHOD_FLAGS, *group_flags)
    local, clustered = cli(*command), cli(*command, scheduler)
    assert (clustered.out, clustered.err) == (local.out, local.err)


@pytest.mark.parametrize(
    "flags",
    [
        "--where=year>2020 --where=g!=c --winsorize 5 95 --fill=median --map=c2=c1 -m c3=log1p",
        "--where=c1<5 --weights=c0 --fill=mean --shared --clip",
    ],
)
def test_the_step_options_match_a_local_run(cli, data, scheduler, flags):
    command = ("fit-apply", "data", "--by=g", "--unseen=global", *flags.split(), "--save=-", "-o")
    assert cli(*command, "local", "-j1").out == cli(*command, "clustered", scheduler).out
    assert read_directory(cli.directory / "local") == read_directory(cli.directory / "clustered")


def test_batched_small_files_match_a_local_run(cli, scheduler):
    rng = random.Random(0)
    for file_index in range(200):
        rows = (f"{rng.choice('abc')},{rng.random()},{rng.random()}\n" for _ in "12345")
        cli.write(f"data/year={file_index // 7}/{file_index}.csv", "g,x,y\n" + "".join(rows))
    command = ("fit-apply", "data", "--by=g,year", "-m", "y=robust", "--save", "-", "-o")
    assert cli(*command, "cluster", scheduler) == cli(*command, "local")
    assert read_directory(cli.directory / "cluster") == read_directory(cli.directory / "local")


def test_outputs_match_a_local_run(cli, data, scheduler):
    cli("fit-apply", "data", "--by=g", "--format=parquet", "--save=p.json", "-o", "local")
    cli("apply", "p.json", "data", "--format=parquet", "-o", "cluster", scheduler)
    assert read_directory(cli.directory / "cluster") == read_directory(cli.directory / "local")
    cli("invert", "p.json", "cluster", "--format=csv", "-o", "restored", scheduler)
    restored, name = read_directory(cli.directory / "restored"), "year=2020/2.csv"
    assert restored[name] == (cli.directory / "data" / name).read_bytes()


def test_check_report_matches_a_local_run(cli, data, scheduler):
    cli("fit", "data/year=2020", "--by=g,year", "-o", "p.json")
    command = ("check", "p.json", "data", "--json")
    assert cli(*command, scheduler, status=3).out == cli(*command, status=3).out


def test_workers_read_and_write_object_storage(cli, s3, scheduler):
    bucket = s3.create_bucket()
    bucket.put_object("data/a.csv", "x\n1\n")
    bucket.put_object("data/b.csv", "x\n3\n")
    cli("fit-apply", f"{bucket.url}/data", "-o", f"{bucket.url}/out", scheduler)
    assert bucket.read_objects("out/") == {
        "a.csv": b"x\n-1.0\n",
        "b.csv": b"x\n1.0\n",
        "_SUCCESS": b"",
    }


def test_worker_error_message_matches_a_local_run(cli, data, scheduler):
    cli("fit", "data", "-o", "p.json")
    valid_text = (cli.directory / "data/year=2020/2.csv").read_text()
    cli.write("data/year=2020/3.csv", valid_text + "a" + ",12y" * len(METHODS) + "\n")
    command = ("apply", "p.json", "data", "-o", "out")
    message = 'data/year=2020/3.csv line 302, column "c0": "12y" is not a number'
    assert (
        cli.assert_fails(1, message, *command, scheduler).err
        == cli.assert_fails(1, message, *command).err
    )
    assert sorted(os.listdir(cli.directory)) == ["data", "p.json"]  # noqa: PTH208


def test_single_pipe_is_read_locally_and_pipe_among_files_is_rejected(cli, data, scheduler):
    assert cli("fit-apply", scheduler, stdin="x\n1\n3\n").get_numbers("x") == [-1, 1]
    cli.assert_fails(
        2, "workers cannot read a pipe (standard input)", "fit", "data", "-", scheduler
    )


@pytest.mark.parametrize(
    ("function_name", "command"),
    [
        (
            "normcli.stats.retained_values.RetainedBatch.iter_views",
            ["--by=g", "-m", "robust", "-m", "c1=boxcox"],
        ),
        ("normcli.storage.atomic_file.Sink.write", []),
    ],
    ids=["while it retains values", "while it writes"],
)
def test_killed_worker_does_not_affect_the_output(
    cli, data, client, scheduler, function_name, command
):
    command = ["fit-apply", "data", "-q", *command]
    cli(*command, "-o", "local", "--save=local.json")
    cluster_command = [*COMMAND, *command, "-o", "cluster", "--save=cluster.json", scheduler]
    with (
        pause_worker_at(client, cli.directory, function_name) as pid_file,
        subprocess.Popen(cluster_command, cwd=cli.directory, stderr=subprocess.PIPE) as process,
    ):
        wait_until(pid_file.exists)
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 0)
    assert (cli.directory / "cluster.json").read_bytes() == (
        cli.directory / "local.json"
    ).read_bytes()
    assert read_directory(cli.directory / "cluster") == read_directory(cli.directory / "local")


@pytest.mark.parametrize("is_remote", [False, True])
def test_task_that_outlives_an_interrupted_run_leaves_no_files(
    cli, data, client, scheduler, s3, is_remote
):
    bucket, outputs = s3.create_bucket(), cli.directory / "outputs"
    outputs.mkdir()
    target = f"{bucket.url if is_remote else outputs}/out"
    command = [*COMMAND, "fit-apply", "data", "-o", target, scheduler]
    with (
        pause_worker_at(
            client, cli.directory, "normcli.storage.atomic_file.Sink.write"
        ) as pid_file,
        subprocess.Popen(command, cwd=cli.directory, stderr=subprocess.PIPE) as process,
    ):
        wait_until(pid_file.exists)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
    wait_until(
        lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())
    )
    assert not list(outputs.iterdir()) and not bucket.read_objects()


def test_version_mismatch_is_rejected(cli, data, scheduler):
    # The working directory is first on sys.path, so the command reports this version.
    cli.write("normcli-0.0.0.dist-info/METADATA", "Name: normcli\nVersion: 0.0.0\n")
    message = f"has normcli {normcli.__version__}, but this machine has 0.0.0."
    cli.assert_fails(1, message, "fit", "data", scheduler)


def test_cluster_without_workers_is_rejected(cli, data, tmp_path_factory):
    with start_cluster(0, tmp_path_factory.mktemp("dask")) as cluster:
        address = cluster.scheduler_address
        message = f"the scheduler at {address} has no workers"
        cli.assert_fails(1, message, "fit", "data", "--scheduler", address, env=SHORT_TIMEOUT_ENV)


def test_unreachable_scheduler_error_names_the_address(cli, data):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        message = f"cannot reach a Dask scheduler at {address}"
        cli.assert_fails(1, message, "fit", "data", "--scheduler", address, env=SHORT_TIMEOUT_ENV)


def test_missing_dask_error_names_the_extra(cli, data, scheduler):
    cli.write("distributed.py", "raise ImportError")  # `python -m` puts the cwd first on sys.path
    cli.assert_fails(1, "pip install 'normcli[dask]'", "fit", "data", scheduler)
