"""Atomic output directories. Overwriting one deletes only tables and marker files."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from normcli.errors import DataError, UsageError
from normcli.messages import quote_text
from normcli.runtime.signals import defer_signals
from normcli.storage.atomic_file import copy_owner_and_mode, make_temp_path, translate_write_errors
from normcli.storage.discovery import STANDARD_STREAM, is_hidden
from normcli.storage.file_types import get_extension
from normcli.storage.urls import file_url_to_path, format_location, is_url, strip_credentials

MARKER_NAME = re.compile(r"_SUCCESS|_metadata|_common_metadata|\..*\.crc|\.DS_Store")


def open_output_directory(
    location: str,
    names: Sequence[str],
    overwrite: bool,
    protected_locations: Sequence[str],
    table_extensions: Collection[str],
) -> contextlib.AbstractContextManager[list[str]]:
    """Return a context manager that yields a staging location for each of `names`.

    The files are published under `location` only if the `with` block succeeds. Raises `UsageError`
    if `location` contains one of `protected_locations`.
    """
    location, label = file_url_to_path(location), format_location(location)
    for contained in _find_contained(
        location, [file_url_to_path(p) for p in protected_locations if p != STANDARD_STREAM]
    ):
        raise UsageError(
            f"-o {label} contains {format_location(contained)}, which this run uses. Choose "
            "another directory."
        )
    list_names, stage_directory = _list_output_names, _stage_directory
    if is_url(location):
        from normcli.storage import object_store

        list_names, stage_directory = object_store.list_output_names, object_store.stage_directory

    def list_replaceable() -> list[str]:
        existing_names = list_names(location)
        if existing_names and not overwrite:
            raise DataError(f"{label} is not empty. Pass --overwrite to replace it.")
        for name in sorted(set(existing_names) - set(names)):
            is_table = get_extension(name) in table_extensions and not is_hidden(name)
            if not is_table and not MARKER_NAME.fullmatch(name.rpartition("/")[2]):
                raise DataError(
                    f"{label} contains {quote_text(name)}, which is not named as a table, so "
                    "--overwrite will not remove it. Choose another directory, or empty this "
                    "one."
                )
        return existing_names

    list_replaceable()  # checked again before publishing, because files may appear meanwhile
    return stage_directory(location, names, list_replaceable)


def _find_contained(directory: str, locations: Sequence[str]) -> Iterator[str]:
    """Yield the `locations` that are in `directory`, or are reached through a symlink in it."""
    if is_url(directory):
        prefix = strip_credentials(directory).rstrip("/") + "/"
        yield from (
            location
            for location in locations
            if f"{strip_credentials(location)}/".startswith(prefix)
        )
        return
    real_directory = Path(os.path.realpath(directory))

    @functools.cache
    def resolves_inside(path: Path) -> bool:
        if Path(os.path.realpath(path)).is_relative_to(real_directory):
            return True
        return path.parent.name not in ("", "..") and resolves_inside(path.parent)

    is_new = not real_directory.exists()  # then it can contain only a future output
    for location in locations:
        is_safe = is_url(location) or (is_new and os.path.exists(location))  # noqa: PTH110
        if not is_safe and resolves_inside(Path(location)):
            yield location


def _list_output_names(location: str) -> list[str]:
    """Return the relative paths of all files under `location`, which need not exist."""
    directory = Path(location)
    if not directory.exists():
        return []
    if not directory.is_dir():
        raise UsageError(
            f"{format_location(location)} is a file, but several inputs need a directory."
        )

    def raise_error(error: OSError) -> None:  # a glob would treat the directory as empty
        raise error

    return [
        (parent / name).relative_to(directory).as_posix()
        for parent, _, names in directory.walk(on_error=raise_error)
        for name in names
    ]


@contextlib.contextmanager
def _stage_directory(
    location: str, names: Sequence[str], list_replaceable: Callable[[], list[str]]
) -> Iterator[list[str]]:
    path, label = Path(os.path.realpath(location)), format_location(location)
    if os.path.ismount(path):
        raise UsageError(
            f"-o {label} is a mount point, which cannot be replaced. Name a directory inside it."
        )
    staging_directory = make_temp_path(path)
    try:
        with translate_write_errors(label):
            staging_directory.mkdir()
            for parent in {name.rpartition("/")[0] for name in names}:
                (staging_directory / parent).mkdir(parents=True, exist_ok=True)
        yield [f"{staging_directory}/{name}" for name in names]
        list_replaceable()
        with translate_write_errors(label), defer_signals():
            for orphan in list(staging_directory.rglob(".*.tmp")):  # of a dead cluster worker
                orphan.unlink()
            _replace_directory(staging_directory, path)
    finally:
        with defer_signals():
            # A thread that is still writing can recreate a file, so retry the removal.
            for _ in range(10):
                shutil.rmtree(staging_directory, ignore_errors=True)


def _replace_directory(staging_directory: Path, path: Path) -> None:
    """Rename `staging_directory` to `path`. Restore the previous directory if that fails."""
    if not path.exists():
        staging_directory.rename(path)
        return
    copy_owner_and_mode(staging_directory, path.stat())
    backup = path.rename(make_temp_path(path))
    try:
        staging_directory.rename(path)
    except OSError:
        backup.rename(path)
        raise
    shutil.rmtree(backup, ignore_errors=True)
