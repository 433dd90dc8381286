"""Lets commands share groups of options.

A parameter annotated `Annotated[T, Group(build)]` expands to all the parameters of `build`, and
the function receives the `T` that `build` returns for them. Groups can be nested.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

type Builder = Callable[..., object]


class Group(NamedTuple):
    build: Builder


def expand_groups(function: Builder) -> Builder:
    """Wrap `function` in one with the flattened signature that Typer reads."""
    parameters: list[inspect.Parameter] = []
    builders = {}
    for name, parameter in inspect.signature(function).parameters.items():
        metadata = getattr(parameter.annotation, "__metadata__", ())
        if metadata and isinstance(metadata[0], Group):
            builders[name] = expand_groups(metadata[0].build)
            parameters += inspect.signature(builders[name]).parameters.values()
        else:
            parameters.append(parameter)

    def call_function(**values: object) -> object:
        groups = {
            name: build(**{key: values.pop(key) for key in inspect.signature(build).parameters})
            for name, build in builders.items()
        }
        return function(**values, **groups)

    call_function.__doc__ = function.__doc__
    return set_parameters(call_function, parameters)


def set_parameters(function: Builder, parameters: Sequence[inspect.Parameter]) -> Builder:
    """Declare `parameters` as the keywords of a function that takes `**values`."""
    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(function)["__signature__"] = inspect.Signature(keywords)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function
