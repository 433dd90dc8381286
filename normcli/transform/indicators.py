"""The 0/1 columns that record which cells `apply` filled, so that `invert` can empty them."""

from collections.abc import Sequence

from normcli.column_settings import get_indicator_name
from normcli.errors import DataError
from normcli.formats.schema import TableSchema
from normcli.messages import quote_text
from normcli.params.model import FittedParams
from normcli.transform.column_pairing import ColumnPairs


def get_indicator_names(
    params: FittedParams, schema: TableSchema, pairs: ColumnPairs
) -> dict[int, str]:
    """Return the indicator of each input position that has one, in the order of the fit."""
    order = {name: index for index, name in enumerate(params.all_columns)}
    return {
        position: get_indicator_name(
            column.name if schema.index.find(column.name) == position else schema.names[position]
        )
        for position, column in sorted(pairs.items(), key=lambda pair: order[pair[1].name])
        if column.settings.missing_indicator
    }


def reject_existing_indicators(schema: TableSchema, names: Sequence[str]) -> None:
    for name in names:
        if schema.find_key(name) is not None:
            raise DataError(
                f"{schema.label} already has a column {quote_text(name)}, which apply would add as "
                "a missing indicator. It may be normalized already; if not, rename that column."
            )


def find_indicator_position(
    params: FittedParams, schema: TableSchema, name: str, selected_names: Sequence[str]
) -> int | None:
    """Return None if the table lacks the indicator, as predictions do.

    Without a header, the last columns are all the indicators, or else the `selected_names`.
    """
    if schema.has_header:
        return schema.index.find(name)
    extra_count = len(schema.names) - len(params.input_names) - bool(params.norm_column)
    for names in (params.indicator_names, selected_names):
        if len(names) == extra_count and name in names:
            return len(schema.names) - len(names) + names.index(name)
    return None
