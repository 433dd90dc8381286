"""Sets the process-wide state of the command. The Python API and Dask workers keep their own."""

import contextlib
import ctypes
import gc
import os

from normcli.runtime.descriptors import reserve_standard_descriptors
from normcli.runtime.signals import raise_on_signals

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def configure_process() -> None:
    """Call this before NumPy or pyarrow is imported."""
    reserve_standard_descriptors()
    raise_on_signals()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin at start-up
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # one heap peaks lower
    _configure_allocator()
    gc.set_threshold(200_000)  # imports and group keys make many objects, but no garbage


def limit_library_threads(thread_count: int) -> None:
    """Size pyarrow's thread pool. Call this before pyarrow is imported."""
    os.environ["OMP_NUM_THREADS"] = str(thread_count)


def _configure_allocator() -> None:
    """Make glibc keep freed buffers, or every batch would fault in new pages."""
    with contextlib.suppress(AttributeError, OSError, TypeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, 1)  # or each thread would retain its peak in a separate arena
