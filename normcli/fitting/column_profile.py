"""Profiles the cells of the candidate columns, with an example of each kind of invalid cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from normcli.array_types import BoolMatrix, Bools, Floats, IntMatrix, Mask, Matrix
from normcli.column_types import ColumnType
from normcli.errors import DataError
from normcli.fitting.column_selection import Candidate
from normcli.fitting.extremes import Extremes
from normcli.fitting.integer_roles import IntegerProfile, IntegerProfiler
from normcli.formats import parse_stats as ps
from normcli.jit.decorators import kernel
from normcli.missing_values import NA_TOKENS, get_text_tokens
from normcli.scan import cell_errors
from normcli.scan.scan_batch import ScanBatch
from normcli.text_measurements import SAMPLE_SIZE

# The kinds of invalid cell, in the order in which they are reported.
NON_NUMERIC, FORMAT_MISMATCH, INFINITE, OUTSIDE_DOMAIN = ERROR_KINDS = range(4)
_COUNTS = slice(ps.NON_NUMERIC_COUNT, ps.FORMAT_MISMATCH_COUNT + 1)
_HASH_BITS = slice(ps.HASH_BITS_SET, ps.HASH_BITS_CLEAR + 1)
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z\d](Id|ID)")


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name.strip()))


class ErrorExample(NamedTuple):
    message: str
    texts: Sequence[str] = ()  # for NON_NUMERIC: distinct such cells of the example's batch


@dataclass
class ColumnProfiles:
    """Mergeable facts about each candidate, which is identified by its index."""

    parse_stats: IntMatrix
    is_id_or_binary: Mask  # only integers under an id's name, and otherwise only 0 and 1
    has_error: Mask  # (ERROR_KINDS, columns)
    extremes: Extremes
    examples: dict[tuple[int, int], ErrorExample] = field(default_factory=dict)  # by kind, column
    integers: dict[int, IntegerProfile] = field(default_factory=dict)
    signs: dict[tuple[int, str], str] = field(default_factory=dict)  # a file, by column and sign
    # The candidates' declared types, in each file whose schema differs from the first file's.
    other_types: set[tuple[ColumnType, ...]] = field(default_factory=set)

    @classmethod
    def create_empty(cls, column_count: int) -> ColumnProfiles:
        return cls(
            ps.create_empty(column_count),
            np.ones(column_count, bool),
            np.zeros((len(ERROR_KINDS), column_count), bool),
            Extremes(column_count),
        )

    def merge(self, other: ColumnProfiles) -> None:
        """`other` describes later rows."""
        self.is_id_or_binary &= other.is_id_or_binary
        self.extremes.merge(other.extremes)
        for column, profile in other.integers.items():
            if self.integers.setdefault(column, profile) is not profile:
                self.integers[column].merge(profile)
        for key, label in other.signs.items():
            self.signs.setdefault(key, label)
        self.other_types |= other.other_types
        self.parse_stats[:, ps.FLAGS] |= other.parse_stats[:, ps.FLAGS]
        if np.count_nonzero(other.has_error):
            self.examples = other.examples | self.examples
            self.has_error |= other.has_error
            self.parse_stats[:, _HASH_BITS] |= other.parse_stats[:, _HASH_BITS]
            self.parse_stats[:, _COUNTS] += other.parse_stats[:, _COUNTS]

    def get_flags(self, column: int) -> int:
        return int(self.parse_stats[column, ps.FLAGS])

    def has_single_text(self, column: int) -> bool:
        """Whether all non-numeric cells of a column are the same."""
        bits_set, bits_clear = self.parse_stats[column, _HASH_BITS]
        return not bits_set & bits_clear

    def get_signs(self, column: int) -> dict[str, str]:
        """Return a column's currency or percent signs, each with the first file that has it."""
        return {sign: label for (index, sign), label in self.signs.items() if index == column}

    def raise_first_error(
        self, column: int, kinds: Sequence[int] = (NON_NUMERIC, FORMAT_MISMATCH, INFINITE)
    ) -> None:
        for kind in kinds:
            if self.has_error[kind, column]:
                raise DataError(self.examples[kind, column].message)


class ColumnProfiler:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        # Winsorizing can bring a value into the domain, so its limit is checked instead.
        bounds = [
            -np.inf if c.settings.winsorize else c.method.exclusive_lower_bound for c in candidates
        ]
        self._lower_bounds = np.array(bounds, float)
        self._has_id_name = np.array([is_id_name(candidate.name) for candidate in candidates], bool)
        self._integer_profiler = IntegerProfiler([candidate.name for candidate in candidates])

    def profile_batch(self, batch: ScanBatch, low: Floats, high: Floats) -> ColumnProfiles:
        """`low` and `high` are each column's minimum and maximum. The result has no examples."""
        values, stats, file = batch.values, batch.parse_stats, batch.file
        profiles = ColumnProfiles.create_empty(len(values))
        profiles.parse_stats = stats
        inputs = values, stats, low, high, self._lower_bounds, self._has_id_name
        classify_columns(*inputs, profiles.is_id_or_binary, profiles.has_error)
        profiles.extremes.add_batch(values, low, high)
        profiles.integers = self._integer_profiler.profile_batch(values, low, high)
        for column in np.flatnonzero(stats[:, ps.SIGN]).tolist():
            profiles.signs[column, ps.get_sign(stats[column])] = file.schema.label
        if not file.has_first_schema:
            profiles.other_types.add(tuple(file.get_type(c.position) for c in self._candidates))
        return profiles

    def add_examples(self, profiles: ColumnProfiles, batch: ScanBatch, is_known: Mask) -> None:
        """Describe the errors of `batch`, except where `is_known`: describing one is slow."""
        for kind, column in np.argwhere(profiles.has_error & ~is_known).tolist():
            profiles.examples[kind, column] = self._describe_error(batch, kind, column)

    def _describe_error(self, batch: ScanBatch, kind: int, column: int) -> ErrorExample:
        candidate, values = self._candidates[column], batch.values[column]
        if kind == NON_NUMERIC:
            return _sample_non_numeric(batch, column, candidate)
        if kind == FORMAT_MISMATCH:
            message = cell_errors.describe_format_mismatch(batch, column, candidate.position)
            return ErrorExample(message)
        is_invalid = np.isinf(values) if kind == INFINITE else values <= self._lower_bounds[column]
        row = int(is_invalid.argmax())
        cell = batch.get_cell(row, candidate.position, float(values[row]))
        return ErrorExample(cell_errors.describe_invalid_value(cell, values[row], candidate.method))


def _sample_non_numeric(batch: ScanBatch, column: int, candidate: Candidate) -> ErrorExample:
    counts = batch.parse_stats[column]
    first_cell = batch.get_cell(int(counts[ps.FIRST_NON_NUMERIC_ROW]), candidate.position)
    nan_rows = np.flatnonzero(np.isnan(batch.values[column]))
    rows = nan_rows[:: len(nan_rows) // SAMPLE_SIZE + 1].tolist()
    missing = {token.lower() for token in ("", *NA_TOKENS, *candidate.rules.na)}
    sampled = dict.fromkeys(batch.get_text(row, candidate.position) for row in rows)
    non_numeric = get_text_tokens(text for text in sampled if text.lower() not in missing)
    texts = list(dict.fromkeys([first_cell.text, *non_numeric]))
    has_decimals = ps.has_decimals(int(counts[ps.FLAGS]))
    return ErrorExample(cell_errors.describe_non_numeric(first_cell, texts, has_decimals), texts)


@kernel
def classify_columns(
    values: Matrix,
    parse_stats: IntMatrix,
    low: Floats,
    high: Floats,
    lower_bounds: Floats,
    has_id_name: Bools,
    is_id_or_binary: Bools,
    has_error: BoolMatrix,
) -> int:
    """Fill the last two arrays. As NumPy calls, this would take a tenth of a small file's time."""
    for column in range(len(values)):
        counts = parse_stats[column]
        has_error[NON_NUMERIC, column] = counts[ps.NON_NUMERIC_COUNT] > 0
        has_error[FORMAT_MISMATCH, column] = counts[ps.FORMAT_MISMATCH_COUNT] > 0
        has_error[INFINITE, column] = (low[column] == -np.inf) | (high[column] == np.inf)
        has_error[OUTSIDE_DOMAIN, column] = low[column] <= lower_bounds[column]
        is_id_or_binary[column] = has_id_name[column] | (low[column] >= 0) & (high[column] <= 1)
        has_values = low[column] <= high[column]
        if is_id_or_binary[column] and has_values and not ps.has_integer_format(counts[ps.FLAGS]):
            for value in values[column]:  # one missing cell makes pandas write 7 as 7.0
                if np.floor(value) < value:
                    is_id_or_binary[column] = False
                    break
    return 0
