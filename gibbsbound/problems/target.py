"""A problem as the engine samples it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.crowds import Crowd
from gibbsbound.engine.fields import Field
from gibbsbound.engine.target import Pace, Tally
from gibbsbound.problems.calls import Caller
from gibbsbound.problems.priors import Layout, Transport
from gibbsbound.problems.records import Records

HOPELESS = 1e100  # a total that counts as infinite, since squaring it could overflow
MOVE_WORK, ROW_WORK, COEFFICIENT_WORK = 500, 60, 6  # a guess at a call, as `Target.cost` counts it
PROBED_ROWS, HELD_LOSSES = 12, 2**20
SEARCHED_WIDTHS, SEARCHED_Z = 30.0, 3.5  # how far from its median a search may take a parameter
STEPPING = Pace(memory=4, pilot_sweeps=3, pilot_groups=1)
HAMILTONIAN = Pace(memory=2, pilot_sweeps=2, pilot_groups=1)


@dataclass(frozen=True, eq=False)
class Losses:
    """A user's loss, which gives one for each row unless it `is_one_number`."""

    caller: Caller
    layout: Layout
    is_one_number: bool

    def __call__(self, parameters: Array, records: Records, tally: Tally) -> Array:
        """Return the losses, (point, row), with NaN wherever there is a `fault`."""
        losses = self.caller(parameters, records.given, self._shape(records), tally)
        return losses.reshape(len(parameters), len(records))

    def sound(self, parameters: Array, records: Records, tally: Tally) -> Array:
        """Do the same, but raise at any fault."""
        losses = self(parameters, records, tally)
        for point in parameters[~(losses > -np.inf).all(axis=1)][:1]:
            raise self.fault(point, records)
        return losses

    def fault(self, point: Array, records: Records) -> ValueError:
        """Return the error for a point that gave NaN or −∞."""
        shown = self.layout.shown(point)
        return self.caller.fault(point, records.given, self._shape(records), shown)

    def _shape(self, records: Records) -> tuple[int, ...]:
        return () if self.is_one_number else (len(records),)


class ProblemTarget(Crowd):
    """The sum of a user's losses at T(z), where each row has its weight."""

    limits: Array | None = None  # on each parameter, beyond which the loss is not asked

    def __init__(
        self, transport: Transport, losses: Losses, records: Records, weights: Array,
        gradient: Caller | None = None,
    ) -> None:  # fmt: skip
        size, caller = losses.layout.size, losses.caller
        rows = max(len(records), len(Records(records.data)))
        work = transport.work + caller.work + rows * (ROW_WORK + COEFFICIENT_WORK * size)
        super().__init__(size, MOVE_WORK + work, round(1 + 3 * size**0.25) if gradient else 0)
        self.transport, self.losses, self.gradient = transport, losses, gradient
        self.records = records
        self.weights, self.rows = np.array(weights), round(weights.sum())
        self.pace, self.fewest = HAMILTONIAN if gradient else STEPPING, caller.fewest
        self.needs_python = any(f.needs_python for f in (transport, caller, gradient or caller))

    def latent_totals(self, latent: Array) -> Array:
        parameters, totals = self.transport(latent), np.full(len(latent), np.inf)
        asked: Array | None = None
        if self.limits is not None or np.isnan(parameters.sum()):
            low, high = (-np.inf, np.inf) if self.limits is None else self.limits
            asked = np.flatnonzero(((parameters >= low) & (parameters <= high)).all(axis=1))
            for point in latent[np.isnan(parameters).any(axis=1) & self._is_near(latent)][:1]:
                raise self.transport.fault(point)
        size = max(self.fewest, HELD_LOSSES // len(self.records))
        for start in range(0, len(latent if asked is None else asked), size):
            part = slice(start, start + size) if asked is None else asked[start : start + size]
            totals[part] = self._totals(latent[part], parameters[part])
        return totals

    def latent_gradients(self, latent: Array) -> Array:
        def gradient_at(parameters: Array) -> Array:
            assert self.gradient is not None
            return self.gradient(parameters, self.records.given, (self.size,), self.tally)

        with np.errstate(all="ignore"):
            return self.rows * self.transport.pulled_back(latent, gradient_at)

    def reweighted(self, shares: Array) -> "ProblemTarget":
        if self.gradient is None:
            return self.copy(weights=shares * self.weights.sum())
        # A user's gradient is of the plain mean. It is used only where all rows weigh alike.
        copies = np.rint(shares * len(shares)).astype(int)
        return self.copy(records=self.records.take(np.repeat(np.arange(len(shares)), copies)))

    def predictions(self, positions: Array) -> Array | None:
        if self.losses.is_one_number:
            return None
        flat = self.coefficients(positions.reshape(-1, self.size))
        rows = slice(None, None, -(-len(self.records) // PROBED_ROWS))
        parts = np.array_split(flat, 1 + len(flat) * len(self.records) // HELD_LOSSES)
        losses = [self.losses(part, self.records, self.tally)[:, rows] for part in parts]
        return np.concatenate(losses).reshape(*positions.shape[:-1], -1)

    def coefficients(self, positions: Array, rng: np.random.Generator | None = None) -> Array:
        """Return the parameters at some positions."""
        return self.transport(self.latent(positions))

    @np.errstate(all="ignore")
    def _totals(self, latent: Array, parameters: Array) -> Array:
        losses = self.losses(parameters, self.records, self.tally)
        totals = losses[:, 0] if self.losses.is_one_number else losses @ self.weights
        if (odd := ~(np.abs(totals) < HOPELESS)).any():
            faulty = odd & ~(losses > -np.inf).all(axis=1)
            # Only a search or a stray trajectory goes so far out, where a sound loss may overflow.
            for point in parameters[faulty & self._is_near(latent)][:1]:
                raise self.losses.fault(point, self.records)
            finite = np.isfinite(barred := losses[np.isposinf(totals)])
            risks = np.where(finite, barred, 0.0) @ self.weights / (finite @ self.weights)
            self.tally.add(0, np.fmin.reduce(risks, initial=np.inf))
            totals[odd] = np.inf
        return totals

    def _is_near(self, latent: Array) -> Array:
        """Whether each z is inside a ball that holds all but about 10^-8 of the prior."""
        return np.square(latent).sum(axis=1) < self.size + 6 * (2 * self.size) ** 0.5 + 25


class ProblemField(Field):
    """Can `assess` walkers from their losses, (row, walker)."""

    target: ProblemTarget

    def __init__(
        self, target: ProblemTarget, assess: Callable[[Array, slice], Array] | None
    ) -> None:
        super().__init__(target)
        self.assess = assess

    def statistics(self, positions: Array) -> Array:
        if self.assess is None:
            return np.zeros(0)
        target = self.target
        losses = target.losses(target.coefficients(positions), target.records, target.tally)
        return self.assess(losses.T, slice(None)).mean(axis=0)

    def locate(self, starts: Array) -> Array:
        return super().locate(np.array(list(map(self.target.transport.inverse, starts))))

    def searchable(self, known: Array) -> ProblemTarget:
        """Keep a search from absurd parameters, over which a user's solver might take hours."""
        target = self.target
        latent = np.random.default_rng(0).standard_normal((200, target.size))
        low, middle, high = np.nanquantile(target.transport(latent), [0.16, 0.5, 0.84], axis=0)
        latent *= SEARCHED_Z / np.abs(latent).max(axis=0)
        seen = target.transport(np.vstack([latent, -latent, target.latent(known)]))
        furthest = np.nanmax(np.abs(seen - middle), axis=0)
        reach = np.fmax(SEARCHED_WIDTHS * (high - low) / 2, 2 * furthest)
        return target.copy(limits=np.array([middle - reach, middle + reach]))
