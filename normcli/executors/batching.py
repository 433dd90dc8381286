"""Batches small files into one task, because IPC per file costs more than processing it."""

import io
import math
import pickle
import traceback
from collections.abc import Buffer, Iterable, Iterator, Sequence
from typing import Any

from normcli.errors import NormcliError

TASKS_PER_THREAD = 4  # in flight: running, or waiting to be merged
MAX_BATCH_BYTES = 128 << 20


def split_into_batches(sizes: Sequence[int], thread_count: int, max_items: int) -> Iterator[range]:
    """Yield ranges of consecutive item indices, given the `sizes` of the items in bytes.

    Batches shrink with the remaining work (guided self-scheduling), so that the threads finish
    together.
    """
    remaining_bytes, start, batch_bytes = sum(sizes), 0, 0
    for index, size in enumerate(sizes):
        max_bytes = min(MAX_BATCH_BYTES, remaining_bytes / (TASKS_PER_THREAD * thread_count))
        if index > start and (batch_bytes + size > max_bytes or index - start == max_items):
            yield range(start, index)
            remaining_bytes, start, batch_bytes = remaining_bytes - batch_bytes, index, 0
        batch_bytes += size
    yield range(start, len(sizes))


class _BoundedBuffer(io.BytesIO):
    """Raises `BufferError` on a write that would exceed `max_bytes`."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes

    def write(self, data: Buffer, /) -> int:
        if self.tell() + memoryview(data).nbytes > self._max_bytes:
            raise BufferError
        return super().write(data)


def serialize_results(results: Iterable[object], max_bytes: float = math.inf) -> bytes:
    """Pickle `results`, or return b"" if the pickle would exceed `max_bytes`.

    An exception ends the results and is pickled as the last one. It is not raised here, because an
    error in an earlier batch must be reported first.
    """
    collected: list[object] = []
    try:
        for result in results:
            collected.append(result)
    except Exception as error:
        if not isinstance(error, NormcliError):  # for NORMCLI_DEBUG: pickling drops the frames
            error.add_note(traceback.format_exc())
        collected.append(error)
    try:
        pickle.dump(collected, buffer := _BoundedBuffer(max_bytes), pickle.HIGHEST_PROTOCOL)
    except BufferError:
        return b""
    return buffer.getvalue()


def deserialize_results(payload: bytes) -> Iterator[Any]:
    """Yield the results from `serialize_results`, and raise the exception if there is one."""
    for result in pickle.loads(payload):
        if isinstance(result, Exception):
            raise result
        yield result
