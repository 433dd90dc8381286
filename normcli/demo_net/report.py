"""The text report: the pipeline's steps, one traced row, a scatter plot and the comparison."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from normcli.api import Params
from normcli.demo_net.pipeline import RANGE_METHODS, RESULT_RANGE, PipelineResult
from normcli.demo_net.scatter import render_scatter_plot
from normcli.demo_net.task import Columns, Task
from normcli.demo_net.training import TrainingConfig
from normcli.messages import escape_text, pluralize

NORM_NAMES = {"batch": "BatchNorm", "layer": "LayerNorm", "none": "no normalization layer"}
MAX_PRINTED_INPUTS = 8


def print_report(
    console: Console, task: Task, params: Params, config: TrainingConfig, result: PipelineResult
) -> None:
    architecture = "-".join(map(str, [len(task.input_names), *config.hidden_sizes, 1]))
    methods, target_name = _describe_methods(params), escape_text(task.target)
    steps = {
        "1 Normalize": f"{methods}, fitted on {task.training_row_count:,} training rows",
        "2 Train": f"a {architecture} tanh net with {NORM_NAMES[config.norm]}"
        f"\n{result.model.summary}"
        f"\nnormalized training MSE {result.train_mse_normalized:.2e}",
        "3 Predict": f"{task.evaluation_label}, normalized with the same parameters",
        "4 Denormalize": f"back to the units of {target_name}: {_describe_metrics(result)}",
    }
    _print_section(console, task.title, _build_labelled_table(steps))

    target = [task.target]
    row_trace = {
        "raw": _format_first_row(task.evaluation, task.input_names),
        "normalized": _format_first_row(result.normalized, task.input_names),
        "network output": f"{result.output[0]:.6g}",
        "denormalized": _format_first_row({task.target: result.predicted}, target),
        "truth": _format_first_row(task.evaluation, target),
    }
    console.print()
    _print_section(console, "One row through the loop", _build_labelled_table(row_trace))

    plot = render_scatter_plot(
        task.evaluation[task.target], result.predicted, console.options.ascii_only
    )
    console.print()
    _print_section(console, f"Prediction against truth, {task.evaluation_label}", plot)


def print_comparison(console: Console, results: dict[str, list[PipelineResult | None]]) -> None:
    table = Table("--norm", box=None, pad_edge=False, header_style="cyan")
    for heading in ["raw RMSE", "normalized RMSE", "raw R^2", "normalized R^2"]:
        table.add_column(heading, justify="right")
    for norm, pair in results.items():
        rmse = [
            _format_metric(result.test_rmse, ".4g") if result else "diverged" for result in pair
        ]
        r2 = [_format_metric(result.test_r2, ".5f") if result else "diverged" for result in pair]
        table.add_row(norm, *rmse, *r2)
    console.print()
    _print_section(console, "Raw against normalized data, on the held-out rows", table)


def _print_section(console: Console, title: str, body: Table | Text) -> None:
    console.print(Text(title, style="bold"))
    # Line by line, because rich pads a table's last column with spaces.
    for segments in console.render_lines(
        body, console.options.update(width=console.width - 2), pad=False
    ):
        line = Text.assemble("  ", *((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _build_labelled_table(rows: dict[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", min_width=14, no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows.items():
        table.add_row(label, Text(text))
    return table


def _describe_methods(params: Params) -> str:
    low, high = RESULT_RANGE
    names = dict.fromkeys(column.method.name for column in params.columns.values())
    return ", ".join(
        f"{name} to [{low:g}, {high:g}]" if name in RANGE_METHODS else name for name in names
    )


def _describe_metrics(result: PipelineResult) -> str:
    if result.test_rmse is None:
        return "no rows are held out to test on"
    return f"RMSE {result.test_rmse:.4g}, R^2 {_format_metric(result.test_r2, '.5f')}"


def _format_metric(value: float | None, format_spec: str) -> str:
    return (
        "undefined" if value is None else format(value, format_spec if abs(value) < 1e6 else ".3e")
    )


def _format_first_row(columns: Columns, names: list[str]) -> str:
    cells = [f"{escape_text(name)}={columns[name][0]:.6g}" for name in names[:MAX_PRINTED_INPUTS]]
    if omitted_names := names[MAX_PRINTED_INPUTS:]:
        cells.append(f"and {pluralize(len(omitted_names), 'more column')}")
    return "  ".join(cells)
