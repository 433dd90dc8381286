"""Selects the columns that a fit reads, by their names and declared types."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from normcli.cell_rules import CellRules
from normcli.column_mappings import resolve_mappings
from normcli.column_names import ColumnIndex
from normcli.column_settings import ColumnSettings
from normcli.column_types import TypeKind
from normcli.errors import DataError, UsageError
from normcli.fitting.candidate_checks import validate_weighted_column
from normcli.fitting.column_options import ColumnResolver
from normcli.fitting.integer_roles import LABEL
from normcli.fitting.list_expansion import expand_selected_lists
from normcli.fitting.options import FitOptions
from normcli.fitting.row_selection import bind_condition, bind_weights
from normcli.formats.schema import KeySource, TableSchema
from normcli.messages import quote_text, shell_quote
from normcli.methods.base import Method
from normcli.scan.dataset import Dataset
from normcli.scan.request import ScanColumn, ScanRequest
from normcli.scan.row_filter import RowFilter
from normcli.text_measurements import find_measurement_in_strings

# Reasons to leave a column out.
NOT_NUMBERS, NO_VALUES, GROUP_KEY = "not numbers", "no values", "group key"
LISTS, WEIGHTS = "lists, which -c must name", "weights"
TARGET_IN_NORM = "a target cannot be part of a row's norm"


class Candidate(NamedTuple):
    """A column that is read, and fitted unless its cells give a reason not to."""

    name: str
    position: int
    method: Method
    is_named: bool  # by its exact name, so it is fitted or the run stops
    is_selected: bool  # named, or matched by -c, so it is fitted if it holds numbers
    is_target: bool
    rules: CellRules
    settings: ColumnSettings
    source: str | None = None  # the fitted column whose parameters a mapped column uses


class ColumnSelection(NamedTuple):
    schema: TableSchema  # with its selected lists expanded
    candidates: list[Candidate]  # scalar columns: each method's together, and then mapped ones
    list_candidates: list[Candidate]
    keys: dict[str, KeySource]
    filters: list[RowFilter]
    weights: ScanColumn | None
    left_out: dict[str, str]  # the reason for each column that is left out by default
    deselected: dict[str, str]  # the reason for each column that -c or -x leaves out

    def build_request(self) -> ScanRequest:
        scalars, lists = (
            [ScanColumn(candidate.position, candidate.rules) for candidate in candidates]
            for candidates in (self.candidates, self.list_candidates)
        )
        keys, items = list(self.keys.values()), self.schema.list_items
        return ScanRequest(scalars, lists, keys, items, self.filters, self.weights)


def select_columns(dataset: Dataset, options: FitOptions) -> ColumnSelection:
    schema = expand_selected_lists(dataset, options)
    index, list_lengths = schema.index, schema.list_lengths
    with_partitions = ColumnIndex(
        [*schema.names, *schema.partition_keys], index.where, list_lengths
    )
    selected = index.select(options.columns, "-c")
    excluded = with_partitions.select(options.exclude, "-x")
    targets = index.select(options.target, "--target")
    rules, resolver = options.cells.resolve_rules(index), ColumnResolver(options, index)
    for name in with_partitions.select(options.config_exclude, "exclude"):
        is_flagged = any(each.is_flag for each in resolver.get_overrides(name).named_keys.values())
        if not (is_flagged or (options.has_columns_flag and selected.get(name))):
            excluded[name] = True
    sources = _resolve_sources(options, index)
    source_names = set(sources.values())
    if options.norm_column is not None and index.find(options.norm_column) is not None:
        raise UsageError(
            f"--norm-column {shell_quote(options.norm_column)} is already a column. Choose "
            "another name."
        )

    selection, unread = _select_rows_and_groups(schema, dataset.schema, options, rules), []
    roles = dict.fromkeys(selection.keys, GROUP_KEY)
    roles |= {schema.names[selection.weights.position]: WEIGHTS} if selection.weights else {}
    for position, name in enumerate(schema.names):
        if name in list_lengths:  # its positions stand for it
            continue
        overrides, source, is_target = (
            resolver.get_overrides(name),
            sources.get(name),
            name in targets,
        )
        is_mapped = source is not None or name in source_names
        if name in excluded:
            selection.deselected[name] = "excluded"
            continue
        if options.columns and not (name in selected or is_target or is_mapped):
            for override in overrides.named_keys.values():
                if override.is_flag:
                    raise UsageError(
                        f"{override.origin} names {quote_text(name)}, which -c does not select."
                    )
            selection.deselected[name] = "not selected"
            continue
        column_type = schema.types[position]
        is_named = selected.get(name, False) or overrides.is_named or is_mapped
        is_named |= column_type.is_list and targets.get(name, False) and options.shared
        if source and "method" in overrides.named_keys:
            raise UsageError(f"{quote_text(name)} has both --map and a method. Remove one of them.")
        candidate = Candidate(
            name,
            position,
            resolver.resolve_method(source or name),
            is_named,
            is_named or name in selected,
            is_target,
            rules[position],
            resolver.resolve_settings(name, is_target, source),
            source,
        )
        if (reason := roles.get(name) or _get_exclusion_reason(candidate, schema)) is None:
            is_list = column_type.is_list
            (selection.list_candidates if is_list else selection.candidates).append(candidate)
        elif is_named:
            raise (UsageError if column_type.is_scalar or column_type.is_list else DataError)(
                f"{schema.label}, column {quote_text(name)} cannot be fitted: {reason}. Pass -x "
                f"{shell_quote(name)}."
            )
        else:
            selection.left_out[name] = reason
            unread.append(candidate)
    _reject_unread_measurements(dataset, schema, unread, selection.left_out)
    _validate_candidates(selection, options, resolver)
    selection.candidates.sort(key=lambda c: (bool(c.source), c.method.name, repr(c.method)))
    return selection


def _select_rows_and_groups(
    schema: TableSchema, stored_schema: TableSchema, options: FitOptions, rules: Sequence[CellRules]
) -> ColumnSelection:
    """Return a selection without candidates. `stored_schema` has no list positions."""
    index = ColumnIndex([*stored_schema.names, *schema.partition_keys], schema.index.where)
    keys = {
        name: name if (key := schema.find_key(name)) is None else key
        for name in index.select(options.by, "--by")
    }
    filters = [bind_condition(condition, stored_schema, rules) for condition in options.conditions]
    weights = (
        None if options.weights is None else bind_weights(options.weights, stored_schema, rules)
    )
    return ColumnSelection(schema, [], [], keys, filters, weights, {}, {})


def _resolve_sources(options: FitOptions, index: ColumnIndex) -> dict[str, str]:
    """Return the source of each mapped column. A glob may also match the source itself."""
    sources = resolve_mappings(options.config_mappings, index, index)
    sources |= resolve_mappings(options.mappings, index, index)
    return {name: source for name, source in sources.items() if name != source}


def _validate_candidates(
    selection: ColumnSelection, options: FitOptions, resolver: ColumnResolver
) -> None:
    candidates, types = selection.candidates + selection.list_candidates, selection.schema.types
    fitted = {candidate.name: candidate for candidate in candidates if not candidate.source}
    for candidate in candidates:
        if not candidate.source:
            continue
        source = fitted.get(candidate.source)
        if source is None:
            cause = "is excluded or mapped itself"
        elif source.method.is_row_wise:
            cause = "has no parameters under unit"
        elif types[source.position].is_list != types[candidate.position].is_list:
            cause = "differs from it in holding lists"
        else:
            continue
        raise UsageError(
            f"--map gives {quote_text(candidate.name)} the parameters of "
            f"{quote_text(candidate.source)}, which {cause}. Map it to a fitted column."
        )
    for candidate in candidates if selection.weights else ():
        validate_weighted_column(candidate.method, candidate.settings)
    if fitted:
        options.require_used([candidate.method for candidate in fitted.values()])
        resolver.require_used(
            {name: c.method for name, c in fitted.items()}, selection.schema.index
        )


def _get_exclusion_reason(candidate: Candidate, schema: TableSchema) -> str | None:
    """Return why a column is left out before any of its cells is read, if it is."""
    position, is_row_wise = candidate.position, candidate.method.is_row_wise
    column_type = schema.types[position]
    if candidate.is_target and is_row_wise and candidate.is_named:
        return TARGET_IN_NORM
    if column_type.is_list:
        return None if candidate.is_named else LISTS
    if column_type.kind is TypeKind.UNSUPPORTED:
        return f"its type {column_type.name} is unsupported"
    is_boolean = column_type.kind is TypeKind.BOOLEAN
    if not column_type.is_scalar or (is_boolean and not candidate.is_named):
        return NOT_NUMBERS
    if candidate.is_selected:
        return None
    if position in schema.index_positions or re.fullmatch(r"Unnamed: \d+", candidate.name):
        return "index"
    return LABEL if position in schema.class_label_positions else None


def _reject_unread_measurements(
    dataset: Dataset, schema: TableSchema, unread: Sequence[Candidate], reasons: Mapping[str, str]
) -> None:
    """Raise if one of the `unread` columns holds measurements as strings, or is a target."""
    kinds = [column_type.kind for column_type in schema.types]
    samples = dataset.first_reader.sample_strings(
        [
            column.position
            for column in unread
            if kinds[column.position] is TypeKind.STRING and reasons[column.name] == NOT_NUMBERS
        ]
    )
    for column in unread:
        name, strings = column.name, samples.get(column.position, ())
        if text := find_measurement_in_strings(strings, column.is_target):
            raise DataError(
                f"{dataset.schema.label}, column {quote_text(name)} holds measurements as strings, "
                f"such as {quote_text(text)}. Convert it to numbers, or pass -x "
                f"{shell_quote(name)} to exclude it."
            )
        holds_classes = kinds[column.position] in (TypeKind.STRING, TypeKind.BOOLEAN)
        if column.is_target and not holds_classes and reasons[name] != LABEL:
            is_scalar = schema.types[column.position].is_scalar
            raise build_target_error(name, reasons[name], is_scalar)


def build_target_error(name: str, reason: str, is_scalar: bool = True) -> DataError:
    can_override = is_scalar and reason not in (NO_VALUES, GROUP_KEY, WEIGHTS)
    override = f"-m {shell_quote(name + '=zscore')} to fit it anyway, or " if can_override else ""
    return DataError(
        f"--target {quote_text(name)} cannot be fitted: {reason}. Pass {override}-x "
        f"{shell_quote(name)} to exclude it."
    )
