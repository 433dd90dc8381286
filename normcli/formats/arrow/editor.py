"""Builds Arrow columns from transformed values, in the types of the `OutputSchema`."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from normcli.array_types import Floats, Ints, Mask
from normcli.errors import DataError
from normcli.formats.arrow.arrays import (
    build_validity_buffer,
    from_numpy,
    get_offset_dtype,
    get_type_name,
    is_list,
)
from normcli.formats.arrow.metadata import update_metadata
from normcli.formats.arrow.reader import ArrowBatch
from normcli.formats.arrow.schema import cache_by_schema
from normcli.formats.base import Batch, ListColumn, TransformedBatch
from normcli.formats.schema import OutputColumn, OutputSchema
from normcli.messages import quote_text


def resolve_output_type(
    column: OutputColumn, input_type: pa.DataType | None, may_add_nulls: bool = False
) -> pa.DataType:
    if input_type is not None and is_list(input_type):
        item = input_type.value_field.with_type(resolve_output_type(column, input_type.value_type))
        item = item.with_nullable(item.nullable or may_add_nulls)
        if pa.types.is_fixed_size_list(input_type):
            return pa.list_(item, input_type.list_size)
        return pa.large_list(item) if pa.types.is_large_list(input_type) else pa.list_(item)
    keeps_float32 = input_type is not None and get_type_name(input_type) == "float32"
    return parse_dtype(column.dtype or ("float32" if keeps_float32 else "float64"))


def parse_dtype(name: str) -> pa.DataType:
    if decimal := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(pa, decimal[1])(int(decimal[2]), int(decimal[3]))
    return pa.type_for_alias(name)


def _build_output_field(
    input_field: pa.Field, column: OutputColumn, may_add_nulls: bool
) -> pa.Field:
    dtype = resolve_output_type(column, input_field.type, may_add_nulls)
    loses_nan = pa.types.is_floating(input_field.type) and not pa.types.is_floating(dtype)
    return input_field.with_type(dtype).with_nullable(
        input_field.nullable or may_add_nulls or loses_nan
    )


class ArrowEditor:
    """Applies one `OutputSchema` to each batch of a table.

    `schema` is the output's Arrow schema, `input_positions` has the input position of each output
    column, and `changed_indices` has the output index of each transformed column.
    """

    def __init__(
        self,
        schema: pa.Schema,
        output_schema: OutputSchema,
        may_add_nulls: bool,
        target: pa.Schema | None = None,
        order: Sequence[int] = (),
    ) -> None:
        """`target` is the unified schema, if any, whose columns have the positions in `order`."""
        self._output_schema = output_schema
        fields: dict[int, pa.Field] = dict(enumerate(schema))
        # The position of each transformed column. Appended columns follow the input's columns.
        self._changed_positions = []
        for position in (column.position or 0 for column in output_schema.list_columns):
            if pa.types.is_null(fields[position].type):
                fields[position] = fields[position].with_type(pa.list_(pa.float64()))
        for column in [*output_schema.columns, *output_schema.list_columns]:
            if column.position is None:
                position = len(fields)
                field = pa.field(column.name, resolve_output_type(column, None))
            else:
                position = column.position
                field = _build_output_field(fields[position], column, may_add_nulls)
            fields[position] = field
            self._changed_positions.append(position)
        float_positions = {
            position for position, field in enumerate(schema) if pa.types.is_floating(field.type)
        }
        self._is_float_input = [position in float_positions for position in self._changed_positions]
        ordered_positions = [*order, *range(len(order), len(fields))]
        self.input_positions = [
            position for position in ordered_positions if position not in output_schema.dropped
        ]
        if target is not None:
            for position, field in zip(self.input_positions, target, strict=True):
                metadata = fields[position].metadata
                fields[position] = pa.field(field.name, field.type, field.nullable, metadata)
        self._types = [fields[position].type for position in self._changed_positions]
        self.changed_indices = [
            self.input_positions.index(position) for position in self._changed_positions
        ]
        changed_types = {
            fields[position].name: fields[position].type for position in self._changed_positions
        }
        changed_types |= {
            fields[position].name: fields[position].type
            for position, field in enumerate(schema if target is not None else ())
            if fields[position].type != field.type
        }
        dropped_names = {schema.names[position] for position in output_schema.dropped}
        edited_schema = pa.schema([fields[position] for position in self.input_positions])
        metadata = update_metadata(
            schema.metadata or {}, changed_types, dropped_names, edited_schema.equals(schema)
        )
        self.schema = edited_schema.with_metadata(metadata) if metadata else edited_schema

    def build_record_batch(
        self, batch: ArrowBatch, transformed: TransformedBatch
    ) -> pa.RecordBatch:
        arrays = dict(batch.arrays)
        for index, position in enumerate(self._changed_positions):
            arrays[position] = self.build_array(index, batch, transformed)
        return pa.RecordBatch.from_arrays(
            [arrays[position] for position in self.input_positions], schema=self.schema
        )

    def build_array(self, index: int, batch: Batch, transformed: TransformedBatch) -> pa.Array:
        """Build transformed column `index`, counting `columns` first and then `list_columns`."""
        dtype, output_schema = self._types[index], self._output_schema
        if (list_index := index - len(output_schema.columns)) >= 0:
            column = output_schema.list_columns[list_index]
            return _build_list_array(batch, column, transformed.lists[list_index], dtype)
        null_mask = self.get_null_mask(index, batch, transformed)
        return _cast_values(
            batch, output_schema.columns[index], transformed.values[index], null_mask, dtype
        )

    def get_null_mask(self, index: int, batch: Batch, transformed: TransformedBatch) -> Mask | None:
        """Return the output's null mask. An input NaN stays NaN; other missing values are null."""
        is_filled = self._output_schema.columns[index].is_filled
        if is_filled or not self._is_float_input[index] or not isinstance(batch, ArrowBatch):
            return np.isnan(transformed.values[index])
        null_mask = batch.get_null_mask(self._changed_positions[index])
        if transformed.na_mask is None:
            return null_mask
        return transformed.na_mask[index] | (False if null_mask is None else null_mask)


get_cached_editor = cache_by_schema(ArrowEditor)


def _cast_values(
    batch: Batch,
    column: OutputColumn,
    values: Floats,
    null_mask: Mask | None,
    dtype: pa.DataType,
    list_lengths: Ints | None = None,
) -> pa.Array:
    """Convert `values` to `dtype`, or raise `DataError` if one is out of range.

    `values` has one entry per row, or one per list item if `list_lengths` is given.
    """
    if dtype == pa.float64():
        return from_numpy(values, null_mask)

    def raise_if_any(is_out_of_range: Mask) -> None:
        if not is_out_of_range.any():
            return
        row = first_index = int(is_out_of_range.argmax())
        if list_lengths is not None:
            row = int(np.searchsorted(np.cumsum(list_lengths), first_index, side="right"))
        raise DataError(
            f"{batch.get_location(row)}, column {quote_text(column.name)}: the result "
            f"{float(values[first_index])!r} does not fit in {get_type_name(dtype)}. "
            "Pass --dtype float64."
        )

    if pa.types.is_floating(dtype):
        with np.errstate(over="ignore"):
            narrowed = values.astype(get_type_name(dtype))
        raise_if_any(np.isinf(narrowed))
        return from_numpy(narrowed, null_mask)

    array = from_numpy(np.nan_to_num(values), np.isnan(values))
    if pa.types.is_integer(dtype):
        limits = np.iinfo(str(dtype))
        raise_if_any((values < limits.min) | (values >= limits.max + 1))
        return array.cast(dtype, safe=False)
    raise_if_any(np.abs(values) >= 10.0 ** (dtype.precision - dtype.scale))
    # Cast through the shortest round-trip text, so that the decimal has no binary rounding error.
    return array.cast(pa.string()).cast(dtype, safe=False)


def _build_list_array(
    batch: Batch, column: OutputColumn, lists: ListColumn, dtype: pa.DataType
) -> pa.Array:
    values, is_item_null, lengths = lists.values, lists.is_item_null, lists.lengths
    buffers = [build_validity_buffer(lists.is_null)]
    if not pa.types.is_fixed_size_list(dtype):
        buffers.append(pa.py_buffer(lists.offsets.astype(get_offset_dtype(dtype))))
    elif lists.is_null.any():  # a null list of this type has items too
        lengths, is_present = (
            np.full(len(lengths), dtype.list_size),
            ~lists.is_null.repeat(dtype.list_size),
        )
        values, is_item_null = np.zeros(len(is_present)), ~is_present & dtype.value_field.nullable
        values[is_present], is_item_null[is_present] = lists.values, lists.is_item_null
    items = _cast_values(batch, column, values, is_item_null, dtype.value_type, lengths)
    return pa.Array.from_buffers(dtype, len(lengths), buffers, children=[items])
