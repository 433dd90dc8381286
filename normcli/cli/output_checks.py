"""Validates the location of an output before anything is read or written."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from normcli.errors import UsageError
from normcli.formats.registry import FORMATS, FORMATS_BY_EXTENSION
from normcli.storage.atomic_file import require_open_descriptor
from normcli.storage.discovery import STANDARD_STREAM, Source, is_hidden
from normcli.storage.file_types import (
    UNSUPPORTED_EXTENSION,
    FileType,
    classify_name,
    get_extension,
)
from normcli.storage.urls import file_url_to_path, format_location, is_url, strip_credentials


def validate_table_output(
    location: str, output_format: str | None, sources: Sequence[Source]
) -> None:
    """Reject an invalid -o for a table. `output_format` is the value of --format."""
    require_open_descriptor(location)
    path = strip_credentials(file_url_to_path(location))
    extension = get_extension(path)  # empty with a trailing slash
    is_unsupported = extension in ("json", "xml", "html") or UNSUPPORTED_EXTENSION.fullmatch(
        extension
    )
    if is_unsupported and extension not in FORMATS_BY_EXTENSION:
        *extensions, last_extension = (f".{entry.extensions[0]}" for entry in FORMATS.values())
        raise UsageError(
            f"-o {format_location(location)}: normcli does not write .{extension} files. "
            f"Use {', '.join(extensions)} or {last_extension}, and add .gz, .bz2 or .zst for "
            "compression."
        )
    extension = get_extension(path.rstrip("/"))
    implied_format = FORMATS_BY_EXTENSION.get(extension)
    if output_format and implied_format and implied_format.name != output_format:
        raise UsageError(
            f"-o {format_location(location)} has the extension .{extension}, which contradicts "
            f"--format {output_format}. Change the extension, or leave out --format."
        )
    reject_output_in_input_directory(location, "-o", sources)


def validate_params_output(location: str, flag: str, sources: Sequence[Source]) -> None:
    require_open_descriptor(location)
    extension = get_extension(strip_credentials(file_url_to_path(location)))
    if extension in FORMATS_BY_EXTENSION or UNSUPPORTED_EXTENSION.fullmatch(extension):
        raise UsageError(
            f"{flag} {format_location(location)}: params are written as JSON, not as .{extension}. "
            "Use the extension .json."
        )
    for directory, relative_path in _find_in_input_directories(location, sources):
        if classify_name(relative_path, FORMATS_BY_EXTENSION) not in (
            FileType.JSON,
            FileType.NON_TABLE,
        ):
            raise UsageError(
                f"{flag} {format_location(location)} is inside the input directory "
                f"{format_location(directory)}, where a later run would read it as a table. Use "
                "the extension .json, or another directory."
            )


def reject_output_in_input_directory(location: str, flag: str, sources: Sequence[Source]) -> None:
    """Reject a `location` (a table, or a directory of tables) inside an input directory."""
    for directory, _ in _find_in_input_directories(location, sources):
        raise UsageError(
            f"{flag} {format_location(location)} is inside the input directory "
            f"{format_location(directory)}, where a later run would read it as input. Choose a "
            "location outside that directory."
        )


def _find_in_input_directories(
    location: str, sources: Sequence[Source]
) -> Iterator[tuple[str, str]]:
    """Yield each input directory whose listing would include `location`, and the path below it."""
    if location == STANDARD_STREAM:
        return
    path = _resolve_location(location)
    for listing in (source.listing for source in sources if source.listing):
        for root in (listing.location, *listing.linked_directories):
            prefix = _resolve_location(root).rstrip("/") + "/"
            if path.startswith(prefix) and not is_hidden(path.removeprefix(prefix)):
                yield listing.location, path.removeprefix(prefix)


def _resolve_location(location: str) -> str:
    if is_url(location := file_url_to_path(location)):
        return strip_credentials(location).rstrip("/")
    return Path(os.path.realpath(location)).as_posix()
