"""Parallel tempering on a frozen ladder. Plain Metropolis is the case of one rung."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, Frozen
from gibbsbound.engine import loops
from gibbsbound.engine.annealing import cool
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.target import Target
from gibbsbound.engine.walkers import Proposals, Walkers

BEHIND = 2.0  # standard deviations. Chains that all went on from the pilot's walkers would be alike


@dataclass(frozen=True, eq=False)
class Ladder(Frozen):
    """The settings of a chain, frozen when the pilot ends."""

    betas: Array  # a chain first anneals down all of these
    proposals: Proposals  # at each of them
    sweeps: Array  # in a round, on each of the last len(sweeps) β, which are the chain's rungs
    descent: int  # sweeps at each β on the way down
    burn_in: int  # rounds
    draws: int
    thinning: int  # rounds for each draw
    batches: int  # of rounds, each with a histogram of its own
    recorded: int  # how many of the coldest rungs keep their draws
    history: int | None = None  # the most rounds whose totals are kept, if not as histograms
    hot_period: int = 1  # all rungs but the last move once in so many rounds, and swap in each
    is_renewed: bool = False  # whether the last is renewed in every round, and so rests too
    annealed: Array | None = None  # (β, walker, axis): some of the pilot's
    entries: tuple[int, ...] = ()  # the β, by place, from which a mode that is hard to find leads

    @property
    def rungs(self) -> Array:
        """The β that the chain samples."""
        return self.betas[-len(self.sweeps) :]

    @property
    def resting(self) -> int:
        """How many of the hottest rungs move only once in a `hot_period`."""
        return len(self.sweeps) - (not self.is_renewed)

    @property
    def rounds(self) -> int:
        """The number of rounds after the burn-in."""
        return self.draws * self.thinning


class Chain(Job):
    """One chain, which anneals down from a draw of its own from the prior.

    A unit of its work is one visit to one rung.
    """

    def __init__(
        self,
        ladder: Ladder,
        target: Target,
        rng: np.random.Generator,
        renewals: loops.Renewals | None = None,
    ) -> None:
        rungs, size = len(ladder.sweeps), target.size
        visits = (ladder.burn_in + ladder.rounds) * rungs
        super().__init__(ladder, len(ladder.betas) - 1 + visits, rng)
        self.ladder = ladder
        self.renewals = renewals or loops.Renewals(
            np.zeros((0, size)), np.zeros(0, target.dtype), np.zeros((0, size + 1, size)),
            np.zeros((2, rungs + 1), np.int64),
        )  # fmt: skip
        self.walkers = Walkers.from_prior(rungs, target, rng)
        counts = int(target.weight()) + 1 if target.has_histogram else 0
        self.record = loops.Record(
            occupants=np.arange(rungs),
            last_ends=np.full(rungs, -1),
            histograms=np.zeros((ladder.batches, counts), np.int64),
            history=np.zeros((min(ladder.history or 0, ladder.rounds), rungs, ladder.sweeps[0])),
            visits=np.zeros(ladder.batches, np.int64),
            accepted=np.zeros((rungs, size), np.int64),
            swaps=np.zeros(rungs - 1),
            trips=np.zeros(1, np.int64),
            kept_positions=np.zeros((ladder.draws, ladder.recorded, size)),
            kept_totals=np.zeros((ladder.draws, rungs), target.dtype),
        )

    @property
    def sweeps_per_unit(self) -> float:
        return self.ladder.sweeps.mean() + 0.5

    def arrays(self) -> dict[str, Array]:
        arrays = self.walkers._asdict() | self.record._asdict()
        return {name: array for name, array in arrays.items() if array.size}

    def continued(self, ladder: Ladder, target: Target, renewals: loops.Renewals) -> "Chain":
        """Return a chain that goes on from this finished one, which becomes its burn-in."""
        chain = Chain(ladder, target, self.rng, renewals)
        for old, new in zip(self.walkers, chain.walkers, strict=True):
            new[...] = old[self.record.occupants]
        chain.done = chain.units - ladder.rounds * len(ladder.sweeps)
        return chain

    def work(self, target: Target, stop: int) -> int:
        """Take the next step of the descent, or visit rungs."""
        ladder, rungs, descents = self.ladder, len(self.ladder.sweeps), len(self.ladder.betas) - 1
        if self.done < descents:
            self._descend(target, self.done + 1)
            return self.done + 1
        # Visits are numbered from the end of the burn-in.
        origin = descents + ladder.burn_in * rungs
        target.run(
            loops.temper, self.walkers, ladder.rungs / target.weight(),
            ladder.proposals.at(slice(-rungs, None)), ladder.sweeps.copy(), self.done - origin,
            stop - origin, ladder.thinning, ladder.resting, ladder.hot_period, self.renewals,
            self.rng, self.record,
        )  # fmt: skip
        return stop

    def _descend(self, target: Target, level: int) -> None:
        """Anneal the coldest rung's walker one level further, leaving a copy on each rung."""
        ladder, walkers = self.ladder, self.walkers
        cool(
            target, walkers.part(slice(-1, None)), np.zeros(1), ladder.proposals.at(level),
            ladder.betas[level - 1 : level + 1], [target.rows] * 2, ladder.descent, self.rng,
        )  # fmt: skip
        if ladder.annealed is not None:
            # A walker that has fallen far behind the pilot's, or would, goes on from one of those.
            hotter = target.totals(ladder.annealed[level - 1])
            if level in ladder.entries or walkers.totals[-1] > hotter.max() + BEHIND * hotter.std():
                walkers.positions[-1] = self.rng.choice(ladder.annealed[level])
                walkers.totals[-1] = target.totals(walkers.positions[-1:])[0]
        if len(ladder.sweeps) > 1:
            walkers.positions[level] = walkers.positions[-1]
            walkers.totals[level] = walkers.totals[-1]
