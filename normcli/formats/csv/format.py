"""The registry entries for delimited text."""

import contextlib
import re
from collections.abc import Buffer, Iterator

from normcli.errors import DataError
from normcli.formats.base import ReadRequest, TableReader, TableWriter, WriteRequest

_REMEDIES_BY_MAGIC = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32. Pass --encoding utf-32",
    rb"\xff\xfe|\xfe\xff|(?:[^\0]\0){3}": "is UTF-16. Pass --encoding utf-16",
    rb"(?:\0[^\0]){3}": "is UTF-16. Pass --encoding utf-16-be",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a spreadsheet or zip archive. Save or unpack it as CSV",
    rb"\xfd7zXZ\0": "is compressed with xz. Pipe it through xzcat",
    rb"ARROW1|FEA1|\xff\xff\xff\xff": "is an Arrow IPC file. Save it as Parquet",
    rb'\s*(\{\s*"|\[\s*\{)': "is JSON, not a table. Pass CSV or Parquet",
    rb"[^\0\n]*\0": "is binary, but not Parquet",
}
_ANY_MAGIC = b"|".join(_REMEDIES_BY_MAGIC)


class DelimitedFormat:
    """`delimiter` applies to output. The delimiter of an input is always detected."""

    is_typed = False
    prefetch_size = 40 << 10
    read_kernels: tuple[str, ...] = ()
    write_kernels: tuple[str, ...] = (
        "normcli.formats.csv.field_rewriter.rewrite_fields",
        "normcli.formats.csv.numbers.shortest_digits.find_shortest_digits",
    )

    def __init__(self, name: str, extensions: tuple[str, ...], delimiter: str) -> None:
        self.name, self.extensions, self._delimiter = name, extensions, ord(delimiter)

    def matches_content(self, prefix: bytes) -> bool:
        return False  # text has no magic bytes

    @contextlib.contextmanager
    def open_reader(self, request: ReadRequest) -> Iterator[TableReader]:
        from normcli.formats.csv.reader import CsvReader, SniffResult

        stream, encoding = request.stream, request.reading.encoding
        if encoding:
            stream, encoding = stream.transcode_to_utf8(encoding)
        if re.match(_ANY_MAGIC, prefix := stream.peek(256)):
            remedy = next(v for magic, v in _REMEDIES_BY_MAGIC.items() if re.match(magic, prefix))
            raise DataError(f"{stream.label} {remedy}.")
        template = request.template if isinstance(request.template, SniffResult) else None
        yield CsvReader(stream, request.size, encoding, request.reading, request.hints, template)

    def open_writer(self, request: WriteRequest) -> TableWriter[Buffer]:
        from normcli.formats.csv.reader import CsvReader
        from normcli.formats.csv.writer import CsvWriter, get_output_separators

        reader, output_schema = request.reader, request.output_schema
        if isinstance(reader, CsvReader) and reader.format_name == self.name:
            return CsvWriter(reader, output_schema, request.sink)

        from normcli.formats.csv.text_writer import TextWriter

        separators = [ord(".")] * len(output_schema.columns)
        if isinstance(reader, CsvReader):
            separators = get_output_separators(reader, output_schema)
        return TextWriter(
            reader.schema,
            reader.open_string_view(output_schema.keys),
            output_schema,
            separators,
            self._delimiter,
            request.sink,
            request.column_order,
        )
