"""The Dask executor: each task processes whole files, and results keep the input order."""

import contextlib
import itertools
import logging
import os
import pickle
import threading
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from normcli.errors import DataError, NormcliError, UsageError
from normcli.executors.base import Executor, ForkPolicy, Results, Task, always_fork
from normcli.executors.batching import (
    TASKS_PER_THREAD,
    deserialize_results,
    split_into_batches,
)
from normcli.executors.dask_tasks import (
    BatchOutput,
    Handle,
    ItemPickler,
    SharedTask,
    make_version_error,
    run_batch,
)
from normcli.storage.discovery import Source
from normcli.storage.urls import Url, format_location, is_url
from normcli.version import __version__

try:
    import distributed
    from dask.utils import parse_timedelta
except ImportError:
    raise NormcliError("--scheduler needs Dask. Run: pip install 'normcli[dask]'") from None

TIMEOUT_VARIABLE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"
RESTART_TIMEOUT_FACTOR = 6  # connect timeouts to wait after the last worker is lost
MAX_BATCH_ITEMS = 64
VERSION_CHECKED_PACKAGES = ("normcli", "python", "distributed", "numpy")


@contextlib.contextmanager
def connect_cluster(
    address: str, sources: Sequence[Source], local_executor: Executor
) -> Iterator[Executor]:
    """Connect to the scheduler at `address`, validate the cluster and yield an executor.

    A single source cannot be distributed, so it gets `local_executor`, which can also read pipes.
    """
    for source in sources:
        if len(sources) > 1 and (source.size is None or source.spool):
            raise UsageError(
                f"a cluster's workers cannot read a pipe ({source.label}). Save it as a file, or "
                "leave out --scheduler."
            )
    timeout = parse_timedelta(os.environ.get(TIMEOUT_VARIABLE, "5s"))
    logging.disable()  # every logged error is also raised as an exception
    warnings.filterwarnings("ignore", module="distributed|dask")
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except Exception as error:  # each protocol raises different exception types
        reason = Url.parse(address if is_url(address) else f"tcp://{address}").redact(
            str(error.__cause__ or error).rpartition(">: ")[2]
        )
        raise NormcliError(
            f"cannot reach a Dask scheduler at {format_location(address)} ({reason}). Check "
            "--scheduler."
        ) from None
    try:
        cluster = DaskExecutor(client, format_location(address), timeout)
        cluster.require_ready(sources)
        yield cluster if len(sources) > 1 else local_executor
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout)  # which cancels the tasks that have not begun


def _pickle_pinned_batches(items: Sequence[object]) -> Iterator[list[ItemPickler]]:
    """Batch `items` as in the pass that retained their values, so each has one dependency."""
    groups = itertools.groupby(
        map(ItemPickler, items), lambda item: item.handle and item.handle.future
    )
    return (list(group) for _, group in groups)


def _pickle_batches(
    items: Sequence[object], sizes: Sequence[int], thread_count: int
) -> Iterator[list[ItemPickler]]:
    batches = split_into_batches(sizes, thread_count, MAX_BATCH_ITEMS)
    return ([ItemPickler(items[index]) for index in batch] for batch in batches)


def _find_least_busy_worker(
    thread_counts: dict[str, int], pending: Iterable[tuple[distributed.Future, str]]
) -> str:
    running_counts = Counter(worker for future, worker in pending if not future.done())
    return min(thread_counts, key=lambda worker: running_counts[worker] / thread_counts[worker])


@dataclass(frozen=True)
class DaskExecutor:
    client: distributed.Client
    label: str
    timeout: float  # seconds

    def map[Item, Result](
        self,
        task: Task[Item, Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[Result] = always_fork,
    ) -> Results[Result]:
        return (
            result for result, _ in self._map_on_workers(task, items, sizes, should_persist=False)
        )

    def map_and_persist[Item, Result, Retained](
        self,
        task: Task[Item, tuple[Result, Retained]],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[tuple[Result, Retained]] = always_fork,
    ) -> Results[tuple[Result, Any]]:
        return self._map_on_workers(task, items, sizes, should_persist=True)

    def require_ready(self, sources: Sequence[Source]) -> None:
        """Raise unless there are workers, versions match and all workers see the first source."""
        with self._translate_dask_errors():
            self._wait_for_workers(self.timeout)
            versions: Any = self.client.get_versions(packages=["normcli", "numpy"])
            client_versions = _parse_versions(versions["client"])
            peers = {"the scheduler": versions["scheduler"]}
            peers |= {f"worker {name}": report for name, report in versions["workers"].items()}
            for (peer, report), package in itertools.product(
                peers.items(), VERSION_CHECKED_PACKAGES
            ):
                if (peer_version := _parse_versions(report)[package]) != client_versions[package]:
                    raise make_version_error(peer, package, peer_version, client_versions[package])
            if len(sources) > 1 and not is_url(path := sources[0].path):
                exists_by_worker = self.client.run(Path(path).exists, on_error="ignore")
                for worker in (worker for worker, exists in exists_by_worker.items() if not exists):
                    raise DataError(
                        f"worker {worker} cannot see {format_location(path)}. Put the data at the "
                        "same path on every worker, or in object storage."
                    )

    def _map_on_workers[Item](
        self,
        task: Task[Item, object],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_persist: bool,
    ) -> Results[tuple[Any, Handle]]:
        with self._translate_dask_errors():
            thread_counts = self._wait_for_workers(RESTART_TIMEOUT_FACTOR * self.timeout)
            # Submitted, not scattered: Dask recomputes a task if its worker dies, but not data.
            shared_task_future = self._submit_call(
                "work", None, SharedTask, pickle.dumps(task), __version__
            )

        pending, any_done = deque[tuple[distributed.Future, str]](), threading.Event()

        def submit_batch(batch: list[ItemPickler]) -> None:
            # By default, Dask would queue every batch on the worker that has the shared task.
            handle, pickled = batch[0].handle, [item.pickled for item in batch]
            worker = handle.worker if handle else _find_least_busy_worker(thread_counts, pending)
            future = self._submit_call(
                "files",
                worker,
                run_batch,
                shared_task_future,
                pickled,
                should_persist,
                handle and handle.future,
            )
            future.add_done_callback(lambda _: any_done.set())
            pending.append((future, worker))

        def can_submit() -> bool:
            """Submit unpinned batches late, so that the workers finish together."""
            if len(pending) >= TASKS_PER_THREAD * total_threads:
                return False
            running_count = sum(not future.done() for future, _ in pending)
            return (
                is_pinned
                or running_count < (2 if unsent_count > total_threads else 1) * total_threads
            )

        total_threads, unsent_count = sum(thread_counts.values()), len(items)
        is_pinned = ItemPickler(items[0]).handle is not None
        batches = (
            _pickle_pinned_batches(items)
            if is_pinned
            else _pickle_batches(items, sizes, total_threads)
        )
        while unsent_count or pending:
            with self._translate_dask_errors():
                any_done.clear()
                while unsent_count and can_submit():
                    submit_batch(batch := next(batches))
                    unsent_count -= len(batch)
                if unsent_count and not pending[0][0].done():
                    if not any_done.wait(self.timeout):
                        self._wait_for_workers(RESTART_TIMEOUT_FACTOR * self.timeout)
                    continue
                output = self._wait_for_output(future := pending.popleft()[0])
            for index, result in enumerate(deserialize_results(output.pickled)):
                yield result, Handle(future, output.worker, index)

    def _submit_call(self, name: str, worker: str | None, *call: Any) -> distributed.Future:
        """Submit `call` (a function and its arguments), preferably to `worker`."""
        placement: Any = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = f"normcli-{name}-{uuid.uuid4().hex}"
        # Dask would run the newest task first, but results are consumed in order.
        return self.client.submit(*call, key=key, fifo_timeout="0ms", **placement)

    def _wait_for_output(self, future: distributed.Future) -> BatchOutput:
        """Block until `future` is done. Raise if the cluster stays without workers."""
        while True:
            try:
                return future.result(timeout=self.timeout)
            except TimeoutError:
                self._wait_for_workers(RESTART_TIMEOUT_FACTOR * self.timeout)

    def _wait_for_workers(self, timeout_seconds: float) -> dict[str, int]:
        """Return the thread count by worker address, waiting up to `timeout_seconds` for one."""
        deadline = time.monotonic() + timeout_seconds
        while not (thread_counts := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise NormcliError(
                    f"the scheduler at {self.label} has no workers. Start one with "
                    f"`dask worker {self.label}`."
                )
            time.sleep(0.1)
        return thread_counts

    @contextlib.contextmanager
    def _translate_dask_errors(self) -> Iterator[None]:
        """Convert repeated worker deaths and connection errors to `NormcliError`."""
        try:
            yield
        except distributed.KilledWorker:
            raise NormcliError(
                "several workers died on the same task. See their logs; they may need more memory."
            ) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise NormcliError(f"lost the connection to the scheduler at {self.label}.") from None


def _parse_versions(report: dict[str, Any]) -> dict[str, str | None]:
    """Return the versions of VERSION_CHECKED_PACKAGES in `report`; Python's as major.minor."""
    packages = report["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    return {name: packages.get(name) for name in VERSION_CHECKED_PACKAGES} | {"python": python}
