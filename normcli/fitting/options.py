"""The options of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from normcli.cell_rules import CellOptions
from normcli.column_names import Assignment
from normcli.column_settings import ColumnSettings
from normcli.conditions import Condition
from normcli.errors import UsageError
from normcli.formats.reading import SnifferHints
from normcli.methods.base import Method
from normcli.methods.registry import METHOD_OPTIONS, create_method, get_option_names

DEFAULT_METHOD = "zscore"


class Override(NamedTuple):
    """Options for the columns that a selector matches."""

    selector: str
    values: Mapping[str, object]  # `method`, method options and fields of `ColumnSettings`
    origin: str  # names the flag or the config in messages
    is_flag: bool


@dataclass(frozen=True)
class FitOptions:
    """`columns`, `exclude`, `target` and `by` hold selectors: names or globs."""

    method: str = DEFAULT_METHOD
    method_options: Mapping[str, object] = field(default_factory=dict)  # only those that were given
    config_options: Mapping[str, object] = field(
        default_factory=dict
    )  # the config's method options
    has_method_flag: bool = False  # if so, the config's method options may be left without a use
    settings: ColumnSettings = field(default_factory=ColumnSettings)
    overrides: Sequence[Override] = ()
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    target: Sequence[str] = ()
    cells: CellOptions = field(default_factory=CellOptions)
    by: Sequence[str] = ()
    shared: bool = False
    norm_column: str | None = None
    weights: str | None = None
    conditions: Sequence[Condition] = ()
    mappings: Sequence[Assignment[str]] = ()
    config_mappings: Sequence[Assignment[str]] = ()  # which `mappings` override
    config_exclude: Sequence[str] = ()  # which a flag overrides by naming a column
    has_columns_flag: bool = False

    def __post_init__(self) -> None:
        """Reject what can be rejected before any input is read."""
        if self.norm_column is not None and not self.norm_column.strip():
            raise UsageError("--norm-column needs a name.")
        methods = [self.create_default_method()]
        for override in self.overrides:
            values = {**self.config_options, **override.values, **self.method_options}
            methods.append(create_method(str(values.get("method", self.method)), values))
            self.settings.override(values)
        self.require_used(methods)
        fills = [self.settings.fill, *(override.values.get("fill") for override in self.overrides)]
        if self.settings.missing_indicator and all(fill is None for fill in fills):
            raise UsageError("--missing-indicator marks the cells that --fill fills. Pass --fill.")

    @property
    def sniffer_hints(self) -> SnifferHints:
        return SnifferHints(suffixes=self.cells.suffix_texts)

    def create_default_method(self) -> Method:
        return create_method(self.method, {**self.config_options, **self.method_options})

    def require_used(self, methods: Sequence[Method]) -> None:
        """Raise `UsageError` for an option that has no effect on any of `methods`."""
        used = {name for method in set(methods) for name in get_option_names(method)}
        given = {*self.method_options, *(() if self.has_method_flag else self.config_options)}
        for option in (METHOD_OPTIONS[name] for name in sorted(given - used)):
            raise UsageError(
                f"{option.flag} is an option of {', '.join(option.method_names)}, which no column "
                f"uses. Pass -m {option.method_names[0]}."
            )
        are_row_wise = [method.is_row_wise for method in methods]
        if self.norm_column is not None and not any(are_row_wise):
            raise UsageError(
                "--norm-column is an option of unit, which no column uses. Pass -m unit."
            )
        for flag, is_given in (
            ("--by", self.by),
            ("--shared", self.shared),
            ("--weights", self.weights),
        ):
            if is_given and all(are_row_wise) and self.settings.fill is None:
                raise UsageError(f"{flag} has no effect on unit, which fits nothing.")
