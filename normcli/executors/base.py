"""The interface that the thread, process and Dask executors implement."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol

type Results[Result] = Generator[Result]  # closing it cancels the remaining tasks


class Worker(NamedTuple):
    """The execution context of one call of a task."""

    thread_count: int  # that the call may use
    is_local: bool  # whether it shares memory with the caller of the executor


type Task[Item, Result] = Callable[[Item, Worker], Result]
# Given the first item's result, says whether forked processes may run the other items.
type ForkPolicy[Result] = Callable[[Result], bool]


def always_fork(_first_result: object) -> bool:
    return True


class Executor(Protocol):
    def map[Item, Result](
        self,
        task: Task[Item, Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[Result] = always_fork,
    ) -> Results[Result]:
        """Yield the task's result for each item, in order. `sizes` estimates each item's cost."""

    def map_and_persist[Item, Result, Retained](
        self,
        task: Task[Item, tuple[Result, Retained]],
        items: Sequence[Item],
        sizes: Sequence[int],
        should_fork: ForkPolicy[tuple[Result, Retained]] = always_fork,
    ) -> Results[tuple[Result, Retained]]:
        """Like `map`, but the second element of each result may stay on its worker.

        The caller then receives an opaque handle. In an item of a later `map`, the handle is
        replaced by the retained value.
        """
