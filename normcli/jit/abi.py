"""What the compiler and the caller of a kernel agree on."""

import os
from collections.abc import Callable
from typing import NamedTuple

type KernelFunction = Callable[..., int]

CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
FAILURE_RESULT = -(2**63)  # what the trampoline returns if the kernel raised an exception
# The functions that kernels may call, until the compiler registers them with Numba.
pending_inline_functions: list[Callable[..., object]] = []


class ArrayType(NamedTuple):
    """A C-contiguous ndarray."""

    dtype: str
    ndim: int


type ParameterType = type[int] | type[float] | ArrayType


def get_parameter_types(function: KernelFunction) -> list[ParameterType]:
    """Read the annotations, which are `int`, `float` or aliases from `normcli.array_types`."""
    return [
        annotation if annotation in (int, float) else ArrayType(*annotation.__metadata__)
        for name, annotation in function.__annotations__.items()
        if name != "return"
    ]


def get_symbol_name(function: KernelFunction) -> str:
    return f"{function.__module__}.{function.__name__}"
