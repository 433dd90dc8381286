"""Feeds a file's batches to a `Transformer`, and gives its errors their location."""

import math
from collections.abc import Callable, Iterator

from normcli.errors import DataError
from normcli.formats import parse_stats as ps
from normcli.formats.base import TableWriter, TransformedBatch
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.scan import cell_errors
from normcli.scan.group_index import GroupIndex
from normcli.scan.scan_batch import Cell, ScanBatch
from normcli.scan.scanner import FileScan
from normcli.transform.transformer import (
    CellError,
    DirectionError,
    IndicatorError,
    TransformCounts,
    Transformer,
    UnpairedSourceError,
    UnseenGroupError,
)


class FileTransformer:
    """Serves every file of a scan whose request is `transformer.request`."""

    def __init__(self, transformer: Transformer) -> None:
        self.transformer = transformer
        self._group_index = GroupIndex(transformer.params.by, transformer.params.group_keys)

    def write_file[Encoded](self, file: FileScan, writer: TableWriter[Encoded]) -> TransformCounts:
        def encode_batch(batch: ScanBatch, transformed: TransformedBatch) -> Encoded:
            return writer.encode(batch.reader_batch, transformed)

        total = TransformCounts()
        for encoded, counts in self.map(file, encode_batch, writer.reads_all_columns):
            writer.write(encoded)
            total.merge(counts)
        writer.finish()
        file.source.verify_unchanged()  # `finish` may have copied more of the input
        return total

    def map[Result](
        self,
        file: FileScan,
        process: Callable[[ScanBatch, TransformedBatch], Result],
        reads_all_columns: bool = False,
    ) -> Iterator[tuple[Result, TransformCounts]]:
        """Like `FileScan.map`, but `process` also receives each batch's transformed values."""

        def transform_and_process(batch: ScanBatch) -> tuple[Result, TransformCounts]:
            transformed, counts = self._transform_batch(batch)
            return process(batch, transformed), counts

        return file.map(transform_and_process, self._group_index, reads_all_columns)

    def _transform_batch(self, batch: ScanBatch) -> tuple[TransformedBatch, TransformCounts]:
        self._validate_cells(batch)
        transformer = self.transformer
        try:
            return transformer.transform(batch.values, batch.lists, batch.group_ids, batch.na_mask)
        except CellError as error:
            cell = batch.get_cell(error.row, error.position, error.value)
            message = _describe_cell_error(cell, error, transformer.options.is_inverse)
        except IndicatorError as error:
            cell = batch.get_cell(error.row, error.position)
            message = f"{cell} is not 0 or 1, as a missing indicator must be. Round or remove it."
        except UnseenGroupError as error:
            message = self._describe_unseen_group(batch, error.row)
        except DirectionError as error:
            message = self._describe_direction(batch.file.schema.label, error.positions)
        except UnpairedSourceError as error:
            name = transformer.names[error.position]
            message = (
                f"{batch.file.schema.label}, column {quote_text(name)} seems to be normalized, and "
                f"--map would not invert it. Pass -c {shell_quote(name)}"
                f" to invert it too, or -x {shell_quote(name)} to exclude it."
            )
        raise DataError(message)

    def _validate_cells(self, batch: ScanBatch) -> None:
        transformer, stats = self.transformer, batch.parse_stats
        as_column = transformer.options.as_column
        if as_column is not None and stats[0, ps.NON_NUMERIC_COUNT]:
            location, _, text = batch.get_cell(int(stats[0, ps.FIRST_NON_NUMERIC_ROW]), 0)
            raise DataError(
                f"{location}: {quote_text(text)} is not a number. If it is a header, pass --map "
                f"{shell_quote(f'{text}={as_column}')} instead of --as."
            )
        cell_errors.require_numbers(batch, transformer.required_positions)
        signs = transformer.fitted_signs
        for column, row in cell_errors.find_symbol_mismatches(stats, batch.values, signs).items():
            raise DataError(
                f"{batch.get_cell(row, transformer.required_positions[column])} has another sign "
                f"than the fitted {signs[column]}. Convert the amounts, or fit them separately."
            )

    def _describe_unseen_group(self, batch: ScanBatch, row: int) -> str:
        assert batch.group_ids is not None
        index = self._group_index
        parts = zip(index.names, index.keys[batch.group_ids[row]], strict=True)
        group = ", ".join(f"{quote_text(name)} = {quote_text(part)}" for name, part in parts)
        return (
            f"{batch.reader_batch.get_location(row)}: the group {group} was not seen by fit. Pass "
            "--unseen global to use the overall fit for it."
        )

    def _describe_direction(self, label: str, positions: list[int]) -> str:
        options, names = self.transformer.options, self.transformer.names
        subject = "the values lie"
        if options.as_column is None:
            subject = format_name_list([names[position] for position in positions])
            subject += " lies" if len(positions) == 1 else " lie"
        state, expected, opposite, verb = (
            ("in real units", "normalized", "fitted", "invert")
            if options.is_inverse
            else ("normalized", "fitted", "normalized", "normalize")
        )
        return (
            f"{label} seems to be {state} already: {subject} outside the {expected} range and "
            f"inside the {opposite} one. Check the input, or pass --force to {verb} it anyway."
        )


def _describe_cell_error(cell: Cell, error: CellError, is_inverse: bool) -> str:
    value, method = error.value, error.method
    if error.is_no_data_code:
        return cell_errors.describe_no_data_code(cell, value)
    if math.isinf(value) or (value <= method.exclusive_lower_bound and not is_inverse):
        return cell_errors.describe_invalid_value(cell, value, method)
    if is_inverse and method.is_row_wise:
        return f"{cell} cannot be inverted, because the norm of its row is missing or too large."
    if is_inverse:
        return (
            f"{cell} has no inverse under the fitted {method.name}: no finite value normalizes to "
            "it. Pass --clip to clamp it to the fitted range."
        )
    if method.is_linear:
        return f"{cell} is so far from the fitted center that the result would overflow float64."
    if method.is_row_wise:
        return f"{cell} is in a row whose norm is too large for float64."
    return (
        f"{cell} is too far out for the fitted {method.name}, which could not invert it. Pass "
        "--clip to clamp it to the fitted range, or fit another method."
    )
