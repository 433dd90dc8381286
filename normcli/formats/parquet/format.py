"""The registry entry for Parquet."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from normcli.formats.base import ReadRequest, TableReader, TableWriter, WriteRequest
from normcli.storage.temp_files import spool_stream
from normcli.storage.urls import is_url

# A CSV header may start with PAR1 too, but continues as text. PARE marks an encrypted footer.
_MAGIC = re.compile(rb"PAR1[^\t\r\n -~]|(?s:PARE.{0,3}\0)")


class ParquetFormat:
    name = "parquet"
    extensions: tuple[str, ...] = ("parquet", "parq", "pq")
    is_typed = True
    prefetch_size = 0
    read_kernels: tuple[str, ...] = ("normcli.formats.parquet.page_decoder.decode_pages",)
    write_kernels: tuple[str, ...] = ()

    def matches_content(self, prefix: bytes) -> bool:
        return _MAGIC.match(prefix) is not None

    @contextlib.contextmanager
    def open_reader(self, request: ReadRequest) -> Iterator[TableReader]:
        import pyarrow as pa

        from normcli.formats.parquet.layout import FileLayout
        from normcli.formats.parquet.reader import ParquetReader

        source = request.source
        with contextlib.ExitStack() as stack:
            if request.size is None:  # the footer must be read first
                file = pa.PythonFile(stack.enter_context(spool_stream(request.stream)), "r")
            elif source.spool or is_url(source.location):
                file = pa.PythonFile(request.file, "r")
            else:
                file = pa.OSFile(source.path)  # reads without the GIL
            template = request.template if isinstance(request.template, FileLayout) else None
            reader = ParquetReader(file, request.stream.label, template)
            if not request.hints.has_header:  # generated names must not become a row of CSV
                reader.has_header = reader.names != [str(n + 1) for n in range(len(reader.names))]
            yield reader

    def open_writer(self, request: WriteRequest) -> TableWriter[Any]:
        from normcli.formats.parquet.writer_factory import create_writer

        return create_writer(request)
