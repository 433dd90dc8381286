"""Processor instructions that kernels need and Numba does not offer.

The Python bodies are reference implementations. In a kernel, the LLVM IR from
`normcli.jit.lowering` replaces them.
"""

import math

import numpy as np

from normcli.array_types import Bytes, Ints, Offsets

# Vector loads and stores may overrun either end of a text buffer by this many bytes.
PADDING_BYTES = 128


def allocate_padded(size: int) -> Bytes:
    """Return `size + PADDING_BYTES` uninitialized bytes, preceded by as many zeros as padding."""
    buffer = np.empty(size + 2 * PADDING_BYTES, np.uint8)
    buffer[:PADDING_BYTES] = 0
    return buffer[PADDING_BYTES:]


def copy_to_padded_buffer(text: bytes | memoryview) -> Bytes:
    data = allocate_padded(len(text))
    data[: len(text)] = np.frombuffer(text, np.uint8)
    return data


def match_bytes(data: Bytes, offset: int, byte: int) -> np.uint64:
    """Return a mask whose bit i is set if `data[offset + i] == byte`, for 64 bytes."""
    return np.packbits(data[offset : offset + 64] == byte, bitorder="little").view(np.uint64)[0]


def match_bytes_32(data: Bytes, offset: int, byte: int) -> np.uint64:
    """Like `match_bytes`, for 32 bytes."""
    return np.uint64(sum(1 << i for i in range(32) if data[offset + i] == byte))


def match_non_ascii(data: Bytes, offset: int) -> np.uint64:
    """Return a mask whose bit i is set if `data[offset + i]` is not ASCII, for 64 bytes."""
    return match_bytes(data >> np.uint8(7), offset, 1)


def match_non_digits(data: Bytes, offset: int) -> np.uint64:
    """Return a mask whose bit i is set if `data[offset + i]` is not a digit, for 32 bytes."""
    return np.uint64(sum(1 << i for i in range(32) if not 48 <= data[offset + i] <= 57))


def parse_digits_before(
    data: Bytes, end: int, length: int, fraction_length: int, out: Ints, out_index: int
) -> bool:
    """Parse the `length` (at most 32) bytes before `end`, and return whether all are digits.

    The byte before the last `fraction_length` is the decimal separator, and is skipped;
    `fraction_length == length` means that there is none. The digits are zero-padded to 32 and
    stored from `out[out_index]` as four 8-digit integers, which are undefined if the result is
    False.
    """
    text = data[end - length : end].tobytes()
    digits = (
        text[: max(length - fraction_length - 1, 0)] + text[length - fraction_length :]
    ).rjust(32, b"0")
    if digits.isdigit():
        out[out_index : out_index + 4] = [
            int(digits[start : start + 8]) for start in range(0, 32, 8)
        ]
    return digits.isdigit()


def unlikely(condition: bool) -> bool:
    """Return `condition`, and hint that it is false, so registers go to the other branch."""
    return condition


def write_ascii_digits(text: Bytes, write_offset: int, numbers: Offsets, start: int) -> None:
    """Write each of the eight `numbers` from index `start` as eight zero-padded ASCII digits."""
    text[write_offset : write_offset + 64] = list(
        b"".join(b"%08d" % number for number in numbers[start : start + 8])
    )


def load_uint64(data: Bytes, offset: int) -> np.uint64:
    return data[offset : offset + 8].view(np.uint64)[0]


def store_uint64(data: Bytes, offset: int, word: np.uint64) -> None:
    data[offset : offset + 8].view(np.uint64)[0] = word


def copy_16_bytes(target: Bytes, target_offset: int, source: Bytes, source_offset: int) -> None:
    target[target_offset : target_offset + 16] = source[source_offset : source_offset + 16]


def copy_32_bytes(target: Bytes, target_offset: int, source: Bytes, source_offset: int) -> None:
    target[target_offset : target_offset + 32] = source[source_offset : source_offset + 32]


def prefetch(array: np.ndarray, index: int) -> None:
    """Prefetch the cache line of the element at flat `index`, which may be out of bounds."""


def to_signed(word: np.uint64) -> int:
    """Reinterpret `word` as int64. Numba promotes a sum of int64 and uint64 to float64."""
    return int(word.view(np.int64))


def count_trailing_zeros(word: np.uint64) -> int:
    return 64 - len(f"{word:064b}".rstrip("0"))


def count_leading_zeros(word: np.uint64) -> int:
    return 64 - int(word).bit_length()


def popcount(word: np.uint64) -> int:
    return int(word).bit_count()


def fma(a: float, b: float, c: float) -> float:
    """Return `a * b + c` with a single rounding (fused multiply-add)."""
    try:
        return math.fma(a, b, c)
    except ValueError:  # the instruction returns NaN or an infinity where Python raises
        return math.nan
    except OverflowError:
        return math.copysign(math.inf, a * b)


def add_reassociative(total: float, term: float) -> float:
    """Add, and let LLVM reassociate the sum, so that a reduction loop can be vectorized."""
    return total + term


def float_to_bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def bits_to_float(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))
