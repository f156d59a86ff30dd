"""Plots of a sweep."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.plots.style import (
    BETA,
    COLORS,
    DASHES,
    Canvas,
    Mark,
    Spot,
    Style,
    axes,
    draw_band,
    draw_line,
    from_zero,
    literal,
    next_color,
    with_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    ax = axes(ax, BETA, "error rate" if measure == "error" else measure, xscale="log")
    shared = next_color(ax)
    for place, (name, (values, errors)) in enumerate(curves.items()):
        # Alone, a path tells its curves apart by colour; among others, by dashes.
        look = {
            "color": shared if label else COLORS[place],
            "linestyle": DASHES[place * bool(label or style)],
        }
        text = name if label is None else f"{literal(label)}: {name.partition(' (')[0]}"
        thick = {"linewidth": 2.5} if proven and not place else {}
        line = draw_line(ax, betas, values, reliable, look | thick | {"label": text}, style)
        if thick:
            hatching: dict[str, Any] = {"facecolor": "none", "hatch": "////", "linewidth": 0}
            top = values + 0.07 * np.abs(values).max()
            ax.fill_between(betas, values, top, edgecolor=line.get_color(), alpha=0.5, **hatching)
        draw_band(ax, line, errors)
    if best[0] > 0 and label is None:
        # What is proven must be rounded up.
        least = float(Context(3, ROUND_CEILING).create_decimal(best[1])) if proven else best[1]
        ax.plot(*best, "ko", label=f"least: {least:.3g} at β = {best[0]:.4g}")
    elif best[0] > 0:
        ax.plot(*best, "o", color=line.get_color())
    return with_legend(from_zero(ax))


def mean_loss(
    betas: Any, curves: Mapping[str, tuple[Any, Any]], mark: Mark, reliable: Any, canvas: Canvas
) -> "Axes":
    """Plot mean losses along β. Under a prior they may be thousands of times their least."""
    ax, label, style = canvas
    ax = axes(ax, BETA, "mean loss", xscale="log")
    color = next_color(ax)
    for dashes, (name, (values, errors)) in zip(DASHES, curves.items(), strict=False):
        text = name if label is None else f"{literal(label)}: {name}"
        look = {"color": color, "linestyle": dashes, "label": text}
        draw_band(ax, line := draw_line(ax, betas, values, reliable, look, style), errors)
    if np.abs(values).max() > 30 * (near := max(abs(mark[1][1]), 1e-300)):
        ax.set_yscale(
            **{"value": "log"} if values.min() > 0 else {"value": "symlog", "linthresh": near}
        )
    ax.plot(
        *mark[1], "o", color=line.get_color() if label else "k", label=None if label else mark[0]
    )
    return with_legend(ax)


def risk_against_kl(kls: Any, risks: Any, reliable: Any, mark: Mark, canvas: Canvas) -> "Axes":
    """Plot the frontier of empirical risk against KL."""
    ax, label, style = canvas
    ax = axes(ax, "KL(Q‖P) in nats", "empirical risk")
    look = {"color": next_color(ax), "label": literal(label or "Gibbs posteriors")}
    line = draw_line(ax, kls, risks, reliable, look, style)
    ax.plot(
        *mark[1], "o", color=line.get_color() if label else "k", label=None if label else mark[0]
    )
    return with_legend(from_zero(ax))


def heat_capacity(betas: Any, values: Any, errors: Any, reliable: Any, canvas: Canvas) -> "Axes":
    """Plot the heat capacity along β."""
    ax, label, style = canvas
    ax = axes(ax, BETA, "heat capacity β²·Var(risk)", xscale="log")
    look = {"color": next_color(ax), "label": literal(label or "heat capacity")}
    draw_band(ax, draw_line(ax, betas, values, reliable, look, style), errors)
    return with_legend(from_zero(ax))


def density_of_states(risks: Array, log_masses: Array, canvas: Canvas) -> "Axes":
    """Plot the log prior mass at each empirical risk."""
    ax, label, style = canvas
    ax = axes(ax, "empirical risk", "log prior mass in nats")
    look = {"color": next_color(ax), "linestyle": "none", "marker": ".", "markersize": 3}
    draw_line(ax, risks, log_masses, True, look | {"label": label and literal(label)}, style)
    return with_legend(ax) if label else ax


def swap_rates(ladders: Mapping[str, Any], ax: "Axes | None", style: Style) -> "Axes":
    """Plot each ladder's `swap_rates` against its `betas`, with its `round_trips` in the legend."""
    ax = axes(ax, BETA, "swap rate", xscale="log", yticks=np.linspace(0, 1, 6))
    for name, ladder in ladders.items():
        label = f"{literal(name)}: {ladder.round_trips:,} round trips"
        look = {"color": next_color(ax), "marker": "o", "markersize": 4, "label": label}
        draw_line(ax, ladder.betas[1:], ladder.swap_rates, True, look, style)
        ax.update_datalim([(ladder.betas[-1], 1.0)])
    return with_legend(from_zero(ax))


def class_masses(
    betas: Any, names: Sequence[str], masses: Array, ax: "Axes | None", style: Style
) -> "Axes":
    """Stack the posterior masses, (class, β), along β."""
    ax = axes(ax, BETA, "posterior mass", xscale="log", yticks=np.linspace(0, 1, 6), xmargin=0)
    look: dict[str, Any] = {"colors": COLORS, "edgecolor": "white", **style}
    ax.stackplot(betas, masses, labels=map(literal, names), **look)
    return with_legend(ax)


def evidence(
    noises: Any, log_evidence: Any, reliable: Any, used: float, name: str, canvas: Canvas
) -> "Axes":
    """Plot the log evidence against the noise."""
    ax, label, style = canvas
    ax = axes(ax, name, "log evidence in nats")
    look = {"color": next_color(ax), "label": literal(label or "evidence")}
    line = draw_line(ax, noises, log_evidence, reliable, look, style)
    color, text = (line.get_color(), None) if label else (COLORS[1], f"{name} used: {used:.3g}")
    ax.axvline(used, color=color, linestyle="--", label=text)
    return with_legend(ax)


def bayes_on_trade_off(ax: "Axes", beta: float, bound: float, forecast: float | None) -> "Axes":
    """Mark the Bayesian posterior on a `trade_off` plot."""
    for line in ax.lines:  # short names leave room for two columns of them in a paper
        line.set_label(str(line.get_label()).partition(" at β")[0].removesuffix(" (maurer)"))
    ax.plot(beta, bound, "s", color=COLORS[4], label=f"Bayes: {bound:.3g}")
    if forecast is not None:
        ax.plot(beta, forecast, "^", color=COLORS[3], label=f"forecast: {forecast:.3g}")
    return with_legend(from_zero(ax))
