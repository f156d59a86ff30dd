"""Starved runs on a problem are unbiased, however its loss is called, unless they are broken."""

from dataclasses import replace
from functools import cache

import numba
import numpy as np
import pytest
from exact import z_score
from scipy import stats
from starved import pool_of, starved_plan

import gibbsbound as gb
from gibbsbound.engine import annealing, crowds, lanes
from gibbsbound.engine.bridges import Bridge, Reference
from gibbsbound.engine.walkers import Proposals, Walkers
from gibbsbound.problems import probing
from gibbsbound.streams import Purpose
from gibbsbound.studies.options import Options
from gibbsbound.studies.starting import loss_of, start

ROWS, BETA, RUNS = np.array([0.3, 1.9, 1.2, 2.4]), 3.0, 1200
PRIOR = {"centre": stats.norm(0.5, 1), "scale": stats.gamma(3, scale=0.5)}


def loss(w, x):
    return ((x - w[..., :1]) / w[..., 1:]) ** 2 / 2 + np.log(w[..., 1:])


def gradient(w, x):
    units = (x - w[:, :1]) / w[:, 1:]
    return np.c_[-units.mean(axis=1), 1 - (units**2).mean(axis=1)] / w[:, 1:]


def ordered(w, x):
    return np.where(w[:, :1] > w[:, 1:], loss(w, x), np.inf)


def transform(u):
    return np.stack([law.ppf(u[..., n]) for n, law in enumerate(PRIOR.values())], axis=-1)


def posed(function=loss, prior=PRIOR, vectorized=True, **options):
    return gb.Problem(function, prior, ROWS, vectorized=vectorized, **options)


PROBLEMS = {
    "point by point": posed(vectorized=False),
    "vectorised": posed(),
    "compiled": posed(numba.njit(loss), vectorized=False),
    "a unit cube": posed(prior=gb.UnitCube(transform, 2)),
    "a gradient": posed(gradient=gradient),
    "a wrong gradient": posed(gradient=lambda w, x: np.sin(3 * w[:, ::-1])),
    "a constraint": posed(ordered),
    "a constraint and a gradient": posed(ordered, gradient=gradient),
}


def functions(w):
    return np.c_[np.ones(len(w)), w[:, 0] > 1.4, w[:, 1] < 1, np.tanh(w[:, 0] - w[:, 1])]


@cache
def truth(function):
    centres, scales = np.arange(-4, 6, 0.01) + 0.0025, np.arange(0, 8, 0.01) + 0.005
    w = np.stack(np.meshgrid(np.sort(np.r_[centres, centres + 0.005]), scales), -1).reshape(-1, 2)
    masses = PRIOR["centre"].pdf(w[:, 0]) * PRIOR["scale"].pdf(w[:, 1]) * 0.005 * 0.01
    return (masses * np.exp(-BETA * function(w, ROWS).mean(axis=1))) @ functions(w)


@cache
def prepared(name):
    problem = PROBLEMS[name]
    options = Options(0, 0.2, "auto", 1, None, False, given_loss=loss_of(problem, None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probing, "gradient_fits", lambda *_: True)
        with start(problem, None, None, options, 0) as study:
            return study, study.explore(0, BETA)


def is_biased(name, particles=(4,), runs=RUNS, **options):
    scouted = prepared(name)[1]
    plan, means = starved_plan(scouted, particles, **options), []
    for seed in range(runs):
        pool = pool_of(plan, scouted.target, seed)
        means.append(
            np.exp(pool.log_weights) @ functions(scouted.frame.coefficients(pool.particles))
        )
    return z_score(means, truth(ordered if "constraint" in name else loss)).max() > 4


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_way_of_calling_is_unbiased(name):
    assert prepared(name)[1].target.has_gradient == ("gradient" in name)
    assert not is_biased(name, runs=RUNS // (3 if name == "a unit cube" else 1))


def from_a_reference(visits):
    reference = Reference(
        np.array([[0.8, -0.6], [0.6, 0.8]]), np.array([0.3, -0.4]), np.ones(2) * 1.2
    )
    bridge = Bridge(reference, BETA, Proposals.straight(np.full((1, 2), 0.4)), 2, visits, 2, 1.3)
    return {"starts": (annealing.Start(bridge, reference),)}


@pytest.mark.parametrize("visits", [0, 2])
@pytest.mark.parametrize("name", ["a constraint", "a gradient"])
def test_so_are_runs_from_a_misplaced_reference(name, visits):
    assert not is_biased(name, **from_a_reference(visits))


def test_so_are_the_tries_by_which_a_study_gets_inside_a_constraint():
    study, scouted = prepared("a constraint")
    plan, means = starved_plan(scouted, (4,)), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(study), "run", lambda _, s, plan, *key: pool_of(plan, s.target, key[1]))
        for seed in range(RUNS):
            try:
                pool = study.anneal(scouted, plan, Purpose.CERTIFIED_RUN, seed)
                means.append(np.exp(pool.log_weights) @ functions(pool.particles))
            except ValueError:  # every particle was outside, so Ẑ is 0
                means.append(np.zeros(4))
    assert z_score(means, truth(ordered)).max() < 4


def test_redrawing_the_particles_outside_a_constraint_is_caught(monkeypatch):
    target, rng = prepared("a constraint")[1].target, np.random.default_rng(0)

    def redraw(walkers, log_weights):
        outside = np.isinf(walkers.totals)
        if outside.any():
            fresh = lanes.in_support(target, outside.sum(), rng)
            walkers.positions[outside], walkers.totals[outside] = fresh[:2]

    monkeypatch.setattr(crowds, "_leave_outsiders", redraw)
    assert is_biased("a constraint", runs=200)


SWEEP = crowds.sweep


def towards_the_mean(target, walkers, *others):
    walkers.headings[...] = np.sign(walkers.positions.mean(axis=1) - walkers.positions + 1e-9)
    return SWEEP(target, walkers, *others)


def judged_together(target, *others):
    def totals(positions):
        return np.full(positions.shape[:-1], target.totals(positions).mean())

    return SWEEP(target.copy(totals=totals), *others)


def scaled_by_the_spread(target, walkers, betas, strides, *others):
    return SWEEP(target, walkers, betas, walkers.positions.std(axis=1) / 3, *others)


@pytest.mark.parametrize(
    ("name", "move"), [("vectorised", towards_the_mean), ("a gradient", judged_together)]
)
def test_a_move_that_reads_other_particles_is_caught(name, move, monkeypatch):
    prepared(name)
    monkeypatch.setattr(crowds, "sweep", move)
    assert is_biased(name)


@pytest.mark.parametrize("name", ["vectorised", "a gradient"])
@pytest.mark.parametrize("move", [SWEEP, scaled_by_the_spread])
def test_where_the_others_are_changes_no_walkers_move(name, move):
    """This also catches a fault whose bias is too small to measure."""
    target, ends = prepared(name)[1].target, []
    for factor in (1, 2):
        rng = np.random.default_rng(0)
        positions = rng.standard_normal((1, 40, 2))
        positions[:, 20:] *= factor
        walkers = Walkers(positions, np.ones_like(positions), target.totals(positions))
        move(target, walkers, np.ones(1) / 4, np.full((1, 2), 0.3), np.array([3]), rng)
        ends.append(positions[:, :20])
    assert np.array_equal(*ends) == (move is SWEEP)


def test_moves_that_ignore_the_reference_are_caught(monkeypatch):
    prepared("vectorised")
    monkeypatch.setattr(crowds, "sweep", lambda *arguments: SWEEP(*arguments[:6]))
    options = from_a_reference(2)
    [begun] = options["starts"]
    narrow = replace(begun.reference, widths=np.full(2, 0.8))
    begun = replace(begun, bridge=replace(begun.bridge, reference=narrow), reference=narrow)
    assert is_biased("vectorised", starts=(begun,))
