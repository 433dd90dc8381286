"""Pairs the columns of an input with the fitted columns whose parameters they use."""

from collections.abc import Iterable, Sequence

from normcli.column_mappings import resolve_mappings
from normcli.column_names import Assignment, ColumnIndex, get_item_names
from normcli.column_types import ColumnType, TypeKind
from normcli.errors import DataError, UsageError
from normcli.formats.schema import TableSchema
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.params.model import ColumnParams, FittedParams
from normcli.transform.options import TransformOptions

type ColumnPairs = dict[int, ColumnParams]  # by position in the input

_FITTED_SCOPE = "that was fitted"


def find_fitted_columns(
    params: FittedParams, schema: TableSchema, names: Sequence[str]
) -> dict[str, int]:
    """Return the position of each of the fitted `names` that the table has."""
    return schema.index.match(names, set(params.input_names))


def expand_fitted_lists(
    params: FittedParams, schema: TableSchema, mappings: Sequence[Assignment[str]] = ()
) -> TableSchema:
    """Return `schema`, with a column per position of each list that was fitted per position."""
    if not params.list_lengths:
        return schema
    positions = find_fitted_columns(params, schema, list(params.list_lengths))
    lengths = {position: params.list_lengths[name] for name, position in positions.items()}
    for selector, source in mappings:
        if items := _build_fitted_index(params).find_item_names(source):
            names = schema.index.select([selector or ""], "--map")
            lengths |= {schema.names.index(name): len(items) for name in names}
    return schema.expand_lists({p: n for p, n in lengths.items() if schema.types[p].may_hold_lists})


def _build_fitted_index(params: FittedParams, extra_names: Iterable[str] = ()) -> ColumnIndex:
    names = dict.fromkeys([*params.all_columns, *extra_names])
    return ColumnIndex(names, _FITTED_SCOPE, params.list_lengths)


def select_fitted_columns(
    params: FittedParams, columns: Sequence[str], exclude: Sequence[str]
) -> dict[str, bool]:
    """Return the fitted names that the selectors leave, each with whether it was named exactly."""
    index = _build_fitted_index(params)
    selected, excluded = index.select(columns, "-c"), index.select(exclude, "-x")
    names = [n for n in index.names if (n in selected or not columns) and n not in excluded]
    if not names:
        raise UsageError("-c and -x leave no column to work on.")
    return {name: selected.get(name, False) for name in names}


def is_compatible(column_type: ColumnType, column: ColumnParams) -> bool:
    """Whether an input column of `column_type` can use the parameters of `column`."""
    return column_type.may_hold_lists if column.type.is_list else column_type.is_scalar


def describe_expected_type(column: ColumnParams) -> str:
    return "lists of numbers" if column.type.is_list else "numbers"


def pair_columns(
    params: FittedParams, schema: TableSchema, options: TransformOptions, appended_count: int
) -> ColumnPairs:
    """`appended_count` is the number of columns that `apply` appends."""
    mapped = _resolve_mappings(params, schema, _get_mappings(params, schema, options))
    columns, selectable = (
        params.all_columns,
        _build_fitted_index(params, (schema.names[p] for p in mapped)),
    )
    selected = selectable.select(options.columns, "-c")
    excluded = selectable.select(options.exclude, "-x")
    takes_all = not options.columns and not (options.is_inverse and mapped)
    names = [n for n in columns if (takes_all or n in selected) and n not in excluded]
    if names:
        _require_same_width(params, schema, appended_count * options.is_inverse)

    positions = find_fitted_columns(params, schema, names)
    optional = {column.name for column in mapped.values()}
    optional |= {name for name in names if options.is_inverse or columns[name].is_target}
    for name, position in find_fitted_columns(params, schema, list(params.list_lengths)).items():
        items = get_item_names(name, params.list_lengths[name])
        if not (
            schema.types[position].may_hold_lists
            or position in mapped
            or set(items).isdisjoint(names)
        ):
            raise DataError(
                f"{schema.label}, column {quote_text(name)} does not hold lists of numbers. Pass "
                f"-x {shell_quote(name)}."
            )
    absent = [n for n in names if n not in positions and (selected.get(n) or n not in optional)]
    if absent:
        lists = {
            item: n for n, size in params.list_lengths.items() for item in get_item_names(n, size)
        }
        absent = list(dict.fromkeys(lists.get(name, name) for name in absent))
        unfitted = ColumnIndex((name for name in schema.names if name not in columns), "")
        raise DataError(
            f"{schema.label} lacks the fitted column{'s' * (len(absent) > 1)} "
            f"{format_name_list(absent)}. {unfitted.suggest_names(absent[0])}Pass -x "
            f"{shell_quote(absent[0])} to go without it, or "
            f"--map {shell_quote('NAME=' + absent[0])} if it has another name."
        )
    pairs = {positions[name]: columns[name] for name in names if name in positions}
    pairs |= {p: column for p, column in mapped.items() if schema.names[p] not in excluded}
    if not pairs and not names:
        raise UsageError("-c and -x leave no column to work on.")
    if not pairs:
        raise DataError(
            f"{schema.label} has none of the fitted columns ({format_name_list(names)}); it has "
            f"{format_name_list(schema.names)}. Pass --map "
            f"{shell_quote(f'{schema.names[0]}={names[-1]}')} to use a fitted column's parameters."
        )
    for position, column in pairs.items():
        if not is_compatible(schema.types[position], column):
            name = schema.names[position]
            raise DataError(
                f"{schema.label}, column {quote_text(name)} does not hold "
                f"{describe_expected_type(column)}. Pass -x {shell_quote(name)}."
            )
    return pairs


def find_unpaired_sources(
    params: FittedParams, schema: TableSchema, options: TransformOptions, pairs: ColumnPairs
) -> ColumnPairs:
    """Return the fitted columns that `invert --map` borrows from and would leave unchanged."""
    if not options.is_inverse or not options.mappings:
        return {}
    index = _build_fitted_index(params, schema.names)
    excluded = index.select(options.exclude, "-x")
    sources = {column.name: column for column in pairs.values() if column.name not in excluded}
    return {
        position: sources[name]
        for name, position in find_fitted_columns(params, schema, list(sources)).items()
        if position not in pairs
        and schema.types[position].kind in (TypeKind.UNTYPED, TypeKind.FLOAT)
        and not sources[name].method.is_row_wise
    }


def _require_same_width(params: FittedParams, schema: TableSchema, extra_count: int) -> None:
    """Without a header on either side, columns can be matched only by position."""
    width, fitted_width = len(schema.names), len(params.input_names)
    has_names = schema.has_header or params.input_has_header
    if not has_names and not fitted_width <= width <= fitted_width + extra_count:
        raise DataError(
            f"{schema.label} has {width} columns and no header, but the fit had {fitted_width}, "
            "so positions cannot be matched. Name them with --map 1=NAME."
        )


def _get_mappings(
    params: FittedParams, schema: TableSchema, options: TransformOptions
) -> Sequence[Assignment[str]]:
    if options.as_column is None:
        return options.mappings
    if len(schema.names) > 1:
        raise DataError(
            f"--as reads one number a line, but {schema.label} has {len(schema.names)} columns. "
            "Use --map COLS=FITTED, or pass --decimal-mark , if those are decimal commas."
        )
    if len(names := list(_build_fitted_index(params).select([options.as_column], "--as"))) > 1:
        raise UsageError(f"--as needs one fitted column, not {format_name_list(names)}.")
    return [Assignment(schema.names[0], options.as_column)]


def _resolve_mappings(
    params: FittedParams, schema: TableSchema, mappings: Sequence[Assignment[str]]
) -> ColumnPairs:
    sources = resolve_mappings(mappings, schema.index, _build_fitted_index(params))
    columns = params.all_columns
    return {schema.names.index(name): columns[source] for name, source in sources.items()}
