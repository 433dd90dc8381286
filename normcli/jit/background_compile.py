"""On a cold start, a subprocess compiles the kernels that this process will need last.

The subprocess takes them from the front of a list, and this process takes any that remain from the
back. The subprocess only fills the cache: if it is late or fails, all kernels are compiled here.
"""

import contextlib
import gc
import importlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from normcli.runtime.signals import raise_on_signals

# Symbol names and not functions, so that a warm start imports none of these kernels' modules.
_pending_kernels: list[str] = []
_subprocesses: list[subprocess.Popen[bytes]] = []  # at most one
if hasattr(os, "register_at_fork"):  # a forked worker is killed, which would orphan a subprocess
    os.register_at_fork(after_in_child=_pending_kernels.clear)


@contextlib.contextmanager
def schedule_kernels(symbol_names: Sequence[str]) -> Iterator[None]:
    """Compile these kernels in the background if a cache miss occurs inside the block."""
    _pending_kernels[:] = symbol_names
    try:
        yield
    finally:
        _pending_kernels.clear()
        while _subprocesses:
            _subprocesses[-1].terminate()
            _subprocesses.pop().wait()


def start_compiler(is_cache_writable: bool) -> None:
    """Start the subprocess, unless it is running or could not deliver its results."""
    if is_cache_writable and _pending_kernels and not _subprocesses:
        command = [sys.executable, "-P", "-m", __name__, *_pending_kernels]
        devnull = subprocess.DEVNULL
        with contextlib.suppress(OSError):
            _subprocesses.append(
                subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull)
            )
    if not _subprocesses:
        _pending_kernels.clear()


def wait_for_kernel(symbol_name: str) -> bool:
    """Compile another pending kernel or sleep, if the subprocess may be compiling this one.

    Return True if the caller should check the cache again, and False if it must compile.
    """
    if symbol_name in _pending_kernels[:-1]:
        _link_kernel(_pending_kernels.pop())  # re-enters here, but is no longer pending
        return True
    if _pending_kernels == [symbol_name] and _subprocesses[0].poll() is None:
        time.sleep(0.02)
        return True
    return False


def _link_kernel(symbol_name: str) -> None:
    module_name, _, function_name = symbol_name.rpartition(".")
    getattr(importlib.import_module(module_name), function_name).link()


if __name__ == "__main__":
    raise_on_signals()
    gc.disable()
    for argument in sys.argv[1:]:
        _link_kernel(argument)
