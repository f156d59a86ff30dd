"""The engine needs no table: it samples any `Target`, here one in plain NumPy."""

import numpy as np
import pytest
from exact import z_score
from starved import pool_of

from gibbsbound.engine import ladders, plans, reweighting
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Chain
from gibbsbound.engine.terrain import Terrain
from gibbsbound.streams import Purpose, stream

BETA, CENTRE = 9.0, np.array([1.0, -0.5])
LOG_Z = -np.log1p(BETA) - BETA / (1 + BETA) * (CENTRE @ CENTRE) / 2


class Bowl(Target):
    """The loss |z − CENTRE|² / 2, with random-walk Metropolis."""

    size = 2

    def totals(self, positions):
        return np.square(positions - CENTRE).sum(axis=-1) / 2

    def cost(self, rows=None):
        return 1e6  # Python takes as long over a sweep as compiled code over so many numbers

    def move(self, position, total, beta, proposals, rng):
        trial = position + proposals.steps * rng.standard_normal(2)
        trial_total = self.totals(trial)
        rise = beta * (trial_total - total) + self.prior_rise(position, trial)
        if taken := rise < rng.standard_exponential():
            position[:], total = trial, trial_total
        return total, taken

    def prior_rise(self, position, trial):
        return (trial @ trial - position @ position) / 2


class PriorForgotten(Bowl):
    def prior_rise(self, position, trial):
        return 0.0


def surveyed(target):
    with Runner() as runner:
        return Pilot(Terrain(target), 32, np.random.default_rng(0), runner).explore(BETA)


@pytest.mark.parametrize("target", [Bowl(), PriorForgotten()], ids=["sound", "broken"])
def test_annealing(target):
    plan = plans.for_certificate(surveyed(target), target, BETA, 0.1, 16)
    estimates = [np.exp(pool_of(plan, target, seed).log_z) for seed in range(60)]
    assert (z_score(estimates, np.exp(LOG_Z)) < 4) == (type(target) is Bowl)


@pytest.mark.parametrize("target", [Bowl(), PriorForgotten()], ids=["sound", "broken"])
def test_tempering(target):
    ladder = ladders.for_sweep(surveyed(target), target, BETA, 1.0, 4, 1e6)
    chains = [Chain(ladder, target, stream(0, Purpose.CHAIN, number)) for number in range(4)]
    with Runner() as runner:
        runner.finish(chains, target, "sampling")
    records = [chain.record for chain in chains]
    point = reweighting.density(target, ladder, records).at(BETA)
    assert (abs(point.log_z - LOG_Z) < 4 * point.log_z_se < 0.1) == (type(target) is Bowl)
