"""The mapping, clamping and filling of each column, as rows of a table."""

from collections.abc import Sequence

from normcli.column_settings import get_indicator_name
from normcli.messages import escape_text, format_number
from normcli.params.model import ColumnParams

_HEADERS = ("column", "mapped to", "winsorize", "clip", "fill", "indicator")


def build_table(columns: Sequence[ColumnParams], slot: int) -> tuple[list[str], list[list[str]]]:
    """Return the headers, and a row for each column that has settings, with values of `slot`."""
    rows = [
        {"column": escape_text(column.name), **cells}
        for column in columns
        if (cells := _format_cells(column, slot))
    ]
    headers = [header for header in _HEADERS if any(header in cells for cells in rows)]
    return headers, [[cells.get(header, "") for header in headers] for cells in rows]


def _format_cells(column: ColumnParams, slot: int) -> dict[str, str]:
    """Return a cell for each setting that `column` has, by header."""
    settings, cells = column.settings, {}
    if column.source:
        cells["mapped to"] = escape_text(column.source)
    if settings.winsorize:
        low, high = (format_number(column.arrays[f"winsorize_{e}"][slot]) for e in ("min", "max"))
        percentiles = " to ".join(f"{percentile:g}%" for percentile in settings.winsorize)
        cells["winsorize"] = f"{low} to {high} ({percentiles})"
    if settings.clip:
        cells["clip"] = "yes"
    if settings.fill is not None:
        statistic = f" ({settings.fill})" if isinstance(settings.fill, str) else ""
        cells["fill"] = format_number(column.arrays["fill_value"][slot]) + statistic
    if settings.missing_indicator:
        cells["indicator"] = escape_text(get_indicator_name(column.name))
    return cells
