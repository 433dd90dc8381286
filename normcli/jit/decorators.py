"""`@kernel`: a function that Numba compiles once and that later runs load without Numba.

Importing Numba takes longer than most jobs do. A kernel allocates nothing, so its object code is
self-contained: it is cached on disk, linked by llvmlite and called through ctypes, which also
releases the GIL.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from normcli.jit import background_compile, object_cache
from normcli.jit.abi import (
    FAILURE_RESULT,
    ArrayType,
    KernelFunction,
    get_parameter_types,
    get_symbol_name,
    pending_inline_functions,
)
from normcli.jit.linker import link_kernel

_link_lock = threading.Lock()


def inline_function[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels call `function`. It is inlined into them."""
    pending_inline_functions.append(function)
    return function


def kernel[**P](function: Callable[P, int]) -> Callable[P, int]:
    """Compile on first use. Arguments are `int`, `float` or a type from `normcli.array_types`."""
    array_parameters = [
        (index, np.dtype(parameter_type.dtype), parameter_type.ndim)
        for index, parameter_type in enumerate(get_parameter_types(function))
        if isinstance(parameter_type, ArrayType)
    ]
    link = functools.cache(lambda: link_kernel(function, _load_object_files(function)))
    entry_point = None

    @functools.wraps(function)
    def call_kernel(*args: P.args, **_: P.kwargs) -> int:
        nonlocal entry_point
        if entry_point is None:
            with _link_lock:
                entry_point = link()
        for index, dtype, ndim in array_parameters:  # the machine code does not check them
            array: Any = args[index]
            if array.dtype != dtype or array.ndim != ndim or not array.flags.c_contiguous:
                raise TypeError(f"a kernel needs a contiguous {ndim}-D array of {dtype}")
        result = entry_point(*args)
        if result == FAILURE_RESULT:
            raise IndexError(f"kernel {function.__name__} indexed out of bounds")
        return result

    call_kernel.link = link  # type: ignore[attr-defined]
    return call_kernel


def _load_object_files(function: KernelFunction) -> Sequence[bytes]:
    """Read the object files of `function` from the cache, or compile and cache them."""
    symbol_name = get_symbol_name(function)
    while not (object_files := object_cache.read_entry(symbol_name)):
        background_compile.start_compiler(object_cache.is_writable())
        if not background_compile.wait_for_kernel(symbol_name):
            from normcli.jit.compiler import compile_kernel

            object_files = compile_kernel(function)
            object_cache.write_entry(symbol_name, object_files)
            break
    return object_files
