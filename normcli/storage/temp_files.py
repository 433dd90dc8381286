"""Unnamed temporary files in TMPDIR."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from normcli.errors import DataError
from normcli.messages import escape_text
from normcli.storage.input_stream import InputStream


def get_temporary_directory() -> str:
    """Return TMPDIR if it is writable. `tempfile` would silently skip one that is full."""
    configured = os.environ.get("TMPDIR", "")
    if configured and Path(configured).is_dir() and os.access(configured, os.W_OK | os.X_OK):
        return configured
    try:
        return tempfile.gettempdir()
    except FileNotFoundError:  # every candidate is full or read-only; the first write says which
        return "/tmp"


@contextlib.contextmanager
def translate_temp_errors() -> Iterator[None]:
    """Convert `OSError` to a `DataError` that names the temporary directory."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"cannot write temporary data to {escape_text(get_temporary_directory(), 400)}: "
            f"{error.strerror}. Set TMPDIR to a directory with more free space."
        ) from error


def create_temporary_file() -> BinaryIO:
    """Return an unbuffered file, because a buffer would retry a failed write when finalized."""
    with translate_temp_errors():
        return tempfile.TemporaryFile(buffering=0, dir=get_temporary_directory())


def spool_stream(stream: InputStream) -> BinaryIO:
    """Copy `stream` to an anonymous temporary file, which cannot outlive the process."""
    buffer = memoryview(bytearray(1 << 20))
    with contextlib.ExitStack() as on_error:
        spool = on_error.enter_context(create_temporary_file())
        while unwritten := buffer[: stream.readinto(buffer)]:
            with translate_temp_errors():
                while unwritten:
                    unwritten = unwritten[spool.write(unwritten) :]
        on_error.pop_all()
    return spool
