"""The extra column that stores each row's norm, so that a row-wise method can be inverted."""

from collections.abc import Sequence

from normcli.errors import DataError, UsageError
from normcli.formats.schema import TableSchema
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.params.model import ColumnParams, FittedParams


def get_norm_column_names(params: FittedParams, base_name: str | None) -> dict[str, str]:
    """Return the norm column of each row-wise column. Each list column has a separate one."""
    if not base_name:
        return {}
    columns = [column for column in params.columns.values() if column.method.is_row_wise]
    if not columns:
        raise UsageError("--norm-column is an option of unit, which no column uses.")
    return {
        c.name: f"{base_name}_{c.name}" if c.type.is_list and len(columns) > 1 else base_name
        for c in columns
    }


def _get_vector_names(params: FittedParams, column: ColumnParams) -> list[str]:
    """Return all the fitted columns that share a norm with `column`."""
    if column.type.is_list:
        return [column.name]
    columns = params.columns.values()
    return [c.name for c in columns if c.method == column.method and not c.type.is_list]


def validate_forward_columns(
    params: FittedParams,
    schema: TableSchema,
    columns: Sequence[ColumnParams],
    norm_name: str | None,
) -> None:
    """Require that `columns` are a complete vector, and that `norm_name` is not taken."""
    vector_names = _get_vector_names(params, columns[0])
    if sorted(vector_names) != sorted(column.name for column in columns):
        raise UsageError(
            f"unit divides a row by the norm of {format_name_list(vector_names)}, so it needs "
            "each of them once, or none."
        )
    if norm_name and schema.index.find(norm_name) is not None:
        raise DataError(
            f"{schema.label} already has a column {quote_text(norm_name)}. It may be normalized "
            "already; if not, pass --norm-column with another name."
        )


def find_norm_position(
    params: FittedParams,
    schema: TableSchema,
    columns: Sequence[ColumnParams],
    norm_name: str | None,
) -> int:
    names = [column.name for column in columns]
    exclusion = f"-x {shell_quote(','.join(names[:6]))}"
    if norm_name is None:
        raise DataError(
            f"unit lost the length of each row, so {format_name_list(names)} cannot be "
            f"inverted. Fit with --norm-column NAME to keep it, or pass {exclusion}."
        )
    position = schema.index.find(norm_name)
    if not schema.has_header and len(schema.names) == len(params.input_names) + 1 + len(
        params.indicator_names
    ):
        position = len(params.input_names)  # where `apply` appended it
    if position is None:
        raise DataError(
            f"{schema.label} lacks the column {quote_text(norm_name)}, which holds the norms. Pass "
            f"--norm-column NAME if it has another name, or {exclusion}."
        )
    return position


def can_drop_norms(
    params: FittedParams, schema: TableSchema, inverted: Sequence[ColumnParams]
) -> bool:
    """Whether no column that needs the norms stays normalized."""
    names = {column.name for column in inverted}
    vector_names = _get_vector_names(params, inverted[0])
    return all(name in names or schema.index.find(name) is None for name in vector_names)
