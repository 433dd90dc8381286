"""A text scatter plot of predicted against true values."""

import numpy as np
from rich.text import Text

# A character cell is about twice as tall as wide, and the diagonal needs an integer slope.
HEIGHT = 13
WIDTH = 4 * (HEIGHT - 1) + 1


def render_scatter_plot(actual: np.ndarray, predicted: np.ndarray, ascii_only: bool) -> Text:
    """Plot with the same range on both axes, so a perfect prediction lies on the diagonal."""
    point, dot, y_axis, corner, x_axis = "o.|+-" if ascii_only else "•·│└─"
    low, high = min(actual.min(), predicted.min()), max(actual.max(), predicted.max())

    def to_grid_indices(values: np.ndarray, cell_count: int) -> list[int]:
        # Halved, because the difference of two floats can overflow.
        fractions = (values / 2 - low / 2) / (high / 2 - low / 2 or 1)
        return np.rint(fractions * (cell_count - 1)).astype(int).tolist()

    grid = [[(" ", "")] * WIDTH for _ in range(HEIGHT)]
    for row in range(HEIGHT):
        grid[row][row * (WIDTH - 1) // (HEIGHT - 1)] = (dot, "dim")
    for row, column in zip(
        to_grid_indices(predicted, HEIGHT), to_grid_indices(actual, WIDTH), strict=True
    ):
        grid[row][column] = (point, "cyan")

    low_label, high_label = f"{low:.4g}", f"{high:.4g}"
    labels = {0: low_label, HEIGHT // 2: "predicted", HEIGHT - 1: high_label}
    margin = max(map(len, labels.values()))
    lines = [
        Text.assemble(f"{labels.get(row, ''):>{margin}} {y_axis}", *grid[row])
        for row in reversed(range(HEIGHT))
    ]
    lines.append(Text(f"{'':{margin}} {corner}{x_axis * WIDTH}"))
    lines.append(
        Text(
            f"{'':{margin}}  "
            f"{low_label}{'truth':^{WIDTH - len(low_label + high_label)}}{high_label}"
        )
    )
    return Text("\n", no_wrap=True, overflow="crop").join(lines)
