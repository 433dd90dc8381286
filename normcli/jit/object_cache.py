"""The on-disk cache of compiled kernels. A corrupt or read-only cache only costs time.

An entry is an 8-byte checksum, the length of the kernel's object file in decimal, a line feed,
that object file, and the object file of its trampoline.
"""

import contextlib
import functools
import importlib.util
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from normcli.jit.abi import CHECK_BOUNDS

_CHECKSUM_BYTES = 8
_CACHE_ERRORS = (OSError, RuntimeError)  # RuntimeError: there is no home directory


def read_entry(symbol_name: str) -> tuple[bytes, bytes] | None:
    """Return the object files of a kernel and its trampoline, or None on a cache miss."""
    file_name = f"{symbol_name}-{_compute_build_key()}"
    with contextlib.suppress(*_CACHE_ERRORS):
        stored = (_get_cache_directory() / file_name).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == _compute_checksum(file_name, content):
            length, _, code = content.partition(b"\n")
            return code[: int(length)], code[int(length) :]
    return None


def write_entry(symbol_name: str, object_files: tuple[bytes, bytes]) -> None:
    file_name = f"{symbol_name}-{_compute_build_key()}"
    content = b"%d\n%b%b" % (len(object_files[0]), *object_files)
    with (
        contextlib.suppress(*_CACHE_ERRORS),
        tempfile.TemporaryDirectory(dir=_get_cache_directory()) as temp_directory,
    ):
        temp_path = Path(temp_directory, file_name)
        temp_path.write_bytes(_compute_checksum(file_name, content) + content)
        temp_path.replace(_get_cache_directory() / file_name)


def is_writable() -> bool:
    """Create the cache directory if needed, and return whether entries can be written."""
    with contextlib.suppress(*_CACHE_ERRORS):
        _get_cache_directory().mkdir(parents=True, exist_ok=True)
        return os.access(_get_cache_directory(), os.W_OK)
    return False


def _get_cache_directory() -> Path:
    if directory := os.environ.get("NORMCLI_CACHE_DIR"):
        return Path(directory)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "normcli"


def _compute_checksum(file_name: str, content: bytes) -> bytes:
    return importlib.util.source_hash(file_name.encode() + content)  # hashlib is slow to import


@functools.cache
def _compute_build_key() -> str:
    """Hash what the object code depends on: the CPU, the Numba version and the sources."""
    import llvmlite.binding as llvm

    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    processor = (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    parts = [repr((processor, CHECK_BOUNDS, object.__basicsize__)).encode()]
    for path in [str(Path(numba.origin).with_name("_version.py")), *_list_source_files()]:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib takes twice as long)
            parts.append(file.read())
    return importlib.util.source_hash(b"".join(parts)).hex()


def _list_source_files() -> Iterator[str]:
    for directory, subdirectories, names in os.walk(Path(__file__).parents[1]):
        subdirectories[:] = sorted(set(subdirectories) - {"cli", "demo_net", "__pycache__"})
        yield from (f"{directory}/{name}" for name in sorted(names) if name.endswith(".py"))
