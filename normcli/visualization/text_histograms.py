"""Histograms as rows of text."""

import math
from collections.abc import Sequence

from normcli.messages import escape_text, format_number
from normcli.visualization.histograms import Histogram, HistogramPair

HEADERS = ["column", "values", "min", "histogram", "max"]
UNICODE_BARS, ASCII_BARS = " ▁▂▃▄▅▆▇█", " .:-=+*#@"


def build_rows(pairs: Sequence[HistogramPair], encoding: str) -> list[list[str]]:
    """Return a row per histogram, with ASCII bars if `encoding` lacks the block characters."""
    bars = (
        UNICODE_BARS
        if UNICODE_BARS.encode(encoding, "ignore").decode(encoding) == UNICODE_BARS
        else ASCII_BARS
    )
    rows = []
    for name, before, after in pairs:
        if before:
            rows.append([escape_text(name), "before", *_format_cells(before, bars)])
        rows.append(["" if before else escape_text(name), "after", *_format_cells(after, bars)])
    return rows


def _format_cells(histogram: Histogram, bars: str) -> list[str]:
    if not (max_count := histogram.counts.max()):
        return ["", "no values", ""]
    # Round up, so that a single outlier is visible.
    heights = (math.ceil(count / max_count * (len(bars) - 1)) for count in histogram.counts)
    return [
        format_number(histogram.low),
        "".join(bars[height] for height in heights),
        format_number(histogram.high),
    ]
