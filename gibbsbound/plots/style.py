"""What all the plots share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the common kinds of colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#F0E442")
SIZE = (6.4, 4.0)
BETA = "inverse temperature β"

DASHES = ("-", "--", ":")
NARROW = 4.0  # inches of axes, such as a paper's column, in which a legend's text is smaller
MARGIN, MOST_LEGEND = 0.05, 0.6  # shares of their height
LEGEND: dict[str, Any] = {
    "handlelength": 1.5, "handletextpad": 0.4, "columnspacing": 0.8, "labelspacing": 0.25,
    "borderaxespad": 0, "borderpad": 0.2, "frameon": True, "framealpha": 1, "edgecolor": "none",
}  # fmt: skip
UNTRUSTED = "cannot be trusted"

Spot = tuple[float, float]
Mark = tuple[str, Spot]
Style = Mapping[str, Any]  # matplotlib's keywords for a line
Canvas = tuple["Axes | None", str | None, Style]  # a user's axes, label and style


def literal(name: object, most: int = 40) -> str:
    """Return a user's name in a form that matplotlib will not read as a formula."""
    text = " ".join(str(name).split())
    # Long names tend to differ at their ends.
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return text.replace("$", r"\$")


def distinct(names: Sequence[object]) -> list[str]:
    """Return names for an axis, numbered if cutting them short has made some alike."""
    short = [literal(name, 48) for name in names]
    if len(set(short)) == len(set(map(str, names))):
        return short
    return [f"{number}. {name}" for number, name in enumerate(short, 1)]


def axes(ax: "Axes | None", across: str, up: str, **settings: Any) -> "Axes":
    """Label some axes, or new ones."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True, **settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    if settings.get("xscale") == "log":
        ax.xaxis.set_minor_formatter(partial(_between_decades, ax))
    return ax


def _between_decades(ax: "Axes", value: float, _: int) -> str:
    """Label one tick between powers of ten on a short axis. Matplotlib's several would collide."""
    (low, high), (digit, power) = ax.get_xlim(), f"{value:.0e}".split("e")
    return rf"$3{{\times}}10^{{{int(power)}}}$" if digit == "3" and high < 100 * low else ""


def draw_line(ax: "Axes", across: Any, up: Any, reliable: Any, look: Style, style: Style) -> Any:
    """Draw a line in the user's style over our own, with crosses where it is not `reliable`."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    [line] = ax.plot(across, up, **{**look, **normalize_kwargs(dict(style), Line2D)})
    if not np.all(reliable):
        ax.plot(across[~reliable], up[~reliable], "x", color="0.3", markersize=4, label=UNTRUSTED)
    return line


def draw_band(ax: "Axes", line: Any, errors: Any, most: float = np.inf) -> None:
    """Shade two standard errors on each side of a line."""
    across, up = line.get_xydata().T
    reach = 2 * np.nan_to_num(errors, posinf=0.0)
    low, high = up - reach, np.minimum(up + reach, most)
    ax.fill_between(across, low, high, color=line.get_color(), alpha=0.25, linewidth=0)


def next_color(ax: "Axes") -> str:
    """Return the first colour that no line has."""
    used = {str(line.get_color()) for line in ax.lines}
    return next(
        (color for color in COLORS if color not in used), COLORS[len(ax.lines) % len(COLORS)]
    )


def from_zero(ax: "Axes") -> "Axes":
    """Start the vertical axis at 0, and leave it free to grow with a later curve."""
    ax.update_datalim([(ax.dataLim.x0, 0.0)])
    ax.lines[0].sticky_edges.y.append(0.0)
    ax.autoscale_view()
    return ax


def with_legend(ax: "Axes") -> "Axes":
    """Put a legend along the top, in as many columns as fit, and keep all the curves below it."""
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    size = "small" if ax.bbox.width > NARROW * ax.figure.dpi else "x-small"
    for rows in range(1, len(entries) + 1):
        legend = ax.legend(
            entries.values(), entries, loc="upper center", ncols=-(-len(entries) // rows),
            fontsize=size, **LEGEND,
        )  # fmt: skip
        if (box := legend.get_window_extent()).width <= ax.bbox.width:
            break
    legend.set_in_layout(False)  # or one that is too wide would squeeze the axes
    share = min(box.height / ax.bbox.height + 0.04, MOST_LEGEND)
    for line in ax.lines:
        if line.get_transform() is ax.get_xaxis_transform():  # a vertical mark
            line.set_ydata([0, 1 - share])
    # A margin lasts when more is drawn, unlike a limit. A sticky edge keeps it to the top.
    ax.set_ymargin(MARGIN)
    ax.autoscale_view(scalex=False)
    [*ax.lines, *ax.collections][0].sticky_edges.y.append(ax.get_ylim()[0])
    ax.set_ymargin((1 + MARGIN) * share / (1 - share))
    return ax
