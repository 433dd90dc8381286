"""The fitted parameters as lines of text and rows of a table."""

import itertools
from collections.abc import Sequence

from normcli.errors import UsageError
from normcli.messages import (
    NOTICE_NAME_LIMIT,
    escape_text,
    format_name_list,
    format_number,
    format_reasons,
    pluralize,
    quote_text,
)
from normcli.methods.base import Method
from normcli.methods.registry import METHODS, get_option_names
from normcli.params.model import ColumnParams, FittedParams
from normcli.stats.no_data import format_code


def _group_displayed_parameters() -> list[list[str]]:
    """Group the displayed parameters' names by the first method that declares them."""
    first_methods = dict[str, str]()
    for method in METHODS.values():
        for parameter in method.parameters:
            if parameter.is_displayed:
                first_methods.setdefault(parameter.name, method.name)
    return [list(names) for _, names in itertools.groupby(first_methods, first_methods.get)]


PARAMETER_GROUPS = _group_displayed_parameters()
PARAMETERS = [name for group in PARAMETER_GROUPS for name in group]


def format_summary(fitted: FittedParams) -> list[str]:
    """Return the lines that `show` prints above the table."""
    columns, all_columns = fitted.columns.values(), fitted.all_columns.values()
    methods = "; ".join(map(_format_method, dict.fromkeys(column.method for column in columns)))
    summary = f"{pluralize(len(columns), 'column')} fitted on {pluralize(fitted.row_count, 'row')}"
    lines = [f"{summary}{', one fit for each method' if fitted.shared else ''}: {methods}."]
    if fitted.by:
        keys = format_name_list([",".join(key) for key in fitted.group_keys])
        lines.append(
            f"{pluralize(len(fitted.group_keys), 'group')} by {format_name_list(fitted.by)}: "
            f"{keys}."
        )
    names_by_label = {
        "Target": [column.name for column in columns if column.is_target],
        "Weights": [fitted.weights] if fitted.weights else [],
        "Also missing": list(
            dict.fromkeys(token for column in all_columns for token in column.rules.na)
        ),
        "Norm column": [fitted.norm_column] if fitted.norm_column else [],
        "Not missing": list(
            dict.fromkeys(format_code(code) for c in all_columns for code in c.rules.not_na)
        ),
        "Suffixes": list(
            dict.fromkeys(
                f"{suffix}:{factor:g}" for c in all_columns for suffix, factor in c.rules.suffixes
            )
        ),
    }
    lines += [
        f"{label}: {format_name_list(names, NOTICE_NAME_LIMIT)}."
        for label, names in names_by_label.items()
        if names
    ]
    if fitted.conditions:
        lines.append(f"Where: {' and '.join(escape_text(c, 200) for c in fitted.conditions)}.")
    lists = {name: pluralize(length, "position") for name, length in fitted.list_lengths.items()}
    lists |= {c.name: "pooled" for c in all_columns if c.type.is_list and not c.method.is_row_wise}
    if lists:
        lines.append(f"Lists: {format_reasons(lists)}.")
    transformed = {*fitted.all_columns, *fitted.list_lengths}
    reasons = dict.fromkeys((name for name in fitted.input_names if name not in transformed), "")
    reasons |= fitted.left_out
    if reasons:
        lines.append(f"Left alone: {format_reasons(reasons)}.")
    return lines


def _format_method(method: Method) -> str:
    """Return the method's name, with the options that differ from their defaults."""
    default = type(method)()
    options = [
        f"{name} {_format_option_value(getattr(method, name))}"
        for name in get_option_names(method)
        if getattr(method, name) != getattr(default, name)
    ]
    return f"{method.name} ({', '.join(options)})" if options else method.name


def _format_option_value(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_format_option_value, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def find_slot(fitted: FittedParams, group: str | None) -> int:
    """Return the slot of the `--group` key `group`, or 0, the overall fit, for None."""
    if group is None:
        return 0
    if not fitted.by:
        raise UsageError("--group needs a fit that was made with --by.")
    keys = [",".join(key) for key in fitted.group_keys]
    if group not in keys:
        raise UsageError(
            f"--group {quote_text(group)} was not fitted. There are {format_name_list(keys)}."
        )
    return 1 + keys.index(group)


def build_table(columns: Sequence[ColumnParams], slot: int) -> tuple[list[str], list[list[str]]]:
    """Return the headers, and a row per column with the parameters of `slot`."""
    rows = [_format_cells(column, slot) for column in columns]
    order = ("column", "method", "count", "missing", "min", "max", "mean", "std", *PARAMETERS)
    headers = [header for header in order if any(header in cells for cells in rows)]
    return headers, [[cells.get(header, "") for header in headers] for cells in rows]


def _format_cells(column: ColumnParams, slot: int) -> dict[str, str]:
    """Return the formatted cells of one table row, by header."""
    cells = {"column": escape_text(column.name), "method": column.method.name}
    cells["count"] = f"{column.arrays['count'][slot]:,}"
    if not slot:  # these statistics are not stored per group
        cells["missing"] = f"{column.missing:,}"
        cells |= {"mean": format_number(column.mean), "std": format_number(column.std)}
    names = [name for name in ("min", "max", *PARAMETERS) if name in column.arrays]
    return cells | {name: format_number(column.arrays[name][slot]) for name in names}
