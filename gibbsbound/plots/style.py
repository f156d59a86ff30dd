"""What all the plots share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the common kinds of colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#F0E442")
SIZE = (6.4, 4.0)
BETA = "inverse temperature β"

DASHES = ("-", "--", ":")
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
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True, **settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def draw_line(ax: "Axes", across: Any, up: Any, reliable: Any, look: Style, style: Style) -> Any:
    """Draw a line in the user's style over our own, with crosses where it is not `reliable`."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    [line] = ax.plot(across, up, **{**look, **normalize_kwargs(dict(style), Line2D)})
    if not np.all(reliable):
        ax.plot(across[~reliable], up[~reliable], "x", color="0.3", markersize=4, label=UNTRUSTED)
    return line


def draw_band(ax: "Axes", line: Any, errors: Any) -> None:
    """Shade two standard errors on each side of a line."""
    across, up = line.get_xydata().T
    reach = 2 * np.nan_to_num(errors, posinf=0.0)
    ax.fill_between(across, up - reach, up + reach, color=line.get_color(), alpha=0.25, linewidth=0)


def next_color(ax: "Axes") -> str:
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
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    ax.legend(
        entries.values(), entries, frameon=False, fontsize="small" if len(entries) > 4 else None
    )
    return ax
