"""Plots of predictors, and of what is proven of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.plots.style import (
    COLORS,
    Canvas,
    axes,
    distinct,
    draw_line,
    from_zero,
    literal,
    next_color,
    with_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    names: Sequence[str], draws: Array, most: int, name: str, canvas: Canvas
) -> "Axes":
    """Plot the medians and 90% intervals of the largest coefficients."""
    ax, label, style = canvas
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    ax = axes(ax, f"{name}\n(median, 90% interval)", "feature")
    # A second posterior joins the rows of the first, a little above them.
    texts, earlier = list(map(literal, names)), sum(line.get_marker() == "o" for line in ax.lines)
    rows = [tick.get_text() for tick in ax.get_yticklabels()] if earlier else []
    largest = [index for index in np.argsort(np.abs(middle))[-most:] if texts[index] not in rows]
    shown = [texts.index(row) for row in rows if row in texts] + largest
    rows += [texts[index] for index in largest]
    places = np.array([rows.index(texts[index]) for index in shown]) + 0.2 * earlier
    look = {"color": next_color(ax), "linestyle": "none", "marker": "o", "markersize": 4}
    line = draw_line(
        ax, middle[shown], places, True, look | {"label": label and literal(label)}, style
    )
    ax.hlines(places, low[shown], high[shown], color=line.get_color())
    ax.axvline(0, color="black", linewidth=0.8)
    points = 0.8 * 72 * ax.bbox.height / ax.figure.dpi / len(rows)  # that there is room for
    ax.set_yticks(range(len(rows)), rows, fontsize=np.clip(points, 5, 8.5))
    return with_legend(ax) if label else ax


def grid(points: Array) -> tuple[Array, Array]:
    """Return a mesh that covers two-dimensional points."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, 120).T)
    return across, up


def boundaries(
    points: Array,
    places: Array,
    shares: Array,
    scores: Array,
    names: Sequence[str],
    classes: Sequence[object],
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot points over a vote's shares and some members' scores, both given on their `grid`."""
    from matplotlib.colors import to_rgba_array

    ax = axes(ax, literal(names[0]), literal(names[1]))
    ax.grid(False)
    across, up = grid(points)
    colors = to_rgba_array([COLORS[place % len(COLORS)] for place in range(len(classes))])
    # The winner's colour fades to white as its lead vanishes.
    ranked, shades = np.sort(shares, axis=1), colors[shares.argmax(axis=1)]
    shades[:, 3] = 0.3 * (ranked[:, -1] - ranked[:, -2])
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(
        shades.reshape(*up.shape, 4),
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="bilinear",
    )
    for member in scores:
        if member.min() < 0 < member.max():
            ax.contour(across, up, member.reshape(up.shape), [0], colors="0.25", linewidths=0.5)
    marks = [
        ax.plot(*points[places == place].T, "o^sDv"[place % 5], color=color, ms=3.5, mew=0)[0]
        for place, color in enumerate(colors)
    ]
    labels = [literal(label) for label in classes]
    ax.legend(
        marks,
        labels,
        loc="upper right",
        ncols=min(len(marks), 5),
        fontsize="x-small",
        borderaxespad=0.1,
        frameon=True,
    )
    return ax


def selection(
    sizes: Array, risks: Array, bounds: Array, chosen: int, unit: str, canvas: Canvas
) -> "Axes":
    """Plot candidates' empirical risks and bounds against their complexity."""
    ax, label, style = canvas
    ax = axes(ax, unit, "error rate")
    color, prefix = next_color(ax), f"{literal(label)}: " if label else ""
    for values, name, marker, plain_color in (
        (bounds, "bound", "o", color),
        (risks, "empirical risk", "s", COLORS[1]),
    ):
        look = {"color": color if label else plain_color, "marker": marker, "markersize": 4}
        draw_line(ax, sizes, values, True, look | {"label": prefix + name}, style)
    ax.plot(sizes[chosen], bounds[chosen], "ko", markersize=11, fillstyle="none", label="chosen")
    return with_legend(from_zero(ax))


def statements(
    rows: Sequence[tuple[str, float, float | None, bool]],
    quantity: str,
    floor: float,
    ax: "Axes | None",
) -> "Axes":
    """Plot each named bound, lower if so marked, as the range that it leaves, and what was seen."""
    ax = axes(ax, quantity, "")
    for place, (_, bound, observed, at_least) in enumerate(rows):
        low, high = (bound, 1.0) if at_least else (floor, bound)
        ax.barh(place, high - low, 0.5, low, color=COLORS[5], label="proven to lie here")
        ax.plot(
            np.array([observed], float),
            place,
            "ko",
            markersize=5,
            label="observed",
            clip_on=False,
        )
    ax.set_yticks(range(len(rows)), distinct([row[0] for row in rows]))
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlim=(floor, None))
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(
        entries.values(),
        entries,
        frameon=False,
        ncols=2,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
    )
    return ax
