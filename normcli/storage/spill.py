"""Retains arrays in memory up to a budget, and spills the rest to a temporary file."""

import mmap
import os
import threading
import weakref
from typing import BinaryIO, ClassVar

import numpy as np

from normcli.storage.temp_files import create_temporary_file, translate_temp_errors

MEMORY_BUDGET_BYTES = 64 << 20  # bytes, for the shared store


class SpillStore:
    """A memory budget and a spill file, which live as long as any array in the store."""

    _shared: ClassVar = weakref.WeakValueDictionary[int, "SpillStore"]()
    _lock = threading.Lock()

    def __init__(self, budget_bytes: int) -> None:
        self._free_bytes, self._file_size = budget_bytes, 0
        self.file: BinaryIO | None = None

    @classmethod
    def get_shared(cls) -> SpillStore:
        """Return this process's store. It is keyed by PID, so a fork never writes its parent's."""
        with cls._lock:
            return cls._shared.setdefault(os.getpid(), cls(MEMORY_BUDGET_BYTES))

    def try_reserve_memory(self, size: int) -> bool:
        """Deduct `size` bytes from the budget if they fit, and return whether they did."""
        with self._lock:
            fits = size <= self._free_bytes
            self._free_bytes -= size * fits
            return fits

    def reserve_file_range(self, size: int) -> int:
        """Reserve `size` bytes in the spill file, and return their offset, aligned for mmap."""
        with self._lock:
            if self.file is None:
                self.file = create_temporary_file()
                weakref.finalize(self, self.file.close)
            offset = self._file_size
            self._file_size += size + -size % mmap.ALLOCATIONGRANULARITY
            return offset


class SpillableArray:
    def __init__(self, array: np.ndarray, store: SpillStore) -> None:
        self._shape, self._dtype, self._size = array.shape, array.dtype, array.nbytes
        self._store, self._array = store, None
        if store.try_reserve_memory(array.nbytes):  # a view would keep its base array alive
            self._array = array.copy() if isinstance(array.base, np.ndarray) else array
            return
        with translate_temp_errors():
            self._offset = store.reserve_file_range(array.nbytes)
            content, written_bytes = np.ascontiguousarray(array).data.cast("B"), 0
            while written_bytes < len(content):
                written_bytes += os.pwrite(
                    self._descriptor, content[written_bytes:], self._offset + written_bytes
                )

    @property
    def _descriptor(self) -> int:
        assert self._store.file
        return self._store.file.fileno()

    def load(self) -> np.ndarray:
        """Return the array. A spilled one is mapped per call, so it is resident only in use."""
        if self._array is not None:
            return self._array
        mapping = mmap.mmap(
            self._descriptor, self._size, access=mmap.ACCESS_READ, offset=self._offset
        )
        return np.frombuffer(mapping, self._dtype).reshape(self._shape)
