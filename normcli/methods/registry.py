"""The methods by name, and the options that they declare."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import NamedTuple

from normcli.errors import UsageError
from normcli.messages import quote_text
from normcli.methods.base import Method
from normcli.methods.linear import MaxAbs, Mean, MinMax, Percentile, Robust, ZScore
from normcli.methods.power import BoxCox, Log1p, YeoJohnson
from normcli.methods.quantile import Quantile
from normcli.methods.tail_compression import Asinh, Squash
from normcli.methods.unit import Unit

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        MinMax,
        ZScore,
        Mean,
        Robust,
        Unit,
        MaxAbs,
        Log1p,
        BoxCox,
        YeoJohnson,
        Quantile,
        Percentile,
        Asinh,
        Squash,
    )
}


class MethodOption(NamedTuple):
    """An option, as the first of the methods that take it declares it."""

    name: str
    type: object
    default: object
    description: str
    metavar: str | None
    defaults_by_method: dict[str, object]

    @property
    def method_names(self) -> list[str]:
        return list(self.defaults_by_method)

    @property
    def value_count(self) -> int:
        """The number of values that follow the flag, each of which `metavar` names."""
        return 0 if self.type is bool else len((self.metavar or "VALUE").split())

    @property
    def flag(self) -> str:
        return f"--{'no-' * (self.default is True)}{self.name.replace('_', '-')}"


def _collect_options() -> dict[str, MethodOption]:
    options = dict[str, MethodOption]()
    for method in METHODS.values():
        for field in dataclasses.fields(method):
            description, metavar = field.metadata["description"], field.metadata["metavar"]
            option = MethodOption(field.name, field.type, field.default, description, metavar, {})
            options.setdefault(field.name, option).defaults_by_method[method.name] = field.default
    return options


METHOD_OPTIONS = _collect_options()


def get_option_names(method: Method | type[Method]) -> list[str]:
    return [field.name for field in dataclasses.fields(method)]


def create_method(name: str, options: Mapping[str, object]) -> Method:
    """Instantiate the method `name` with those `options` that it declares."""
    if name not in METHODS:
        close_matches = difflib.get_close_matches(name.lower(), METHODS, 1)
        hint = f"Did you mean {close_matches[0]}? " if close_matches else ""
        raise UsageError(
            f"{quote_text(name)} is not a method. {hint}The methods are {', '.join(METHODS)}."
        )
    method = METHODS[name]
    return method(
        **{option: options[option] for option in get_option_names(method) if option in options}
    )
