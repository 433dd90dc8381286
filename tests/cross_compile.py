"""Compiles every kernel for macOS, on any system, and prints the external symbols as JSON.

It runs as a script, because Numba reads the target triple once per process. Nothing is linked or
executed. Numba's type inference takes most of the time, so it runs once, for arm64, and the LLVM IR
that results is optimized and compiled again for x86_64.
"""

import gc
import importlib
import json
import os
import pkgutil
import struct

import llvmlite.binding as llvm

ARM64, X86_64 = "arm64-apple-darwin23.0.0", "x86_64-apple-darwin23.0.0"
MACH_O_MAGIC, LC_SYMTAB, N_EXT, N_TYPE = 0xFEEDFACF, 2, 0x01, 0x0E


def list_symbols(object_file):
    """Return the defined and the undefined external symbols of a 64-bit Mach-O object file."""
    magic, command_count = struct.unpack_from("<I12xI", object_file)
    assert magic == MACH_O_MAGIC
    defined, undefined, offset = set(), set(), 32
    for _ in range(command_count):
        command, size = struct.unpack_from("<2I", object_file, offset)
        if command == LC_SYMTAB:
            table, symbol_count, strings = struct.unpack_from("<3I", object_file, offset + 8)
            for index in range(symbol_count):
                name_offset, flags, value = struct.unpack_from(
                    "<IB3xQ", object_file, table + 16 * index
                )
                start = strings + name_offset
                name = object_file[start : object_file.index(0, start)].decode()
                if flags & N_EXT:  # a common symbol has no section, and its size as its value
                    (defined if flags & N_TYPE or value else undefined).add(name)
        offset += size
    return defined, undefined


def find_kernels():
    """Return the function behind each `@kernel` in the package, by qualified name."""
    import normcli

    kernels = {}
    for module in pkgutil.walk_packages(normcli.__path__, "normcli."):
        with open(module.module_finder.find_spec(module.name).origin, "rb") as file:  # noqa: PTH123
            if b"@kernel" not in file.read():
                continue  # importing it would only cost time
        for value in vars(importlib.import_module(module.name)).values():
            if hasattr(value, "link") and hasattr(value, "__wrapped__"):
                kernels[f"{value.__module__}.{value.__name__}"] = value.__wrapped__
    return kernels


def target_arm64():
    """Make Numba compile for `ARM64` without linking. Return the list that receives each module."""
    os.environ.update(NUMBA_CPU_NAME="apple-m1", NUMBA_CPU_FEATURES="", NUMBA_BOUNDSCHECK="0")
    llvm.get_process_triple = llvm.get_default_triple = lambda: ARM64
    llvm.Target.from_default_triple = lambda: llvm.Target.from_triple(ARM64)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

    modules = []

    def emit_object(library):
        modules.append(library.get_llvm_str())
        return library.codegen._tm.emit_object(llvm.parse_assembly(modules[-1]))

    JITCPUCodegen.set_env = lambda codegen, name, environment: None
    JITCodeLibrary._finalize_specific = lambda library: None
    JITCodeLibrary.get_pointer_to_function = lambda library, name: library._ensure_finalized() or 0
    JITCodeLibrary._get_compiled_object = emit_object
    return modules


def compile_for_x86_64(assembly):
    machine = llvm.Target.from_triple(X86_64).create_target_machine(cpu="haswell", opt=1)
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = X86_64, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def main():
    gc.disable()
    modules = target_arm64()
    from normcli.jit.compiler import compile_kernel

    symbols = {}
    for name, function in find_kernels().items():
        kernel_object, trampoline_object = compile_kernel(function)
        defined, undefined = list_symbols(kernel_object)
        entry_defined, entry_undefined = list_symbols(trampoline_object)
        assert entry_defined == {f"_{name}"} and entry_undefined <= defined
        symbols[name] = {
            "arm64": sorted(undefined),
            "x86_64": sorted(list_symbols(compile_for_x86_64(modules[-1]))[1]),
        }
    print(json.dumps(symbols), flush=True)


if __name__ == "__main__":
    main()
