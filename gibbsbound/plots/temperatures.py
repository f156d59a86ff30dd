"""Plots that set the choices of β side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.plots.style import BETA, COLORS, axes, draw_band, draw_line, with_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Choices = Mapping[str, tuple[float, bool]]  # by name: a β, and whether the best may be colder
LOOKS = {
    "Bayes": (COLORS[4], "-."),
    "least bound": (COLORS[3], ":"),
    "leave-one-out": (COLORS[2], "--"),
    "calibrated": ("black", "-"),
}
SHOWN = 8.0  # times hotter than the hottest choice


def predictive(table: Any, score: str, name: str, choices: Choices, ax: "Axes | None") -> "Axes":
    """Plot one `score` of a predictive table, on the rows left out and on any test rows."""
    ax, table = axes(ax, BETA, name, xscale="log"), _near(table, choices)
    for color, prefix, label in zip(COLORS, ("loo", "test"), ("left-out", "test"), strict=False):
        if (column := f"{prefix}_{score}") in table:
            look = {"color": color, "label": f"{label} rows"}
            draw_line(ax, table["beta"], table[column], table["reliable"], look, {})
    return _marked(ax, choices)


def coverage(table: Any, level: float, choices: Choices, ax: "Axes | None") -> "Axes":
    """Plot the coverage with its errors, and the level that it should have."""
    from matplotlib.ticker import MaxNLocator

    ax, table = axes(ax, BETA, "estimated coverage", xscale="log"), _near(table, choices)
    look = {"color": COLORS[0], "label": "in the bootstrap"}
    line = draw_line(ax, table["beta"], table["coverage"], table["reliable"], look, {})
    draw_band(ax, line, table["coverage_se"], most=1.0)
    ax.axhline(level, color="0.5", linewidth=0.8, label=f"wanted: {level:g}")
    ax.update_datalim([(1.0, 2 * level - 1)], updatex=False)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(ax.dataLim.y0, 1.0)
    ax.set_yticks([tick for tick in ticks if ax.dataLim.y0 <= tick < 1 + 1e-9])
    return _marked(ax, choices)


def _near(table: Any, choices: Choices) -> Any:
    """Leave out the β that are far hotter than any choice, whose losses would hide the rest."""
    hottest = min((beta for beta, _ in choices.values()), default=0.0) / SHOWN
    return table.iloc[max(0, np.sum(table["beta"] < hottest) - 1) :]


def _marked(ax: "Axes", choices: Choices) -> "Axes":
    for name, (beta, is_edge) in choices.items():
        color, dashes = LOOKS[name]
        label = f"{name}: {'≥ ' * is_edge}{beta:{',.0f' if 100 <= beta < 1e6 else '.3g'}}"
        ax.axvline(beta, color=color, linestyle=dashes, linewidth=1.3, label=label)
    return with_legend(ax)
