"""Reads and writes object stores through pyarrow.fs."""

import contextlib
import ctypes
import functools
import io
import os
import re
import threading
from collections.abc import Buffer, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import pyarrow as pa
from pyarrow.fs import FileSelector, FileSystem, FileType

from normcli.errors import DataError, UsageError
from normcli.messages import quote_text
from normcli.runtime.signals import defer_signals
from normcli.storage.temp_files import create_temporary_file
from normcli.storage.urls import Url, format_location

ATOMIC_UPLOAD_STORES = ("s3", "gcs")  # an object is visible only once it is complete
MAX_COPY_BYTES = 5 << 30  # S3's limit for a server-side copy
MIN_READ_BYTES, MAX_READAHEAD_BYTES = 1 << 18, 1 << 24
UPLOAD_CHUNK_BYTES = 1 << 25
MAX_CONCURRENT_REQUESTS = 16  # when a directory is published

_STAGING_PREFIX = re.compile(r"(?:^|.*/)\.normcli-[0-9a-f]{12}\.tmp/")
_ACTIVE_MARKER = "_WANTED"  # exists in a staging directory while its run is active
_staging_uploads: set[threading.Event] = set()

# Finalizing a stream publishes its partial content, so these must survive interpreter shutdown.
_unfinished_streams: list[pa.NativeFile] = []
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_unfinished_streams))


@contextlib.contextmanager
def _translate_storage_errors(url: Url, verb: str, label: str | None = None) -> Iterator[None]:
    """Convert library errors to `DataError`, with the credentials of `url` redacted."""
    try:
        yield
    except DataError, UsageError:
        raise
    except (OSError, ValueError, ImportError, pa.ArrowException) as error:
        is_missing = isinstance(error, FileNotFoundError)
        reason = "no such object or directory" if is_missing else url.redact(str(error))
        # Not chained: the library's message may quote the whole URL.
        raise DataError(f"cannot {verb} {label or format_location(str(url))}: {reason}.") from None


@functools.lru_cache(maxsize=16)
def _connect_store(probe_url: Url) -> tuple[FileSystem, str]:
    """Return the file system of `probe_url`, and the prefix that it adds to a URL's path."""
    try:
        store, path = FileSystem.from_uri(str(probe_url))
    except pa.ArrowInvalid as error:
        if "Unrecognized filesystem" not in str(error):
            raise
        raise UsageError(
            f"{probe_url.scheme}:// is not a known storage scheme. Use s3://, gs://, abfs:// or "
            "hdfs://, or pipe the data through a tool such as curl."
        ) from None
    return store, path.removesuffix(probe_url.path)


def _resolve_url(url: Url) -> tuple[FileSystem, str]:
    """Return the file system of `url`, and the path within it."""
    store, root = _connect_store(url._replace(path="sample"))
    return store, (root + url.path).rstrip("/")


def get_size(location: str) -> int | None:
    """Return the size of the object in bytes, or None for a directory."""
    with _translate_storage_errors(url := Url.parse(location), "read"):
        store, path = _resolve_url(url)
        info = store.get_file_info(path)
        if info.type == FileType.NotFound:
            raise FileNotFoundError
        return info.size if info.is_file else None


def list_files(location: str) -> list[tuple[str, str, int]]:
    """Return the relative name, the URL and the size of each object under `location`."""
    with _translate_storage_errors(url := Url.parse(location), "read"):
        sizes = _list_sizes(url)
    for name in sizes:
        if "?" in name or "" in name.split("/"):
            raise DataError(
                f"{format_location(location)} contains {quote_text(name)}, which a URL cannot "
                "name. Rename it."
            )
    return [(name, str(url.join_path(name)), size) for name, size in sizes.items()]


def _list_sizes(url: Url) -> dict[str, int]:
    """Return the size of each object under `url`, by relative name."""
    store, path = _resolve_url(url)
    infos = store.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
    return {info.path[len(path) + 1 :]: info.size for info in infos if info.is_file}


class _ObjectReader(io.RawIOBase):
    """Each read is a request, so the readahead window doubles while reads are sequential."""

    def __init__(self, url: Url) -> None:
        self._url, self._position = url, 0
        self._window, self._window_start = memoryview(b""), 0
        with _translate_storage_errors(url, "read"):
            store, path = _resolve_url(url)
            self._file = store.open_input_file(path)
            self._size = self._file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        byte_count = min(len(view), self._size - self._position)
        if byte_count <= 0:
            return 0
        start = self._position - self._window_start
        if not 0 <= start <= len(self._window) - byte_count:
            is_sequential = 0 <= start <= len(self._window)
            readahead_bytes = (
                min(2 * len(self._window), MAX_READAHEAD_BYTES) if is_sequential else 0
            )
            with _translate_storage_errors(self._url, "read"):
                content = self._file.read_at(
                    max(byte_count, readahead_bytes, MIN_READ_BYTES), self._position
                )
                if len(content) < byte_count:
                    raise OSError("it ends early")
            self._window, self._window_start, start = memoryview(content), self._position, 0
        view[:byte_count] = self._window[start : start + byte_count]
        self._position += byte_count
        return byte_count


def open_file(location: str) -> BinaryIO:
    return _ObjectReader(Url.parse(location))  # type: ignore[return-value]


def _validate_target(url: Url, rejected_type: FileType, message: str) -> None:
    """Fail early if `url` is of `rejected_type` or has no bucket, where listing is permitted."""
    store, path = _resolve_url(url)
    try:
        file_type = store.get_file_info(path).type
        if file_type == rejected_type:
            raise UsageError(f"{format_location(str(url))} {message}.")
        is_missing = file_type == FileType.NotFound and store.type_name in ATOMIC_UPLOAD_STORES
        if is_missing and store.get_file_info(url.host).type == FileType.NotFound:
            raise ValueError("the bucket does not exist")
    except OSError as error:  # a role may be allowed to write where it may not list
        if "ACCESS_DENIED" not in str(error):
            raise


@contextlib.contextmanager
def create_file(location: str, label: str) -> Iterator[BinaryIO]:
    """Yield a temporary file, and upload it on success. pyarrow cannot abort an upload."""
    url = Url.parse(location)
    staging_match = _STAGING_PREFIX.match(url.path)
    with _translate_storage_errors(url, "write", label):
        if not staging_match:
            _validate_target(url, FileType.Directory, "is a directory. Name a file in it")
    with create_temporary_file() as spool:
        yield spool
        spool.seek(0)
        with _translate_storage_errors(url, "write", label):
            if staging_match:
                _upload_to_staging(spool, url, url._replace(path=staging_match[0]))
            else:
                _upload_object(spool, *_resolve_url(url))


def _upload_object(content: BinaryIO, store: FileSystem, path: str) -> None:
    if store.type_name not in ATOMIC_UPLOAD_STORES:
        return _upload_and_rename(content, store, path)
    with defer_signals():
        _unfinished_streams.append(stream := store.open_output_stream(path, compression=None))
    while chunk := content.read(UPLOAD_CHUNK_BYTES):
        stream.flush()  # or chunks would accumulate in memory on a slow network
        stream.write(chunk)
    stream.close()
    _unfinished_streams.remove(stream)


def _upload_and_rename(content: BinaryIO, store: FileSystem, path: str) -> None:
    directory = path.rpartition("/")[0]
    temp_path = f"{directory}/.{os.urandom(6).hex()}.tmp"
    store.create_dir(directory)
    try:
        with store.open_output_stream(temp_path, compression=None) as stream:
            while chunk := content.read(UPLOAD_CHUNK_BYTES):
                stream.write(chunk)
        store.move(temp_path, path)
    except BaseException:
        with defer_signals(), contextlib.suppress(OSError):
            store.delete_file(temp_path)
        raise


def _upload_to_staging(content: BinaryIO, url: Url, staging_url: Url) -> None:
    """Upload `content` to `url`, inside `staging_url`, unless the run has ended.

    A thread or a cluster worker can still be uploading after a failed run has cleaned up.
    """
    (store, path), (_, directory) = _resolve_url(url), _resolve_url(staging_url)
    finished = threading.Event()

    def require_active_run() -> None:
        if not store.get_file_info(f"{directory}/{_ACTIVE_MARKER}").is_file:
            with contextlib.suppress(OSError):
                store.delete_dir(directory)
            raise OSError("the run was stopped")

    try:
        _staging_uploads.add(finished)
        require_active_run()
        _upload_object(content, store, path)
        require_active_run()
    finally:
        finished.set()
        _staging_uploads.discard(finished)


def list_output_names(location: str) -> list[str]:
    """Return the relative names of the objects in an output directory, except staged ones."""
    with _translate_storage_errors(url := Url.parse(location), "write"):
        _validate_target(url, FileType.File, "is a file, but several inputs need a directory")
        return [name for name in _list_sizes(url) if not _STAGING_PREFIX.match(name)]


@contextlib.contextmanager
def stage_directory(
    location: str, names: Sequence[str], list_replaceable: Callable[[], list[str]]
) -> Iterator[list[str]]:
    """Yield a staging URL for each of `names`, and publish them if the `with` block succeeds.

    `list_replaceable` returns the existing names, or raises if they must not be replaced.
    """
    url = Url.parse(location)
    staging_url = url.join_path(f".normcli-{os.urandom(6).hex()}.tmp")
    with _translate_storage_errors(url, "write"):
        store, staging_path = _resolve_url(staging_url)
    try:
        with _translate_storage_errors(url, "write"):
            _upload_object(io.BytesIO(), store, f"{staging_path}/{_ACTIVE_MARKER}")
        yield [str(staging_url.join_path(name)) for name in names]
        old_names = list_replaceable()
        with _translate_storage_errors(url, "write"), defer_signals():
            _publish_directory(staging_url, url, names, old_names)
    finally:
        with defer_signals(), contextlib.suppress(OSError):
            store.delete_file(f"{staging_path}/{_ACTIVE_MARKER}")
            for finished in _staging_uploads.copy():
                finished.wait()
            store.delete_dir(staging_path)


def _publish_directory(
    staging_url: Url, url: Url, names: Sequence[str], old_names: Sequence[str]
) -> None:
    """Copy or move `names` to `url`, delete the other `old_names`, and write `_SUCCESS` last."""
    (store, directory), (_, staging_path) = _resolve_url(url), _resolve_url(staging_url)
    sizes = _list_sizes(staging_url)
    for name in set(names) - set(sizes):
        raise OSError(f"{quote_text(name)} was written, but is not in this store")

    def publish_file(name: str) -> None:
        source, target = f"{staging_path}/{name}", f"{directory}/{name}"
        if store.type_name not in ATOMIC_UPLOAD_STORES:
            store.create_dir(target.rpartition("/")[0])
            store.move(source, target)
        elif sizes[name] <= MAX_COPY_BYTES:
            store.copy_file(source, target)
        else:
            with store.open_input_file(source) as content:
                _upload_object(content, store, target)

    if "_SUCCESS" in old_names:
        store.delete_file(f"{directory}/_SUCCESS")
    stale_paths = [f"{directory}/{name}" for name in set(old_names) - {*names, "_SUCCESS"}]
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
        list(pool.map(publish_file, names))
        list(pool.map(store.delete_file, stale_paths))
    _upload_object(io.BytesIO(), store, f"{directory}/_SUCCESS")
