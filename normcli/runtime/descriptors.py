"""Keeps the descriptors of closed standard streams from being reused for other files."""

import errno
import io
import os
import sys
from collections.abc import Buffer


class _ClosedOutput(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Buffer, /) -> int:
        if memoryview(data).nbytes:
            raise OSError(errno.EBADF, "cannot write standard output: it is closed")
        return 0


def reserve_standard_descriptors() -> None:
    """Open the null device on each closed descriptor 0 to 2, in the mode that makes I/O fail."""
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, mode)  # returns the lowest free descriptor, which is this one
    if sys.stdout is None:  # `print` would discard its text
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_ClosedOutput()), "utf-8")
