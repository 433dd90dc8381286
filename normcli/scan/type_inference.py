"""Infers the type that an untyped pass-through column gets in typed output, from all its cells."""

from collections.abc import Mapping, Sequence

import numpy as np

from normcli.array_types import Ints
from normcli.cell_rules import CellRules
from normcli.formats import parse_stats as ps
from normcli.formats.schema import OutputSchema
from normcli.scan.dataset import Dataset
from normcli.scan.request import ScanColumn, ScanRequest
from normcli.scan.scan_batch import ScanBatch
from normcli.scan.scanner import FileScan, scan

# In addition to the flags in `parse_stats.FLAGS`. A quantity is a negative or fractional value.
_HAS_TEXT, _HAS_MISSING, _HAS_QUANTITY = 1 << 60, 1 << 61, 1 << 62
_TEXT_COUNTS = [ps.NON_NUMERIC_COUNT, ps.FORMAT_MISMATCH_COUNT, ps.SIGNED_COUNT]
_IDENTIFIER_FLAGS = ps.PHONE_LIKE | ps.CODE_LIKE
_TYPES_BY_WIDTH = ("int64", "float64", "string")


def infer_passthrough_types(
    dataset: Dataset,
    output_schema: OutputSchema,
    na_tokens: Sequence[str],
    fitted_types: Mapping[str, str],
    empty_type: str = "float64",
) -> dict[str, str]:
    """Scan the untyped files, and return type names by column name. An absent column is a string.

    A column keeps its type in `fitted_types`, unless its cells need a wider one. `empty_type` is
    for any other column whose cells are all missing.
    """
    names = dataset.schema.names
    positions = output_schema.get_passthrough_positions(len(names))
    if not na_tokens:  # text at the start decides, unless it may be one of the tokens
        text_counts = dataset.first_reader.get_prefix_stats()[:, ps.NON_NUMERIC_COUNT]
        positions = [position for position in positions if not text_counts[position]]
    if not positions:
        return {}
    columns = [ScanColumn(position, CellRules(tuple(na_tokens))) for position in positions]
    request = ScanRequest(columns, requires_same_types=False)
    all_flags = np.zeros(len(positions), np.int64)
    for file_flags in scan(dataset, request, _collect_file_flags):
        all_flags |= file_flags
    types = {}
    for position, flags in zip(positions, all_flags.tolist(), strict=True):
        fitted_type = fitted_types.get(names[position])
        observed = _choose_type(flags, position in output_schema.keys) or fitted_type or empty_type
        types[names[position]] = max(observed, fitted_type or observed, key=_TYPES_BY_WIDTH.index)
    return types


def infer_type_from_stats(counts: Ints) -> str | None:
    """Return the type for one column's row of parse statistics, or None if they leave it open."""
    if counts[_TEXT_COUNTS].any():
        return "string"
    flags = int(counts[ps.FLAGS])
    return None if flags & _IDENTIFIER_FLAGS else _choose_type(flags, is_key=False)


def _collect_file_flags(file: FileScan) -> Ints | int:
    flags: Ints | int = 0
    for batch_flags in () if file.schema.is_typed else file.map(_collect_batch_flags):
        flags = flags | batch_flags
    return flags


def _collect_batch_flags(batch: ScanBatch) -> Ints:
    values, stats = batch.values, batch.parse_stats
    return (
        stats[:, ps.FLAGS]
        | _HAS_TEXT * stats[:, _TEXT_COUNTS].any(axis=1)
        | _HAS_MISSING * np.isnan(values).any(axis=1)
        | ps.FLOATING * np.isinf(values).any(axis=1)
        | _HAS_QUANTITY * ((values < 0) | (values > np.floor(values))).any(axis=1)
    )


def _choose_type(flags: int, is_key: bool) -> str | None:
    """Return None for a column without values."""
    is_integer = ps.has_integer_format(flags)
    loses_digits = flags & (ps.EXCEEDS_INT64 if is_integer else ps.EXCEEDS_FLOAT64)
    # A group key must have the same text afterwards, which only plain integers do.
    changes_key = is_key and (not is_integer or flags & (ps.DECORATED | _HAS_MISSING))
    # +15550100123 and 12E3 are identifiers, unless other cells show that the column is numeric.
    is_identifier = flags & _IDENTIFIER_FLAGS and not flags & (_HAS_QUANTITY | ps.DECIMALS - 1)
    if flags & (_HAS_TEXT | ps.ZERO_PADDED) or loses_digits or changes_key or is_identifier:
        return "string"
    if not flags & (ps.DECIMALS | ps.FLOATING):
        return None
    return "int64" if is_integer else "float64"
