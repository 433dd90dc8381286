"""The process executor, for many small files: their time is spent in Python, under the GIL.

Workers are forked for one pass, so they inherit the task, its items and the linked kernels, and
only results are pickled. That is safe only in a process that normcli controls: the command's.

A standard library pool is unsuitable. It does not join the workers that it kills, so they could
outlive the staging directory, and it hangs if one is killed while it sends a result.
"""

import contextlib
import ctypes
import math
import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from normcli.errors import NormcliError
from normcli.executors.base import ForkPolicy, Results, Task, Worker, always_fork
from normcli.executors.batching import (
    TASKS_PER_THREAD,
    deserialize_results,
    serialize_results,
    split_into_batches,
)
from normcli.executors.threads import ThreadExecutor, fork_lock, is_balanced
from normcli.runtime.signals import STOP_SIGNALS, defer_signals

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

ITEMS_PER_WORKER, BYTES_PER_WORKER = 16, 8 << 20  # either amortizes the cost of a fork
MAX_WORKERS = 64  # each takes three file descriptors, and one process merges their results
SMALL_FILE_BYTES = 2 << 20  # on average; on larger ones threads are faster
SMALL_RESULT_BYTES = 512 << 10  # of the first file; sending more costs what the fork saves
MAX_BATCH_ITEMS, BATCH_RESULT_BYTES = 16, 2 << 20
MAX_RESULT_BYTES = 8 << 20  # per batch, in case its results exceed the first file's
_PR_SET_PDEATHSIG = 1


class ProcessExecutor(ThreadExecutor):
    """Falls back to threads if results are too large to send, or if `should_fork` says so.

    The workers exit after each pass, so `map_and_persist` sends the retained values back too.
    """

    def map[Item, Result](
        self,
        task: Task[Item, Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[Result] = always_fork,
    ) -> Results[Result]:
        amortized_worker_count = max(len(items) // ITEMS_PER_WORKER, sum(sizes) // BYTES_PER_WORKER)
        worker_count = min(self.thread_count, MAX_WORKERS, amortized_worker_count)
        if worker_count < 2 or not _are_small_files(sizes, worker_count):
            yield from super().map(task, items, sizes)
            return
        size_ratio = max(sum(sizes) / len(sizes) / sizes[0], 1)  # mean size over first size
        # The parent processes the first file, so that imports and compilation happen only once.
        first_result, items, sizes = task(items[0], Worker(1, True)), items[1:], sizes[1:]
        result_bytes = len(serialize_results([first_result], SMALL_RESULT_BYTES))
        yield first_result
        can_send = 0 < result_bytes * size_ratio <= MAX_RESULT_BYTES / 2
        use_processes = can_send and should_fork(first_result)

        def run_batch(batch: range) -> bytes:
            return serialize_results(
                (task(items[index], Worker(1, False)) for index in batch), MAX_RESULT_BYTES
            )

        with _fork_workers(run_batch, worker_count if use_processes else 0) as workers:
            if not workers:
                yield from super().map(task, items, sizes)
                return
            max_items = min(
                math.ceil(BATCH_RESULT_BYTES / result_bytes / size_ratio), MAX_BATCH_ITEMS
            )
            batches = list(split_into_batches(sizes, len(workers), max_items))
            for batch, payload in zip(batches, _dispatch_batches(workers, batches), strict=True):
                if payload:
                    yield from deserialize_results(payload)
                else:  # the results exceeded MAX_RESULT_BYTES
                    batch_slice = slice(batch.start, batch.stop)
                    yield from super().map(task, items[batch_slice], sizes[batch_slice])

    map_and_persist = map


def _are_small_files(sizes: Sequence[int], worker_count: int) -> bool:
    """Return whether `sizes` suit forked workers. A pipe has size 0, and rules them out.

    The first file must be a small fraction of the total, because it is processed serially.
    """
    total_bytes = sum(sizes)
    is_first_small = sizes[0] * worker_count * ITEMS_PER_WORKER <= 2 * total_bytes
    are_small = all(sizes) and total_bytes <= SMALL_FILE_BYTES * len(sizes)
    return are_small and is_first_small and is_balanced(sizes, worker_count)


class _ChildProcess:
    def __init__(self, run_batch: Callable[[range], bytes]) -> None:
        import multiprocessing

        context = multiprocessing.get_context("fork")
        self.pipe, child_pipe = context.Pipe()
        self.pending_batches = deque[range]()  # sent, with no result yet
        self.process = context.Process(
            target=_serve_batches, args=(run_batch, child_pipe, os.getpid())
        )
        with child_pipe:
            self.process.start()

    def send_batch(self, batch: range) -> None:
        self.pending_batches.append(batch)
        with contextlib.suppress(OSError):  # `receive_results` reports the cause
            self.pipe.send(batch)

    def receive_results(self) -> tuple[range, bytes]:
        try:
            payload = self.pipe.recv_bytes()
        except EOFError, OSError:
            self.process.join()
            exit_code = self.process.exitcode or 0
            cause = f"was killed by signal {-exit_code}" if exit_code < 0 else "ended early"
            raise NormcliError(
                f"a worker process {cause}. If memory ran out, fewer threads (-j 1) need less."
            ) from None
        return self.pending_batches.popleft(), payload


def _serve_batches(run_batch: Callable[[range], bytes], pipe: Connection, parent_pid: int) -> None:
    """Run the batches from `pipe` until killed: by the parent, or by the OS if the parent dies."""
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        while os.getppid() == parent_pid:
            pipe.send_bytes(run_batch(pipe.recv()))
    finally:
        os._exit(1)  # with no traceback: the parent reports it


@contextlib.contextmanager
def _fork_workers(
    run_batch: Callable[[range], bytes], worker_count: int
) -> Iterator[list[_ChildProcess]]:
    """Fork up to `worker_count` workers, as the system allows. Kill and join them on exit."""
    workers = list[_ChildProcess]()
    try:
        with defer_signals(), _block_signals(), warnings.catch_warnings():
            # Python warns if other threads exist. Ours are idle or serialized by `fork_lock`.
            warnings.simplefilter("ignore", DeprecationWarning)
            with fork_lock, contextlib.suppress(OSError):
                while len(workers) < worker_count:
                    workers.append(_ChildProcess(run_batch))
        yield workers
    finally:
        with defer_signals():
            for worker in workers:
                worker.process.kill()
            for worker in workers:
                worker.process.join()
                worker.pipe.close()


@contextlib.contextmanager
def _block_signals() -> Iterator[None]:
    """Block STOP_SIGNALS, so that forked children inherit the mask.

    Ctrl-C reaches the whole process group, but only the parent may handle it.
    """
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _dispatch_batches(workers: list[_ChildProcess], batches: list[range]) -> Iterator[bytes]:
    """Distribute `batches` over `workers`, and yield their serialized results in order."""
    from multiprocessing.connection import wait

    unsent, payloads = deque(batches), dict[range, bytes]()
    workers_by_pipe: dict[object, _ChildProcess] = {worker.pipe: worker for worker in workers}
    pipes = [worker.pipe for worker in workers]
    capacity = TASKS_PER_THREAD * len(workers)
    for next_batch in batches:
        while next_batch not in payloads:
            # Each worker has one batch queued behind the current one, so that it never idles.
            for queue_depth in (0, 1):
                for worker in workers:
                    if unsent and capacity and len(worker.pending_batches) == queue_depth:
                        worker.send_batch(unsent.popleft())
                        capacity -= 1
            payloads.update(workers_by_pipe[pipe].receive_results() for pipe in wait(pipes))
        capacity += 1
        yield payloads.pop(next_batch)
