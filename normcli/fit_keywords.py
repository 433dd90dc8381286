"""Builds `FitOptions` from the keywords of `normcli.fit`, which flags and config keys mirror."""

from collections.abc import Mapping

from normcli.column_settings import ColumnSettings, validate_boolean
from normcli.config import COLUMN_OPTION_KEYS, COLUMN_ROLE_KEYS, COLUMN_RULE_KEYS, Config
from normcli.errors import UsageError
from normcli.fitting.options import DEFAULT_METHOD, FitOptions, Override
from normcli.methods.registry import METHOD_OPTIONS
from normcli.option_syntax import (
    format_assignments,
    parse_assignments,
    parse_cell_options,
    parse_condition,
    parse_mappings,
    to_strings,
)

_FLAGS = {"method": "-m", "fill": "--fill"}  # the options that have a default and exceptions


def build_fit_options(keywords: Mapping[str, object], config: Config) -> FitOptions:
    """A keyword that is not None replaces the config's key of the same name, in every table.

    A default method or fill replaces only the config's default, and keeps its exceptions.
    """
    given = {key: value for key, value in keywords.items() if value is not None}
    merged = {**config.keywords, **given}
    defaults, overrides = dict[str, str](), list[Override]()
    for source, is_flag in ((config.keywords, False), (given, True)):
        for key, flag in _FLAGS.items():
            assignments = parse_assignments(format_assignments(source.get(key)))
            common = {value for selector, value in assignments if selector is None}
            if len(common) > 1:
                raise UsageError(
                    f"{flag} {key.upper()} can set only one default. Use {flag} "
                    f"COLS={key.upper()} for the others."
                )
            if common:
                defaults[key] = common.pop()
            origin = flag if is_flag else f"{config.label}: {key}"
            overrides += [Override(s, {key: v}, origin, is_flag) for s, v in assignments if s]

    lists = {key: format_assignments(merged.get(key)) for key in COLUMN_RULE_KEYS}
    lists |= {key: to_strings(merged.get(key)) for key in COLUMN_ROLE_KEYS}
    flag_lists = {key: lists[key] if key in given else [] for key in ("exclude", "map")}
    lists |= {key: [] for key in flag_lists if key in given}
    for selector, table in config.columns.items():
        values = {key: table[key] for key in COLUMN_OPTION_KEYS if key in table}
        values = {key: value for key, value in values.items() if key in _FLAGS or key not in given}
        overrides.append(Override(selector, values, f"{config.label}: column", False))
        for key in COLUMN_RULE_KEYS:
            lists[key] += format_assignments({selector: table.get(key)})
        for key in COLUMN_ROLE_KEYS:
            lists[key] += [selector] if table.get(key) else []

    weights, norm_column = (merged.get(key) for key in ("weights", "norm_column"))
    return FitOptions(
        method=defaults.get("method", DEFAULT_METHOD),
        method_options={key: given[key] for key in METHOD_OPTIONS if key in given},
        config_options={
            key: config.keywords[key] for key in METHOD_OPTIONS if key in config.keywords
        },
        has_method_flag="method" in given,
        settings=ColumnSettings().override(merged | {"fill": defaults.get("fill")}),
        overrides=overrides,
        columns=to_strings(merged.get("columns")),
        exclude=flag_lists["exclude"],
        config_exclude=lists["exclude"],
        has_columns_flag="columns" in given,
        target=lists["target"],
        cells=parse_cell_options(lists["na"], lists["not_na"], lists["suffix"]),
        by=to_strings(merged.get("by")),
        shared=validate_boolean(merged.get("shared", False), "shared"),
        norm_column=None if norm_column is None else str(norm_column),
        weights=None if weights is None else str(weights),
        conditions=[parse_condition(text) for text in to_strings(merged.get("where"))],
        mappings=parse_mappings(flag_lists["map"], ()),
        config_mappings=parse_mappings(lists["map"], ()),
    )
