"""Histograms as a PNG or an SVG."""

import io
import math
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from normcli.messages import escape_text, format_number
from normcli.visualization.histograms import BIN_COUNT, Histogram, HistogramPair

BEFORE_COLOR, AFTER_COLOR = "#8a94a0", "#1f6fb2"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 8,
    "svg.hashsalt": "normcli",  # the same input gives the same bytes
    "text.parse_math": False,  # a column may be called "$a$"
}


def plot_histograms(pairs: Sequence[HistogramPair], image_format: str) -> bytes:
    """Return the contents of an image file. `image_format` is "png" or "svg"."""
    pairs_per_row = 1 if len(pairs) <= 4 else 2 if len(pairs) <= 12 else 3
    row_count = math.ceil(len(pairs) / pairs_per_row)
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # warnings about glyphs that the font lacks
        figure = Figure(
            figsize=(6.4 * pairs_per_row, 1.7 * row_count), dpi=110, layout="constrained"
        )
        grid = figure.add_gridspec(row_count, 2 * pairs_per_row)
        for index, (name, before, after) in enumerate(pairs):
            title = escape_text(name, 28)
            if before:
                _draw_histogram(
                    figure.add_subplot(grid[2 * index]), before, f"{title}, before", BEFORE_COLOR
                )
            _draw_histogram(
                figure.add_subplot(grid[2 * index + 1]), after, f"{title}, after", AFTER_COLOR
            )
        content = io.BytesIO()
        figure.savefig(
            content, format=image_format, metadata={"Date": None} if image_format == "svg" else None
        )
    return content.getvalue()


def _draw_histogram(axes: Axes, histogram: Histogram, title: str, color: str) -> None:
    low, high, counts = histogram
    axes.set_title(title)
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    magnitude = max(abs(low), abs(high))
    if 1e-200 < magnitude < 1e200 and high - low > magnitude * 1e-12:
        axes.stairs(counts, np.linspace(low, high, BIN_COUNT + 1), fill=True, color=color)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    # Matplotlib cannot scale an axis to this range, so label only its minimum and maximum.
    axes.stairs(counts, np.linspace(0, 1, BIN_COUNT + 1), fill=True, color=color)
    ticks = (
        {0.0: format_number(low), 1.0: format_number(high)}
        if low < high
        else {0.5: format_number(low)}
    )
    axes.set_xticks(list(ticks), list(ticks.values()) if counts.any() else ["no values"])
