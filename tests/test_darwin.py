"""The compiler accepts what LLVM emits for macOS, and rejects what needs Numba's runtime."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import normcli
from normcli.array_types import Floats
from normcli.jit.compiler import compile_kernel

# Functions that libSystem exports on both architectures, with Mach-O's leading underscore.
LIBSYSTEM_SYMBOL = re.compile(
    r"_(bzero|__bzero|memcmp|memcpy|memmove|memset|memset_pattern(4|8|16)"
    r"|__exp10|exp|exp2|expm1|fma|ldexp|log|log10|log1p|log2|pow)"
)


def test_every_kernel_compiles_for_darwin_and_calls_only_libsystem():
    script = Path(__file__).with_name("cross_compile.py")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    symbols = json.loads(process.stdout)
    sources = (path.read_bytes() for path in Path(normcli.__file__).parent.rglob("*.py"))
    assert len(symbols) == sum(len(re.findall(rb"(?m)^@kernel\b", text)) for text in sources) > 0
    unresolved = [
        (kernel_name, architecture, name)
        for kernel_name, by_architecture in symbols.items()
        for architecture, names in by_architecture.items()
        for name in names
        if not LIBSYSTEM_SYMBOL.fullmatch(name)
    ]
    assert unresolved == []


def test_a_kernel_that_calls_the_numba_runtime_is_rejected():
    def reshape_values(values: Floats) -> int:
        return len(values.reshape(2, -1))

    with pytest.raises(TypeError, match=r"kernel reshape_values needs Numba's runtime: .*numba_"):
        compile_kernel(reshape_values)
