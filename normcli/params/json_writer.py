"""Writes the params file, which docs/params.md specifies."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import orjson

from normcli.column_settings import ColumnSettings
from normcli.methods.base import Parameter
from normcli.methods.registry import get_option_names
from normcli.params.model import (
    GROUP_STATISTICS,
    ColumnParams,
    FittedParams,
    get_setting_parameters,
)

FORMAT, LATEST_VERSION = "normcli-params", 2


def to_json(params: FittedParams) -> bytes:
    return b"".join(iter_json(params))


def iter_json(params: FittedParams) -> Iterator[bytes]:
    """Yield the document in pieces, a per-group list at a time, since those can be very long."""
    arrays: list[np.ndarray] = []

    def defer_array(values: np.ndarray) -> orjson.Fragment:
        arrays.append(values)
        return orjson.Fragment(b"\0")  # a placeholder that JSON never contains

    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    text = orjson.dumps(_build_document(params), defer_array, options)
    for piece, values in itertools.zip_longest(text.split(b"\0"), arrays):
        yield piece
        if values is not None:
            yield orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)


def _build_document(params: FittedParams) -> dict[str, object]:
    input_entry = {"header": params.input_has_header, "columns": _format_inline(params.input_names)}
    return {
        "format": FORMAT,
        "version": _get_version(params),
        "rows": params.row_count,
        "columns": {name: _build_column(column) for name, column in params.columns.items()},
        "input": input_entry | _omit_empty(types=params.input_types),
        **_omit_empty(
            map={name: _build_mapped(column) for name, column in params.mapped_columns.items()},
            lists=params.list_lengths,
            weights=params.weights,
            where=params.conditions,
            left_out=params.left_out,
            na=params.na,
            shared=params.shared,
            norm_column=params.norm_column,
            groups=params.by
            and {"by": _format_inline(params.by), "keys": _format_inline(params.group_keys)},
        ),
    }


def _get_version(params: FittedParams) -> int:
    """Return the lowest version whose readers transform data in the same way."""
    needs_version_2 = (
        params.mapped_columns
        or params.list_lengths
        or any(
            column.rules.suffixes
            or column.settings != ColumnSettings()
            or column.method.params_version > 1
            or (column.type.is_list and (column.rules.na or not column.method.is_row_wise))
            for column in params.columns.values()
        )
    )
    return 2 if needs_version_2 else 1


def _build_column(column: ColumnParams) -> dict[str, object]:
    method = column.method
    entry: dict[str, object] = {
        "method": method.name,
        "count": column.count,
        "missing": column.missing,
        "min": column.min,
        "max": column.max,
        "mean": column.mean,
        "std": column.std,
    }
    if column.raw_mean_and_std:
        entry["raw_mean"], entry["raw_std"] = column.raw_mean_and_std
    overall, groups = _split_arrays(column, (*GROUP_STATISTICS, *method.parameters))
    settings, setting_groups = _build_settings(column)
    entry |= overall | _build_options(method, get_option_names(method)) | settings
    return entry | _omit_empty(
        **_build_input_format(column),
        target=column.is_target,
        groups=len(column.arrays["count"]) > 1 and groups | setting_groups,
    )


def _build_mapped(column: ColumnParams) -> dict[str, object]:
    settings, groups = _build_settings(column)
    entry = {"column": column.source, "missing": column.missing, **settings}
    has_groups = len(column.arrays["count"]) > 1
    return entry | _omit_empty(**_build_input_format(column), groups=has_groups and groups)


def _build_settings(column: ColumnParams) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    """Return the members for the settings that are in use, and their per-group arrays."""
    settings = column.settings
    names = [name for name, value in vars(settings).items() if value is not False]
    overall, groups = _split_arrays(column, get_setting_parameters(settings))
    return _build_options(settings, names) | overall, groups


def _build_options(owner: object, names: Sequence[str]) -> dict[str, object]:
    values = ((name, getattr(owner, name)) for name in names)
    return {
        name: _format_inline(value) if isinstance(value, tuple) else value
        for name, value in values
        if value is not None
    }


def _build_input_format(column: ColumnParams) -> dict[str, object]:
    rules = column.rules
    return {
        "type": column.type.name,
        "decimals": column.decimals and _format_inline(column.decimals),
        "decimal_mark": column.decimal_separator,
        "sign": column.sign,
        "suffixes": dict(rules.suffixes),
        "na": rules.na,
        "not_na": rules.not_na and _format_inline(rules.not_na),
    }


def _split_arrays(
    column: ColumnParams, parameters: Sequence[Parameter]
) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    """Return the overall value of each parameter, and its values for the groups."""
    overall, groups = dict[str, object](), {}
    for parameter in parameters:
        values = np.ascontiguousarray(column.arrays[parameter.name])
        if parameter.length_name:
            length = column.arrays[parameter.length_name][0]
            overall[parameter.name] = _format_inline(values[:length])
        else:
            length, overall[parameter.name] = 1, values[0].item()
        groups[parameter.name] = values[length:]
    return overall, groups


def _omit_empty(**members: object) -> dict[str, object]:
    return {key: value for key, value in members.items() if value}


def _format_inline(values: object) -> orjson.Fragment:
    """Serialize a list on one line of the indented document."""
    return orjson.Fragment(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY))
