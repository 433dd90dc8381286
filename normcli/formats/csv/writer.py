"""Writes CSV from CSV with the same delimiter, by rewriting fields in the input bytes."""

import functools
from collections.abc import Buffer

from normcli.errors import DataError
from normcli.formats.base import Batch, TransformedBatch
from normcli.formats.csv.batch import CsvBatch
from normcli.formats.csv.field_rewriter import FieldRewriter
from normcli.formats.csv.numbers.localized_parser import SEPARATOR
from normcli.formats.csv.reader import CsvReader
from normcli.formats.csv.sniffer.dialect import Dialect
from normcli.formats.csv.tokenizer import quote_field
from normcli.formats.schema import OutputSchema
from normcli.messages import quote_text
from normcli.storage.atomic_file import Sink


def get_output_separators(reader: CsvReader, output_schema: OutputSchema) -> list[int]:
    """Return each output column's decimal separator. Appended columns use the first one's."""
    first_position = output_schema.columns[0].position or 0
    positions = [
        first_position if output.position is None else output.position
        for output in output_schema.columns
    ]
    return reader.number_formats[positions, SEPARATOR].tolist()


# Cached, because the files of a data set usually need the same rewriter.
_get_field_rewriter = functools.lru_cache(4)(FieldRewriter)


class CsvWriter:
    reads_all_columns = True

    def __init__(self, reader: CsvReader, output_schema: OutputSchema, sink: Sink) -> None:
        dialect = reader.dialect
        self._sink, self._encoding = sink, reader.encoding
        separators = tuple(get_output_separators(reader, output_schema))
        self._rewriter = _get_field_rewriter(
            output_schema, separators, dialect.delimiter, len(dialect.names)
        )
        sink.write(self._encode_and_compress(_rewrite_header(dialect, output_schema)))

    def encode(self, batch: Batch, transformed: TransformedBatch) -> Buffer:
        assert isinstance(batch, CsvBatch)
        return self._encode_and_compress(
            self._rewriter.rewrite_batch(batch.data, batch.size, batch.field_index, transformed)
        )

    def write(self, encoded: Buffer) -> None:
        self._sink.write(encoded)

    def finish(self) -> None:
        pass

    def _encode_and_compress(self, text: Buffer) -> Buffer:
        try:
            return self._sink.compress(
                str(text, "utf-8").encode(self._encoding) if self._encoding else text
            )
        except UnicodeEncodeError as error:
            character = quote_text(error.object[error.start])
            raise DataError(f"{character} cannot be written in {self._encoding}.") from error


def _rewrite_header(dialect: Dialect, output_schema: OutputSchema) -> bytes:
    prefix, spans, delimiter = dialect.prefix, dialect.header_spans, bytes([dialect.delimiter])
    appended_names = [
        output.name.encode() for output in output_schema.columns if output.position is None
    ]
    if not spans or not (appended_names or output_schema.dropped):
        return prefix
    # R's row labels have no header cell, so their span starts where the next one does.
    has_row_labels = len(spans) > 1 and spans[0][0] == spans[1][0]
    kept_names = [
        prefix[start:end]
        for i, (start, end) in enumerate(spans)
        if i >= has_row_labels and i not in output_schema.dropped
    ]
    names = delimiter.join(kept_names + [quote_field(name, delimiter) for name in appended_names])
    return prefix[: spans[0][0]] + names + prefix[spans[-1][1] :]
