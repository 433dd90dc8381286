"""Encodes columns with pyarrow: writes an in-memory file and extracts its schema and pages."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from normcli.errors import DataError
from normcli.formats.arrow.arrays import get_null_mask, get_type_name, view_values
from normcli.formats.arrow.schema import cache_by_schema
from normcli.formats.parquet.file_reader import ParquetFileReader
from normcli.formats.parquet.file_writer import EncodedColumnChunk
from normcli.formats.parquet.floats import is_float
from normcli.formats.parquet.schema import ColumnSchema
from normcli.messages import escape_text


def encode_with_arrow(
    schema: pa.Schema,
    batches: list[pa.RecordBatch],
    codec: str,
    dictionary_columns: Sequence[str] = (),
) -> list[EncodedColumnChunk]:
    """Return one column chunk per leaf. `dictionary_columns` has the paths to dictionary-encode."""
    if not schema:
        return []
    file = _write_in_memory(schema, batches, codec, dictionary_columns)
    lazy_chunks = file.iter_encoded_chunks(0, range(len(file.metadata.leaves)))
    chunks = [chunk._replace(pages=list(chunk.pages)) for chunk in lazy_chunks]
    # pyarrow ignores NaN when it computes min and max. See `Statistics`.
    for batch in batches:
        for leaf_index, array in enumerate(_iter_leaf_arrays(batch.columns)):
            if is_float(array.type) and _has_nan(array):
                statistics = chunks[leaf_index].statistics._replace(min_max=None)
                chunks[leaf_index] = chunks[leaf_index]._replace(statistics=statistics)
    return chunks


def _has_nan(floats: pa.Array) -> bool:
    return bool(
        (np.isnan(view_values(floats, get_type_name(floats.type))) & ~get_null_mask(floats)).any()
    )


def _iter_leaf_arrays(arrays: Sequence[pa.Array]) -> Iterator[pa.Array]:
    """Yield the primitive arrays nested in `arrays`, in Parquet's leaf order."""
    for array in (getattr(array, "storage", array) for array in arrays):
        if pa.types.is_struct(array.type):
            yield from _iter_leaf_arrays([array.field(n) for n in range(array.type.num_fields)])
        elif array.type.num_fields:
            yield from _iter_leaf_arrays([array.values])
        else:
            yield array


@cache_by_schema
def convert_schema(schema: pa.Schema) -> list[ColumnSchema]:
    """Return the Parquet schema that pyarrow writes for each field of `schema`."""
    return _write_in_memory(schema, [], "UNCOMPRESSED", ()).metadata.columns if schema else []


def _write_in_memory(
    schema: pa.Schema, batches: list[pa.RecordBatch], codec: str, dictionary_columns: Sequence[str]
) -> ParquetFileReader:
    table, file = pa.Table.from_batches(batches, schema), pa.BufferOutputStream()
    options = {
        "compression": "none" if codec == "UNCOMPRESSED" else codec,
        "use_dictionary": list(dictionary_columns),
        "data_page_version": "1.0",  # supported by every reader
        "write_batch_size": 1 << 14,
        "store_schema": False,
        "use_compliant_nested_type": False,  # keeps the name of a list's item field
    }
    try:
        with pq.ParquetWriter(file, schema, **options) as writer:
            if batches:
                writer.write_table(table, len(table))
    except pa.ArrowException as error:
        reason = escape_text(str(error), 200)
        raise DataError(f"cannot write this table as Parquet: {reason}") from error
    return ParquetFileReader(pa.BufferReader(file.getvalue()), "the output")
