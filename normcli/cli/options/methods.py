"""A flag for each option that a method declares."""

import inspect
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, get_args

from normcli.cli.options.common import create_option
from normcli.cli.options.groups import Group, set_parameters
from normcli.methods.registry import METHOD_OPTIONS, MethodOption


def _build_parameter(method_option: MethodOption) -> inspect.Parameter:
    description = f"{', '.join(method_option.method_names)}: {method_option.description}."
    flag_type: object = bool
    if method_option.type is not bool:
        if method_option.default is not None:
            description += f" Default: {_format_defaults(method_option)}."
        value_types = [
            each for each in _get_union_members(method_option.type) if each is not NoneType
        ]
        # The method itself parses an option that has several types.
        flag_type = (value_types[0] if len(value_types) == 1 else str) | None
    flag = create_option(method_option.flag, metavar=method_option.metavar, help=description)
    return inspect.Parameter(
        method_option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if flag_type is bool else None,
        annotation=Annotated[flag_type, flag],
    )


def _get_union_members(annotation: object) -> tuple[Any, ...]:
    return get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)


def _format_defaults(method_option: MethodOption) -> str:
    """Return the default that all methods have, or else each default with its methods."""
    methods_by_default = dict[str, list[str]]()
    for name, default in method_option.defaults_by_method.items():
        methods_by_default.setdefault(_format_default(default), []).append(name)
    if len(methods_by_default) == 1:
        return _format_default(method_option.default)
    return "; ".join(
        f"{default} for {', '.join(names)}" for default, names in methods_by_default.items()
    )


def _format_default(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_format_default, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _collect_given_options(**values: object) -> dict[str, object]:
    """Return the options that were passed. A boolean flag negates its option's default."""
    return {
        name: not METHOD_OPTIONS[name].default if value is True else value
        for name, value in values.items()
        if value is not None and value is not False
    }


set_parameters(_collect_given_options, list(map(_build_parameter, METHOD_OPTIONS.values())))
MethodFlags = Annotated[Mapping[str, object], Group(_collect_given_options)]
