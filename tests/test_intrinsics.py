"""Compares the LLVM lowering of each intrinsic with its Python reference implementation.

Each `call_*` function is a kernel that applies intrinsics to its inputs and writes to its arrays.
It runs once compiled and once interpreted, and the arrays must then be equal bit for bit.
"""

import functools
import inspect
import itertools
import math

import numpy as np
import pytest

from normcli.array_types import Bitmap, Bytes, Floats, Ints, Matrix, Offsets
from normcli.jit import intrinsics
from normcli.jit.compiler import compile_kernel
from normcli.jit.linker import link_kernel

HOST_FUNCTIONS = {"allocate_padded", "copy_to_padded_buffer"}  # kernels cannot call these
# The bytes on each side of the digit and ASCII ranges.
EDGE_BYTES = np.frombuffer(b"\x00/09:\x7f\x80\xb0\xff", np.uint8)


def call_byte_matchers(data: Bytes, byte: int, masks: Bitmap) -> int:
    masks_per_offset = 4
    for offset in range(len(data) - 31):  # the last load of each width ends with the array
        index = masks_per_offset * offset
        masks[index] = intrinsics.match_bytes_32(data, offset, np.uint8(byte))
        masks[index + 1] = intrinsics.match_non_digits(data, offset)
        if offset + 64 <= len(data):
            masks[index + 2] = intrinsics.match_bytes(data, offset, np.uint8(byte))
            masks[index + 3] = intrinsics.match_non_ascii(data, offset)
    return 0


def call_parse_digits(data: Bytes, end: int, length: int, fraction_length: int, out: Ints) -> int:
    if not intrinsics.parse_digits_before(data, end, length, fraction_length, out, 1):
        for index in range(1, 5):  # undefined
            out[index] = -1
    return 0


def call_write_digits(numbers: Offsets, text: Bytes) -> int:
    for start in range(0, len(numbers), 8):
        intrinsics.write_ascii_digits(text, 8 * start + 1, numbers, start)
    return 0


def call_memory_operations(source: Bytes, offset: int, target: Bytes) -> int:
    intrinsics.store_uint64(target, offset, intrinsics.load_uint64(source, offset + 1))
    intrinsics.copy_16_bytes(target, offset + 20, source, offset + 2)
    intrinsics.copy_32_bytes(target, offset + 50, source, offset + 3)
    return 0


def call_prefetch(data: Bytes, integers: Ints, matrix: Matrix, index: int) -> int:
    intrinsics.prefetch(data, index)
    intrinsics.prefetch(integers, index)
    intrinsics.prefetch(matrix, index)
    return 0


def call_bit_operations(words: Bitmap, out: Ints, floats: Floats) -> int:
    for index in range(len(words)):
        word, start = words[index], 6 * index
        out[start] = intrinsics.count_trailing_zeros(word)
        out[start + 1] = intrinsics.count_leading_zeros(word)
        out[start + 2] = intrinsics.popcount(word)
        out[start + 3] = intrinsics.to_signed(word)
        out[start + 4] = intrinsics.unlikely(out[start + 3] < 0)
        floats[index] = intrinsics.bits_to_float(out[start + 3])
        out[start + 5] = intrinsics.float_to_bits(floats[index])
    return 0


def call_float_operations(operands: Matrix, out: Matrix) -> int:
    for row in range(len(operands)):
        a, b, c = operands[row, 0], operands[row, 1], operands[row, 2]
        out[row, 0] = intrinsics.fma(a, b, c)
        out[row, 1] = intrinsics.add_reassociative(a, b)
    return 0


@functools.cache
def compile_without_cache(function):
    """Bypass the object cache, whose key does not cover this file."""
    return link_kernel(function, compile_kernel(function))


def run_both(function, *arguments):
    """Return copies of the array arguments after the compiled and after the interpreted call."""
    results = []
    for implementation in (compile_without_cache(function), function):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        with np.errstate(all="ignore"):
            assert implementation(*copies) == 0
        results.append([each for each in copies if isinstance(each, np.ndarray)])
    return results


def assert_matches_reference(function, *arguments):
    for actual, expected in zip(*run_both(function, *arguments), strict=True):
        np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("byte", [0, ord("0"), 0x80, 0xFF])
def test_byte_matchers(rng, byte):
    all_bytes = rng.permutation(256).astype(np.uint8)
    data = np.concatenate([all_bytes, np.full(70, byte, np.uint8), rng.choice(EDGE_BYTES, 150)])
    assert_matches_reference(call_byte_matchers, data, byte, np.zeros(4 * len(data), np.uint64))


@pytest.mark.parametrize("digits", [b"0123456789", b"9"])
def test_parse_digits_before(rng, digits):
    end, out = 40, np.full(6, -7)
    for length in range(33):
        for fraction_length in range(length + 1):
            data = rng.choice(np.frombuffer(digits, np.uint8), end + 1)
            data[[end - length - 1, end - fraction_length - 1, end]] = list(b",.,")
            assert_matches_reference(call_parse_digits, data, end, length, fraction_length, out)
            data[rng.integers(end - length - 1, end)] = rng.choice(EDGE_BYTES)
            assert_matches_reference(call_parse_digits, data, end, length, fraction_length, out)


def test_write_ascii_digits(rng):
    edges = [10**exponent + delta for exponent in range(8) for delta in (-1, 0, 1)]
    # Every 4-digit group in both halves. A reciprocal is least exact just below a multiple.
    groups = np.arange(10_000)
    numbers = [edges, groups * 10_001, groups * 10_000 + 9_999, rng.integers(10**8, size=4000)]
    numbers = np.concatenate(numbers).astype(np.int32)
    assert_matches_reference(call_write_digits, numbers, np.zeros(8 * len(numbers) + 2, np.uint8))


def test_loads_stores_and_copies_at_every_alignment(rng):
    source, target = rng.integers(256, size=(2, 150), dtype=np.uint8)
    for offset in range(64):
        assert_matches_reference(call_memory_operations, source, offset, target)


@pytest.mark.parametrize("index", [0, 3, -1, 1 << 40])
def test_prefetch_has_no_effect_at_any_index(index):
    arrays = np.ones(4, np.uint8), np.ones(4, np.int64), np.ones((2, 2))
    assert_matches_reference(call_prefetch, *arrays, index)


def test_bit_operations(rng):
    edges = [(1 << shift) - delta for shift in range(64) for delta in (0, 1)]
    edges = np.array(edges, np.uint64)
    special_floats = np.array([math.inf, -math.inf, math.nan]).view(np.uint64)
    random_words = rng.integers(1 << 64, size=1000, dtype=np.uint64)
    words = np.concatenate([edges, ~edges, special_floats, random_words])
    out, floats = np.zeros(6 * len(words), np.int64), np.zeros(len(words))
    assert_matches_reference(call_bit_operations, words, out, floats)


def test_float_operations(rng):
    magnitudes = [0.0, 5e-324, 1.0, 1 + 2**-52, 1.7e308, math.inf]
    edges = [*magnitudes, *(-value for value in magnitudes), math.nan]
    a, b, c = rng.normal(size=(3, 1000))
    cancelling = np.column_stack([a, b, -a * b])  # 0 unless the product is left unrounded
    operands = np.vstack(
        [list(itertools.product(edges, repeat=3)), np.column_stack([a, b, c]), cancelling]
    )
    out = np.zeros((len(operands), 2))
    (_, actual), (_, expected) = run_both(call_float_operations, operands, out)
    np.testing.assert_array_equal(actual, expected)  # by value: the bits of a NaN are unspecified
    is_zero = expected[:, 0] == 0  # only `fma` specifies the sign of zero
    np.testing.assert_array_equal(np.signbit(actual[is_zero, 0]), np.signbit(expected[is_zero, 0]))


def test_every_intrinsic_is_compared():
    def list_referenced_names(prefix, allowed_names):
        return {
            referenced
            for name, function in globals().items()
            if name.startswith(prefix) and name in allowed_names
            for referenced in function.__code__.co_names
        }

    tested_kernels = list_referenced_names("test_", globals())
    compared = list_referenced_names("call_", tested_kernels)
    defined = {
        name
        for name, function in inspect.getmembers(intrinsics, inspect.isfunction)
        if function.__module__ == intrinsics.__name__
    }
    assert defined - compared == HOST_FUNCTIONS
