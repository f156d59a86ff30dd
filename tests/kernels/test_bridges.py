"""The sharp test again, for runs that start from references: however poor, those cost no bias."""

from dataclasses import replace

import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, States, arcs, line, sobol, z_score
from scipy.stats import norm, special_ortho_group, t
from starved import (
    BETA,
    X,
    circle,
    functions,
    is_biased,
    pool_of,
    prepared,
    starved_plan,
    starved_runs,
    truth,
    y,
)

import gibbsbound as gb
from gibbsbound.engine import annealing
from gibbsbound.engine.annealing import Start
from gibbsbound.engine.bridges import Bridge, Reference
from gibbsbound.engine.walkers import Proposals
from gibbsbound.kernels import screened

AMOUNTS = 0.9 * X[:, 0] + 0.4 * np.random.default_rng(1).normal(size=30)


def start(scouted, stage=-1, shift=0.2, visits=2, tries=1, near_rows=0, fading=1.5, **options):
    """Return a start from a reference that is off centre, and askew wherever it may be."""
    target, beta = scouted.target, float(scouted.survey.ladder(scouted.beta, 3)[stage])
    axes = special_ortho_group.rvs(target.size, random_state=0) if target.can_turn else None
    walkers = scouted.survey.walkers_at(beta) @ (np.eye(target.size) if axes is None else axes)
    means, widths = walkers.mean(axis=0) + shift, 0.4 + 0.8 * walkers.std(axis=0)
    proposals = (
        Proposals.straight(widths[None] / 2)
        if target.has_gradient
        else Proposals.aimed(widths[None], means[None], widths[None])
    )._replace(near_rows=np.array([near_rows]))
    reference = Reference(axes, means, widths)
    return Start(Bridge(reference, beta, proposals, 2, visits, tries, fading), reference, **options)


@pytest.fixture(scope="module")
def scouted():
    return prepared(PLAIN)[1]


@pytest.mark.parametrize(
    "options",
    [{}, {"visits": 0}, {"tries": 3}, {"stage": 1}],
    ids=["annealed", "importance sampled", "one of three tries", "and then cooled"],
)
def test_a_run_from_a_reference(scouted, options):
    starts = (start(scouted, **options),)
    assert z_score(starved_runs(scouted, (16,), starts=starts), circle(X, y)).max() < 4


@pytest.mark.parametrize(
    "fault", ["r not normalised", "redraws on a bridge", "moves that ignore r", "the last try kept"]
)
def test_a_broken_bridge_is_biased(scouted, fault, monkeypatch):
    break_kernels(monkeypatch, fault)
    starts = (start(scouted, shift=0.5, visits=4, tries=2, fading=1.0),)
    assert is_biased(circle(X, y), scouted, (16,), starts=starts)


def test_several_starts_add_up_by_their_shares(scouted, monkeypatch):
    twice = start(scouted, shift=-0.4, share=0.3)
    starts = Start(), start(scouted, stage=2), twice, twice
    assert z_score(starved_runs(scouted, (8, 8), starts=starts), circle(X, y)).max() < 4
    shares = annealing.log_shares
    monkeypatch.setattr(annealing, "log_shares", lambda *own: shares(*own) + np.log(1.1))
    assert is_biased(circle(X, y), scouted, (8, 8), starts=starts)


def test_a_path_from_them_is_unbiased_at_every_stage(scouted, monkeypatch):
    colder = start(scouted, stage=2)
    starts = (
        Start(reference=start(scouted, shift=-1).reference),
        colder,
        replace(colder, last_stage=1),
    )
    plan, betas = starved_plan(scouted, (8,), starts=starts), np.array([1.0, 5.0, BETA])
    log_c = -np.interp(plan.betas, scouted.survey.betas, scouted.survey.log_z)
    plan = replace(plan, keeping=annealing.Keeping(np.arange(4), plan.betas, log_c, 4))
    exact = np.concatenate([truth(arcs(X, y), beta)[:4] for beta in betas])

    def bias(repeats):
        values = []
        for seed in range(repeats):
            pool = pool_of(plan, scouted.target, seed)
            w = scouted.frame.coefficients(pool.particles, np.random.default_rng(0))
            risks = np.mean(w @ X.T * y <= 0, axis=1)
            masses = plan.keeping.log_masses(pool, risks.reshape(4, 4)).ravel()
            values.append(np.exp(masses - np.outer(betas, risks)) @ functions(w, risks)[:, :4])
        return z_score(np.reshape(values, (repeats, -1)), exact).max()

    assert bias(1500) < 4
    monkeypatch.setattr(annealing, "log_shares", lambda each, at: np.zeros((len(at), len(each))))
    assert bias(200) > 4


def test_screened_sweeps_on_a_bridge(monkeypatch):
    monkeypatch.setattr(screened, "SCREENED_ROWS", 0)
    rows = line(200)
    rows[1][:40] = 1
    scouted, exact = prepared(PLAIN, rows)[1], circle(*rows)
    starts = (start(scouted, near_rows=64, visits=3),)
    assert z_score(starved_runs(scouted, (16,), starts=starts), exact).max() < 4
    break_kernels(monkeypatch, "far rows unchecked")
    assert is_biased(exact, scouted, (16,), starts=starts)


def test_three_classes_on_a_bridge():
    points, w = line(24)[0], sobol(6).reshape(-1, 3, 2)
    labels = (np.arctan2(*points.T) * 1.5 / np.pi + 1.5).astype(int)
    scouted, scores = prepared(PLAIN, (points, labels), beta=4.0)[1], w @ points.T
    risks = np.mean(scores[:, labels, np.arange(24)] < scores.max(axis=1), axis=1)
    exact = truth(States(w, np.full(len(w), 1 / len(w)), risks), 4.0)
    assert z_score(starved_runs(scouted, (16,), starts=(start(scouted),)), exact).max() < 4


def saturating(w, x):
    return w[0] * np.tanh(w[1] * x[0])


def branching(w, x):
    return w[0] * np.tanh(w[1] * x[0]) if x[0] < 1e9 else 0.0


def linear(prior):
    return gb.Linear(intercept=False, standardize=False, prior=prior)


CURVE, HAMILTONIAN = (
    (lambda z: (z, z[:, :1] * np.tanh(z[:, 1:] * X[:, 0]))),
    "no Hamiltonian accept step",
)
# The model, its loss's power, its coefficients and scores by hand, and a fault that must show.
MOVES = {
    "a gradient": (PLAIN, 2, lambda z: (z, z @ X.T), "moves that ignore r"),
    "a gradient through a transport": (
        linear(gb.Independent(t(3))), 2, lambda z: (w := t(3).ppf(norm.cdf(z)), w @ X.T),
        HAMILTONIAN,
    ),
    "steps under a real loss": (PLAIN, 1, lambda z: (z, z @ X.T), None),
    "a tape": (gb.Parametric(saturating, 2), 2, CURVE, HAMILTONIAN),
    "no tape": (gb.Parametric(branching, 2), 2, CURVE, "no accept step for a formula"),
    "steps along fitted axes": (
        gb.Parametric(saturating, 2), 1, CURVE, "no accept step for a formula"
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MOVES)
def test_each_move_from_the_prior_and_from_a_reference(name, monkeypatch):
    model, power, by_hand, fault = MOVES[name]
    loss = (gb.Absolute, gb.Squared)[power - 1]((-3, 3))
    scouted, (w, scores) = prepared(model, (X, AMOUNTS), given_loss=loss)[1], by_hand(sobol(2))
    assert scouted.target.has_gradient == (power == 2 and name != "no tape")
    risks = np.mean(np.abs(scores - AMOUNTS) ** power, axis=1)
    exact, starts = truth(States(w, np.full(len(w), 1 / len(w)), risks)), (start(scouted),)
    assert z_score(starved_runs(scouted, (32,)), exact).max() < 4
    assert z_score(starved_runs(scouted, (32,), starts=starts), exact).max() < 4
    if fault:
        break_kernels(monkeypatch, fault)
        assert is_biased(exact, scouted, (32,), starts=starts)
