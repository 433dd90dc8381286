"""Low-level access to a Parquet file: its metadata and its encoded column chunks."""

import contextlib
import itertools
import operator
import re
import struct
from collections.abc import Iterator, Sequence

import cramjam
import pyarrow as pa

# `pyarrow.parquet` exports these too, but importing it loads all of pyarrow's file systems.
from pyarrow._parquet import FileMetaData as PyArrowMetadata
from pyarrow._parquet import ParquetReader as PyArrowReader

from normcli.errors import DataError
from normcli.formats.parquet.codecs import SUPPORTED_CODECS
from normcli.formats.parquet.column_reader import (
    MAX_COALESCED_BYTES,
    coalesce_read_ranges,
    get_range_size,
)
from normcli.formats.parquet.declared_schema import ARROW_SCHEMA, Int128Indices, narrow_int128
from normcli.formats.parquet.file_writer import MAGIC, EncodedColumnChunk
from normcli.formats.parquet.metadata_reader import (
    ColumnChunkMetadata,
    FileMetadata,
    UnsupportedFeatureError,
)
from normcli.formats.parquet.page_headers import EncodedPage
from normcli.formats.parquet.page_reader import read_page_batches
from normcli.messages import escape_text

_ENCRYPTED_MAGIC = b"PARE"
_SCHEMA_ERRORS = (LookupError, RecursionError, struct.error)
_CORRUPTION_ERRORS = (
    pa.ArrowException,
    cramjam.DecompressionError,
    OSError,
    ValueError,
    *_SCHEMA_ERRORS,
)
_get_chunk_index, _get_page = operator.itemgetter(0), operator.itemgetter(1)


class ParquetFileReader:
    """Addresses columns by leaf index. A nested column can have several leaves."""

    def __init__(self, source: pa.NativeFile, label: str) -> None:
        self.source, self.label = source, label
        self._pyarrow_metadata: PyArrowMetadata | None = None
        self.int128_indices: Int128Indices = {}  # known once pyarrow has read the footer
        with self.translate_read_errors():
            size = source.size()
            tail = source.read_at(8, max(size - 8, 0))
            footer_size = int.from_bytes(tail[:4], "little")
            if tail[4:] == _ENCRYPTED_MAGIC:
                raise UnsupportedFeatureError("its footer is encrypted")
            if tail[4:] != MAGIC or footer_size + 8 > size:
                raise ValueError("it does not end with a footer")
            self.metadata = FileMetadata(source.read_at(footer_size, size - footer_size - 8), size)
        # The non-empty row groups, by index.
        self.row_groups = {
            n: group for n, group in enumerate(self.metadata.row_groups) if group.num_rows
        }

    @contextlib.contextmanager
    def translate_read_errors(self) -> Iterator[None]:
        """Convert the errors of a corrupt or unsupported file to `DataError`."""
        try:
            yield
        except DataError:  # which is a ValueError too
            raise
        except (UnsupportedFeatureError, pa.ArrowNotImplementedError) as error:
            reason = escape_text(str(error).strip(), max_length=200)
            raise DataError(
                f"{self.label} uses an unsupported Parquet feature ({reason}). Rewrite the file "
                "without it."
            ) from error
        except _CORRUPTION_ERRORS as error:
            reason = escape_text(str(error).strip(), max_length=200)
            raise DataError(
                f"{self.label} is truncated, corrupt or not Parquet ({reason})."
            ) from error

    def create_arrow_reader(self, int96_unit: str = "ns") -> PyArrowReader:
        try:
            return self._open_reader(int96_unit)
        except pa.ArrowNotImplementedError:
            if self._pyarrow_metadata is not None or not self._load_narrowed_metadata():
                raise
        return self._open_reader(int96_unit)

    def _load_narrowed_metadata(self) -> bool:
        """Parse the footer with any 128-bit integers narrowed. Return whether there were any."""
        footer = self.metadata.footer
        # The key, the value's field header, its length as a varint, and the value.
        pattern = ARROW_SCHEMA + rb"\x18[\x80-\xff]*[\0-\x7f]([A-Za-z0-9+/=]+)"
        if not (match := re.search(pattern, footer)):
            return False
        narrowed, self.int128_indices = narrow_int128(match[1])
        footer = footer.replace(match[1], narrowed)
        reader = PyArrowReader()
        reader.open(pa.BufferReader(MAGIC + footer + len(footer).to_bytes(4, "little") + MAGIC))
        self._pyarrow_metadata = reader.metadata
        return bool(self.int128_indices)

    def _open_reader(self, int96_unit: str) -> PyArrowReader:
        reader = PyArrowReader()
        reader.open(
            self.source,
            metadata=self._pyarrow_metadata,
            # With these two options, pyarrow buffers a few pages rather than the whole file.
            pre_buffer=False,
            buffer_size=1 << 16,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        self._pyarrow_metadata = reader.metadata
        return reader

    @property
    def pyarrow_metadata(self) -> PyArrowMetadata:
        """The footer as parsed by pyarrow. It is lazy: most files of a data set never need it."""
        with self.translate_read_errors():
            return (
                self.create_arrow_reader().metadata
                if self._pyarrow_metadata is None
                else self._pyarrow_metadata
            )

    def iter_encoded_chunks(
        self, row_group_index: int, leaf_indices: Sequence[int]
    ) -> Iterator[EncodedColumnChunk]:
        """Yield column chunks for copying. Consume each chunk's pages before the next chunk."""
        with self.translate_read_errors():
            chunks = self.metadata.get_column_chunks(row_group_index, leaf_indices)
            for chunk_range in coalesce_read_ranges(chunks):
                by_chunk = itertools.groupby(
                    self._iter_pages(chunks[chunk_range]), _get_chunk_index
                )
                for leaf_index, (_, pages) in zip(leaf_indices[chunk_range], by_chunk, strict=True):
                    statistics = self.metadata.get_statistics(
                        row_group_index, leaf_index, self._is_unsigned
                    )
                    yield EncodedColumnChunk(
                        map(_get_page, pages), chunks[chunk_range.start].codec, statistics
                    )

    def _is_unsigned(self, leaf_index: int) -> bool:
        return "UINT" in self.pyarrow_metadata.schema.column(leaf_index).converted_type

    def _iter_pages(
        self, chunks: Sequence[ColumnChunkMetadata]
    ) -> Iterator[tuple[int, EncodedPage]]:
        """Yield (index in `chunks`, page) for each page of one coalesced range."""
        with self.translate_read_errors():
            # A codec that differs from the rest of the file's may be a corrupt footer entry.
            codec = chunks[0].codec
            verify_codec = codec != self.metadata.majority_codec and codec in SUPPORTED_CODECS
            for page_batch in read_page_batches(
                self.source, chunks, min(get_range_size(chunks), MAX_COALESCED_BYTES)
            ):
                if verify_codec:
                    page_batch.get_buffer(keep=False)
                    verify_codec = False
                yield from page_batch.iter_encoded_pages()

    def get_first_chunks(self, leaf_indices: Sequence[int]) -> list[ColumnChunkMetadata]:
        """Return the metadata of these leaves in the first non-empty row group, if there is one."""
        with self.translate_read_errors():
            return (
                self.metadata.get_column_chunks(next(iter(self.row_groups)), leaf_indices)
                if self.row_groups
                else []
            )

    def select_output_codec(self) -> str:
        """Return the codec for new pages: the input's if it is supported, and else Snappy."""
        leaf_indices = range(len(self.metadata.leaves))
        codecs = (
            chunk.codec
            for leaf_index in leaf_indices
            for chunk in self.get_first_chunks([leaf_index])
        )
        codec = next((codec for codec in codecs if codec != "UNCOMPRESSED"), "UNCOMPRESSED")
        return codec if codec in SUPPORTED_CODECS else "SNAPPY"

    def has_foreign_types(self) -> bool:
        """Return whether a round trip through pyarrow could change a column's type."""
        return any(column.foreign_type for column in self.metadata.columns)

    def require_decodable(self, row_group_index: int, leaf_indices: Sequence[int]) -> None:
        """Raise `UnsupportedFeatureError` if one of the leaves is encrypted or uses LZO."""
        for leaf_index, chunk in zip(
            leaf_indices,
            self.metadata.get_column_chunks(row_group_index, leaf_indices),
            strict=True,
        ):
            if chunk.codec == "LZO":
                name = self.metadata.format_name(leaf_index)
                raise UnsupportedFeatureError(f"column {name} is compressed with LZO")
