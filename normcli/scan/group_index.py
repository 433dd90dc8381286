"""Assigns an id to each group of `--by`. A kernel looks up the rows; only new keys reach Python."""

import functools
import itertools
import threading
from collections.abc import Iterable, Sequence

import numpy as np

from normcli.array_types import Bools, Ints
from normcli.errors import DataError
from normcli.formats.base import StringColumn, StringEncoding
from normcli.jit.decorators import kernel
from normcli.jit.intrinsics import allocate_padded
from normcli.messages import format_name_list
from normcli.params.model import GroupKey
from normcli.scan.canonical_keys import canonicalize_keys, decode_keys
from normcli.scan.interner import Interner

MAX_GROUPS = 1_000_000


class GroupIndex:
    """Maps keys to indices into `keys`. Any thread may add keys, so ids differ between runs."""

    def __init__(self, names: Sequence[str], keys: Iterable[GroupKey] = ()) -> None:
        self.names, self.keys = list(names), list(keys)
        self._stored_count = len(self.keys)  # only later keys count against MAX_GROUPS
        self._ids_by_key = {key: group_id for group_id, key in enumerate(self.keys)}
        self._raw_indexes: dict[tuple[StringEncoding, ...], _RawKeyIndex] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[object, ...]:
        return GroupIndex, (self.names, self.keys)

    def lookup_group_ids(self, columns: Sequence[StringColumn]) -> Ints:
        """Return each row's group id, adding the keys that are new."""
        if len(columns) > 1 or (indices := columns[0].dictionary_indices) is None:
            return self._lookup_strings([column.decode_dictionary() for column in columns])
        # An unused dictionary entry must not become a group.
        is_used = np.zeros(len(columns[0].starts), bool)
        _mark_used(indices, is_used)
        used_entries, entry_group_ids = np.flatnonzero(is_used), np.empty(len(is_used), np.int64)
        used_strings = columns[0]._replace(dictionary_indices=used_entries).decode_dictionary()
        entry_group_ids[used_entries] = self._lookup_strings([used_strings])
        return entry_group_ids.take(indices)

    def lookup_keys(self, keys: Sequence[GroupKey]) -> Ints:
        """Return the group id of each canonical key, adding those that are new."""
        with self._lock:
            ids_by_key, old_count = self._ids_by_key, len(self.keys)
            group_ids = [ids_by_key.setdefault(key, len(ids_by_key)) for key in keys]
            new_count = len(ids_by_key) - old_count
            self.keys += reversed([*itertools.islice(reversed(ids_by_key), new_count)])
        if len(self.keys) - self._stored_count > MAX_GROUPS:
            raise DataError(
                f"--by {format_name_list(self.names)} gives more than {MAX_GROUPS:,} groups, "
                "which is the limit."
            )
        return np.array(group_ids, np.int64)

    def _lookup_strings(self, columns: Sequence[StringColumn]) -> Ints:
        with self._lock:
            encodings = tuple(column.encoding for column in columns)
            if encodings not in self._raw_indexes:
                self._raw_indexes[encodings] = _RawKeyIndex(len(columns))
            raw_index = self._raw_indexes[encodings]
            raw_ids, new_keys = raw_index.intern_rows(columns)
            if new_keys:
                new_group_ids = self.lookup_keys(self._resolve_keys(new_keys, encodings))
                raw_index.group_ids = np.append(raw_index.group_ids, new_group_ids)
            group_ids = raw_index.group_ids
        return group_ids.take(raw_ids)

    def _resolve_keys(
        self, keys: list[GroupKey], encodings: Sequence[StringEncoding]
    ) -> list[GroupKey]:
        """Replace each key by the stored key that it stands for, or else by its canonical form.

        An exact match comes first, since a params file may hold several forms of one value.
        """
        stored_count = self._stored_count
        if not stored_count:
            return _canonicalize_rows(keys, [each is StringEncoding.CSV for each in encodings])
        indices = [
            index
            for index, key in enumerate(keys)
            if self._ids_by_key.get(key, stored_count) >= stored_count
        ]
        if indices:
            unmatched = _canonicalize_rows([keys[i] for i in indices], [True] * len(encodings))
            for index, key in zip(indices, unmatched, strict=True):
                keys[index] = self._stored_by_canonical.get(key, key)
        return keys

    @functools.cached_property
    def _stored_by_canonical(self) -> dict[GroupKey, GroupKey]:
        stored = self.keys[: self._stored_count]
        return dict(zip(_canonicalize_rows(stored, [True] * len(self.names)), stored, strict=True))


class _RawKeyIndex:
    """Assigns a raw id to each distinct tuple of key bytes. Several can belong to one group."""

    def __init__(self, column_count: int) -> None:
        self._interners = [Interner() for _ in range(column_count)]
        self._texts: list[list[str]] = [[] for _ in range(column_count)]  # by column and string id
        self._tuple_interner = Interner()
        self.group_ids = np.zeros(0, np.int64)  # by raw id

    def intern_rows(self, columns: Sequence[StringColumn]) -> tuple[Ints, list[GroupKey]]:
        """Return each row's raw id, and the decoded key of each new raw id."""
        string_ids, new_texts = [], []
        for interner, texts, column in zip(self._interners, self._texts, columns, strict=True):
            ids, new_cells = interner.intern_strings(column.data, column.starts, column.ends)
            new_texts = decode_keys(new_cells, column.encoding)
            texts += new_texts
            string_ids.append(ids)
        if len(columns) == 1:
            return string_ids[0], list(zip(new_texts))
        return self._intern_tuples(string_ids)

    def _intern_tuples(self, string_ids: list[Ints]) -> tuple[Ints, list[GroupKey]]:
        """Intern each row's string ids, one per column, as a byte string."""
        row_count, row_bytes = len(string_ids[0]), 8 * len(string_ids)
        data = allocate_padded(row_count * row_bytes)
        data[: row_count * row_bytes] = np.column_stack(string_ids).view(np.uint8).ravel()
        starts = np.arange(row_count) * row_bytes
        raw_ids, new_rows = self._tuple_interner.intern_strings(data, starts, starts + row_bytes)
        new_ids = np.frombuffer(b"".join(new_rows), np.int64).reshape(-1, len(string_ids))
        new_texts = [
            [texts[string_id] for string_id in column]
            for texts, column in zip(self._texts, new_ids.T.tolist(), strict=True)
        ]
        return raw_ids, list(zip(*new_texts, strict=True))


def _canonicalize_rows(keys: list[GroupKey], nan_is_missing: Sequence[bool]) -> list[GroupKey]:
    columns = map(canonicalize_keys, zip(*keys, strict=True), nan_is_missing, strict=True)
    return list(zip(*columns, strict=True))


@kernel
def _mark_used(indices: Ints, is_used: Bools) -> int:
    for row in range(len(indices)):
        is_used[indices[row]] = True
    return 0
