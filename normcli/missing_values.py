"""Missing-value tokens. Readers match text tokens, and `NumericNaMatcher` matches numbers."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from normcli.array_types import Mask, Matrix
from normcli.column_types import ColumnType

NA_TOKENS = ("NA", "N/A", "#N/A", "NaN", "-NaN", "null", "None", "?", "-", ".")


def parse_numeric_token(token: str) -> float:
    """Return the value of a numeric token, or NaN for a text token."""
    if re.fullmatch(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", token, re.I | re.A):
        return float(token.replace(",", "."))
    return math.nan


def get_text_tokens(tokens: Iterable[str]) -> tuple[str, ...]:
    return tuple(token for token in tokens if math.isnan(parse_numeric_token(token)))


class NumericNaMatcher:
    def __init__(self, tokens: Sequence[Sequence[str]], types: Sequence[ColumnType]) -> None:
        """`tokens` and `types` have an entry per column."""
        sentinels = [
            [value for value in map(parse_numeric_token, column) if not math.isnan(value)]
            for column in tokens
        ]
        self._sentinels = np.full((max(map(len, sentinels), default=0), len(tokens), 1), np.nan)
        for column, (values, column_type) in enumerate(zip(sentinels, types, strict=True)):
            if values:  # rounded as the file rounded them
                stored = np.array(values).astype(column_type.float_name)
                self._sentinels[: len(values), column, 0] = stored

    def replace_with_nan(self, values: Matrix) -> Mask | None:
        """Replace the matching cells in place. Return their mask, or None if there is no token."""
        if not len(self._sentinels):
            return None
        matches = np.logical_or.reduce([values == sentinel for sentinel in self._sentinels])
        values[matches] = np.nan
        return matches
