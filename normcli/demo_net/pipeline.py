"""The demo's pipeline: normalize, train, predict, denormalize."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from normcli.api import Params, fit
from normcli.config import Config
from normcli.demo_net.task import Columns, Task
from normcli.demo_net.training import (
    DivergenceError,
    EpochCallback,
    TrainedModel,
    TrainingConfig,
    train_model,
)
from normcli.fit_keywords import build_fit_options
from normcli.formats.arrow.arrays import from_numpy, view_values
from normcli.methods.registry import METHOD_OPTIONS
from normcli.methods.tail_compression import Squash
from normcli.option_syntax import parse_assignments

NORMS = ("batch", "layer", "none")
# Centred on zero, where tanh is steep.
RESULT_RANGE = (-1.0, 1.0)
RANGE_METHODS = METHOD_OPTIONS["range"].method_names


@dataclass(frozen=True)
class PipelineResult:
    """The result of `run_pipeline`. The arrays have one value per row of `Task.evaluation`."""

    model: TrainedModel
    normalized: Columns
    output: np.ndarray
    predicted: np.ndarray
    train_mse_normalized: float
    test_rmse: float | None
    test_r2: float | None


def fit_scalers(task: Task, methods: Sequence[str], not_na: Sequence[str] = ()) -> Params:
    """Fit on the training rows only: the held-out rows represent unseen data."""
    options = build_fit_options({"method": methods}, Config())
    if options.method == "unit":  # a prediction has no row norm to invert with
        methods = [f"{task.target}=zscore", *methods]
    has_range_option = any(name in RANGE_METHODS for _, name in parse_assignments(methods))
    return fit(
        _to_table(task.training),
        methods,
        columns=list(task.training),
        target=task.target,
        not_na=not_na,
        range=RESULT_RANGE if has_range_option else None,
    )


def run_pipeline(
    task: Task, params: Params | None, config: TrainingConfig, on_epoch: EpochCallback
) -> PipelineResult:
    """Train and evaluate a network. If `params` is None, it gets the raw data."""
    training, evaluation = task.training, task.evaluation
    if params:
        training = _to_columns(params.apply(_to_table(training), force=True))
        evaluation = _to_columns(params.apply(_to_table(evaluation), force=True))
    x, y = _stack_columns(training, task.input_names), training[task.target]

    # An overflow is reported once, below, rather than as a warning from each layer.
    with np.errstate(all="ignore"):
        model = train_model(config, x, y, on_epoch)
        train_mse = float(np.mean((model.network.predict(x) - y) ** 2))
        output = predicted = model.network.predict(_stack_columns(evaluation, task.input_names))
        _require_finite(train_mse, output)
        if params:
            predicted = _invert_predictions(params, task.target, output)
        rmse, r2 = (
            _compute_metrics(task.held_out[task.target], predicted)
            if task.held_out
            else (None, None)
        )
        _require_finite(rmse or 0, r2 or 0)
    return PipelineResult(model, evaluation, output, predicted, train_mse, rmse, r2)


def compare_norms(
    task: Task,
    params: Params,
    config: TrainingConfig,
    existing_result: PipelineResult,
    on_epoch: EpochCallback,
) -> dict[str, list[PipelineResult | None]]:
    """Return the results on raw and on normalized data for each norm, with None for divergence.

    `existing_result` is the result for `params` and `config`, which is reused.
    """

    def try_pipeline(norm: str, scalers: Params | None) -> PipelineResult | None:
        if scalers and norm == config.norm:
            return existing_result
        try:
            return run_pipeline(task, scalers, replace(config, norm=norm), on_epoch)
        except DivergenceError:
            return None

    return {norm: [try_pipeline(norm, None), try_pipeline(norm, params)] for norm in NORMS}


def _invert_predictions(params: Params, target: str, output: np.ndarray) -> np.ndarray:
    # The network's output is unbounded, but `squash` has an inverse only between -3 and 3.
    is_clipped = isinstance(params.columns[target].method, Squash)
    table = params.invert(_to_table({target: output}), clip=is_clipped, force=True)
    return _to_columns(table)[target]


def _compute_metrics(actual: np.ndarray, predicted: np.ndarray) -> tuple[float, float | None]:
    """Return RMSE and R^2, which is None if `actual` is constant. `hypot` avoids overflow."""
    residual_norm = np.hypot.reduce(predicted - actual)
    deviation_norm = np.hypot.reduce(actual - np.sum(actual / len(actual)))
    r2 = float(1 - (residual_norm / deviation_norm) ** 2) if actual.min() < actual.max() else None
    return float(residual_norm / math.sqrt(len(actual))), r2


def _require_finite(*results: float | np.ndarray) -> None:
    if not all(np.isfinite(result).all() for result in results):
        raise DivergenceError(
            "the run diverged: its predictions or their errors overflowed. "
            "Look for extreme values, or pass -m quantile, which bounds them."
        )


def _stack_columns(columns: Columns, names: Sequence[str]) -> np.ndarray:
    return np.column_stack([columns[name] for name in names])


def _to_table(columns: Columns) -> pa.Table:
    arrays = [from_numpy(np.ascontiguousarray(values)) for values in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))


def _to_columns(table: pa.Table) -> Columns:
    return {
        name: view_values(table[name].combine_chunks(), np.float64) for name in table.column_names
    }
