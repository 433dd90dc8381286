"""The options of `apply` and `invert`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from normcli.cell_rules import CellOptions
from normcli.column_names import Assignment
from normcli.column_types import MAX_DECIMALS
from normcli.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class TransformOptions:
    is_inverse: bool = False
    columns: Sequence[str] = ()  # selectors: names or globs
    exclude: Sequence[str] = ()
    mappings: Sequence[Assignment[str]] = ()  # input columns, and the fitted ones that they use
    as_column: str | None = None  # the fitted column that a table of bare numbers stands for
    cells: CellOptions = field(default_factory=CellOptions)
    clip: bool | None = None  # None clamps the columns that store --clip, in `apply`
    decimals: int | None = None
    dtype: str | None = None  # float32, float64 or fitted
    spread: bool = False
    unseen: str = "error"  # or global
    norm_column: str | None = None
    force: bool = False  # skips the test for input that has been transformed already

    def __post_init__(self) -> None:
        dtypes = ("float32", "float64", "fitted") if self.is_inverse else ("float32", "float64")
        if self.dtype is not None and self.dtype not in dtypes:
            raise UsageError(f"--dtype is one of {', '.join(dtypes)}, not {self.dtype!r}.")
        if self.unseen not in ("error", "global"):
            raise UsageError(f"--unseen is error or global, not {self.unseen!r}.")
        if self.decimals is not None and self.decimals not in range(MAX_DECIMALS + 1):
            raise UsageError(f"--decimals is from 0 to {MAX_DECIMALS}, not {self.decimals!r}.")
        if self.spread and self.clip:
            raise UsageError("--clip does not apply to --spread, which has no fitted range.")
