"""The files that `--out` writes."""

import csv
import importlib.util
import io
from pathlib import Path

import orjson

from normcli.api import Params
from normcli.demo_net.folding import can_fold, fold_network
from normcli.demo_net.pipeline import PipelineResult
from normcli.demo_net.task import Task
from normcli.errors import UsageError
from normcli.messages import format_name_list, quote_text, shell_quote
from normcli.storage.atomic_file import write_file
from normcli.storage.urls import format_location

PARAMS_FILE, PREDICTIONS_FILE, WEIGHTS_FILE, PLOT_FILE = OUTPUT_FILES = (
    "params.json",
    "predictions.csv",
    "weights.json",
    "training.png",
)
ADDED_COLUMNS = ("predicted_normalized", "predicted")


def validate_column_names(task: Task) -> None:
    for name in ADDED_COLUMNS:
        if name in task.training:
            remedy = "Rename it" if name == task.target else f"Pass -x {shell_quote(name)}"
            raise UsageError(
                f"{PREDICTIONS_FILE} needs the column name {quote_text(name)}. {remedy}."
            )


def write_files(directory: Path, task: Task, params: Params, result: PipelineResult) -> list[str]:
    """Write the output files to `directory`, and return the status lines to print."""
    contents = {PARAMS_FILE: params.to_json(), PREDICTIONS_FILE: _encode_predictions(task, result)}
    notices = []
    if nonlinear_names := [name for name, column in params.columns.items() if not can_fold(column)]:
        notices.append(
            f"No {WEIGHTS_FILE}: only linear methods fold into weights, "
            f"and the method for {format_name_list(nonlinear_names)} is not linear."
        )
    else:
        contents[WEIGHTS_FILE] = _encode_weights(task, params, result)
    if importlib.util.find_spec("matplotlib"):
        from normcli.demo_net.plot import render_training_plot

        contents[PLOT_FILE] = render_training_plot(task, result)
    else:
        notices.append(f"No {PLOT_FILE}: it needs matplotlib. Run pip install 'normcli[plot]'.")

    directory.mkdir(parents=True, exist_ok=True)
    for name in OUTPUT_FILES:
        if name in contents:
            write_file(directory / name, contents[name])
        else:  # a stale file from an earlier run would be mistaken for this run's output
            (directory / name).unlink(missing_ok=True)
    return [f"Wrote {', '.join(contents)} to {format_location(str(directory))}.", *notices]


def _encode_predictions(task: Task, result: PipelineResult) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*task.evaluation, *ADDED_COLUMNS])
    columns = [*task.evaluation.values(), result.output, result.predicted]
    writer.writerows(zip(*(values.tolist() for values in columns), strict=True))
    return text.getvalue().encode()


def _encode_weights(task: Task, params: Params, result: PipelineResult) -> bytes:
    inputs = [params.columns[name] for name in task.input_names]
    layers = fold_network(result.model.network, inputs, params.columns[task.target])
    return orjson.dumps(
        {"inputs": task.input_names, "target": task.target, "layers": layers},
        option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE,
    )
