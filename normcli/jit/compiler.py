"""Turns a kernel into an object file. Only this and `lowering` import Numba."""

import re
from typing import Any

import numba
from numba.core import types
from numba.extending import register_jitable

from normcli.jit import lowering  # noqa: F401 (importing it registers the intrinsics)
from normcli.jit.abi import (
    CHECK_BOUNDS,
    ArrayType,
    KernelFunction,
    ParameterType,
    get_parameter_types,
    get_symbol_name,
    pending_inline_functions,
)
from normcli.jit.trampoline import compile_trampoline

OPTIONS: dict[str, Any] = {
    "_nrt": False,  # no allocation and no reference counts
    "error_model": "numpy",
    "boundscheck": CHECK_BOUNDS,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # they serve array expressions, and take time
}
# A kernel must not call Numba's runtime, which is not loaded when the cache is warm, nor Python's
# C API, which needs the GIL. The C library is always loaded. Its functions are not listed, because
# LLVM picks them by target: on Darwin, a loop can become `memset_pattern16` or `bzero`.
RUNTIME_SYMBOL = re.compile(r"(?i:numba|^_*nrt_)|^_*Py")


def compile_kernel(function: KernelFunction) -> tuple[bytes, bytes]:
    """Return the object files of the kernel and of its trampoline."""
    while pending_inline_functions:
        register_jitable(forceinline=True, **OPTIONS)(pending_inline_functions.pop())
    parameter_types = get_parameter_types(function)
    numba_types = tuple(map(_get_numba_type, parameter_types))
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(types.int64(*numba_types), **options)(function)
    compiled = dispatcher.overloads[numba_types]
    declared = re.findall(r'^declare [^@]*@"?([^"(]+)', compiled.library.get_llvm_str(), re.M)
    if runtime_symbols := [name for name in declared if RUNTIME_SYMBOL.search(name)]:
        raise TypeError(f"kernel {function.__name__} needs Numba's runtime: {runtime_symbols}")
    _name, _kind, (code, _bitcode) = compiled.library.serialize_using_object_code()
    target = compiled.fndesc.llvm_func_name
    return code, compile_trampoline(get_symbol_name(function), target, parameter_types)


def _get_numba_type(parameter_type: ParameterType) -> types.Type:
    if isinstance(parameter_type, ArrayType):
        return types.Array(getattr(types, parameter_type.dtype), parameter_type.ndim, "C")
    return types.int64 if parameter_type is int else types.float64
