"""Discovers the input files: paths, pipes, directories and URLs."""

import itertools
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from normcli.errors import DataError, UsageError
from normcli.messages import format_name_list
from normcli.storage import compression
from normcli.storage.file_types import FileType, classify_content, classify_name, get_extension
from normcli.storage.fingerprint import Fingerprint
from normcli.storage.input_stream import InputStream
from normcli.storage.temp_files import spool_stream
from normcli.storage.urls import file_url_to_path, format_location, is_url, strip_credentials

STANDARD_STREAM = "-"
MAX_INSPECTED_FILES = 32  # per unknown extension; more are assumed to be fragments of a table
_MARKER_NAME = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*")


class Listing(NamedTuple):
    """What an input directory contains besides its tables."""

    location: str
    skipped_files: Sequence[str]
    linked_directories: Sequence[str]  # symlinks in it that were followed


class Source(NamedTuple):
    """One input file."""

    location: str
    size: int | None  # None for a pipe, which can be read only once
    name: str = ""  # its relative path in an output directory
    partitions: Mapping[str, str] = {}
    spool: BinaryIO | None = None
    working_directory: str = ""  # resolves a relative location, also on a cluster worker
    fingerprint: Fingerprint | None = None  # of a local regular file, when the run began
    listing: Listing | None = None  # on the first file of each input directory

    @property
    def path(self) -> str:
        return os.path.join(self.working_directory, file_url_to_path(self.location))  # noqa: PTH118

    @property
    def label(self) -> str:
        return (
            "standard input" if self.location == STANDARD_STREAM else format_location(self.location)
        )

    def open(self) -> BinaryIO:
        """Open the file unbuffered, because closing a buffer would block on a reading thread."""
        if self.spool:
            self.spool.seek(0)
            return open(self.spool.fileno(), "rb", buffering=0, closefd=False)
        if self.location == STANDARD_STREAM:
            return open(0, "rb", buffering=0, closefd=False)
        if is_url(self.path):
            from normcli.storage import object_store

            return object_store.open_file(self.path)
        try:
            return open(self.path, "rb", buffering=0)  # noqa: PTH123
        except OSError as error:
            error.filename = self.location
            raise

    def verify_unchanged(self) -> None:
        """Raise `DataError` if the file no longer matches `fingerprint`."""
        if self.fingerprint is None:
            return
        path = 0 if self.location == STANDARD_STREAM else self.path
        if change := self.fingerprint.describe_change(path):
            raise DataError(
                f"{self.label} changed during the run: {change}. Run the command again when "
                "nothing is writing to it."
            )

    def make_portable(self) -> Source:
        """Return a copy for a cluster worker, which may have another mount of the file."""
        fingerprint = self.fingerprint.make_portable() if self.fingerprint else None
        return self._replace(fingerprint=fingerprint, listing=None)

    def read_prefix(self, size: int) -> bytes:
        """Return the first `size` bytes after decompression."""
        with self.open() as file:
            stream = InputStream(file, self.label)
            if codec := compression.detect_codec(stream.peek(16)):
                stream = stream.open_decompressed(codec)
            return stream.read(size)


def find_sources(inputs: Sequence[str], table_extensions: Collection[str]) -> list[Source]:
    """Expand `inputs` to files, in a deterministic order. No inputs means standard input."""
    inputs = inputs or [STANDARD_STREAM]
    if inputs.count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once.")
    locations = list(map(file_url_to_path, inputs))
    # Partition directories that differ between inputs stay in output names, as for data/*/*.csv.
    paths = [PurePosixPath(strip_credentials(location)) for location in locations]
    partition_paths = [
        [component for component in path.parent.parts if "=" in component] for path in paths
    ]
    levels = zip(*partition_paths, strict=False)
    common_depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    sources = []
    for location, path, partition_path in zip(locations, paths, partition_paths, strict=True):
        name = "" if path.name == ".." else "/".join([*partition_path[common_depth:], path.name])
        sources += _expand_input(location, name, len(inputs) > 1, table_extensions)
    return sources


def is_directory(location: str) -> bool:
    if is_url(location := file_url_to_path(location)):
        from normcli.storage import object_store

        return object_store.get_size(location) is None
    return location != STANDARD_STREAM and Path(location).is_dir()


def _expand_input(
    location: str, name: str, has_multiple_inputs: bool, table_extensions: Collection[str]
) -> list[Source]:
    """Return the file at `location`, or the tables under it if it is a directory."""
    if location == STANDARD_STREAM:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("no input. Name a file, or pipe a table in.")
        return [Source(location, None, "stdin", fingerprint=Fingerprint.from_status(os.fstat(0)))]
    working_directory = "" if is_url(location) or Path(location).is_absolute() else str(Path.cwd())

    def make_source(
        path: str, size: int | None, name: str, status: os.stat_result | None = None
    ) -> Source:
        fingerprint = Fingerprint.from_status(status) if status else None
        return Source(
            path,
            size,
            name,
            _parse_partitions(strip_credentials(path)),
            None,
            working_directory,
            fingerprint,
        )

    prefix = f"{name}/" if has_multiple_inputs and name else ""
    linked_directories: list[str] = []
    if is_url(location):
        from normcli.storage import object_store

        if (size := object_store.get_size(location)) is not None:
            return [make_source(location, size, name)]
        files = {
            relative_path: make_source(url, size, prefix + relative_path)
            for relative_path, url, size in object_store.list_files(location)
        }
    elif stat.S_ISDIR((status := Path(location).stat()).st_mode):
        files = {
            relative_path: make_source(
                path, file_status.st_size if file_status else 0, prefix + relative_path, file_status
            )
            for relative_path, path, file_status in _walk_files(
                str(Path(location)), linked_directories
            )
        }
    else:
        # /dev/stdin and /dev/fd/N may share their offset with the shell, so they count as pipes.
        is_regular = stat.S_ISREG(status.st_mode) and not re.match("/dev/(std|fd/)", location)
        return [make_source(location, status.st_size if is_regular else None, name, status)]

    _reject_table_formats(location, list(files))
    sources, skipped_files = _select_tables(location, files, table_extensions)
    if not sources:
        skipped_message = f" Skipped: {format_name_list(skipped_files)}." if skipped_files else ""
        raise DataError(f"{format_location(location)} contains no files to read.{skipped_message}")
    sources[0] = sources[0]._replace(listing=Listing(location, skipped_files, linked_directories))
    return sources


def _select_tables(
    location: str, files: Mapping[str, Source], table_extensions: Collection[str]
) -> tuple[list[Source], list[str]]:
    """Split `files`, keyed by relative path, into tables and the paths to report as skipped."""
    name_types, skipped_paths = dict[str, FileType](), set[str]()
    for relative_path in sorted(files):
        if not is_hidden(relative_path):
            if files[relative_path].size:  # Spark writes an empty file for an empty partition
                name_types[relative_path] = classify_name(relative_path, table_extensions)
        elif reported_path := _get_reported_path(relative_path):
            skipped_paths.add(reported_path)
    unknown_counts = Counter(
        get_extension(path)
        for path, name_type in name_types.items()
        if name_type is FileType.UNKNOWN
    )
    tables, unsupported_paths = [], []
    for relative_path, file_type in name_types.items():
        if file_type is FileType.JSON or (
            file_type is FileType.UNKNOWN
            and unknown_counts[get_extension(relative_path)] <= MAX_INSPECTED_FILES
        ):
            file_type = classify_content(file_type, files[relative_path].read_prefix)
        if file_type is FileType.NON_TABLE:
            skipped_paths.add(relative_path)
        elif file_type is FileType.UNSUPPORTED:
            unsupported_paths.append(relative_path)
        else:
            tables.append(files[relative_path])
    if unsupported_paths:
        raise DataError(
            f"{format_location(location)} contains data in a format that normcli does not read: "
            f"{format_name_list(unsupported_paths)}. Convert it to CSV or Parquet. To leave it "
            "out, start its name with _, or pass the tables instead of their directory."
        )
    directory = strip_credentials(location).rstrip("/")
    return tables, [f"{directory}/{relative_path}" for relative_path in sorted(skipped_paths)]


def is_hidden(relative_path: str) -> bool:
    """Return whether a component starts with "." or "_". A Hive `_key=value/` is visible."""
    if not (relative_path.startswith(("_", ".")) or "/_" in relative_path or "/." in relative_path):
        return False
    return _find_hidden_prefix(relative_path) is not None


def _find_hidden_prefix(relative_path: str) -> re.Match[str] | None:
    """Match `relative_path` through its first hidden component, which is group 1."""
    return re.match(r"(?s)(?:[^/]*/)*?(\.[^/]*|_(?![^/]*=[^/]*/)[^/]*)/?", relative_path)


def _get_reported_path(relative_path: str) -> str | None:
    """Return the hidden file or directory to report as skipped; None for dotfiles and markers."""
    prefix = _find_hidden_prefix(relative_path)
    if not prefix or prefix[1].startswith(".") or _MARKER_NAME.fullmatch(prefix[1]):
        return None
    return prefix[0]


def _walk_files(
    directory: str, linked_directories: list[str], prefix: str = ""
) -> Iterator[tuple[str, str, os.stat_result | None]]:
    """Yield the relative path, the path and the status of each file under `directory`.

    Unlike a glob, this raises if a directory cannot be listed, rather than drop its rows. A hidden
    entry has no status; a hidden directory is yielded with a trailing slash and not entered. Each
    symlink to a directory that is entered is appended to `linked_directories`.
    """
    for entry in list(os.scandir(directory)):
        name = f"{entry.name}/" if entry.is_dir() else entry.name
        if is_hidden(name):
            yield prefix + name, entry.path, None
        elif entry.is_dir():
            if entry.is_symlink():
                linked_directories.append(entry.path)
            yield from _walk_files(entry.path, linked_directories, prefix + name)
        else:
            yield prefix + name, entry.path, entry.stat()


def _reject_table_formats(location: str, names: list[str]) -> None:
    """Raise `DataError` if `names` include the metadata of a Delta, Iceberg or Hudi table."""
    for table_format, marker_pattern in (
        ("Delta", r"_delta_log/"),
        ("Iceberg", r"metadata/.*\.metadata\.json"),
        ("Hudi", r"\.hoodie/"),
    ):
        if any(map(re.compile(f"(^|/){marker_pattern}").search, names)):
            raise DataError(
                f"{format_location(location)} contains a table in {table_format} format, whose "
                "files include deleted and outdated rows. Export it to plain Parquet first."
            )


def _parse_partitions(path: str) -> dict[str, str]:
    """Return the Hive partition values in `path` by key. A null value is the empty string."""
    pairs = [component.partition("=") for component in path.split("/")[:-1] if "=" in component]
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, _, value in pairs
        if key
    }


def spool_pipes(sources: Sequence[Source]) -> list[Source]:
    """Return `sources` with each pipe spooled to a temporary file, so that it can be reread."""
    seekable_sources = []
    for source in sources:
        if source.size is None:
            with source.open() as file:
                spool = spool_stream(InputStream(file, source.label))
            source = source._replace(spool=spool, size=spool.tell())
        seekable_sources.append(source)
    return seekable_sources
