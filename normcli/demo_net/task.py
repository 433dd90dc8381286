"""The regression task: a training set, and a held-out set to evaluate on."""

from dataclasses import dataclass

import numpy as np

from normcli.errors import DataError
from normcli.messages import escape_text, pluralize, quote_text

Columns = dict[str, np.ndarray]

FORMULA = "y = sin(x1) + 0.2 * x2^2"
INPUT_MINIMA, INPUT_MAXIMA = [-3.0, -2.0], [3.0, 1.5]
DEFAULT_ROW_COUNT = 5000
CLASSIC_ROW_COUNT = 100
HELD_OUT_FRACTION = 0.2
MIN_ROW_COUNT = 10


@dataclass(frozen=True)
class Task:
    title: str
    target: str
    training: Columns
    held_out: Columns | None
    dropped_row_count: int = 0

    @property
    def input_names(self) -> list[str]:
        return [name for name in self.training if name != self.target]

    @property
    def training_row_count(self) -> int:
        return len(self.training[self.target])

    @property
    def evaluation(self) -> Columns:
        """The rows to predict: the held-out ones, or the training rows where there are none."""
        return self.held_out or self.training

    @property
    def evaluation_label(self) -> str:
        split_name = "held-out" if self.held_out else "training"
        return f"{len(self.evaluation[self.target]):,} {split_name} rows"


def build_default_task(rng: np.random.Generator) -> Task:
    columns = _evaluate_formula(rng.uniform(INPUT_MINIMA, INPUT_MAXIMA, (DEFAULT_ROW_COUNT, 2)))
    return Task(FORMULA, "y", *_split_rows(columns, np.arange(DEFAULT_ROW_COUNT)))


def build_classic_task() -> Task:
    """Build the --classic task. Its inputs increase together, so its points are collinear."""
    return Task(
        FORMULA,
        "y",
        _evaluate_formula(np.linspace(INPUT_MINIMA, INPUT_MAXIMA, CLASSIC_ROW_COUNT)),
        None,
    )


def build_table_task(columns: Columns, target: str, rng: np.random.Generator) -> Task:
    input_names = [name for name in columns if name != target]
    if not input_names:
        raise DataError(
            f"there is no numeric column to predict {quote_text(target)} from. Name some with -c."
        )
    missing = {name: np.isnan(values) for name, values in columns.items()}
    incomplete = np.any(list(missing.values()), axis=0)
    complete_rows = np.flatnonzero(~incomplete)
    if len(complete_rows) < MIN_ROW_COUNT:
        message = (
            f"training needs {MIN_ROW_COUNT} complete rows, and there are {len(complete_rows)}."
        )
        sparsest = max(input_names, key=lambda name: missing[name].sum())
        if missing_count := missing[sparsest].sum():
            missing_cells = pluralize(missing_count, "missing cell")
            message += f" {quote_text(sparsest)} has {missing_cells}; -x excludes it."
        raise DataError(message)

    ordered = {name: columns[name] for name in [*input_names, target]}
    training, held_out = _split_rows(ordered, rng.permutation(complete_rows))
    if training[target].min() == training[target].max():
        raise DataError(
            f"the target {quote_text(target)} is {training[target][0]:g} in every training row, "
            "so there is nothing to learn. Pass another --target."
        )
    title = f"{escape_text(target)} from {pluralize(len(input_names), 'column')}"
    return Task(title, target, training, held_out, dropped_row_count=int(incomplete.sum()))


def _evaluate_formula(points: np.ndarray) -> Columns:
    x1, x2 = points.T
    return {"x1": x1, "x2": x2, "y": np.sin(x1) + 0.2 * x2**2}


def _split_rows(columns: Columns, shuffled_rows: np.ndarray) -> tuple[Columns, Columns]:
    """Return the training rows and the held-out rows, each in table order."""
    held_out_count = round(HELD_OUT_FRACTION * len(shuffled_rows))
    training, held_out = (
        np.sort(shuffled_rows[held_out_count:]),
        np.sort(shuffled_rows[:held_out_count]),
    )
    return (
        {name: values[training] for name, values in columns.items()},
        {name: values[held_out] for name, values in columns.items()},
    )
