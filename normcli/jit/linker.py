"""Links the object files of a kernel into this process, with llvmlite and without Numba."""

import ctypes
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from normcli.jit.abi import KernelFunction, get_parameter_types, get_symbol_name

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine

_SCALAR_TYPES: dict[object, type] = {int: ctypes.c_int64, float: ctypes.c_double}


def link_kernel(function: KernelFunction, object_files: Sequence[bytes]) -> KernelFunction:
    """Return the compiled form of `function`. Calling it releases the GIL."""
    import llvmlite.binding as llvm

    engine = _get_engine()
    for object_file in object_files:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    c_types = [_SCALAR_TYPES.get(each, ctypes.py_object) for each in get_parameter_types(function)]
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)
    return prototype(engine.get_function_address(get_symbol_name(function)))


@functools.cache
def _get_engine() -> ExecutionEngine:
    """All kernels share one engine, because creating one costs as much as linking a kernel."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
