"""A string interner: an open-addressing hash table that numbers byte strings in insertion order."""

import itertools

import numpy as np

from normcli.array_types import Bytes, Ints
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import (
    PADDING_BYTES,
    allocate_padded,
    load_uint64,
    prefetch,
    store_uint64,
)

U = np.uint64
_HASH_MULTIPLIER = U(0x9E3779B97F4A7C15)  # Fibonacci hashing
_ID_MASK = 0xFFFFFFFF


class Interner:
    def __init__(self) -> None:
        self._slots = np.zeros(1024, np.int64)  # hash << 32 | id + 1, or 0 if empty
        self._offsets = np.zeros(513, np.int64)  # of each string in `_arena`, and the end offset
        self._arena = allocate_padded(0)
        self._count = 0

    def intern_strings(self, data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, list[bytes]]:
        """Return the id of each string `data[start:end]`, and the strings that are new."""
        ids, old_count, row = np.empty(len(starts), np.int64), self._count, 0
        while True:
            row += self._insert_strings(data, starts[row:], ends[row:], ids[row:])
            if row == len(starts):
                return ids, self._get_strings_from(old_count)
            self._grow_capacity(int(ends[row] - starts[row]))

    def _get_strings_from(self, first_id: int) -> list[bytes]:
        offsets = self._offsets[first_id : self._count + 1]
        text = self._arena[offsets[0] : offsets[-1]].tobytes()
        return [text[a:b] for a, b in itertools.pairwise((offsets - offsets[0]).tolist())]

    def _insert_strings(self, data: Bytes, starts: Ints, ends: Ints, ids: Ints) -> int:
        count = np.array([self._count])
        state = self._slots, self._offsets, self._arena, count
        row_count = _find_or_insert(data, starts, ends, *state, ids)
        self._count = int(count[0])
        return row_count

    def _grow_capacity(self, length: int) -> None:
        """Reallocate for one more string of `length` bytes, and rehash."""
        arena, offsets, count = self._arena, self._offsets, self._count
        are_slots_full = count + 1 == len(offsets)  # otherwise only the arena is full
        self._slots = np.zeros(len(self._slots) * (4 if are_slots_full else 1), np.int64)
        self._offsets = np.zeros(len(self._slots) // 2 + 1, np.int64)
        self._arena, self._count = allocate_padded(8 * int(offsets[count]) + length + 4096), 0
        ids = np.empty(count, np.int64)
        self._insert_strings(arena, offsets[:count], offsets[1 : count + 1], ids)


@kernel
def _find_or_insert(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    slots: Ints,
    offsets: Ints,
    arena: Bytes,
    count: Ints,
    ids: Ints,
) -> int:
    """Fill `ids` by linear probing. Return the number of rows processed before capacity ran out."""
    last_row, slot_mask = len(starts) - 1, len(slots) - 1
    for row in range(len(starts)):  # `ids[row]` holds the hash until the row is processed
        length, state = ends[row] - starts[row], U(0)
        for step in range(0, length, 8):
            state = (state ^ _load_word(data, starts[row] + step, length - step)) * _HASH_MULTIPLIER
            state ^= state >> U(32)
        ids[row] = (state + U(length)) * _HASH_MULTIPLIER >> U(33)
    for row in range(len(starts)):
        # A lookup is three dependent loads, so those of later rows are prefetched in stages.
        prefetch(slots, ids[min(row + 24, last_row)] & slot_mask)
        prefetch(offsets, slots[ids[min(row + 16, last_row)] & slot_mask] & _ID_MASK)
        prefetch(arena, offsets[slots[ids[min(row + 8, last_row)] & slot_mask] & _ID_MASK] - 1)
        start, length, hash_value = starts[row], ends[row] - starts[row], ids[row]
        slot = hash_value & slot_mask
        while slots[slot]:
            entry = (slots[slot] & _ID_MASK) - 1
            if slots[slot] >> 32 == hash_value and offsets[entry + 1] - offsets[entry] == length:
                step, offset = 0, offsets[entry]
                while step < length and _load_word(data, start + step, length - step) == _load_word(
                    arena, offset + step, length - step
                ):
                    step += 8
                if step >= length:
                    break
            slot = (slot + 1) & slot_mask
        if not slots[slot]:
            entry, offset = count[0], offsets[count[0]]
            if entry + 1 == len(offsets) or offset + length + PADDING_BYTES > len(arena):
                return row
            for step in range(0, length, 8):
                store_uint64(arena, offset + step, load_uint64(data, start + step))
            slots[slot] = hash_value << 32 | entry + 1
            offsets[entry + 1], count[0] = offset + length, entry + 1
        ids[row] = (slots[slot] & _ID_MASK) - 1
    return len(starts)


@inline_function
def _load_word(data: Bytes, offset: int, remaining_bytes: int) -> np.uint64:
    """Load eight bytes, and shift out those past `remaining_bytes`."""
    return load_uint64(data, offset) << U(64 - 8 * min(remaining_bytes, 8))
