"""Trying a user's functions at a few points, before a study relies on them."""

from dataclasses import replace

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.engine.lanes import MOST_PRIOR_DRAWS, nowhere_finite
from gibbsbound.engine.target import Tally
from gibbsbound.problems.calls import Caller, Vectorised
from gibbsbound.problems.priors import Layout, Transport
from gibbsbound.problems.records import Records
from gibbsbound.problems.target import SEARCHED_Z, Losses, ProblemTarget
from gibbsbound.usercode import batches

POINTS, BISECTIONS = 16, 12
GAPS = np.array([1e-2, 1e-3, 1e-5])  # in z. The first suits float32, and the last a sharp loss
CHECKED_POINTS, CHECKED_AXES = 5, 24
MISMATCH = 0.05


def first_losses(
    caller: Caller, layout: Layout, transport: Transport, records: Records, tally: Tally
) -> tuple[Losses, Records]:
    """Find out whether a loss is one number. Return it, with the study's own copy of the data."""
    rng, rows, shape = np.random.default_rng(0), len(records), None
    tried = records.copy()  # the loss may edit it
    for _ in range(MOST_PRIOR_DRAWS // POINTS):
        latent = rng.standard_normal((POINTS + (rows == POINTS), layout.size))
        points = transport(latent)
        for point in latent[np.isnan(points).any(axis=1)][:1]:
            raise transport.fault(point)
        if (shape := _first_shape(caller, layout, points, tried, tally)) is not None:
            break
    if shape is None:
        raise nowhere_finite(MOST_PRIOR_DRAWS)
    if len(shape) > 1 or 0 in shape or (shape and rows and shape != (rows,)):
        wanted = f"({rows},) for the rows, or one number," if rows else "a vector or one number"
        raise caller.misshapen(shape, wanted, layout.shown(points[0]))
    terms = None if shape and rows else shape[0] if shape else 1
    if tried.fingerprint() != records.fingerprint():
        raise ValueError(f"{caller.title} changes its data. Have it work on a copy.")
    return Losses(caller, layout, not shape), replace(tried, terms=terms)


def require_a_function(target: ProblemTarget, latent: Array) -> Array:
    """Refuse a loss that is random, or reads other particles. Return its losses."""
    points, records, title = target.transport(latent), target.records, target.losses.caller.title
    losses, again = (target.losses.sound(points, records, target.tally) for _ in range(2))
    if not np.allclose(losses, again, 1e-9, 0):
        raise ValueError(
            f"{title} gave two results at the same parameters. It must not be random: draw any "
            "noise once, outside it."
        )
    for place in (0, -1):
        alone = target.losses.sound(points[[place]], records, target.tally)
        if not _agree(alone, losses[[place]]):
            raise ValueError(
                f"{title} gives a particle another result when it is alone than among others, at "
                f"{target.losses.layout.shown(points[place])}. With vectorized=True the first axis "
                "of w is the particles: take w[:, 0] and not w[0], and never sum over that axis."
            )
    return losses


def is_flat(target: ProblemTarget, latent: Array, losses: Array) -> bool:
    """Whether a loss is constant but for jumps, as a count of errors is."""
    nudged = target.losses(target.transport(latent * (1 + 1e-4)), target.records, target.tally)
    return bool(np.mean(nudged == losses) > 0.95)


def coupling(target: ProblemTarget, latent: Array, losses: Array) -> str:
    """Say why a row has no loss of its own, if it has none."""
    records, places = target.records, np.arange(len(target.records))
    if target.losses.is_one_number:
        return "the loss is one number, and not one for each row"
    if records.data is None:
        return "the rows were not passed as data=, so nothing shows that each is read on its own"
    # Half of the rows stay in their places, since a row may have a parameter of its own.
    others = np.random.default_rng(0).integers(len(places), size=len(places))
    for stays in (places % 2 == 0, places % 2 == 1):
        mixed = records.take(np.where(stays, places, others))
        changed = target.losses(target.transport(latent), mixed, target.tally)
        if not _agree(changed[:, stays], losses[:, stays]):
            return "the loss of a row depends on the other rows"
    if _bars_other_rows(target, latent):
        return (
            "one row makes the others' losses infinite, where it should make only its own so, "
            "as with np.where"
        )
    return ""


def placement(target: ProblemTarget, latent: Array) -> str:
    """Say so if a row's loss changes when the rows change places."""
    points, records = target.transport(latent), target.records
    moved = records.take(np.roll(np.arange(len(records)), 1))
    before, after = (target.losses(points, each, target.tally) for each in (records, moved))
    if _agree(after, np.roll(before, 1, axis=1)):
        return ""
    return "the loss of a row depends on its place, as when each has a parameter of its own"


def _bars_other_rows(target: ProblemTarget, inside: Array) -> bool:
    """Whether a constraint reads other rows, as `if w < x.max(): return np.inf` does."""
    spread = np.random.default_rng(0).standard_normal(inside.shape)
    spread *= SEARCHED_Z / np.abs(spread).max(axis=0)
    spread = np.vstack([spread, -spread])
    if not len(outside := spread[np.isinf(target.totals(spread))][: len(inside)]):
        return False
    # Just outside the support, few rows are to blame, and so copies of another would be let in.
    inside = inside[: len(outside)]
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        is_out = np.isinf(target.totals(middle))[:, None]
        inside, outside = np.where(is_out, inside, middle), np.where(is_out, middle, outside)
    points, records = target.transport(outside), target.records
    points = points[~np.isnan(points).any(axis=1)]
    barred = np.isposinf(target.losses(points, records, target.tally))
    for row in (0, len(records) - 1):
        alone = target.losses(points, records.take(np.full(len(records), row)), target.tally)
        if (barred[:, row] & np.isfinite(alone[:, row])).any():
            return True
    return False


def require_own_rows(target: ProblemTarget, points: Array, within: tuple[float, float]) -> None:
    """Refuse a loss whose value for a row changes with the row's place, or with the other rows."""

    def losses(records: Records) -> Array:
        # Whatever lies far beyond the range would hide a change within it.
        low, high = within[0] - 10 * np.ptp(within), within[1] + 10 * np.ptp(within)
        return target.losses(points, records, target.tally).T.clip(low, high)

    batches.confirm(
        lambda places: losses(target.records.take(places)), losses(target.records),
        target.losses.caller.title.replace("The", "the", 1),
        "Compute whatever it needs from other data beforehand, or drop within=.",
    )  # fmt: skip


def gradient_fits(target: ProblemTarget, gradient: Caller, latent: Array) -> bool:
    """Whether a gradient agrees with its loss's differences. If it does not, this warns."""
    layout, records, points = target.losses.layout, target.records, target.transport(latent)
    _first_shape(gradient, layout, points, records, target.tally)
    stated = gradient(points, records.given, (layout.size,), target.tally)
    if (faulty := np.isnan(stated).any(axis=1)).mean() > 0.5:
        point = points[faulty][0]
        raise gradient.fault(point, records.given, (layout.size,), layout.shown(point))
    latent, points, stated = (
        values[~faulty][:CHECKED_POINTS] for values in (latent, points, stated)
    )
    axes = np.unique(np.linspace(0, layout.size - 1, CHECKED_AXES).astype(int))
    nudges = np.multiply.outer([GAPS, -GAPS], np.eye(layout.size)[axes])
    around = target.transport((latent[:, None, None, None] + nudges).reshape(-1, layout.size))
    with np.errstate(all="ignore"):
        risks = np.array([
            target.losses(part, records, target.tally).mean(axis=1)
            for part in np.split(around, len(latent))
        ]).reshape(len(latent), 2, len(GAPS), len(axes))  # fmt: skip
        around = around.reshape(*risks.shape, -1)
        hoped = np.einsum("pgaw,pw->pga", around[:, 0] - around[:, 1], stated)
        seen = risks[:, 0] - risks[:, 1]
        sizes = np.abs(seen) + np.abs(hoped)
        # The rounding of float32 must not pass for a mismatch, and nor must a constraint.
        slack = MISMATCH * (sizes + 0.01 * np.nanmax(sizes, axis=2, keepdims=True)) + 1e-300
        is_wrong = (np.abs(seen - hoped) > slack).all(axis=1)
        is_wrong &= np.abs(seen - hoped)[:, 0] > 1e-6 * np.abs(risks[:, 0, 0])
    if is_wrong.mean(axis=0).max() <= 0.5:
        return True
    place = int(is_wrong.sum(axis=0).argmax())
    point = int(is_wrong[:, place].argmax())
    step = (around[point, 0, 1, place] - around[point, 1, 1, place])[axes[place]]
    notices.warn(
        f"{gradient.title} disagrees with its loss, and is not used. At "
        f"{layout.shown(points[point])}, it gives {hoped[point, 1, place] / step:.4g} for "
        f"{layout.labels[axes[place]]}, where differences give {seen[point, 1, place] / step:.4g}. "
        "It must be that of the mean loss, not of the sum.",
        UserWarning,
    )
    return False


def _first_shape(
    caller: Caller, layout: Layout, points: Array, records: Records, tally: Tally
) -> tuple[int, ...] | None:
    """Return the shape of one point's result, unless all that these give is one infinity."""
    point = points[0]
    try:
        with np.errstate(all="ignore"):
            if isinstance(caller, Vectorised):
                shape = caller.settle(points, records.given, tally).shape
            else:
                for point in points:
                    # Compiled code checks no index, and would read past the end of a short w.
                    if plain := getattr(caller.function, "py_func", None):
                        tally.add(1)
                        plain(point.copy(), *records.given)
                    if (result := caller.one(point, records.given, tally)).ndim or result != np.inf:
                        return result.shape
                return None
    except Exception as error:  # it is the user's code
        raise caller.raised(error, layout.shown(point)) from error
    if shape[:1] != points.shape[:1]:
        shown = f"{len(points)} particles, the first with {layout.shown(point)}"
        raise caller.misshapen(shape, "a result", shown)
    return shape[1:]


def _agree(new: Array, old: Array) -> bool:
    """Whether some losses, (point, row), differ by no more than float32's rounding."""
    sizes = np.abs(old).max(axis=1, keepdims=True, initial=0.0)
    return bool(np.all(np.abs(new - old) <= batches.TOLERANCE * sizes))
