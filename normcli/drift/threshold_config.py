"""Resolves each column's drift thresholds from the flags and the config."""

from collections.abc import Mapping

from normcli.column_names import ColumnIndex
from normcli.drift.thresholds import FLAGS, THRESHOLD_NAMES, DriftThresholds, validate_threshold
from normcli.errors import UsageError
from normcli.messages import escape_text, quote_text
from normcli.params.model import FittedParams

type Table = Mapping[str, object]

_METRICS_BY_KEY = dict(zip(THRESHOLD_NAMES, FLAGS, strict=True))


def resolve_thresholds(
    params: FittedParams,
    flag_values: Mapping[str, float],
    check_table: Table,
    column_tables: Mapping[str, Table],
    config_label: str,
) -> dict[str, DriftThresholds]:
    """Return the thresholds by column name. `flag_values` has the given flags, by metric.

    In ascending precedence: `[check]`, a glob, a list's name, the column's name, and a flag.
    """
    defaults = _parse_table(check_table, f"{config_label}, [check]")
    index = ColumnIndex(params.all_columns, "that was fitted", params.list_lengths)
    matches = []
    for selector, table in column_tables.items():
        values = _parse_table(table, f"{config_label}, [check.column.{quote_text(selector)}]")
        is_one_name = index.find(selector) is not None
        selected = index.select([selector], f"{config_label}: check.column")
        matches += [((is_exact, is_one_name), name, values) for name, is_exact in selected.items()]
    overrides = dict[str, dict[str, float]]()
    for _, name, values in sorted(matches, key=lambda match: match[0]):
        overrides.setdefault(name, {}).update(values)
    return {
        name: DriftThresholds(**{**defaults, **overrides.get(name, {}), **flag_values})
        for name in index.names
    }


def _parse_table(table: Table, location: str) -> dict[str, float]:
    """Return the thresholds of `table` by metric, or raise `UsageError` if one is invalid."""
    thresholds = {}
    for key, value in table.items():
        subject, metric = f"{location}: {quote_text(key)}", _METRICS_BY_KEY[key]
        if type(value) not in (int, float):
            raise UsageError(f"{subject} must be a number, not {escape_text(repr(value))}.")
        thresholds[metric] = float(str(value))  # `float(value)` overflows on a large integer
        validate_threshold(metric, thresholds[metric], subject)
    return thresholds
