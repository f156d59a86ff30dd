"""Looking for modes that a pilot's walkers have missed. docs/diagnostics.md gives its limits."""

import math
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array, blocks, log_sum_exp
from gibbsbound.engine import shapes
from gibbsbound.engine.descent import HALVING, Landscape
from gibbsbound.engine.modes import NEGLIGIBLE
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.weighing import KEPT_POINTS, Scales

SHARE = 0.25  # of the pilot's own work
LEAST_WORK = 2.5e8  # some hundredths of a second
MOST_MODES, MOST_FOLLOWED = 8, 2  # the second from chains, whose modes take far longer to weigh
MOST_DESCENDED = 64  # coordinates; with more, only chains are run
MOST_STARTS = 512
DRAW_WORK = 150  # for each coordinate of a random point
WIDEST = 12.0  # times the prior, for a start in its tails
VISITS = 5, 10, 20, 40, 80  # in half of each stretch of a chain, which goes on while it stays apart
NEAR, FAR = 1.0, 3.0  # mean squared distances from the walkers, in their standard deviations
CLEAR = 3.0  # standard deviations of the walkers' losses


class Finds(NamedTuple):
    """What a search found at one β."""

    clouds: tuple[Array, ...] = ()  # some points in each mode, unless the walkers' is the only one
    is_news: bool = False  # whether the pilot has missed or misjudged any
    is_crowded: bool = False  # whether more modes matter than there are clouds of


class Minimum(NamedTuple):
    """The bottom of one basin."""

    position: Array
    energy: float
    factor: Array  # of the covariance about it
    hits: int  # the starts that led there

    @property
    def log_mass(self) -> float:
        """Its share of Z, by Laplace's formula."""
        return float(np.linalg.slogdet(self.factor)[1]) - self.energy


class Search:
    """A look for modes at one of a pilot's stages."""

    def __init__(self, pilot: Pilot, stage: int, effort: float) -> None:
        self.pilot, self.target, self.rng = pilot, pilot.target, pilot.rng
        self.beta, self.log_z = pilot.betas[stage], pilot.log_z[stage]
        self.walkers, self.steps = pilot.walkers_at(self.beta), pilot.tuner.record()[stage]
        self.work = max(SHARE * pilot.work, LEAST_WORK * effort)
        self.land = Landscape(self.target, self.beta)

    def finds(self, starts: Array) -> Finds:
        """Look from some `starts`, from the terrain's guesses, and from the prior and its tails."""
        target, call = self.target, self.pilot.call
        if target.has_one_mode or not self.beta:
            return Finds()
        guesses = np.vstack([starts, call(self.pilot.terrain.guesses, self.beta, self.work)])
        reach = self.pilot.terrain.searchable(np.vstack([guesses, self.walkers]))
        self.land = Landscape(reach, self.beta)
        number = min(int(self.work / (4 * HALVING * self.land.slope_cost)), MOST_STARTS)
        if target.is_flat or target.size > MOST_DESCENDED or number < 4:
            return self._follow(guesses)
        return self._judged(call(self._minima, guesses, number))

    def _follow(self, guesses: Array) -> Finds:
        """Run chains from the guesses, and from any lucky draws, until they join the walkers."""
        target, pilot = self.target, self.pilot
        usual, lucky = pilot.call(target.totals, self.walkers), pilot.call(self._lucky, 1 / 8, 4)
        points = np.vstack([guesses, lucky[pilot.call(target.totals, lucky) < usual.mean()]])
        if not len(points):
            return Finds()
        noise = max(usual.std(), target.weight() / self.beta)
        centre, widths = self.walkers.mean(axis=0), np.maximum(self.walkers.std(axis=0), self.steps)
        scales = Scales(target, self.work, self.rng, pilot.runner)
        for visits in VISITS:
            draws, totals, _ = scales.wander(target, self.beta, points, self.steps, 2 * visits)
            clouds = draws[:, visits:]
            leads = (usual.mean() - totals[:, visits:].mean(axis=1)) / noise
            distances = np.square((clouds.mean(axis=1) - centre) / widths).mean(axis=1)
            points = draws[(distances > NEAR) | (np.abs(leads) > 1), -1]
            if not len(points) or scales.spent > self.work * (4 if leads.max() > CLEAR else 1):
                break
        is_apart = (leads > CLEAR) | ((distances > FAR + 30 / target.size) & (leads > -1))
        best = [place for place in np.argsort(-leads) if is_apart[place]][:MOST_FOLLOWED]
        return Finds(tuple(clouds[best]), is_news=bool(best))

    @np.errstate(all="ignore")  # far starts overflow
    def _minima(self, guesses: Array, number: int) -> list[Minimum]:
        """Descend from the guesses and from a number of other starts, to the best few minima."""
        land, walkers = self.land, self.walkers[:: -(-len(self.walkers) // 4)]
        starts = guesses, walkers, self._lucky(1 / 2, -(-number // 8)), self._scattered(number)
        first = land.descend(np.vstack(starts))
        second = land.descend(self._images(first[0][np.argmin(first[1])], max(2, number // 4)))
        positions, energies, inverses = map(np.concatenate, zip(first, second, strict=True))

        left, minima = np.argsort(energies)[: np.isfinite(energies).sum()], list[Minimum]()
        while len(left) and len(minima) < 2 * MOST_MODES:
            lowest, left = left[0], left[1:]
            position, energy, inverse = positions[lowest], energies[lowest], inverses[lowest]
            joined = land.joined(position, energy, positions[left], energies[left])
            hits = 1 + np.sum(joined & (energies[left] < energy + 1))
            minima.append(Minimum(position, energy, land.factor(position, energy, inverse), hits))
            # No mode is wider than the prior, so none weighs more than exp(−U).
            floor = max(minimum.log_mass for minimum in minima) - NEGLIGIBLE
            left = left[~joined & (-energies[left] > floor)]
        return minima

    def _judged(self, minima: list[Minimum]) -> Finds:
        """Keep the minima that have some weight, and say whether the walkers knew of them."""
        floor = max([self.log_z, *(minimum.log_mass for minimum in minima)]) - NEGLIGIBLE
        minima = sorted((m for m in minima if m.log_mass > floor), key=lambda m: -m.log_mass)
        if not minima:
            return Finds()
        masses, hits = np.array([(minimum.log_mass, minimum.hits) for minimum in minima]).T
        gain, size = log_sum_exp(masses) - self.log_z, self.target.size
        is_news = gain > self.pilot.error(self.beta) or not all(map(self._is_inhabited, minima))
        # If most were hit only once, there are many more (Good and Turing's estimate).
        is_many = len(minima) > MOST_MODES or (
            len(minima) > 2 and np.sum(hits == 1) > hits.sum() / 2
        )
        if is_many and masses[0] < self.log_z + 1:
            return Finds(is_crowded=True)  # tempering has come near the best, and must weigh them
        if len(minima) == 1 and not is_news:
            return Finds()
        noise = self.rng.standard_normal((max(KEPT_POINTS, 8 * size), size))
        clouds = tuple(each.position + noise @ each.factor.T for each in minima[:MOST_MODES])
        left_out = np.exp(masses[MOST_MODES:] - log_sum_exp(masses)).sum()
        return Finds(clouds, bool(is_news), bool(left_out > 0.02))

    def _is_inhabited(self, minimum: Minimum) -> bool:
        """Whether some walkers are in sight of a minimum, and about as far up as its draws are."""
        heights, size = self.land.energies(self.walkers), self.target.size
        heights = heights[self.land.joined(minimum.position, minimum.energy, self.walkers, heights)]
        usual = minimum.energy + size / 2 + 2 * size**0.5 + 2
        return len(heights) > 0 and bool(np.median(heights) < usual)

    def _scattered(self, number: int) -> Array:
        """Return draws from the prior, and from as far into its tails as a mode could matter."""
        size = self.target.size
        widest = np.clip(math.sqrt(1 + 2 * (abs(self.log_z) + 20) / size), 2, WIDEST)
        widths = np.where(np.arange(number) % 3, widest ** np.sqrt(self.rng.random(number)), 1)
        return widths[:, None] * self.rng.standard_normal((number, size))

    def _lucky(self, share: float, number: int) -> Array:
        """Return the best of many draws, half of them near the walkers, in case of a needle."""
        size, near = self.target.size, shapes.first(self.walkers, self.target)
        pairs = int(share * self.work / (self.land.value_cost + DRAW_WORK * size) / 2) + 1
        best = np.zeros((0, size))
        for block in blocks(pairs, 4 * size):
            some = block.stop - block.start
            noise = self.rng.standard_normal((some, size)) * self.rng.uniform(0.7, 2, (some, 1))
            nearby = near.outward(near.means + near.widths * noise)
            draws = np.vstack([best, nearby, self._scattered(some)])
            best = draws[np.argsort(self.land.energies(draws))[:number]]
        return best

    def _images(self, position: Array, number: int) -> Array:
        """Return a position in other orders and with other signs, as many models are symmetric."""
        latent = self.pilot.terrain.latent(position[None])
        flat, size = latent.ravel(), latent.size
        flips = 1 - 2 * np.eye(size)
        pairs = [flips[a] * flips[b] for a in range(size) for b in range(a) if size < number]
        rolled = [np.roll(flat, shift) for shift in range(1, size)]
        images = np.array([-flat, *rolled, *(flat * signs for signs in (*flips, *pairs))][:number])
        return self.pilot.terrain.positions(images.reshape(-1, *latent.shape[1:]))
