"""Decides which list columns of a fit are expanded into a column per position."""

from collections.abc import Iterable

from normcli.column_names import ColumnIndex
from normcli.errors import DataError, UsageError
from normcli.fitting.column_options import ColumnResolver
from normcli.fitting.options import FitOptions
from normcli.formats.schema import TableSchema
from normcli.messages import quote_text, shell_quote
from normcli.scan.dataset import Dataset


def expand_selected_lists(dataset: Dataset, options: FitOptions) -> TableSchema:
    """Return the schema, with a column for each position of the lists that the options name.

    A list stays one column under a row-wise method, and under `--shared` unless an option names
    one of its positions.
    """
    schema = dataset.schema
    lists = {
        schema.names[p]: p for p, column_type in enumerate(schema.types) if column_type.is_list
    }
    if not lists:
        return schema
    selectors = [*options.columns, *options.target]
    selectors += [o.selector for o in options.overrides if o.values.keys() & {"method", "fill"}]
    selectors += [
        selector or ""
        for mapping in (*options.mappings, *options.config_mappings)
        for selector in mapping
    ]
    all_selectors = [
        *selectors,
        *options.exclude,
        *options.config_exclude,
        *(o.selector for o in options.overrides),
    ]
    named = {schema.index.find(part) for part in _split_selectors(selectors, schema.index)}
    indexed = {
        schema.index.find(part.rpartition("[")[0])
        for part in _split_selectors(all_selectors, schema.index)
        if part.endswith("]") and schema.index.find(part) is None
    }
    resolver = ColumnResolver(options, _LenientIndex(schema.names, schema.index.where))
    lengths = {}
    for name, position in lists.items():
        is_row_wise = resolver.resolve_method(name).is_row_wise
        if position in indexed and is_row_wise:
            raise UsageError(
                f"unit takes the list {quote_text(name)} whole, so an option cannot name one of "
                "its positions."
            )
        if position in indexed or (position in named and not (is_row_wise or options.shared)):
            lengths[position] = _find_list_length(dataset, name)
    return schema.expand_lists(lengths)


class _LenientIndex(ColumnIndex):
    """Ignores a selector that matches nothing, since it may name a position of a list."""

    def select(self, selectors: Iterable[str], flag: str) -> dict[str, bool]:
        try:
            return super().select(selectors, flag)
        except UsageError:
            return {}


def _split_selectors(selectors: list[str], index: ColumnIndex) -> list[str]:
    """Split at commas, except in a column's name."""
    parts = (s.split(",") if index.find(s) is None else [s] for s in selectors)
    return [part.strip() for each in parts for part in each]


def _find_list_length(dataset: Dataset, name: str) -> int:
    """Return the length of the first non-empty list in the column `name`."""
    if length := dataset.first_reader.find_list_length(dataset.schema.names.index(name)):
        return length
    for fragment in dataset.fragments[1:]:
        with fragment.open() as reader:
            position = reader.schema.index.find(name)
            is_list = position is not None and reader.schema.types[position].is_list
            if is_list and (length := reader.find_list_length(position or 0)):
                return length
    raise DataError(f"column {quote_text(name)} has no values to fit. Pass -x {shell_quote(name)}.")
