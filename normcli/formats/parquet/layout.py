"""Maps a Parquet file's leaves to Arrow columns. The files of a data set usually share a layout."""

import itertools
from dataclasses import dataclass

from normcli.column_types import ColumnType, TypeKind
from normcli.formats.arrow.schema import ArrowSchemaInfo
from normcli.formats.parquet.declared_schema import (
    ARROW_SCHEMA,
    DeclaredField,
    Int128Indices,
    decode_fields,
)
from normcli.formats.parquet.file_reader import ParquetFileReader
from normcli.formats.parquet.floats import get_float_decoder_type


@dataclass(frozen=True, eq=False)
class FileLayout:
    schema_info: ArrowSchemaInfo
    leaves: list[range]  # the leaf indices of each column
    decoders: list[tuple[int | None, bool]]  # (decoder type, is nullable); see `page_decoder`
    physical_types: list[str]  # of each column's first leaf
    schema_key: tuple[bytes, bytes]  # see `FileMetadata`
    has_arrow_schema: bool  # whether the key-value metadata stores an Arrow schema
    encoded_schema: bytes | None  # that schema, in base64
    int128_indices: Int128Indices
    foreign_types: tuple[str | None, ...]  # of each column; see `ColumnSchema`

    @classmethod
    def from_file(cls, file: ParquetFileReader) -> FileLayout:
        with file.translate_read_errors():
            schema = file.create_arrow_reader().schema_arrow
            key_value_metadata = file.pyarrow_metadata.metadata or {}
            encoded_schema = key_value_metadata.pop(ARROW_SCHEMA, None)
            # If a file has an Arrow schema, pyarrow omits the other key-value metadata.
            schema_info = ArrowSchemaInfo.from_schema(
                schema.with_metadata(key_value_metadata | (schema.metadata or {})), file.label
            )
            columns = file.metadata.columns
            physical_types = [column.leaves[0].type for column in columns]
            decoders = [
                (get_float_decoder_type(field.type, physical_type), field.nullable)
                for field, physical_type in zip(schema, physical_types, strict=True)
            ]
        leaf_offsets = itertools.accumulate((len(column.leaves) for column in columns), initial=0)
        leaf_ranges = [range(first, end) for first, end in itertools.pairwise(leaf_offsets)]
        foreign_types = tuple(
            "Int128" if position in file.int128_indices else column.foreign_type
            for position, column in enumerate(columns)
        )
        for position in file.int128_indices:
            schema_info.types[position] = ColumnType(TypeKind.UNSUPPORTED, "Int128")
        return cls(
            schema_info,
            leaf_ranges,
            decoders,
            physical_types,
            file.metadata.schema_key,
            encoded_schema is not None,
            encoded_schema,
            file.int128_indices,
            foreign_types,
        )

    def get_declared_fields(self) -> tuple[DeclaredField, ...]:
        """Return the fields of the stored Arrow schema, or none if it is absent or stale."""
        if self.encoded_schema is None:
            return ()
        fields = tuple(decode_fields(self.encoded_schema, self.int128_indices))
        return (
            fields
            if [entry.field.name for entry in fields] == self.schema_info.schema.names
            else ()
        )

    def matches_file(self, file: ParquetFileReader) -> bool:
        """Return whether `file` can reuse this layout.

        pyarrow then does not validate the footer, so the footer must also be consistent.
        """
        return file.metadata.is_consistent and file.metadata.schema_key == self.schema_key
