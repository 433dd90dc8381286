"""Resolves the method and the settings of each column, from the defaults and their overrides."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from normcli.column_names import ColumnIndex
from normcli.column_settings import ColumnSettings
from normcli.errors import UsageError
from normcli.fitting.options import FitOptions, Override
from normcli.messages import quote_text
from normcli.methods.base import Method
from normcli.methods.registry import METHOD_OPTIONS, create_method, get_option_names


@dataclass
class ColumnOverrides:
    """The options that apply to one column in particular."""

    values: dict[str, object] = field(default_factory=dict)
    named_keys: dict[str, Override] = field(default_factory=dict)  # those given by its exact name

    @property
    def is_named(self) -> bool:
        """Whether the user asked by name for something that requires fitting the column."""
        return any(
            key in self.named_keys and self.values[key] is not False for key in ("method", "fill")
        )


class ColumnResolver:
    """A flag overrides the config, and within each a name overrides a glob."""

    def __init__(self, options: FitOptions, index: ColumnIndex) -> None:
        self._options, self._overrides = options, dict[str, ColumnOverrides]()
        self._default_method = options.create_default_method()
        matches = [
            (override, name, is_exact)
            for override in options.overrides
            for name, is_exact in index.select([override.selector], override.origin).items()
        ]
        for override, name, is_exact in sorted(matches, key=lambda m: (m[0].is_flag, m[2])):
            column = self._overrides.setdefault(name, ColumnOverrides())
            for key, value in override.values.items():
                earlier = column.named_keys.get(key)
                if earlier and earlier.is_flag and earlier.values[key] != value:
                    raise UsageError(
                        f"{override.origin} gives {quote_text(name)} both {earlier.values[key]} "
                        f"and {value}."
                    )
                column.values[key] = value
                if is_exact:
                    column.named_keys[key] = override

    def get_overrides(self, name: str) -> ColumnOverrides:
        return self._overrides.get(name) or ColumnOverrides()

    def resolve_method(self, name: str) -> Method:
        if name not in self._overrides:
            return self._default_method
        values = self._overrides[name].values
        method_name = str(values.get("method", self._options.method))
        options = self._options
        return create_method(
            method_name, {**options.config_options, **values, **options.method_options}
        )

    def resolve_settings(
        self, name: str, is_target: bool, source: str | None = None
    ) -> ColumnSettings:
        """A mapped column inherits the overrides of its `source`. A target is never clamped."""
        if not (is_target or name in self._overrides or source in self._overrides):
            return self._options.settings
        overrides = self.get_overrides(name)
        changes = (self.get_overrides(source).values if source else {}) | overrides.values
        if is_target:
            for key in ("clip", "winsorize"):
                if key in overrides.named_keys and changes[key]:
                    raise UsageError(
                        f"{overrides.named_keys[key].origin} sets {key} for {quote_text(name)}, "
                        "but a target is never clamped. Remove the key."
                    )
            changes |= {"clip": False, "winsorize": None}
            if "fill" not in overrides.named_keys:
                changes["fill"] = None
        settings = self._options.settings.override(changes)
        if (
            settings.fill is None
            and settings.missing_indicator
            and "missing_indicator" in overrides.named_keys
        ):
            raise UsageError(
                f"{overrides.named_keys['missing_indicator'].origin} sets missing_indicator for "
                f"{quote_text(name)}, which is not filled. Set fill too."
            )
        return settings

    def require_used(self, methods: Mapping[str, Method], index: ColumnIndex) -> None:
        """Raise `UsageError` if a config table has a method option that none of its columns use."""
        if self._options.has_method_flag:  # which may have replaced the option's method
            return
        for override in self._options.overrides:
            names: Collection[str] = index.select([override.selector], override.origin)
            selected = {methods[name] for name in names if name in methods}
            used = {option for method in selected for option in get_option_names(method)}
            for key in sorted(
                override.values.keys() & METHOD_OPTIONS.keys() - used if selected else ()
            ):
                raise UsageError(
                    f"{override.origin} {quote_text(override.selector)} sets {key}, which is an "
                    f"option of {', '.join(METHOD_OPTIONS[key].method_names)}. Set the method too."
                )
