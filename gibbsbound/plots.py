"""Every plot, in one style: arrays in, matplotlib axes out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the common kinds of colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#F0E442")
SIZE = (6.4, 4.0)
BETA = "inverse temperature β"

Spot = tuple[float, float]


def trade_off(
    betas: Any, curves: Mapping[str, tuple[Any, Any]], best: Spot, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot risks along β, each given with its standard error, and mark the best β."""
    ax = _axes(ax, BETA, "error rate", xscale="log")
    for color, (label, (values, errors)) in zip(COLORS, curves.items(), strict=False):
        ax.plot(betas, values, color=color, label=label)
        low, high = values - 2 * errors, values + 2 * errors
        ax.fill_between(betas, low, high, color=color, alpha=0.25, linewidth=0)
    if best[0] > 0:
        ax.plot(*best, "ko", label=f"least: {best[1]:.3f} at β = {best[0]:.4g}")
    ax.set_ylim(bottom=0)
    return _legend(ax)


def risk_against_kl(kls: Any, risks: Any, best: Spot, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the frontier of empirical risk against KL."""
    ax = _axes(ax, "KL(Q‖P) in nats", "empirical risk")
    ax.plot(kls, risks, color=COLORS[0], label="Gibbs posteriors")
    ax.plot(*best, "ko", label="least bound")
    ax.set_ylim(bottom=0)
    return _legend(ax)


def density_of_states(risks: Array, log_masses: Array, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the log prior mass at each empirical risk."""
    ax = _axes(ax, "empirical risk", "log prior mass in nats")
    ax.plot(risks, log_masses, ".", color=COLORS[0], markersize=3)
    return ax


def swap_rates(
    ladders: Mapping[str, tuple[Array, Array, int]], *, ax: "Axes | None" = None
) -> "Axes":
    """Plot each ladder's swap rates against β, with its round trips in the legend."""
    ax = _axes(ax, BETA, "swap rate with the next hotter rung", xscale="log", ylim=(0, 1.02))
    for index, (name, (betas, rates, trips)) in enumerate(ladders.items()):
        label = f"{literal(name)}: {trips:,} round trips"
        ax.plot(betas, rates, "o-", color=COLORS[index % len(COLORS)], markersize=4, label=label)
    return _legend(ax)


def class_masses(
    betas: Any, names: Sequence[str], masses: Array, *, ax: "Axes | None" = None
) -> "Axes":
    """Stack the posterior masses, (class, β), along β."""
    ax = _axes(ax, BETA, "posterior mass", xscale="log", ylim=(0, 1), xmargin=0)
    ax.stackplot(betas, masses, labels=map(literal, names), colors=COLORS, edgecolor="white")
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    return ax


def coefficients(
    names: Sequence[str], draws: Array, *, most: int, ax: "Axes | None" = None
) -> "Axes":
    """Plot the medians and 90% intervals of the largest coefficients."""
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    shown = np.argsort(np.abs(middle))[-most:]
    ax = _axes(ax, "coefficient of a unit-length draw (median, 90% interval)", "feature")
    places = np.arange(len(shown))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, low[shown], high[shown], color=COLORS[0])
    ax.plot(middle[shown], places, "o", color=COLORS[0], markersize=4)
    ax.set_yticks(places, [literal(names[index]) for index in shown], fontsize="small")
    return ax


def grid(points: Array) -> tuple[Array, Array]:
    """Return a mesh that covers two-dimensional points."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, 120).T)
    return across, up


def boundaries(
    points: Array,
    positive: Array,
    shares: Array,
    scores: Array,
    names: Sequence[str],
    classes: Sequence[object],
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot points over a vote's shares and some members' scores, both given on their `grid`."""
    from matplotlib.colors import LinearSegmentedColormap

    ax = _axes(ax, literal(names[0]), literal(names[1]))
    ax.grid(False)
    across, up = grid(points)
    shades = LinearSegmentedColormap.from_list("vote", ["#B3D5E8", "white", "#F2CFB3"])
    ax.contourf(across, up, shares.reshape(up.shape), np.linspace(-0.01, 1.01, 12), cmap=shades)
    for member in scores:
        if member.min() < 0 < member.max():
            ax.contour(across, up, member.reshape(up.shape), [0], colors="0.25", linewidths=0.5)
    marks = [
        ax.plot(*points[positive == side].T, "o^"[side], color=COLORS[side], ms=3.5, mew=0)[0]
        for side in (0, 1)
    ]
    ax.legend(
        marks,
        [literal(label) for label in classes],
        loc="upper right",
        ncols=2,
        fontsize="x-small",
        borderaxespad=0.1,
    )
    return ax


def evidence(
    rates: Any, log_evidence: Any, reliable: Any, used: float, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot the log evidence against the noise rate, dotted where the sampler is unreliable."""
    ax = _axes(ax, "label-noise rate", "log evidence in nats")
    ax.plot(rates[reliable], log_evidence[reliable], color=COLORS[0], label="evidence")
    if not reliable.all():
        ax.plot(rates[~reliable], log_evidence[~reliable], ":", color=COLORS[0], label="unreliable")
    ax.axvline(used, color=COLORS[1], linestyle="--", label=f"rate used: {used:.3f}")
    return _legend(ax)


def bayes_on_trade_off(ax: "Axes", beta: float, bound: float, forecast: float) -> "Axes":
    """Mark the Bayesian posterior on a `trade_off` plot."""
    ax.plot(beta, bound, "s", color=COLORS[2], label=f"Bayes: bound {bound:.3f} at β = {beta:.4g}")
    ax.plot(beta, forecast, "^", color=COLORS[3], label=f"Bayes: own forecast {forecast:.3f}")
    return _legend(ax)


def selection(
    sizes: Array, risks: Array, bounds: Array, chosen: int, unit: str, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot candidates' empirical risks and bounds against their complexity."""
    ax = _axes(ax, unit, "error rate")
    ax.plot(sizes, bounds, "o-", color=COLORS[0], markersize=4, label="bound")
    ax.plot(sizes, risks, "s-", color=COLORS[1], markersize=4, label="empirical risk")
    ax.plot(sizes[chosen], bounds[chosen], "ko", markersize=11, fillstyle="none", label="chosen")
    ax.set_ylim(bottom=0)
    return _legend(ax)


def literal(name: object) -> str:
    """Return a user's name in a form that matplotlib will not read as a formula."""
    text = " ".join(str(name).split())
    return (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")


def _axes(ax: "Axes | None", across: str, up: str, **settings: Any) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True, **settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def _legend(ax: "Axes") -> "Axes":
    ax.legend(frameon=False)
    return ax
