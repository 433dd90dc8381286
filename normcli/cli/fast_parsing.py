"""A fast path that converts trivially valid option values without Typer's converter.

Typer converts with pydantic, whose import takes a quarter of a short run. Any value that the fast
path does not accept falls back to Typer, so Typer still produces every validation error.
"""

import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, cast, get_args, get_origin

from typer.core import TyperCommand, TyperGroup
from typer.models import ParameterInfo

from normcli.cli.options.conflicts import reject_conflicting_values

if TYPE_CHECKING:
    from typer._click import Command, Context, Parameter


class FastPathCommand(TyperCommand):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        reject_conflicting_values(args)
        _install_fast_path(self, ctx)
        return super().parse_args(ctx, args)


class FastPathGroup(TyperGroup):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        _install_fast_path(self, ctx)
        return super().parse_args(ctx, args)


def _install_fast_path(command: Command, context: Context) -> None:
    """Wrap `process_value` of each parameter of `command` in `_process_value`."""
    declared = inspect.signature(cast(Callable[..., object], command.callback)).parameters
    for param in command.get_params(context):
        type_args = get_args(declared[param.name].annotation) if param.name in declared else ()
        param.process_value = functools.partial(  # type: ignore[method-assign]
            _process_value, param, type_args, param.process_value
        )


def _process_value(
    param: Parameter,
    type_args: tuple[object, ParameterInfo] | tuple[()],
    fallback: Callable[[Context, object], object],
    context: Context,
    raw_value: object,
) -> object:
    """Convert `raw_value`. `type_args` are the arguments of `param`'s `Annotated`, if any."""
    if raw_value is param.default and not param.required:
        return raw_value
    value = _try_convert(raw_value, *type_args) if type_args and raw_value is not None else None
    return fallback(context, raw_value) if value is None else value


def _try_convert(raw_value: Any, value_type: object, info: ParameterInfo) -> object:
    """Return `raw_value` as `value_type`, or None if Typer must convert or reject it."""
    if info.callback:
        return None
    if type(None) in get_args(value_type):
        value_type = get_args(value_type)[0]
    if value_type in (str, list[str]):
        return raw_value if value_type is str else list(raw_value)
    if get_origin(value_type) is Literal:
        return raw_value if raw_value in get_args(value_type) else None
    if value_type is int and re.fullmatch(r"[0-9]{1,9}", str(raw_value)):
        maximum = math.inf if info.max is None else info.max
        return int(raw_value) if (info.min or 0) <= int(raw_value) <= maximum else None
    if value_type == tuple[float, float] and all(
        re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) for text in raw_value
    ):
        return tuple(map(float, raw_value))
    return None
