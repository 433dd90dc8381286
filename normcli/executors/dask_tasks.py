"""What the Dask executor sends to its workers, and what runs there."""

import functools
import io
import pickle
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from normcli.errors import NormcliError
from normcli.executors.base import Task, Worker
from normcli.executors.batching import serialize_results
from normcli.version import __version__

if TYPE_CHECKING:
    from distributed import Future

_REMOTE_WORKER = Worker(thread_count=1, is_local=False)


class SharedTask:
    """The pickled task of one pass. It is sent to each worker once."""

    def __init__(self, pickled: bytes, version: str) -> None:
        self._pickled, self._version = pickled, version

    def __reduce__(self) -> tuple[object, ...]:
        return SharedTask, (self._pickled, self._version)

    def load_copy(self) -> Task[Any, Any]:
        if self._version != __version__:  # a worker that joined after the run began
            raise make_version_error("a worker", "normcli", __version__, self._version)
        return pickle.loads(self._pickled)

    cached_task = functools.cached_property(load_copy)


class _RetainedValue:
    """A value that stays on its worker. A pickled copy recomputes it from the input file."""

    def __init__(self, shared_task: SharedTask, item: bytes) -> None:
        self._shared_task, self._item = shared_task, item
        self._value: object = None

    def __reduce__(self) -> tuple[object, ...]:
        return _RetainedValue, (self._shared_task, self._item)

    def run_task(self) -> object:
        """Run the task on the item, retain its second output and return the first."""
        # A fresh copy of the task and one thread make the group IDs the same on a recomputation.
        result, self._value = self._shared_task.load_copy()(
            pickle.loads(self._item), _REMOTE_WORKER
        )
        return result

    def get_value(self) -> object:
        if self._value is None:
            self.run_task()
        return self._value


class BatchOutput(NamedTuple):
    pickled: bytes  # from `serialize_results`: Dask would log an exception that was raised
    worker: str
    retained: list[_RetainedValue]


@dataclass(frozen=True)
class Handle:
    """Refers to a `_RetainedValue` in the output of `future`."""

    future: Future
    worker: str
    index: int  # in the task's batch


def run_batch(
    shared_task: SharedTask,
    items: list[bytes],
    should_persist: bool,
    dependency: BatchOutput | None,
) -> BatchOutput:
    """Run the task on pickled `items`, on a worker. Their handles refer to `dependency`."""
    from distributed import get_worker  # not at import: `executors.dask` reports a missing Dask

    retained = [_RetainedValue(shared_task, item) for item in items if should_persist]
    if should_persist:
        results = (value.run_task() for value in retained)
    else:
        results = (
            shared_task.cached_task(_ItemUnpickler(item, dependency).load(), _REMOTE_WORKER)
            for item in items
        )
    return BatchOutput(serialize_results(results), get_worker().address, retained)


class ItemPickler(pickle.Pickler):
    """Pickles an item and extracts its `Handle`, whose future becomes a Dask dependency."""

    def __init__(self, item: object) -> None:
        super().__init__(buffer := io.BytesIO())
        self.handle: Handle | None = None
        self.dump(item)
        self.pickled = buffer.getvalue()

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, Handle):
            return None
        assert self.handle is None, "an item has at most one handle"
        self.handle = value
        return value.index


class _ItemUnpickler(pickle.Unpickler):
    """Replaces the `Handle` in an item with the retained value from `dependency`."""

    def __init__(self, item: bytes, dependency: BatchOutput | None) -> None:
        super().__init__(io.BytesIO(item))
        self._dependency = dependency

    def persistent_load(self, index: int) -> object:
        assert self._dependency
        return self._dependency.retained[index].get_value()


def make_version_error(
    peer: str, package: str, peer_version: str | None, client_version: str | None
) -> NormcliError:
    installed = f"{package} {peer_version}" if peer_version else f"no {package}"
    return NormcliError(
        f"{peer} has {installed}, but this machine has {client_version}. Install the same "
        "version everywhere."
    )
