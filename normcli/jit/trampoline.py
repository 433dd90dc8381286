"""The machine code that Python calls for a kernel.

Numba's calling convention passes an array as seven or more arguments. Unpacking it in Python and
converting each argument in ctypes would take as long as some kernels do on a small file.
"""

import functools

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from normcli.jit.abi import FAILURE_RESULT, ArrayType, ParameterType

_WORD = ir.IntType(64)
_POINTER = _WORD.as_pointer()
_SCALAR_TYPES: dict[object, ir.Type] = {int: _WORD, float: ir.DoubleType()}
# Field offsets in words. NumPy's ABI fixes them relative to the end of the PyObject header.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + field for field in (0, 2, 3))


def compile_trampoline(name: str, target: str, parameter_types: list[ParameterType]) -> bytes:
    """Return object code for a function `name` that unpacks ndarrays and calls symbol `target`.

    It returns the result of `target`, or FAILURE_RESULT if that raised an exception.
    """
    module = ir.Module()
    llvm_types = [_SCALAR_TYPES.get(each, _POINTER) for each in parameter_types]
    function = ir.Function(module, ir.FunctionType(_WORD, llvm_types), name)
    builder = ir.IRBuilder(function.append_basic_block())
    result, exception = builder.alloca(_WORD), builder.alloca(_WORD)
    arguments = [result, exception]
    for parameter_type, value in zip(parameter_types, function.args, strict=True):
        if isinstance(parameter_type, ArrayType):
            arguments += _unpack_array(builder, value, parameter_type)
        else:
            arguments.append(value)
    signature = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments])
    status = builder.call(ir.Function(module, signature, target), arguments)
    has_failed = builder.icmp_signed("!=", status, status.type(0))
    builder.ret(builder.select(has_failed, _WORD(FAILURE_RESULT), builder.load(result)))
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    return machine.emit_object(llvm.parse_assembly(str(module)))


def _unpack_array(builder: ir.IRBuilder, array: ir.Value, array_type: ArrayType) -> list[ir.Value]:
    """Emit loads for the fields of Numba's array struct, from the ndarray at `array`."""

    def load_word(pointer: ir.Value, index: int) -> ir.Value:
        return builder.load(builder.gep(pointer, [_WORD(index)]))

    def load_axes(field: int) -> list[ir.Value]:
        pointer = builder.inttoptr(load_word(array, field), _POINTER)
        return [load_word(pointer, axis) for axis in range(array_type.ndim)]

    meminfo = parent = _WORD(0)
    shape, itemsize = load_axes(_SHAPE), _WORD(np.dtype(array_type.dtype).itemsize)
    size = functools.reduce(builder.mul, shape)
    return [meminfo, parent, size, itemsize, load_word(array, _DATA), *shape, *load_axes(_STRIDES)]
