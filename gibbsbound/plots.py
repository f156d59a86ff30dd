"""Every plot, in one style: arrays in, matplotlib axes out."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array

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


def trade_off(
    betas: Any,
    curves: Mapping[str, tuple[Any, Any]],
    best: Spot,
    reliable: Any,
    measure: str,
    proven: bool,
    canvas: Canvas,
) -> "Axes":
    """Plot a bound and errors along β, each with its standard error, and mark the best β."""
    ax, label, style = canvas
    ax = _axes(ax, BETA, "error rate" if measure == "error" else measure, xscale="log")
    shared = _next_color(ax)
    for place, (name, (values, errors)) in enumerate(curves.items()):
        # Alone, a path tells its curves apart by colour; among others, by dashes.
        look = {
            "color": shared if label else COLORS[place],
            "linestyle": DASHES[place * bool(label or style)],
        }
        text = name if label is None else f"{literal(label)}: {name.partition(' (')[0]}"
        thick = {"linewidth": 2.5} if proven and not place else {}
        line = _line(ax, betas, values, reliable, look | thick | {"label": text}, style)
        if thick:
            hatching: dict[str, Any] = {"facecolor": "none", "hatch": "////", "linewidth": 0}
            top = values + 0.07 * np.abs(values).max()
            ax.fill_between(betas, values, top, edgecolor=line.get_color(), alpha=0.5, **hatching)
        _band(ax, line, errors)
    if best[0] > 0 and label is None:
        # What is proven must be rounded up.
        least = float(Context(3, ROUND_CEILING).create_decimal(best[1])) if proven else best[1]
        ax.plot(*best, "ko", label=f"least: {least:.3g} at β = {best[0]:.4g}")
    elif best[0] > 0:
        ax.plot(*best, "o", color=line.get_color())
    return _legend(_from_zero(ax))


def mean_loss(
    betas: Any, curves: Mapping[str, tuple[Any, Any]], mark: Mark, reliable: Any, canvas: Canvas
) -> "Axes":
    """Plot mean losses along β. Under a prior they may be thousands of times their least."""
    ax, label, style = canvas
    ax = _axes(ax, BETA, "mean loss", xscale="log")
    color = _next_color(ax)
    for dashes, (name, (values, errors)) in zip(DASHES, curves.items(), strict=False):
        text = name if label is None else f"{literal(label)}: {name}"
        look = {"color": color, "linestyle": dashes, "label": text}
        _band(ax, line := _line(ax, betas, values, reliable, look, style), errors)
    if np.abs(values).max() > 30 * (near := max(abs(mark[1][1]), 1e-300)):
        ax.set_yscale(
            **{"value": "log"} if values.min() > 0 else {"value": "symlog", "linthresh": near}
        )
    ax.plot(
        *mark[1], "o", color=line.get_color() if label else "k", label=None if label else mark[0]
    )
    return _legend(ax)


def risk_against_kl(kls: Any, risks: Any, reliable: Any, mark: Mark, canvas: Canvas) -> "Axes":
    """Plot the frontier of empirical risk against KL."""
    ax, label, style = canvas
    ax = _axes(ax, "KL(Q‖P) in nats", "empirical risk")
    look = {"color": _next_color(ax), "label": literal(label or "Gibbs posteriors")}
    line = _line(ax, kls, risks, reliable, look, style)
    ax.plot(
        *mark[1], "o", color=line.get_color() if label else "k", label=None if label else mark[0]
    )
    return _legend(_from_zero(ax))


def heat_capacity(betas: Any, values: Any, errors: Any, reliable: Any, canvas: Canvas) -> "Axes":
    """Plot the heat capacity along β."""
    ax, label, style = canvas
    ax = _axes(ax, BETA, "heat capacity β²·Var(empirical risk)", xscale="log")
    look = {"color": _next_color(ax), "label": literal(label or "heat capacity")}
    _band(ax, _line(ax, betas, values, reliable, look, style), errors)
    return _legend(_from_zero(ax))


def predictive(
    table: Any,
    bounds: Mapping[str, Any],
    marks: Mapping[str, float],
    measure: str,
    ax: "Axes | None",
) -> "Axes":
    """Plot a predictive table's errors under any bound, its log losses, and some choices of β."""
    ax = _axes(ax, BETA, "error rate" if measure == "error" else measure, xscale="log")
    betas, reliable, right = table["beta"], table["reliable"], None
    for name, values in bounds.items():
        _line(ax, betas, values, True, {"color": COLORS[0], "label": name}, {})
    together = "the vote" if measure.split()[0] != "mean" else "the mean"
    names = {"error": "one draw", "vote_error": together, "log_loss": "log loss (right axis)"}
    for color, (column, name) in zip(COLORS[1:], names.items(), strict=False):
        for prefix, rows, dashes in (("loo", "left out", "-"), ("test", "test", "--")):
            if f"{prefix}_{column}" not in table:
                continue
            if column == "log_loss":
                right = right or ax.twinx()
                right.set_ylabel("log loss in nats a row")
                right.spines["top"].set_visible(False)
            look = {"color": color, "linestyle": dashes, "label": f"{name}, {rows}"}
            _line(right or ax, betas, table[f"{prefix}_{column}"], reliable, look, {})
    for dashes, (name, beta) in zip(("-.", ":", "--"), marks.items(), strict=False):
        text = f"{name}: β = {beta:,.4g}"
        ax.axvline(beta, color="0.25", linestyle=dashes, linewidth=1, label=text)
    entries = {str(line.get_label()): line for side in (ax, right) if side for line in side.lines}
    _from_zero(ax).legend(
        entries.values(), entries, frameon=False, fontsize="x-small", ncols=3,
        loc="lower center", bbox_to_anchor=(0.5, 1),
    )  # fmt: skip
    return ax


def density_of_states(risks: Array, log_masses: Array, canvas: Canvas) -> "Axes":
    """Plot the log prior mass at each empirical risk."""
    ax, label, style = canvas
    ax = _axes(ax, "empirical risk", "log prior mass in nats")
    look = {"color": _next_color(ax), "linestyle": "none", "marker": ".", "markersize": 3}
    _line(ax, risks, log_masses, True, look | {"label": label and literal(label)}, style)
    return _legend(ax) if label else ax


def swap_rates(ladders: Mapping[str, Any], ax: "Axes | None", style: Style) -> "Axes":
    """Plot each ladder's `swap_rates` against its `betas`, with its `round_trips` in the legend."""
    ax = _axes(ax, BETA, "swap rate with the next hotter rung", xscale="log", ylim=(0, 1.02))
    for name, ladder in ladders.items():
        label = f"{literal(name)}: {ladder.round_trips:,} round trips"
        look = {"color": _next_color(ax), "marker": "o", "markersize": 4, "label": label}
        _line(ax, ladder.betas[1:], ladder.swap_rates, True, look, style)
    return _legend(ax)


def class_masses(
    betas: Any, names: Sequence[str], masses: Array, ax: "Axes | None", style: Style
) -> "Axes":
    """Stack the posterior masses, (class, β), along β."""
    ax = _axes(ax, BETA, "posterior mass", xscale="log", ylim=(0, 1), xmargin=0)
    look: dict[str, Any] = {"colors": COLORS, "edgecolor": "white", **style}
    ax.stackplot(betas, masses, labels=map(literal, names), **look)
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    return ax


def coefficients(
    names: Sequence[str], draws: Array, most: int, name: str, canvas: Canvas
) -> "Axes":
    """Plot the medians and 90% intervals of the largest coefficients."""
    ax, label, style = canvas
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    ax = _axes(ax, f"{name} (median, 90% interval)", "feature")
    # A second posterior joins the rows of the first, a little above them.
    texts, earlier = list(map(literal, names)), sum(line.get_marker() == "o" for line in ax.lines)
    rows = [tick.get_text() for tick in ax.get_yticklabels()] if earlier else []
    largest = [index for index in np.argsort(np.abs(middle))[-most:] if texts[index] not in rows]
    shown = [texts.index(row) for row in rows if row in texts] + largest
    rows += [texts[index] for index in largest]
    places = np.array([rows.index(texts[index]) for index in shown]) + 0.2 * earlier
    look = {"color": _next_color(ax), "linestyle": "none", "marker": "o", "markersize": 4}
    line = _line(ax, middle[shown], places, True, look | {"label": label and literal(label)}, style)
    ax.hlines(places, low[shown], high[shown], color=line.get_color())
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(rows)), rows, fontsize="small")
    return _legend(ax) if label else ax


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

    ax = _axes(ax, literal(names[0]), literal(names[1]))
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


def evidence(
    noises: Any, log_evidence: Any, reliable: Any, used: float, name: str, canvas: Canvas
) -> "Axes":
    """Plot the log evidence against the noise."""
    ax, label, style = canvas
    ax = _axes(ax, name, "log evidence in nats")
    look = {"color": _next_color(ax), "label": literal(label or "evidence")}
    line = _line(ax, noises, log_evidence, reliable, look, style)
    color, text = (line.get_color(), None) if label else (COLORS[1], f"{name} used: {used:.3g}")
    ax.axvline(used, color=color, linestyle="--", label=text)
    return _legend(ax)


def bayes_on_trade_off(ax: "Axes", beta: float, bound: float, forecast: float | None) -> "Axes":
    """Mark the Bayesian posterior on a `trade_off` plot."""
    ax.plot(beta, bound, "s", color=COLORS[4], label=f"Bayes: bound {bound:.3g} at β = {beta:.4g}")
    if forecast is not None:
        ax.plot(beta, forecast, "^", color=COLORS[3], label=f"Bayes: own forecast {forecast:.3g}")
    return _legend(_from_zero(ax))


def selection(
    sizes: Array, risks: Array, bounds: Array, chosen: int, unit: str, canvas: Canvas
) -> "Axes":
    """Plot candidates' empirical risks and bounds against their complexity."""
    ax, label, style = canvas
    ax = _axes(ax, unit, "error rate")
    color, prefix = _next_color(ax), f"{literal(label)}: " if label else ""
    for values, name, marker, plain_color in (
        (bounds, "bound", "o", color),
        (risks, "empirical risk", "s", COLORS[1]),
    ):
        look = {"color": color if label else plain_color, "marker": marker, "markersize": 4}
        _line(ax, sizes, values, True, look | {"label": prefix + name}, style)
    ax.plot(sizes[chosen], bounds[chosen], "ko", markersize=11, fillstyle="none", label="chosen")
    return _legend(_from_zero(ax))


def statements(
    rows: Sequence[tuple[str, float, float | None, bool]],
    quantity: str,
    floor: float,
    ax: "Axes | None",
) -> "Axes":
    """Plot each named bound, lower if so marked, as the range that it leaves, and what was seen."""
    ax = _axes(ax, quantity, "")
    for place, (_, bound, observed, at_least) in enumerate(rows):
        low, high = (bound, 1.0) if at_least else (floor, bound)
        ax.barh(place, high - low, 0.5, low, color=COLORS[5], label="proven to lie here")
        ax.plot(
            np.array([observed], float),
            place,
            "ko",
            markersize=5,
            label="on the bound's rows",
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


def _axes(ax: "Axes | None", across: str, up: str, **settings: Any) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True, **settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def _line(ax: "Axes", across: Any, up: Any, reliable: Any, look: Style, style: Style) -> Any:
    """Draw a line in the user's style over our own, with crosses where it is not `reliable`."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    [line] = ax.plot(across, up, **{**look, **normalize_kwargs(dict(style), Line2D)})
    if not np.all(reliable):
        ax.plot(across[~reliable], up[~reliable], "x", color="0.3", markersize=4, label=UNTRUSTED)
    return line


def _band(ax: "Axes", line: Any, errors: Any) -> None:
    """Shade two standard errors on each side of a line."""
    across, up = line.get_xydata().T
    reach = 2 * np.nan_to_num(errors, posinf=0.0)
    ax.fill_between(across, up - reach, up + reach, color=line.get_color(), alpha=0.25, linewidth=0)


def _next_color(ax: "Axes") -> str:
    used = {str(line.get_color()) for line in ax.lines}
    return next(
        (color for color in COLORS if color not in used), COLORS[len(ax.lines) % len(COLORS)]
    )


def _from_zero(ax: "Axes") -> "Axes":
    """Start the vertical axis at 0, and leave it free to grow with a later curve."""
    ax.update_datalim([(ax.dataLim.x0, 0.0)])
    ax.lines[0].sticky_edges.y.append(0.0)
    ax.autoscale_view()
    return ax


def _legend(ax: "Axes") -> "Axes":
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    ax.legend(
        entries.values(), entries, frameon=False, fontsize="small" if len(entries) > 4 else None
    )
    return ax
