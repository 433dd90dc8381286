"""Gives the Parquet files of an output directory one schema when their inputs' schemas differ."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from normcli.column_types import widen_dtype
from normcli.errors import DataError
from normcli.formats.arrow.arrays import decode_dictionary, format_strings, is_text
from normcli.formats.arrow.editor import ArrowEditor, parse_dtype
from normcli.formats.schema import FragmentSchema, OutputSchema, UnifiedSchema
from normcli.messages import escape_text, quote_text
from normcli.missing_values import NA_TOKENS


class ColumnCast(NamedTuple):
    """Converts a pass-through column of one file to its field in the unified schema."""

    label: str
    field: pa.Field
    is_key: bool

    def apply(self, array: pa.Array) -> pa.Array:
        target = self.field.type
        if array.type == target:
            return array
        if array.null_count == len(array):
            return pa.nulls(len(array), target)
        try:
            values = decode_dictionary(array)
            # A key is compared as text, so float32 0.1 must become 0.1, not 0.10000000149.
            if is_text(target) or (self.is_key and pa.types.is_floating(values.type)):
                values = format_strings(values)
            elif is_text(values.type) and not is_text(_get_value_type(target)):
                values = _replace_na_tokens_with_null(values)  # CSV cells, to be parsed
            if pa.types.is_dictionary(target):
                values = values.cast(target.value_type).dictionary_encode()
            return values.cast(target)
        except pa.ArrowException as error:
            raise DataError(
                f"{self.label}, column {quote_text(self.field.name)}: cannot convert {array.type} "
                f"to {target}, the type that the output files share "
                f"({escape_text(str(error), 200)}). Give the column one type in all input files, "
                "or process them separately."
            ) from error


def _replace_na_tokens_with_null(strings: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    pattern = f"(?i)^({'|'.join(map(re.escape, NA_TOKENS))})?$"
    is_missing = pc.match_substring_regex(strings, pattern)
    return pc.if_else(is_missing, pa.nulls(len(strings), strings.type), strings)


type ColumnCasts = Mapping[int, ColumnCast]  # by position in the file


class _FragmentColumn(NamedTuple):
    """One file's version of an output column."""

    label: str
    field: pa.Field
    foreign_type: str | None = None

    def format_type(self) -> str:
        return f"{self.foreign_type or self.field.type} in {self.label}"


def unify_schemas(
    fragments: Sequence[FragmentSchema],
    names: list[str],
    output_schema: OutputSchema,
    csv_types: Mapping[str, str],
) -> tuple[UnifiedSchema, dict[str, str]]:
    """Return the output's schema, and the type in which to read each column of the CSV files.

    `names` and `output_schema` are those of the first file. Raises `DataError` if a column's types
    have no common type.
    """
    passthrough = set(output_schema.get_passthrough_positions(len(names)))
    read_types = dict(csv_types)
    parquet_columns: dict[int, list[_FragmentColumn]] = {}
    csv_columns: dict[int, _FragmentColumn] = {}
    stored_names = (
        fragments[0].schema.names if fragments[0].schema and fragments[0].names == names else names
    )
    for fragment in fragments:
        if fragment.schema is None:
            types = [
                csv_types.get(name, "string") if position in passthrough else "float64"
                for position, name in enumerate(names)
            ]
            fields = list(map(pa.field, names, map(pa.type_for_alias, types), strict=True))
        else:
            fields = [
                fragment.schema.field(position).with_name(stored_name)
                for position, stored_name in zip(fragment.positions, stored_names, strict=True)
            ]
        editor = ArrowEditor(
            pa.schema(fields), output_schema, output_schema.may_add_nulls or fragment.schema is None
        )
        for position, output_field in zip(editor.input_positions, editor.schema, strict=True):
            if fragment.schema is None:
                csv_columns.setdefault(position, _FragmentColumn(fragment.label, output_field))
                continue
            is_copied = position in passthrough
            foreign_type = (
                fragment.foreign_types[fragment.positions[position]] if is_copied else None
            )
            column = _FragmentColumn(fragment.label, output_field, foreign_type)
            parquet_columns.setdefault(position, []).append(column)

    unified_fields = []
    for position in parquet_columns or csv_columns:
        columns, is_key = parquet_columns.get(position, []), position in output_schema.keys
        csv_column = csv_columns.get(position)
        unified = _unify_columns(columns or [csv_columns[position]], is_key)
        if csv_column and columns:
            unified, is_read_as_text = _add_csv_column(unified, csv_column, is_key)
            if is_read_as_text and position in passthrough:
                read_types[names[position]] = "string"
        unified_fields.append(unified.field)
    has_arrow_schema = any(
        fragment.has_arrow_schema or fragment.schema is None for fragment in fragments
    )
    return UnifiedSchema(pa.schema(unified_fields), has_arrow_schema), read_types


def _unify_columns(columns: Sequence[_FragmentColumn], is_key: bool) -> _FragmentColumn:
    unified = columns[0]
    for column in columns[1:]:
        common_type = _find_common_type(unified.field.type, column.field.type, is_key)
        # A foreign type is only ever copied. INT96 reads as the same type as other timestamps.
        foreign_types = {unified.foreign_type, column.foreign_type}
        if (
            common_type is None
            or (len(foreign_types) > 1 and foreign_types != {"INT96", None})
            or any(c.foreign_type and c.field.type != common_type for c in (unified, column))
        ):
            raise _build_conflict_error(unified, column)
        is_nullable = unified.field.nullable or column.field.nullable
        merged = unified.field.with_type(common_type).with_nullable(is_nullable)
        is_untyped = pa.types.is_null(unified.field.type)
        unified = (column if is_untyped or column.foreign_type else unified)._replace(field=merged)
    return unified


def _add_csv_column(
    parquet: _FragmentColumn, csv: _FragmentColumn, is_key: bool
) -> tuple[_FragmentColumn, bool]:
    """Return the unified column, and whether to read the CSV cells as text and then cast them."""
    parquet_type, csv_type = _get_value_type(parquet.field.type), csv.field.type
    parquet = parquet._replace(field=parquet.field.with_nullable(True))
    if parquet.foreign_type not in (None, "INT96") or parquet_type.num_fields:
        raise _build_conflict_error(parquet, csv)
    is_number = pa.types.is_integer(parquet_type) or pa.types.is_floating(parquet_type)
    if is_key and is_text(csv_type) and (is_number or pa.types.is_decimal(parquet_type)):
        return parquet._replace(field=parquet.field.with_type(csv_type)), True
    if is_number or pa.types.is_null(parquet_type):
        return _unify_columns([parquet, csv], is_key), False
    return parquet, True


def _build_conflict_error(first: _FragmentColumn, second: _FragmentColumn) -> DataError:
    return DataError(
        f"column {quote_text(first.field.name)} is {first.format_type()} but "
        f"{second.format_type()}, so the output files cannot share one schema. Give the column one "
        "type in all input files, or process them separately."
    )


def _get_value_type(dtype: pa.DataType) -> pa.DataType:
    return dtype.value_type if pa.types.is_dictionary(dtype) else dtype


def _find_common_type(first: pa.DataType, second: pa.DataType, is_key: bool) -> pa.DataType | None:
    """Return a type that holds the values of both, or None. A cast to it must still be checked."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_dictionary(first) != pa.types.is_dictionary(second):
        return _find_common_type(_get_value_type(first), _get_value_type(second), is_key)
    both = first, second
    if any(map(is_text, both)):
        return pa.large_string() if all(map(is_text, both)) else None
    floats, decimals = sum(map(pa.types.is_floating, both)), sum(map(pa.types.is_decimal, both))
    if floats + decimals + sum(map(pa.types.is_integer, both)) == 2:
        if floats and decimals:
            return None
        if floats:
            is_narrow = floats == 2 and not is_key and pa.float64() not in both
            return pa.float32() if is_narrow else pa.float64()
        common_type = parse_dtype(widen_dtype(str(first), str(second)))
        # More decimal places would change a key's text: 1.50 is not the key 1.500.
        changes_key = is_key and decimals == 2 and first.scale != second.scale
        return None if changes_key or pa.types.is_floating(common_type) else common_type
    if is_key and all(map(pa.types.is_duration, both)):  # the key's text is a count of units
        return None
    if all(map(pa.types.is_timestamp, both)) and first.tz and second.tz:
        second = pa.timestamp(second.unit, first.tz)  # the instants stay the same
    schemas = [pa.schema([("column", first)]), pa.schema([("column", second)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None
