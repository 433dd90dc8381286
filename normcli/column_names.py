"""Selecting and matching column names."""

import difflib
import fnmatch
import functools
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from normcli.errors import UsageError
from normcli.messages import format_name_list, quote_text


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Fill in empty names and number repeated ones, as pandas does: `name`, `name.1`."""
    labels = [name if name.strip() else f"Unnamed: {i}" for i, name in enumerate(names)]
    used_names, repeat_counts, result = set(labels), dict[str, int](), []
    for name in labels:
        unique = name
        while name in repeat_counts and unique in used_names:
            repeat_counts[name] += 1
            unique = f"{name}.{repeat_counts[name]}"
        repeat_counts.setdefault(name, 0)
        used_names.add(unique)
        result.append(unique)
    return result


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def get_item_names(list_name: str, length: int) -> list[str]:
    return [f"{list_name}[{index}]" for index in range(length)]


class Assignment[Value](NamedTuple):
    """The value of an option for the columns that a selector matches, or for all if it is None."""

    selector: str | None
    value: Value


class ColumnIndex:
    """Looks up names among those of a table or a fit. `where` ends a message: `in train.csv`."""

    def __init__(
        self, names: Iterable[str], where: str, list_lengths: Mapping[str, int] | None = None
    ) -> None:
        """To `select`, the name of a list in `list_lengths` stands for those of its positions."""
        self.names, self.where, self._list_lengths = list(names), where, list_lengths or {}
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._names_by_normalized = defaultdict(list)
        for name in self.names:
            self._names_by_normalized[_normalize_name(name)].append(name)

    def find(self, name: str, reserved: Collection[str] = ()) -> int | None:
        """Return the position of `name`, or else of its only match that is not in `reserved`.

        A match ignores case, surrounding whitespace and Unicode normalization.
        """
        if name in self._positions:
            return self._positions[name]
        candidates = [
            other
            for other in self._names_by_normalized.get(_normalize_name(name), ())
            if other not in reserved
        ]
        return self._positions[candidates[0]] if len(candidates) == 1 else None

    def match(self, requested: Sequence[str], reserved: Collection[str]) -> dict[str, int]:
        """Return the position of each `requested` name that is present. Positions are distinct."""
        names_by_position = defaultdict(list)
        for name in requested:
            if (position := self.find(name, reserved)) is not None:
                names_by_position[position].append(name)
        return {
            name: position
            for position, names in names_by_position.items()
            for name in names
            if len(names) == 1 or name == self.names[position]
        }

    def select(self, selectors: Iterable[str], flag: str) -> dict[str, bool]:
        """Return the selected names, each with True if named literally and False if by a glob."""
        if self._list_lengths:
            return self._select_with_lists(selectors, flag)
        selected: dict[str, bool] = {}
        for selector in selectors:
            is_one_name = self.find(selector) is not None
            for part in [selector] if is_one_name else selector.split(","):
                if (position := self.find(part)) is not None:
                    selected[self.names[position]] = True
                    continue
                matches = fnmatch.filter(self.names, part.strip()) or [
                    name
                    for name in self.names
                    if fnmatch.fnmatchcase(_normalize_name(name), _normalize_name(part))
                ]
                if not matches:
                    hint = (
                        self.suggest_names(part).strip()
                        or f"There are {format_name_list(self.names, 12)}."
                    )
                    raise UsageError(
                        f"{flag} {quote_text(part)} matches no column {self.where}. {hint}"
                    )
                for name in matches:
                    selected.setdefault(name, False)
        return selected

    def find_item_names(self, list_name: str) -> list[str]:
        """Return the names of all positions of an expanded list, or none for any other name."""
        names = list(self._list_lengths)
        index = ColumnIndex(names, "").find(list_name)
        return (
            [] if index is None else get_item_names(names[index], self._list_lengths[names[index]])
        )

    @functools.cached_property
    def _index_with_lists(self) -> ColumnIndex:
        return ColumnIndex(dict.fromkeys([*self.names, *self._list_lengths]), self.where)

    def _select_with_lists(self, selectors: Iterable[str], flag: str) -> dict[str, bool]:
        selected = dict[str, bool]()
        for name, is_exact in self._index_with_lists.select(selectors, flag).items():
            length = self._list_lengths.get(name)
            for item_name in get_item_names(name, length) if length else [name]:
                if item_name in self._positions:
                    selected[item_name] = selected.get(item_name, False) or is_exact
        return selected

    def suggest_names(self, name: str) -> str:
        """Return a sentence that suggests similar names, or an empty string."""
        close_matches = difflib.get_close_matches(_normalize_name(name), self._names_by_normalized)
        similar = [other for key in close_matches for other in self._names_by_normalized[key]]
        return f"Did you mean {format_name_list(similar)}? " if similar else ""
