"""Reads and validates the params file, which docs/params.md specifies."""

import codecs
import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import orjson

from normcli.cell_rules import CellRules
from normcli.column_settings import ColumnSettings
from normcli.column_types import MAX_COLUMNS, MAX_DECIMALS, ColumnType
from normcli.errors import ParamsError, UsageError
from normcli.messages import quote_text
from normcli.methods.base import Method, Parameter, Parameters
from normcli.methods.registry import create_method
from normcli.params.json_object import InvalidJsonError, JsonObject
from normcli.params.json_writer import FORMAT, LATEST_VERSION
from normcli.params.model import (
    GROUP_STATISTICS,
    ColumnParams,
    FittedParams,
    get_setting_parameters,
)
from normcli.storage import compression
from normcli.storage.discovery import STANDARD_STREAM, Source
from normcli.storage.input_stream import InputStream
from normcli.version import __version__


def read_params(location: str) -> FittedParams:
    """Read a path, a URL or standard input, which may be compressed."""
    if location == STANDARD_STREAM and os.isatty(0):
        raise UsageError("PARAMS is -, but standard input is a terminal. Name the params file.")
    source = Source(location, None)
    with source.open() as file:
        stream = InputStream(file, source.label)
        if codec := compression.detect_codec(stream.peek(16)):
            stream = stream.open_decompressed(codec)
        if not stream.peek(4096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            hint = "" if location == STANDARD_STREAM else " PARAMS comes before the input."
            raise ParamsError(
                f"{source.label} is not a params file, such as `normcli fit` writes.{hint}"
            )
        return from_json(b"".join(iter(lambda: stream.read(1 << 20), b"")), source.label)


def from_json(content: bytes, label: str) -> FittedParams:
    """Parse a document. `label` names it in a `ParamsError`."""
    try:
        document = JsonObject(orjson.loads(content.removeprefix(codecs.BOM_UTF8)), "the file")
        if document.get_value("format", str, None) != FORMAT:
            raise ParamsError(f"{label} is not a params file, such as `normcli fit` writes.")
        if (version := document.get_value("version", int)) > LATEST_VERSION:
            raise ParamsError(
                f"{label} has params version {version}, but normcli {__version__} reads only up "
                f"to version {LATEST_VERSION}. Upgrade normcli."
            )
        document.validate_member(version >= 1, "version", "1 or more")
        return _parse_document(document)
    except (orjson.JSONDecodeError, InvalidJsonError, UsageError) as error:
        raise ParamsError(
            f"{label} is corrupt: {str(error).rstrip('.')}. Run `normcli fit` again."
        ) from error


def _parse_document(document: JsonObject) -> FittedParams:
    groups = document.get_object("groups", {"by": [], "keys": []})
    by, keys = groups.get_list("by", str), list(map(tuple, groups.get_list("keys", list)))
    are_texts = {type(part) for key in keys for part in key} <= {str}
    are_valid = are_texts and set(map(len, keys)) <= {len(by)} and len(set(keys)) == len(keys)
    groups.validate_member(
        are_valid and bool(by) == bool(keys), "keys", 'distinct lists of text, as long as "by"'
    )
    columns = {
        name: _parse_column(name, JsonObject(entry, f"column {quote_text(name)}"), len(keys))
        for name, entry in document.get_value("columns", dict).items()
    }
    document.validate_member(columns, "columns", "non-empty")
    document.validate_member(document.get_value("rows", int) > 0, "rows", "above 0")
    input_entry = document.get_object("input", {})
    input_types = input_entry.get_mapping("types", str)
    are_known = set(input_types.values()) <= {"string", "int64", "float64"}
    input_entry.validate_member(are_known, "types", "string, int64 or float64 for each column")
    list_lengths = document.get_mapping("lists", int)
    are_valid = all(0 < length <= MAX_COLUMNS for length in list_lengths.values())
    document.validate_member(are_valid, "lists", f"lengths from 1 to {MAX_COLUMNS}")
    mapped_columns = {
        name: _parse_mapped(name, JsonObject(entry, f"map {quote_text(name)}"), columns, len(keys))
        for name, entry in document.get_value("map", dict, {}).items()
    }
    return FittedParams(
        row_count=document.get_value("rows", int),
        columns=columns,
        input_names=input_entry.get_list("columns", str, list(columns)),
        input_has_header=input_entry.get_value("header", bool, True),
        na=tuple(document.get_list("na", str, [])),
        by=by,
        group_keys=keys,
        shared=document.get_value("shared", bool, False),
        norm_column=document.get_value("norm_column", str, None),
        left_out=document.get_mapping("left_out", str),
        input_types=input_types,
        mapped_columns=mapped_columns,
        list_lengths=list_lengths,
        weights=document.get_value("weights", str, None),
        conditions=document.get_list("where", str, []),
    )


def _parse_column(name: str, entry: JsonObject, group_count: int) -> ColumnParams:
    method = create_method(entry.get_value("method", str), entry.members)
    settings = _parse_settings(entry)
    parameters = [*GROUP_STATISTICS, *method.parameters, *get_setting_parameters(settings)]
    arrays = _parse_arrays(entry, parameters, group_count)
    entry.validate_member(arrays["count"][0] > 0, "count", "above 0")
    raw_mean_and_std = None
    if "raw_mean" in entry.members:
        raw_mean_and_std = entry.get_value("raw_mean", float), entry.get_value("raw_std", float)
        entry.validate_member(raw_mean_and_std[1] >= 0, "raw_std", "0 or more")
    entry.validate_member(entry.get_value("std", float) >= 0, "std", "0 or more")
    return replace(
        _parse_input_format(name, entry, method, settings, arrays),
        mean=entry.get_value("mean", float),
        std=entry.get_value("std", float),
        missing=entry.get_value("missing", int),
        is_target=entry.get_value("target", bool, False),
        raw_mean_and_std=raw_mean_and_std,
    )


def _parse_input_format(
    name: str, entry: JsonObject, method: Method, settings: ColumnSettings, arrays: Parameters
) -> ColumnParams:
    """Read what fitted and mapped columns have alike. The caller sets the statistics."""
    entry.validate_member(
        (missing := entry.get_value("missing", int, 0)) >= 0, "missing", "0 or more"
    )
    decimals = entry.get_list("decimals", int, [])
    are_valid = not decimals or (
        len(decimals) == 2 and 0 <= decimals[0] <= decimals[1] <= MAX_DECIMALS
    )
    entry.validate_member(are_valid, "decimals", f"two ascending numbers from 0 to {MAX_DECIMALS}")
    separator = entry.get_value("decimal_mark", str, None)
    entry.validate_member(separator in (None, ".", ","), "decimal_mark", "a point or a comma")
    return ColumnParams(
        name,
        method,
        arrays,
        missing=missing,
        mean=math.nan,
        std=math.nan,
        type=_parse_type(entry),
        decimals=(decimals[0], decimals[1]) if decimals else None,
        decimal_separator=separator,
        rules=_parse_rules(entry),
        is_target=False,
        sign=entry.get_value("sign", str, None),
        settings=settings,
    )


def _parse_mapped(
    name: str, entry: JsonObject, columns: Mapping[str, ColumnParams], group_count: int
) -> ColumnParams:
    source = entry.get_value("column", str)
    is_valid = source in columns and name not in columns and not columns[source].method.is_row_wise
    entry.validate_member(is_valid, "column", "another fitted column that has parameters")
    settings = _parse_settings(entry)
    parameters = get_setting_parameters(settings)
    arrays = _parse_arrays(entry, parameters, group_count) if parameters else {}
    column = _parse_input_format(name, entry, columns[source].method, settings, arrays)
    entry.validate_member(
        column.type.is_list == columns[source].type.is_list,
        "type",
        "list if and only if its source's is",
    )
    return column.inherit_fit(columns[source])


def _parse_settings(entry: JsonObject) -> ColumnSettings:
    settings = ColumnSettings().override(entry.members)
    is_valid = settings.fill is not None or not settings.missing_indicator
    entry.validate_member(is_valid, "fill", 'present with "missing_indicator"')
    return settings


def _parse_rules(entry: JsonObject) -> CellRules:
    suffixes = tuple(entry.get_mapping("suffixes", float).items())
    are_valid = all(text and factor > 0 for text, factor in suffixes)
    entry.validate_member(are_valid, "suffixes", "texts with factors above 0")
    not_na = tuple(map(float, entry.get_list("not_na", float, [])))
    return CellRules(tuple(entry.get_list("na", str, [])), not_na, suffixes)


def _parse_arrays(
    entry: JsonObject, parameters: Sequence[Parameter], group_count: int
) -> Parameters:
    """Read the statistics and parameters that are stored both overall and per group."""
    is_consistent = group_count or "groups" not in entry.members
    entry.validate_member(is_consistent, "groups", "absent, as it is in the file")
    per_group = entry.get_object("groups") if group_count else None
    arrays: Parameters = {}
    for key, item_type, is_positive, _, length_name in parameters:
        overall = (
            entry.get_list(key, item_type) if length_name else [entry.get_value(key, item_type)]
        )
        values = overall + (per_group.get_list(key, item_type) if per_group else [])
        lengths = arrays[length_name] if length_name else np.ones(1 + group_count, int)
        is_complete = len(overall) == lengths[0] and len(values) == lengths.sum()
        entry.validate_member(
            is_complete and lengths.min() > 0, key, "as long as its count, for each group"
        )
        entry.validate_member(
            item_type is float or 0 <= min(values) <= max(values) < 2**53, key, "a count"
        )
        arrays[key] = array = np.array(values, item_type)
        entry.validate_member(not is_positive or (array > 0).all(), key, "above 0")
        if length_name:
            descents = np.flatnonzero(array[1:] < array[:-1]) + 1
            entry.validate_member(
                np.isin(descents, np.cumsum(lengths)).all(), key, "in ascending order"
            )
    for low, high in (("min", "max"), ("winsorize_min", "winsorize_max"), ("center", "upper")):
        if high in arrays:
            entry.validate_member((arrays[low] <= arrays[high]).all(), low, f'at most "{high}"')
    return arrays


def _parse_type(entry: JsonObject) -> ColumnType:
    name = entry.get_value("type", str, "float64")
    with contextlib.suppress(ValueError):
        column_type = ColumnType.from_name(name)
        if column_type.is_numeric or column_type.is_list:
            return column_type
    raise entry.build_error("type", "a numeric type")
