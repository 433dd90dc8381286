"""Plots the loss curve, and predicted against true values, as a PNG."""

import io
import warnings

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from normcli.demo_net.pipeline import PipelineResult
from normcli.demo_net.task import Task
from normcli.messages import escape_text

COLOUR = "#1f6fb2"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


def render_training_plot(task: Task, result: PipelineResult) -> bytes:
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about missing glyphs, and about ticks near 1e308
        figure = Figure(figsize=(10, 4.2), dpi=120, layout="constrained")
        title = figure.suptitle(task.title, fontweight="bold")
        loss_axes, fit_axes = figure.subplots(1, 2)

        losses = result.model.losses
        marker = "o" if len(losses) < 50 else None
        loss_axes.semilogy(
            range(1, len(losses) + 1), losses, color=COLOUR, marker=marker, markersize=3
        )
        loss_axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        loss_axes.set(
            title=result.model.summary, xlabel="epoch", ylabel="MSE while training, normalized"
        )

        actual, target = task.evaluation[task.target], escape_text(task.target, 40)
        min_max = [actual.min(), actual.max()]
        fit_axes.scatter(actual, result.predicted, s=14, color=COLOUR, alpha=0.6, linewidths=0)
        fit_axes.plot(
            min_max, min_max, color="black", linestyle="--", linewidth=0.8, label="perfect"
        )
        fit_axes.legend(frameon=False, loc="upper left")
        score = "" if result.test_rmse is None else f", RMSE {result.test_rmse:.4g}"
        fit_axes.set(
            title=task.evaluation_label + score,
            xlabel=f"true {target}",
            ylabel=f"predicted {target}",
        )

        for text in (title, fit_axes.xaxis.label, fit_axes.yaxis.label):
            text.set_parse_math(False)  # a column may be called "$a$"

        png = io.BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()
