"""Assembles a `ParquetWriter`: the output's schema, and the source of its pass-through columns."""

import functools
from collections.abc import Mapping

import pyarrow as pa

from normcli.formats.arrow.editor import ArrowEditor, get_cached_editor
from normcli.formats.arrow.unified_schema import ColumnCast, ColumnCasts
from normcli.formats.base import Batch, WriteRequest
from normcli.formats.parquet.layout import FileLayout
from normcli.formats.parquet.passthrough import create_arrow_passthrough, create_parquet_passthrough
from normcli.formats.parquet.reader import ParquetReader
from normcli.formats.parquet.writer import FooterSchema, ParquetWriter, build_footer_schema
from normcli.formats.schema import OutputSchema


def create_writer(request: WriteRequest) -> ParquetWriter:
    if isinstance(request.reader, ParquetReader):
        return _create_copying_writer(request.reader, request)
    return _create_encoding_writer(request)


def _create_encoding_writer(request: WriteRequest) -> ParquetWriter:
    """The generic route: pyarrow encodes the pass-through columns from the reader's Arrow view."""
    reader, output_schema, unified = request.reader, request.output_schema, request.unified_schema
    passthrough = set(output_schema.get_passthrough_positions(len(request.column_order)))
    types = {p: request.passthrough_types[p] for p in request.column_order if p in passthrough}
    view = reader.open_arrow_view(types, request.na_tokens)
    target = unified.schema if unified else None
    editor = ArrowEditor(view.schema, output_schema, True, target, request.column_order)
    fields = _get_passthrough_fields(editor)
    casts = _plan_casts(reader.schema.label, view.schema, fields, output_schema) if unified else {}

    def read_arrays(batch: Batch) -> list[pa.Array]:
        arrays = zip(types, view.read_arrays(batch), strict=True)
        return [casts[p].apply(array) if p in casts else array for p, array in arrays]

    encoded = create_arrow_passthrough(pa.schema(fields.values()), read_arrays)
    return ParquetWriter(editor, build_footer_schema(editor, {}), encoded, request.sink)


def _create_copying_writer(reader: ParquetReader, request: WriteRequest) -> ParquetWriter:
    """The fast path from Parquet: pass-through columns keep their encoded pages."""
    output_schema, unified, layout = request.output_schema, request.unified_schema, reader.layout
    schema, may_add_nulls = reader.arrow_schema, output_schema.may_add_nulls
    if unified is None:
        editor = get_cached_editor(schema, output_schema, may_add_nulls)
        copied = create_parquet_passthrough(
            reader, output_schema.get_passthrough_positions(len(schema)), {}
        )
        return ParquetWriter(editor, _get_footer_schema(editor, layout), copied, request.sink)

    editor = ArrowEditor(schema, output_schema, may_add_nulls, unified.schema, request.column_order)
    fields = _get_passthrough_fields(editor)
    encodable = {p: field for p, field in fields.items() if not layout.foreign_types[p]}
    casts = _plan_casts(reader.label, schema, encodable, output_schema)
    footer = _build_footer(editor, layout, fields.keys() - encodable, unified.has_arrow_schema)
    return ParquetWriter(
        editor, footer, create_parquet_passthrough(reader, list(fields), casts), request.sink
    )


def _get_passthrough_fields(editor: ArrowEditor) -> dict[int, pa.Field]:
    """Return the output field of each pass-through column by input position, in output order."""
    changed_indices = set(editor.changed_indices)
    return {
        p: editor.schema.field(n)
        for n, p in enumerate(editor.input_positions)
        if n not in changed_indices
    }


def _plan_casts(
    label: str, schema: pa.Schema, fields: Mapping[int, pa.Field], output_schema: OutputSchema
) -> ColumnCasts:
    return {
        position: ColumnCast(label, field, position in output_schema.keys)
        for position, field in fields.items()
        if not field.equals(schema.field(position))
    }


@functools.lru_cache(4)  # the files of a data set usually share an editor and a layout
def _get_footer_schema(editor: ArrowEditor, layout: FileLayout) -> FooterSchema:
    return _build_footer(
        editor, layout, set(_get_passthrough_fields(editor)), layout.has_arrow_schema
    )


def _build_footer(
    editor: ArrowEditor, layout: FileLayout, declared_positions: set[int], has_arrow_schema: bool
) -> FooterSchema:
    """The columns at `declared_positions` keep their fields from the input's Arrow schema."""
    fields = enumerate(layout.get_declared_fields())
    declared = {position: field for position, field in fields if position in declared_positions}
    return build_footer_schema(editor, declared if has_arrow_schema else None)
