"""Classifies the cells that the fast parser leaves: missing, infinite, text or possibly numeric."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from normcli.array_types import Bytes, Floats, IntMatrix, Ints, Matrix, Offsets
from normcli.formats import parse_stats as stats
from normcli.formats.csv.numbers.localized_parser import IS_NUMBER_BYTE, PENDING, count_non_numeric
from normcli.formats.csv.tokenizer import QUOTE, trim_field
from normcli.jit.decorators import inline_function, kernel
from normcli.jit.intrinsics import count_trailing_zeros, load_uint64, match_non_digits, to_signed
from normcli.missing_values import NA_TOKENS

INFINITY_TOKENS = [sign + token for sign in ("", "+", "-") for token in ("inf", "infinity", "∞")]
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_TILE_SIZE = 256
_DEFAULT_NA_SET, _INFINITY_SET = -1, -2
U = np.uint64


class TokenTable:
    """The NA and infinity tokens, as lookup arrays for the kernel.

    `entries` has a row of (end offset in `token_bytes`, length, set id) per token. Negative set ids
    apply to all columns.
    """

    def __init__(self, na_tokens: Sequence[Sequence[str]]) -> None:
        # Columns with the same additional tokens share one token set.
        set_ids = {tokens: i for i, tokens in enumerate(dict.fromkeys(map(tuple, na_tokens)))}
        self.set_ids = np.array([set_ids[tuple(tokens)] for tokens in na_tokens], np.int64)
        entries = [(token, set_id) for tokens, set_id in set_ids.items() for token in tokens]
        entries += [(token, _DEFAULT_NA_SET) for token in NA_TOKENS]
        entries += [(token, _INFINITY_SET) for token in INFINITY_TOKENS]
        encoded_tokens = [
            token.strip().encode("utf-8", "surrogateescape").lower() for token, _ in entries
        ]
        self.token_bytes = np.frombuffer(b"".join(encoded_tokens), np.uint8)
        lengths = [len(token) for token in encoded_tokens]
        self.entries = np.column_stack(
            [np.cumsum(lengths), lengths, [set_id for _, set_id in entries]]
        )
        # A bit per token length, by prefix hash: one lookup rules out most text.
        self.length_masks = np.zeros(1024, np.int64)
        for token in filter(None, encoded_tokens):
            self.length_masks[_hash_prefix(int.from_bytes(token[:2], "little"), len(token))] |= (
                1 << len(token) % 32
            )
        # Indexed by the first two bytes after any quote: whether the cell is always text.
        is_text = np.tile(~IS_NUMBER_BYTE[0] & (np.arange(256) > QUOTE), (256, 1))
        for token in filter(None, (token.removeprefix(b'"') for token in encoded_tokens)):
            second_bytes = [*token[1:2], *token[1:2].upper()] or slice(None)
            is_text[second_bytes, token[0]] = is_text[second_bytes, token.upper()[0]] = False
        self.is_text_prefix = is_text.view(np.uint8).ravel()

    def classify_fields(
        self,
        data: Bytes,
        field_offsets: Offsets,
        row_starts: Offsets,
        positions: Ints,
        values: Matrix,
        parse_stats: IntMatrix,
    ) -> None:
        lookups = (
            self.set_ids,
            self.token_bytes,
            self.entries,
            self.length_masks,
            self.is_text_prefix,
        )
        _classify_fields(
            data,
            field_offsets,
            row_starts,
            positions,
            *lookups,
            np.empty(_TILE_SIZE, np.int64),
            values,
            parse_stats,
        )


# Cached, because all files of a data set need the same table.
get_token_table = functools.lru_cache(4)(TokenTable)


@inline_function
def _hash_prefix(prefix: int, length: int) -> int:
    """Return a case-insensitive hash: the low five bits of each of the first two bytes."""
    return prefix & 31 | (prefix >> 3 & 31 << 5 if length > 1 else 0)


@kernel
def _classify_fields(
    data: Bytes,
    field_offsets: Offsets,
    row_starts: Offsets,
    positions: Ints,
    set_ids: Ints,
    token_bytes: Bytes,
    entries: IntMatrix,
    length_masks: Ints,
    is_text_prefix: Bytes,
    remaining_rows: Ints,
    values: Matrix,
    parse_stats: IntMatrix,
) -> int:
    """Classify each NaN in the UNPARSED columns. A cell that may be a number becomes PENDING."""
    for start_row in range(0, len(row_starts), _TILE_SIZE):
        for column in range(len(positions)):
            column_stats = parse_stats[column]
            if not column_stats[stats.FLAGS] & stats.UNPARSED:
                continue
            column_offsets, column_values = field_offsets[positions[column] :], values[column]
            remaining_count = _count_certain_text(
                data,
                column_offsets,
                row_starts,
                start_row,
                is_text_prefix,
                column_values,
                column_stats,
                remaining_rows,
            )
            for index in range(remaining_count):
                row = remaining_rows[index]
                field = U(row_starts[U(row)])
                start, end, _ = trim_field(
                    data, column_offsets[field] + 1, column_offsets[field + U(1)] + 0
                )
                if start == end:
                    continue
                prefix_hash = _hash_prefix(to_signed(load_uint64(data, start)), end - start)
                if length_masks[U(prefix_hash)] >> (end - start & 31) & 1:
                    set_id = _find_token(data, start, end, token_bytes, entries, set_ids[column])
                    if set_id == _INFINITY_SET:
                        values[column, row] = math.inf
                    if set_id:
                        continue
                digit_count = count_trailing_zeros(match_non_digits(data, start) | U(1 << 32))
                if (
                    start + digit_count >= end
                    or IS_NUMBER_BYTE[U(digit_count > 0), data[U(start + digit_count)]]
                ):
                    values[U(column), U(row)] = PENDING
                    column_stats[stats.FLAGS] |= stats.NEEDS_LOCALIZED_PARSE
                else:
                    count_non_numeric(data, start, end, row, column_stats)
    return 0


@inline_function
def _count_certain_text(
    data: Bytes,
    field_offsets: Offsets,
    row_starts: Offsets,
    start_row: int,
    is_text_prefix: Bytes,
    values: Floats,
    column_stats: Ints,
    remaining_rows: Ints,
) -> int:
    """Count the cells of a tile that `is_text_prefix` identifies as text.

    Stores the rows of the other NaNs in `remaining_rows`, and returns their count.
    """
    # Texts must be hashed until two differ; only after that is counting them sufficient.
    min_length = (
        2 if column_stats[stats.HASH_BITS_SET] & column_stats[stats.HASH_BITS_CLEAR] else len(data)
    )
    text_count = remaining_count = 0
    for row in range(U(start_row), U(min(start_row + _TILE_SIZE, len(row_starts)))):
        if math.isnan(values[row]):
            start = field_offsets[U(row_starts[row])] + 1
            end = field_offsets[U(row_starts[row] + 1)] + 0
            prefix = load_uint64(data, start + (data[U(start)] == QUOTE)) & U(0xFFFF)
            is_text = to_signed(U(is_text_prefix[prefix])) & (end - start >= min_length)
            remaining_rows[U(remaining_count)] = row
            text_count, remaining_count = text_count + is_text, remaining_count + 1 - is_text
    column_stats[stats.NON_NUMERIC_COUNT] += text_count
    return remaining_count


@inline_function
def _find_token(
    data: Bytes, start: int, end: int, token_bytes: Bytes, entries: IntMatrix, column_set_id: int
) -> int:
    """Return _DEFAULT_NA_SET for any NA token, _INFINITY_SET for infinity, and otherwise 0."""
    for index in range(len(entries)):
        set_id, length = entries[index, 2], entries[index, 1]
        if length == end - start and (set_id < 0 or set_id == column_set_id):
            while length and _LOWER[data[end - length]] == token_bytes[entries[index, 0] - length]:
                length -= 1
            if length == 0:
                return min(set_id, _DEFAULT_NA_SET)
    return 0
