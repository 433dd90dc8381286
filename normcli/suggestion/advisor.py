"""Profiles a data set with one fit, and builds a suggestion for each of its columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from normcli.column_names import get_item_names
from normcli.column_settings import ColumnSettings, get_indicator_name
from normcli.fitting.options import FitOptions
from normcli.fitting.pipeline import FitResult, fit_dataset
from normcli.fitting.screening import FLAG
from normcli.formats.schema import TableSchema
from normcli.messages import pluralize, quote_text
from normcli.params.model import ColumnParams
from normcli.scan.dataset import Dataset
from normcli.suggestion.rule import FLAG_CHOICE, Choice, choose_feature_method, choose_target_method
from normcli.suggestion.shape import KNOT_COUNT, measure_shape


class ColumnSuggestion(NamedTuple):
    name: str
    options: Mapping[str, object]  # the column's config table, or empty if it is left out
    reason: str


class Suggestion(NamedTuple):
    row_count: int
    columns: list[ColumnSuggestion]  # in the order of the input


def suggest_columns(dataset: Dataset, options: FitOptions) -> Suggestion:
    """`options` selects the rows and the columns. Raises what `fit_dataset` raises."""
    profile_options = replace(
        options,
        method="quantile",
        method_options={"knots": KNOT_COUNT},
        settings=ColumnSettings(fill="mean"),  # without a fill, `unfilled_columns` is empty
    )
    result = fit_dataset(dataset, profile_options)
    params, schema = result.params, dataset.schema
    choices, unfilled_names = _choose_methods(result), set(result.unfilled_columns)
    suggestions = []
    for name in _list_names(result):
        if column := params.columns.get(name):
            suggestions.append(_suggest_fitted(column, choices[name], schema))
        elif name in unfilled_names and params.left_out[name] == FLAG:
            suggestions.append(_add_fill(name, FLAG_CHOICE, "missing cells", schema))
        else:
            reason = f"left out ({params.left_out[name]})"
            if name in unfilled_names:
                reason += ", so its missing cells stay"
            suggestions.append(ColumnSuggestion(name, {}, reason))
    return Suggestion(params.row_count, suggestions)


def _choose_methods(result: FitResult) -> dict[str, Choice]:
    columns, constant_names = result.params.columns, set(result.constant_columns)
    shapes = {name: measure_shape(c, name in constant_names) for name, c in columns.items()}
    targets = {
        name: choose_target_method(shapes[name]) for name, c in columns.items() if c.is_target
    }
    has_nonlinear_target = any(choice.is_nonlinear for choice in targets.values())
    return {
        name: targets.get(name) or choose_feature_method(shape, has_nonlinear_target)
        for name, shape in shapes.items()
    }


def _list_names(result: FitResult) -> list[str]:
    """Return the input's column names, with each expanded list replaced by its positions."""
    params, names = result.params, list[str]()
    for name in params.input_names:
        if name in params.columns or name in params.left_out:
            names.append(name)
        elif length := params.list_lengths.get(name):
            names += get_item_names(name, length)
        else:  # a list whose positions are all left out
            index = 0
            while (item_name := f"{name}[{index}]") in params.left_out:
                names.append(item_name)
                index += 1
    return names


def _suggest_fitted(column: ColumnParams, choice: Choice, schema: TableSchema) -> ColumnSuggestion:
    missing_cells = pluralize(column.missing, "missing cell")
    if column.is_target:
        note = f"; {missing_cells}, not filled" if column.missing else ""
        return ColumnSuggestion(column.name, choice.options, f"target; {choice.reason}{note}")
    if column.missing:
        return _add_fill(column.name, choice, missing_cells, schema)
    return ColumnSuggestion(column.name, choice.options, choice.reason)


def _add_fill(
    name: str, choice: Choice, missing_cells: str, schema: TableSchema
) -> ColumnSuggestion:
    """Add a fill to `choice`, and a missing indicator unless `schema` has a column of its name."""
    options = {**choice.options, "fill": "median"}
    reason, indicator_name = f"{choice.reason}; {missing_cells}", get_indicator_name(name)
    if schema.find_key(indicator_name) is not None:
        note = f"no indicator, because {quote_text(indicator_name)} is already a column"
        return ColumnSuggestion(name, options, f"{reason}; {note}")
    return ColumnSuggestion(name, {**options, "missing_indicator": True}, reason)
