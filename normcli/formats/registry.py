"""The table formats, and how one is chosen for an input or an output."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from normcli.formats.base import Format, ReadRequest, TableReader
from normcli.formats.csv.format import DelimitedFormat
from normcli.formats.parquet.format import ParquetFormat
from normcli.formats.reading import Reading, SnifferHints
from normcli.storage import compression
from normcli.storage.discovery import Source
from normcli.storage.file_types import get_extension
from normcli.storage.input_stream import InputStream

_ENTRIES: list[Format] = [
    DelimitedFormat("csv", ("csv",), ","),
    DelimitedFormat("tsv", ("tsv", "tab"), "\t"),
    ParquetFormat(),
]
FORMATS = {entry.name: entry for entry in _ENTRIES}
FORMATS_BY_EXTENSION = {extension: entry for entry in _ENTRIES for extension in entry.extensions}
DEFAULT_FORMAT = FORMATS["csv"]  # for content that no format recognizes
_MAGIC_BYTES = 16


def get_format_by_extension(path: str) -> Format | None:
    return FORMATS_BY_EXTENSION.get(get_extension(path))


class ReaderFactory(NamedTuple):
    """Opens the files of one run with the same options. Their content decides their format."""

    reading: Reading
    hints: SnifferHints
    template: object = None
    prefetch_size: int = 0

    def with_template(self, first: TableReader) -> ReaderFactory:
        """Return a factory for later files, which reuses what was detected in `first`."""
        prefetch_size = FORMATS[first.format_name].prefetch_size
        return self._replace(template=first.get_template(), prefetch_size=prefetch_size)

    @contextlib.contextmanager
    def open(self, source: Source) -> Iterator[TableReader]:
        with source.open() as file:
            stream, size = InputStream(file, source.label), source.size
            # Prefetching from a pipe could block.
            prefix = stream.peek(max(self.prefetch_size if size else 0, _MAGIC_BYTES))
            if codec := compression.detect_codec(prefix):
                stream, size = stream.open_decompressed(codec), None
            magic = stream.peek(_MAGIC_BYTES)
            entry = next((e for e in _ENTRIES if e.matches_content(magic)), DEFAULT_FORMAT)
            options = self.reading, self.hints, self.template
            with entry.open_reader(ReadRequest(source, file, stream, size, *options)) as reader:
                yield reader
