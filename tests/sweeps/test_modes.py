"""Modes that are far, narrow or rare are found and weighed, or else the result says so."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from exact import PLAIN, Planes, line, z_score
from scipy import optimize, stats
from scipy.special import logsumexp
from starved import prepared

import gibbsbound as gb
from gibbsbound.engine import annealing, junctions, ladders, scouting, search, weighing
from gibbsbound.engine.runner import Runner
from gibbsbound.sweeps import chains

TIMES = np.random.default_rng(3).uniform(-2, 2, 50)
HEIGHTS = 1.2 * np.sin(7 * TIMES) + 0.5 * np.random.default_rng(4).normal(size=50)
WAVE = gb.Parametric(lambda w, x: w[0] * np.sin(w[1] * x[0]), 2)
SINE, LOSS, BAYES = (TIMES[:, None], HEIGHTS, WAVE), gb.Squared((-3, 3)), 50 / (2 * 0.5**2)


def sine_log_z(beta):
    """The amplitude integrates out, and the frequency goes on a grid."""
    frequencies, weight = np.linspace(-15, 15, 30_001), 2 * beta / 50
    waves = np.sin(frequencies[:, None] * TIMES)
    precisions, pulls = 1 + weight * np.sum(waves**2, axis=1), weight * waves @ HEIGHTS
    logs = pulls**2 / precisions / 2 - np.log(precisions) / 2 + stats.norm.logpdf(frequencies)
    return logsumexp(logs) + np.log(1e-3) - weight * HEIGHTS @ HEIGHTS / 2


def test_a_sweep_is_right_on_both_sides_of_a_change_of_mode():
    path = gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, seed=0)
    assert path.converged
    for beta in np.linspace(10, BAYES, 19):
        point = path.at(beta)
        assert abs(point.log_z - sine_log_z(beta)) < 4 * point.log_z_se < 0.3


def test_standard_errors_are_the_size_of_the_errors():
    points = [
        gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, seed=s, effort=0.2).at(BAYES) for s in range(8)
    ]
    scores = [(point.log_z - sine_log_z(BAYES)) / point.log_z_se for point in points]
    # Each has about Student's law with 15 degrees of freedom.
    assert stats.chi2.ppf(1e-4, 8) < np.sum(np.square(scores)) < 8 * stats.f.isf(1e-4, 8, 120)


def test_certificates_and_their_path_reach_the_far_mode():
    made = [gb.certify(*SINE, loss=LOSS, beta=BAYES, effort=0.1, seed=seed) for seed in range(6)]
    assert z_score([np.exp(each.log_z - sine_log_z(BAYES)) for each in made], 1) < 6  # t, 5 degrees
    assert all(each.verify(*SINE[:2]) for each in made)
    path = gb.sweep(*SINE, loss=LOSS, method="annealing", beta_max=BAYES, seed=0)
    for point in map(path.at, (20, 50, 60, BAYES)):
        assert abs(point.log_z - sine_log_z(point.beta)) < 5 * point.log_z_se < 0.5


def wells(w, x):
    """A broad well at 0, a narrow one within it, and another narrow one far away."""
    broad, near = np.sum(w * w) / 0.08, np.sum(w * w) / 2e-4 - 12.0
    return -np.logaddexp(np.logaddexp(-broad, -near), 26.5 - np.sum((w - 2.5) ** 2) / 2e-4)


ROWS, SCORE = (
    (np.arange(2.0)[:, None], np.arange(2.0)),
    gb.CustomLoss(lambda s, y: s, regression=True),
)
WELLS = *ROWS, gb.Parametric(wells, 4)
# Each well is a Gaussian times the prior.
VARIANCES, CENTRES = np.array([0.04, 1e-4, 1e-4]), np.array([0, 0, 2.5])
MASSES = (VARIANCES / (1 + VARIANCES)) ** 2 * np.exp(
    [0, 12, 26.5] - 2 * CENTRES**2 / (1 + VARIANCES)
)


def well_shares(posterior):
    w = posterior.coefficient_draws
    far, near = w[..., 0] > 2, np.sum(w**2, axis=-1) < 2.5e-3
    return np.stack([~far & ~near, near, far], axis=-1).reshape(16, -1, 3).mean(axis=1)


def test_chains_cross_in_the_right_proportions(monkeypatch):
    posterior = gb.sample(*WELLS, loss=SCORE, beta=1, starts=[np.full(4, 2.49)], seed=0)
    assert posterior.converged and MASSES.min() > 0.05 * MASSES.sum()
    assert z_score(well_shares(posterior), MASSES / MASSES.sum()).max() < 5  # t, 15 degrees
    monkeypatch.setattr(annealing, "normalized", lambda logs: np.full(len(logs), 1 / len(logs)))
    broken = gb.sample(*WELLS, loss=SCORE, beta=1, starts=[np.full(4, 2.49)], seed=0)
    assert z_score(well_shares(broken), MASSES / MASSES.sum()).max() > 5


def test_a_needle_is_found_from_a_start_and_not_without():
    with_start, without = (
        gb.sweep(*WELLS, loss=SCORE, beta_max=1, starts=starts, seed=0).at(1)
        for starts in ([np.full(4, 2.49)], None)
    )
    assert abs(with_start.log_z - np.log(MASSES.sum())) < 4 * with_start.log_z_se < 0.1
    assert abs(without.log_z - np.log(MASSES[:2].sum())) < 4 * without.log_z_se < 0.1


@pytest.mark.parametrize(
    ("starts", "message"),
    [
        ([[1.0, 2, 3]], r"shape \(3,\)"),
        ([1.0, 2], "list of vectors"),
        ([[np.nan, 1]], "finite"),
        (3, "list"),
    ],
)
def test_bad_starts_are_refused(starts, message):
    with pytest.raises(ValueError, match=message):
        gb.certify(*SINE, loss=LOSS, starts=starts)


@pytest.mark.parametrize(
    "model",
    [
        gb.Linear(),
        gb.Polynomial(9),
        gb.Linear(prior=gb.Sparse()),
        gb.Linear(prior=gb.Horseshoe()),
        gb.Network(2),
    ],
    ids=repr,
)
def test_a_start_is_located_where_it_makes_the_same_errors(model):
    seen, scout = [], scouting.Search.finds
    with pytest.MonkeyPatch.context() as patch:
        study, scouted = prepared(model)
        starts = scouted.frame.coefficients(scouted.survey.walkers[1], np.random.default_rng(0))
        patch.setattr(
            scouting.Search, "finds",
            lambda own, at: seen.append(own.target.totals(at)) or scout(own, at[:0]),
        )  # fmt: skip
        prepared(model, starts=starts)
    errors = study.problem.ensemble(study.candidates[0].features, starts).errors(study.problem.rows)
    assert seen[0] == pytest.approx(errors * study.problem.m) and np.ptp(errors) > 0


@pytest.mark.parametrize("cause", ["too large", "uneven weights"])
def test_a_mode_that_cannot_be_weighed_is_a_fault(cause, monkeypatch):
    if cause == "too large":
        monkeypatch.setattr(weighing, "MOST_FITTED", 1)
    else:
        fitted = junctions.fitted

        def unweighed(survey, *others):
            monkeypatch.setattr(junctions.Junction, "is_weighed", False)
            return fitted(survey, *others)

        monkeypatch.setattr(junctions, "fitted", unweighed)
        monkeypatch.setattr(scouting.Pilot, "restart", lambda *_: None)
    with pytest.warns(gb.ConvergenceWarning, match="could not be weighed"):
        path = gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, effort=0.5, seed=0)
    assert path.reliable(0) and not path.reliable(BAYES) and path.at(BAYES).log_z_se == np.inf


def test_a_narrow_mode_does_not_swallow_the_plateau_around_it(monkeypatch):
    X, y = line(80)
    _, scouted = prepared(PLAIN, (X * [1, 1e4], y), beta=200.0)
    beta = scouted.survey.findings.betas[0]  # where the two weigh about the same
    clouds = scouted.survey.findings.near(beta)

    def count(seed):
        with Runner() as runner:
            rng = np.random.default_rng(seed)
            scales = weighing.Scales(scouted.target, weighing.WEIGHING, rng, runner)
            return len(scales.weigh(beta, clouds, np.empty((0, 2))))

    assert set(map(count, range(30))) == {2}
    monkeypatch.setattr(weighing, "RISE", np.inf)
    assert 1 in map(count, range(30))


def test_a_ladder_that_disagrees_with_the_runs_is_at_fault(monkeypatch):
    monkeypatch.setattr(chains, "dealt", lambda *own: [None] * own[3])
    with pytest.warns(gb.ConvergenceWarning, match="from a direct estimate"):
        path = gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, effort=0.5, seed=0)
    assert path.at(BAYES).log_z == pytest.approx(sine_log_z(BAYES), abs=0.05)


def test_chains_that_never_reach_what_the_runs_weighed_are_at_fault(monkeypatch):
    monkeypatch.setattr(chains, "dealt", lambda *own: [None] * own[3])
    monkeypatch.setattr(scouting.Pilot, "restart", lambda *_: None)
    with pytest.warns(gb.ConvergenceWarning, match="from a direct estimate"):
        assert not gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, effort=0.5, seed=0).reliable(BAYES)


def test_chains_that_find_a_better_mode_start_another_search(monkeypatch):
    finds, descend = search.Search.finds, chains.Chain._descend
    monkeypatch.setattr(
        search.Search, "finds", lambda own, at: finds(own, at) if len(at) else search.Finds()
    )
    lucky = []

    def stumble(chain, target, level):
        descend(chain, target, level)
        if level == len(chain.ladder.betas) - 1 and not lucky:
            lucky.append(level)
            chain.walkers.positions[-1] = target.axes @ [1.2, 7.0]

    monkeypatch.setattr(chains.Chain, "_descend", stumble)
    path = gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, seed=0, n_jobs=1)
    assert (
        path.converged
        and abs(path.at(BAYES).log_z - sine_log_z(BAYES)) < 4 * path.at(BAYES).log_z_se
    )


def test_hopeless_chains_are_not_extended():
    target, ladder = SimpleNamespace(cost=lambda: 1.0), SimpleNamespace(rounds=1, sweeps=np.ones(1))
    assert ladders.affordable(target, ladder, ladder, 4, 1.0, lack=30)
    assert not ladders.affordable(target, ladder, ladder, 4, 1.0, lack=3000)


def test_a_sample_is_not_faulted_for_a_hotter_rung():
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=80), np.linspace(5, 9, 4001)
    y, loss = (
        7 * x + 0.3 * rng.normal(size=80),
        gb.CustomLoss(lambda s, y: -np.exp(-((s - y) ** 2)), True),
    )
    posterior = gb.sample(x[:, None], y, PLAIN, loss=loss, beta=400, seed=0)
    logs = 400 * np.exp(-((slopes[:, None] * x - y) ** 2)).mean(axis=1) - slopes**2 / 2
    means = posterior.coefficient_draws.reshape(16, -1).mean(axis=1)
    assert posterior.converged and z_score(means, np.exp(logs - logsumexp(logs)) @ slopes) < 5


def test_a_thin_bent_ridge():
    x, guess = np.linspace(1, 3, 12), np.array([1.0, 5.0, 2.0])
    amounts = 0.5 * np.exp(7 / (x + 3)) + np.random.default_rng(0).normal(0, 1e-3, 12)

    def residuals(w):
        return np.r_[(amounts - w[0] * np.exp(w[1] / (x + w[2]))) / 1e-3, (w - guess) / guess]

    fit = optimize.least_squares(residuals, [0.5, 7, 3], x_scale="jac")
    model = gb.Parametric(
        lambda w, x: w[0] * np.exp(w[1] / (x[0] + w[2])), 3, prior=gb.Gaussian(guess, guess**2)
    )
    posterior = gb.sample(x[:, None], amounts, model, loss=gb.Squared(), beta=12 / 2e-6, seed=0)
    # Along a thin ridge, each of three parameters adds half a nat to the mean energy.
    least = fit.fun[:12] @ fit.fun[:12] / 2
    energies = (12 / 2e-6 * posterior.risk_draws).reshape(16, -1).mean(axis=1)
    assert posterior.converged and z_score(energies, least + 1.5) < 5


def test_only_the_rungs_that_an_answer_needs_are_judged(tmp_path):
    path = gb.sweep(*SINE, loss=LOSS, beta_max=BAYES, effort=0.5, seed=0)
    [part], rung = path.parts, 1

    def with_a_stuck_rung(**changes):
        acceptance = np.where(np.arange(len(part.betas)) == rung, 0, part.mixing.acceptance)
        mixing = dataclasses.replace(part.mixing, acceptance=acceptance, round_trips=0, **changes)
        return dataclasses.replace(path, parts=(dataclasses.replace(part, mixing=mixing),))

    with_a_stuck_rung().save(tmp_path / "path.nc")
    stuck = gb.load(tmp_path / "path.nc", function=WAVE.function)
    assert not stuck.converged and not stuck.reliable(part.betas[rung])
    assert stuck.reliable(BAYES) and stuck.posterior(BAYES).converged
    assert not with_a_stuck_rung(anchors=()).reliable(BAYES)


def test_a_reference_is_taken_where_it_gains_and_is_then_more_accurate(monkeypatch):
    problem, errors = Planes(6, 100), {}
    for gain in (usual := junctions.starts.GAIN, np.inf):
        monkeypatch.setattr(junctions.starts, "GAIN", gain)
        made = (
            gb.certify(problem.X, problem.y, PLAIN, beta=900, effort=0.3, seed=s) for s in range(12)
        )
        errors[gain] = np.array([each.log_z for each in made]) - problem.log_z(900)
    assert z_score(np.exp(errors[usual]), 1) < 4.5 and errors[usual].std() < errors[np.inf].std()
