"""Rejects combinations of options that no data could satisfy."""

from collections.abc import Sequence

from normcli.column_settings import ColumnSettings, get_indicator_name
from normcli.errors import UsageError
from normcli.formats.schema import TableSchema
from normcli.messages import quote_text, shell_quote
from normcli.methods.base import Method, RequiredStatistics
from normcli.params.model import ColumnParams


def validate_weighted_column(method: Method, settings: ColumnSettings) -> None:
    """Raise `UsageError` if a column needs a statistic that has no weighted form here."""
    if method.statistics is not RequiredStatistics.MOMENTS:
        cause = f"{method.name} needs quantiles or a lambda"
    elif settings.percentiles:
        cause = f"{'--winsorize' if settings.winsorize else '--fill median'} needs quantiles"
    elif getattr(method, "ddof", 0):
        cause = "--ddof depends on whether weights are counts"
    else:
        return
    raise UsageError(
        f"--weights cannot be used, because {cause}. Use zscore or another "
        "method that needs only the mean, the variance and the range."
    )


def validate_indicators(
    columns: Sequence[ColumnParams], schema: TableSchema, norm_column: str | None
) -> None:
    """Raise `UsageError` for a missing indicator that cannot be appended."""
    for column in columns:
        if not column.settings.missing_indicator:
            continue
        name = get_indicator_name(column.name)
        if column.type.is_list:
            raise UsageError(
                f"--missing-indicator needs a column for each position of {quote_text(column.name)}"
                ", which is fitted whole. Fit it without --shared or unit, or omit the indicator."
            )
        if schema.find_key(name) is not None or name == norm_column:
            raise UsageError(
                f"--missing-indicator would add {quote_text(name)}, which is already a column. "
                f"Rename that column, or pass -x {shell_quote(column.name)}."
            )
