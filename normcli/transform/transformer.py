"""Arrays in, arrays out. There is no I/O here, so errors carry indices, not locations."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from normcli.array_types import Floats, Ints, Mask, Matrix
from normcli.column_types import ColumnType
from normcli.decimal_conversion import MAX_DECIMAL_EXPONENT, round_to_decimal_places
from normcli.formats.base import ListColumn, TransformedBatch
from normcli.formats.schema import TableSchema
from normcli.methods.base import Method
from normcli.params.model import ColumnParams, FittedParams
from normcli.scan.list_items import pack_lists
from normcli.transform.column_binding import MethodGroup, bind_columns, get_output_dtype
from normcli.transform.list_step import transform_list
from normcli.transform.options import TransformOptions
from normcli.transform.step import MethodStep, StepResult


@dataclass
class TransformCounts:
    row_count: int = 0
    outside_count: int = 0  # values beyond the fitted range
    emptied_count: int = 0  # numbers that an NA token matched
    unseen_count: int = 0  # rows of unseen groups, which took the overall fit
    filled_count: int = 0

    def merge(self, other: TransformCounts) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass
class CellError(Exception):
    """The value in `row` of the column at `position` has no valid result."""

    row: int
    position: int
    value: float
    method: Method
    is_no_data_code: bool


@dataclass
class IndicatorError(Exception):
    """The missing indicator at `position` is neither 0 nor 1 in `row`."""

    row: int
    position: int


@dataclass
class UnseenGroupError(Exception):
    row: int


@dataclass
class DirectionError(Exception):
    """The columns at `positions` evidently have been transformed already."""

    positions: list[int]


@dataclass
class UnpairedSourceError(Exception):
    """The column at `position` is normalized, and would stay so beside inverted columns."""

    position: int


class Transformer:
    """Built once per schema. `request` describes its input, and `output_schema` its output."""

    def __init__(
        self, params: FittedParams, schema: TableSchema, options: TransformOptions
    ) -> None:
        self.params, self.schema, self.options = params, schema, options
        self._binding = binding = bind_columns(params, schema, options)
        self.request, self.output_schema = binding.request, binding.output_schema
        self.names = binding.schema.names  # by position, including the positions of lists
        self._groups, unpaired = binding.groups, binding.unpaired_sources
        list_rules = dict(self.request.lists)
        rules = dict(self.request.columns) | list_rules
        self._steps = [
            MethodStep(
                params,
                list(group.pairs.values()),
                [rules[position].not_na for position in group.pairs],
                options.spread,
                [self.is_clipped(column) for column in group.pairs.values()],
            )
            for group in self._groups
        ]
        self._unpaired_steps = {p: MethodStep(params, [column]) for p, column in unpaired.items()}
        # The positions of the rows of `values` that must hold numbers, and their fitted signs.
        self.required_positions = [p for p, _ in self.request.columns if p not in unpaired]
        self.pairs = {p: column for group in self._groups for p, column in group.pairs.items()}
        scalars = [self.pairs.get(position) for position, _ in self.request.columns]
        self.fitted_signs = [column.sign if column else None for column in scalars]
        scalars = scalars[: sum(len(group.pairs) for group in self._groups if group.span)]
        self._filled_rows = [
            row
            for row, column in enumerate(scalars)
            if column and column.settings.fill is not None and not options.is_inverse
        ]
        # For each list that is fitted per position, each item's row among the transformed ones.
        self._item_rows = {
            position: np.where(rows < len(scalars), rows, -1)
            for position, rows in self.request.get_item_rows().items()
        }
        positions = self.required_positions[: len(scalars)]
        self._stored_rows = [row for row, p in enumerate(positions) if p < len(schema.names)]

    def is_clipped(self, column: ColumnParams) -> bool:
        if self.options.clip is None:
            return column.settings.clip and not self.options.is_inverse
        return self.options.clip

    def transform(
        self,
        values: Matrix,
        lists: Mapping[int, ListColumn] | None = None,
        group_ids: Ints | None = None,
        na_mask: Mask | None = None,
    ) -> tuple[TransformedBatch, TransformCounts]:
        """Transform some rows, and raise one of this module's errors if that is impossible.

        `values` has a row for each of `request.columns`, with NaN for a missing cell. `lists` has
        each list column of `output_schema`, by position. Both may be overwritten. `group_ids` index
        `params.group_keys`, and a larger id is an unseen group. `na_mask` marks the cells of
        `values` that are missing because an NA token matched them.
        """
        counts, lists = TransformCounts(row_count=values.shape[1]), dict(lists or {})
        scalars, appended = list[Matrix](), list[Matrix]()
        with np.errstate(all="ignore"):  # the results are checked instead
            indicators, na_mask = self._process_missing(values, na_mask, counts)
            if not self.options.force:
                self._check_direction(values)
            slots = None if group_ids is None else self._get_slots(group_ids, counts)
            for group, step in zip(self._groups, self._steps, strict=True):
                norms = None if group.norm_row is None else values[group.norm_row]
                run_step = functools.partial(self._run_step, group, step, slots, norms, counts)
                if group.span:
                    result = run_step(values[group.span], None)
                    scalars.append(result.values)
                    norms = result.norms
                else:
                    column = lists[position := next(iter(group.pairs))]
                    lists[position], norms = transform_list(
                        column, step.method.is_row_wise, run_step
                    )
                if group.appends_norms and norms is not None:
                    appended.append(norms[None])
        return self._assemble_output(scalars, appended + indicators, lists, na_mask, counts), counts

    def _process_missing(
        self, values: Matrix, na_mask: Mask | None, counts: TransformCounts
    ) -> tuple[list[Matrix], Mask | None]:
        """Return the indicators that `apply` appends, and the cells that become missing.

        The inverse replaces the values that its indicators mark with NaN.
        """
        indicator_rows = self._binding.indicator_rows
        if self.options.is_inverse:
            na_mask = np.zeros(values.shape, bool) if indicator_rows else None
            for row, indicator_row in indicator_rows.items():
                assert na_mask is not None and indicator_row is not None
                na_mask[row] = values[indicator_row] == 1
                if (is_invalid := ~na_mask[row] & (values[indicator_row] != 0)).any():
                    raise IndicatorError(
                        int(is_invalid.argmax()), self.required_positions[indicator_row]
                    )
                values[row, na_mask[row]] = np.nan
            return [], na_mask
        indicators = []
        if self._filled_rows:
            is_missing = np.isnan(values)
            counts.filled_count = sum(
                int(np.count_nonzero(is_missing[row])) for row in self._filled_rows
            )
            if indicator_rows:
                indicators.append(is_missing[list(indicator_rows)].astype(float))
        if na_mask is not None:
            na_mask[self._filled_rows] = False
            counts.emptied_count = int(np.count_nonzero(na_mask))
        return indicators, na_mask

    def _run_step(
        self,
        group: MethodGroup,
        step: MethodStep,
        slots: Ints | None,
        norms: Floats | None,
        counts: TransformCounts,
        inputs: Matrix,
        rows: Ints | None,
    ) -> StepResult:
        """`rows` has the batch's row for each column of `inputs`, if those come from lists."""
        if rows is not None:
            slots, norms = (
                None if slots is None else slots[rows],
                None if norms is None else norms[rows],
            )
        is_inverse = self.options.is_inverse
        result = step.inverse(inputs, slots, norms) if is_inverse else step.forward(inputs, slots)
        _raise_first_failure(group, step.method, inputs, result, rows)
        counts.outside_count += result.outside_count
        return result._replace(values=self._round_to_output(group, result.values))

    def _assemble_output(
        self,
        scalars: list[Matrix],
        appended: list[Matrix],
        lists: dict[int, ListColumn],
        na_mask: Mask | None,
        counts: TransformCounts,
    ) -> TransformedBatch:
        """Return the columns of `output_schema`. `scalars` include the positions of lists."""
        if self._item_rows:
            matrix = scalars[0] if len(scalars) == 1 else np.concatenate(scalars)
            for position, matrix_rows in self._item_rows.items():
                lists[position] = pack_lists(lists[position], matrix_rows, matrix, na_mask)
            scalars = [matrix[self._stored_rows]]
        parts = [*scalars, *appended] or [np.zeros((0, counts.row_count))]
        matrix = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if na_mask is not None:
            na_mask = np.pad(
                na_mask[self._stored_rows], ((0, len(matrix) - len(self._stored_rows)), (0, 0))
            )
        outputs = [lists[column.position or 0] for column in self.output_schema.list_columns]
        return TransformedBatch(matrix, na_mask, outputs)

    def _check_direction(self, values: Matrix) -> None:
        expects_raw = not self.options.is_inverse
        positions = [
            self.required_positions[group.span.start + column]
            for group, step in zip(self._groups, self._steps, strict=True)
            if group.span
            for column in step.find_opposite_columns(values[group.span], expects_raw)
        ]
        if positions:
            raise DirectionError(positions)
        unpaired = enumerate(self._unpaired_steps.items(), len(self.required_positions))
        for row, (position, step) in unpaired:
            if step.find_opposite_columns(values[row : row + 1], expects_raw=True):
                raise UnpairedSourceError(position)

    def _get_slots(self, group_ids: Ints, counts: TransformCounts) -> Ints:
        """Return each row's slot in the parameters, where 0 is the overall fit."""
        is_unseen = group_ids >= len(self.params.group_keys)
        counts.unseen_count = int(np.count_nonzero(is_unseen))
        if counts.unseen_count and self.options.unseen != "global":
            raise UnseenGroupError(int(is_unseen.argmax()))
        return np.where(is_unseen, 0, group_ids + 1)

    def _round_to_output(self, group: MethodGroup, values: Matrix) -> Matrix:
        """Round to `options.decimals` and to each output's type, so that all formats agree."""
        decimals = self.options.decimals
        if decimals is None and self.options.dtype is None:
            return values
        dtypes = [get_output_dtype(column, self.options) for column in group.pairs.values()]
        decimal_places = np.array([_get_decimal_places(dtype, decimals) for dtype in dtypes])
        values = round_to_decimal_places(values, decimal_places)
        for row, dtype in zip(values, dtypes if group.span else (), strict=False):
            if dtype in ("float16", "float32"):
                narrowed = row.astype(dtype)
                np.copyto(row, narrowed, where=np.isfinite(narrowed))  # a writer rejects the rest
        return values


def _get_decimal_places(dtype: str | None, decimals: int | None) -> int:
    type_limit = ColumnType.from_name(dtype).decimal_places if dtype else None
    limits = (limit for limit in (type_limit, decimals) if limit is not None)
    return min(limits, default=MAX_DECIMAL_EXPONENT)


def _raise_first_failure(
    group: MethodGroup, method: Method, inputs: Matrix, result: StepResult, rows: Ints | None
) -> None:
    if (is_failed := result.is_failed) is None:
        return
    row = int(is_failed.any(axis=0).argmax())
    # Under a row-wise method, one infinite value fails its whole row.
    column = int((is_failed[:, row] * (1 + np.isinf(inputs[:, row]))).argmax())
    position = list(group.pairs)[column if group.span else 0]
    value, row = float(inputs[column, row]), row if rows is None else int(rows[row])
    raise CellError(row, position, value, method, result.has_no_data_codes)
