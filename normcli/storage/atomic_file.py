"""Atomic output files: written to a temporary path, then renamed."""

import contextlib
import errno
import os
import re
import select
import stat
import sys
from collections.abc import Buffer, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from normcli.errors import DataError, UsageError
from normcli.runtime.signals import defer_signals
from normcli.storage import compression
from normcli.storage.discovery import STANDARD_STREAM
from normcli.storage.urls import file_url_to_path, format_location, is_url, strip_credentials

_STANDARD_DESCRIPTORS = {STANDARD_STREAM: 1, "/dev/stdout": 1, "/dev/stderr": 2}


class Sink:
    """Writes one output, compressed with the codec that the extension of `location` selects."""

    def __init__(self, file: BinaryIO, location: str, label: str | None = None) -> None:
        self._file = file
        self._codec = compression.get_codec_by_extension(strip_credentials(location))
        self._label = (
            "standard output" if location == STANDARD_STREAM else label or format_location(location)
        )

    def is_terminal(self) -> bool:
        return self._file.isatty()

    def compress(self, data: Buffer) -> Buffer:
        """Return `data` in the form that `write` expects. Thread-safe."""
        return self._codec.compress(data) if self._codec else data

    def write(self, compressed: Buffer) -> None:
        unwritten = memoryview(compressed)
        try:  # entering `translate_write_errors` costs as much as a small write
            while len(unwritten):
                if (
                    byte_count := self._file.write(unwritten)
                ) is None:  # a non-blocking pipe is full
                    select.select([], [self._file], [])
                unwritten = unwritten[byte_count or 0 :]
        except OSError:
            with translate_write_errors(self._label):
                raise


@contextlib.contextmanager
def translate_write_errors(label: str) -> Iterator[None]:
    """Convert `OSError`, except `BrokenPipeError`, to a `DataError` that names `label`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot write {label}: {error.strerror or error}.") from error


def _parse_descriptor(location: str) -> int | None:
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", location)
    return int(match[1]) if match else _STANDARD_DESCRIPTORS.get(location)


def require_open_descriptor(location: str) -> None:
    """Raise `DataError` if `location` names a descriptor that is not open for writing.

    Call this before opening other files, because one of them could take a closed descriptor.
    """
    if (descriptor := _parse_descriptor(file_url_to_path(location))) is None:
        return
    label = "standard output" if descriptor == 1 else format_location(location)
    if {1: sys.__stdout__, 2: sys.__stderr__}.get(descriptor, True) is None:
        raise DataError(f"cannot write {label}: it is closed.")
    for probe, state in ((os.fstat, "closed"), (_write_zero_bytes, "open only for reading")):
        try:
            probe(descriptor)
        except OSError as error:
            if error.errno == errno.EBADF:
                raise DataError(f"cannot write {label}: it is {state}.") from None


def _write_zero_bytes(descriptor: int) -> None:
    os.write(descriptor, b"")


def write_file(location: str | os.PathLike[str], content: bytes) -> None:
    with open_sink(os.fspath(location)) as sink:
        sink.write(sink.compress(content))


@contextlib.contextmanager
def open_sink(location: str, label: str | None = None) -> Iterator[Sink]:
    """Open a file, URL, device or descriptor for writing. `label` names it in errors.

    A regular file is written to a sibling temporary file, which replaces it only if the `with`
    block succeeds.
    """
    location, label = file_url_to_path(location), label or format_location(location)
    if strip_credentials(location).endswith("/"):
        raise DataError(f"cannot write {label}: Is a directory.")
    if is_url(location):
        from normcli.storage import object_store

        with object_store.create_file(location, label) as spool:
            yield Sink(spool, location, f"the copy of {label} in TMPDIR")
        return
    require_open_descriptor(location)
    descriptor, path = _parse_descriptor(location), Path(location)
    if descriptor is not None or (path.exists() and not path.is_file()):
        with translate_write_errors(label):
            target = location if descriptor is None else descriptor
            file = open(target, "wb", buffering=0, closefd=descriptor is None)  # noqa: SIM115
        with file:
            yield Sink(file, location, label)
        return
    path = Path(os.path.realpath(path))
    temp_path = make_temp_path(path)
    try:
        with translate_write_errors(label):
            old_status = path.stat() if path.exists() else None
            if old_status and not os.access(path, os.W_OK):
                raise PermissionError(13, "Permission denied")
            mode = stat.S_IMODE(old_status.st_mode) if old_status else 0o666
            file = os.fdopen(
                os.open(temp_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb", 0
            )
        with _closing_sink(file, location, label) as sink:
            yield sink
        with translate_write_errors(label):
            if old_status:
                copy_owner_and_mode(temp_path, old_status)
            temp_path.replace(path)
    finally:
        with defer_signals(), contextlib.suppress(OSError):
            temp_path.unlink()


@contextlib.contextmanager
def open_staged_sink(location: str, label: str) -> Iterator[Sink]:
    """Open a file in a staging directory, where it needs no temporary path."""
    file = None
    # If it exists, a cluster is retrying the task, and the first attempt may still be writing.
    if not is_url(location):
        with translate_write_errors(label), contextlib.suppress(FileExistsError):
            file = open(location, "xb", buffering=0)  # noqa: PTH123, SIM115
    with _closing_sink(file, location, label) if file else open_sink(location, label) as sink:
        yield sink


@contextlib.contextmanager
def _closing_sink(file: BinaryIO, location: str, label: str) -> Iterator[Sink]:
    with file:
        yield Sink(file, location, label)
        with translate_write_errors(label):
            file.close()  # a network file system may report a full disk only on close


def make_temp_path(path: Path) -> Path:
    """Return a unique hidden path in the same directory as `path`."""
    return path.with_name(f".{path.name[:40]}.{os.urandom(6).hex()}.tmp")


def copy_owner_and_mode(temp_path: Path, old_status: os.stat_result) -> None:
    with contextlib.suppress(OSError, AttributeError):  # only root may change the owner
        os.chown(temp_path, old_status.st_uid, old_status.st_gid)
    temp_path.chmod(stat.S_IMODE(old_status.st_mode))


def _get_file_identity(location: str) -> tuple[int, int] | str | None:
    """Return a key that is equal for all names of one file, or None for a pipe or a device."""
    location = file_url_to_path(location)
    if is_url(location):
        return strip_credentials(location)
    try:
        status = os.stat(0 if location == STANDARD_STREAM else location)  # noqa: PTH116
    except OSError:
        if location == STANDARD_STREAM:
            return None
        real_path = os.path.realpath(location)
        return real_path if real_path == location else _get_file_identity(real_path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def reject_overwrite(
    output: str, flag: str, protected_locations: Sequence[str], description: str
) -> None:
    """Raise `UsageError` if `output` is one of `protected_locations`, which may include stdin.

    The message names the `flag` that set `output`, and the `description` of the protected file.
    """
    target = None if output == STANDARD_STREAM else _get_file_identity(output)
    if target and target in map(_get_file_identity, protected_locations):
        raise UsageError(
            f"{flag} {format_location(output)} would replace {description}. Choose another name."
        )
