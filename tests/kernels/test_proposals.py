"""Steps along quantiles, and sweeps that read only the rows near the boundary."""

import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, arcs, line, z_score
from starved import pool_of, prepared

import gibbsbound as gb
from gibbsbound.engine import ladders, loops, plans
from gibbsbound.engine.walkers import Proposals, Walkers
from gibbsbound.kernels.screened import Screened

LONG = line(3000)


def moved_exact_draws():
    """Return how far, in standard errors, one screened walk takes exact draws from their law."""
    # The near rows lean to one diagonal and the far rows to the other, so many walks are refused.
    X, y = line(128)
    y = np.where(X[:, 0] + np.repeat([1, -1], 64) * X[:, 1] > 0, 1, -1)
    energy, rng, cost = prepared(PLAIN, (X, y))[1].target, np.random.default_rng(0), 0.1
    walkers = Walkers.from_prior(3_000_000, energy, rng)
    for column in energy.data.columns.T:
        walkers.totals[:] += walkers.positions @ column <= 0
    kept = rng.random(len(walkers.totals)) < np.exp(-cost * (walkers.totals - walkers.totals.min()))
    walkers = Walkers(*(values[kept] for values in walkers))

    def functions():
        (a, b), (first, second) = walkers.positions.T, walkers.headings.T
        return np.c_[walkers.totals, a, b, a * b, a * first, b * second, a * second, b * first]

    before = functions()
    proposals = Proposals.straight(np.full((1, 2), 1.2)).at(0)._replace(near_rows=np.int64(64))
    energy.data, unread = Screened(*energy.data), np.zeros(2, np.int64)
    energy.run(loops.anneal, walkers, np.zeros(kept.sum()), proposals, cost, cost, 1, rng, unread)
    return z_score(functions() - before, 0).max()


def test_a_screened_walk_is_invariant():
    assert moved_exact_draws() < 4


@pytest.mark.parametrize("fault", ["axes in one order", "headings kept on refusal"])
def test_it_must_be_reversible(fault, monkeypatch):
    break_kernels(monkeypatch, fault)
    assert moved_exact_draws() > 4


def test_cold_stages_read_few_rows_and_get_the_most_sweeps():
    scouted = prepared(PLAIN, LONG, beta=3000.0)[1]
    survey = scouted.survey
    ladder = ladders.for_sweep(survey, scouted.target, 3000.0, 1.0, 4, 1e6)
    assert ladder.proposals.near_rows[0] == 0 and 0 < ladder.proposals.near_rows[-1] < 1000
    assert ladder.sweeps[-1] > ladder.sweeps[1]
    plan = plans.for_certificate(survey, scouted.target, 3000.0, 0.1, 16)
    margins = pool_of(plan, scouted.target, 0).particles @ scouted.target.data.columns[:, :3000]
    changing = np.flatnonzero((margins > 0).any(axis=0) & (margins <= 0).any(axis=0))
    assert 0 < changing.max() < ladder.proposals.near_rows[-1]


@pytest.mark.parametrize("loss", [gb.ZeroOne(), gb.Balanced()], ids=repr)
def test_sorted_rows_are_still_counted_exactly(loss):
    made = gb.certify(*LONG, PLAIN, loss=loss, effort=0.1, seed=0)
    assert made.verify(*LONG)
    wrong = LONG[1][:, None] * (LONG[0] @ made.particles.T) <= 0
    by_class = np.mean([wrong[LONG[1] == label].mean(axis=0) for label in (-1, 1)], axis=0)
    risks = wrong.mean(axis=0) if loss == gb.ZeroOne() else by_class
    assert made.sampler_risks == pytest.approx(risks, abs=1e-6)


def test_a_screened_sweep_finds_the_exact_path():
    path, states = gb.sweep(*LONG, PLAIN, beta_max=3000, seed=0), arcs(*LONG)
    for beta in (10, 300, 3000):
        point = path.at(beta)
        assert abs(point.log_z - states.log_z(beta)) < 4 * point.log_z_se < 0.25
        assert abs(point.empirical_risk - states.risk(beta)) < 4 * point.empirical_risk_se


def test_an_extension_mends_the_steps_of_the_rungs_that_have_not_mixed():
    scouted = prepared(PLAIN, LONG, beta=3000.0)[1]
    survey = scouted.survey
    ladder = ladders.for_sweep(survey, scouted.target, 3000.0, 1.0, 4, 1e6)
    straight = survey.steps_at(ladder.betas)
    unmixed = np.arange(len(straight)) == 4
    longer = ladders.extension(survey, ladder, unmixed, np.full(straight.shape, 0.02))
    assert longer.rounds == 3 * ladder.rounds
    assert not longer.proposals.widths.any() and not longer.proposals.near_rows.any()
    assert np.array_equal((longer.proposals.steps < straight).all(axis=1), unmixed)
