"""The thread executor. Results keep the input order, whatever the thread count."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future

from normcli.executors.base import ForkPolicy, Results, Task, Worker, always_fork

# Held around a fork, and by a thread that takes locks which the fork's child could need.
fork_lock = threading.Lock()


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Results[Result]:
    """Yield `function(item)` in order, with at most `thread_count + 2` items in flight.

    The workers advance `items` themselves, so an error is reported even while the input is stalled.
    They are daemon threads for the same reason: a blocking read of an idle pipe cannot be
    interrupted.
    """
    if thread_count == 1:
        yield from map(function, items)
        return
    iterator = iter(items)
    iterator_lock = threading.Lock()
    capacity = threading.Semaphore(thread_count + 2)
    futures: queue.SimpleQueue[Future[Result] | None] = queue.SimpleQueue()
    is_stopped = False

    def process_next_item() -> bool:
        future: Future[Result] = Future()
        capacity.acquire()
        try:
            with iterator_lock:
                if is_stopped:
                    return False
                futures.put(future)
                item = next(iterator)
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)
            return False
        return True

    def run_worker() -> None:
        while process_next_item():
            pass

    for _ in range(thread_count):
        threading.Thread(target=run_worker, daemon=True).start()
    try:
        while (future := futures.get()) and not isinstance(future.exception(), StopIteration):
            yield future.result()
            capacity.release()
    finally:
        is_stopped = True
        capacity.release(thread_count)


def is_balanced(sizes: Sequence[int], thread_count: int) -> bool:
    """Return whether one file per thread balances the load, with no file large enough to lag."""
    return max(sizes) * 2 * thread_count <= sum(sizes)


class ThreadExecutor:
    """Runs tasks on the threads of this process."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count

    def map[Item, Result](
        self,
        task: Task[Item, Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[Result] = always_fork,
    ) -> Results[Result]:
        # A small file has too few batches to parallelize, so many small files get a thread each.
        if len(items) > 1 and is_balanced(sizes, self.thread_count):
            return ordered_map(lambda item: task(item, Worker(1, True)), items, self.thread_count)
        return (task(item, Worker(self.thread_count, True)) for item in items)

    map_and_persist = map
