"""The coverage in the bootstrap, against posteriors that are known exactly for every resample."""

from contextlib import suppress

import numpy as np
import pytest
from exact import PLAIN, line
from hypothesis import given, strategies as st
from scipy import stats

import gibbsbound as gb
from gibbsbound.calibration import calibrating, misses, moving
from gibbsbound.calibration.resamples import Resamples
from gibbsbound.kernels.energy import Energy
from gibbsbound.problems.target import ProblemTarget
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables.rows import Rows

END = stats.norm.ppf(0.975)
SQUARED = {"loss": gb.Squared(), "seed": 0}


def uneven(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] + np.abs(X[:, 0]) * rng.normal(size=rows)


def exact_misses(X, y, beta, groups=None):
    """Refit each of the 200 resamples of seed 0, under N(0, I), in closed form."""
    groups = np.arange(len(y)) if groups is None else groups
    rng, size = stream(0, Purpose.BOOTSTRAP), groups.max() + 1

    def fit(picks):
        weights = np.bincount(picks, minlength=size)[groups] / np.bincount(groups)[groups]
        weighted = 2 * beta / size * X.T * weights
        covariance = np.linalg.inv(np.eye(X.shape[1]) + weighted @ X)
        return covariance @ weighted @ y, np.sqrt(np.diag(covariance))

    means, widths = np.swapaxes([fit(rng.integers(size, size=size)) for _ in range(200)], 0, 1)
    return np.abs(means - fit(np.arange(size))[0]) / (END * widths)


def disagreement(calibration, X, y, groups=None):
    """Return by how many standard errors the share of intervals that cover is off, at its worst.

    Chance would put as many resamples wrongly inside their intervals as outside.
    """
    worst = 0.0
    for beta, found in zip(calibration.grid, calibration.misses, strict=True):
        errors = np.mean(found <= 1, axis=1) - np.mean(exact_misses(X, y, beta, groups) <= 1, 1)
        worst = max(worst, abs(errors.sum()) / (np.linalg.norm(errors) or 1.0))
    return worst


def exact_beta(X, y, groups=None):
    hot, cold = 1.0, 10.0 * len(y)
    for _ in range(12):
        beta = (hot * cold) ** 0.5
        covers = np.mean(exact_misses(X, y, beta, groups) <= 1, axis=0).min() >= 0.95
        hot, cold = (beta, cold) if covers else (hot, beta)
    return hot


def test_weights_alone_serve_two_coefficients():
    X, y = uneven(200, 2)
    calibration = gb.calibrate(X, y, PLAIN, **SQUARED)
    assert calibration.converged and calibration.m == 200 and not calibration.moved.any()
    assert disagreement(calibration, X, y) < 4 < disagreement(calibration, X, 1.2 * y)
    assert abs(calibration.beta - exact_beta(X, y)) < calibration.beta_se / 2


def test_draws_are_moved_for_twenty(monkeypatch):
    X, y = uneven(150, 20)
    calibration = gb.calibrate(X, y, PLAIN, **SQUARED)
    assert calibration.moved[-1] > 0.9 and disagreement(calibration, X, y) < 4
    assert abs(calibration.beta - exact_beta(X, y)) < calibration.beta_se
    monkeypatch.setattr(calibrating, "ENOUGH_WEIGHT", 0)
    assert disagreement(gb.calibrate(X, y, PLAIN, **SQUARED), X, y) > 4


def test_groups_of_any_size_are_resampled_whole():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(40), rng.integers(2, 15, 40)))
    X, y = (values[groups] for values in uneven(40, 2))
    X, y = X + rng.normal(0, 0.2, X.shape), y + rng.normal(0, 0.2, len(y))
    calibration = gb.calibrate(X, y, PLAIN, groups=groups, **SQUARED)
    assert calibration.m == 40 and "whole groups" in str(calibration)
    # The package numbers the groups in its own way.
    numbers = calibration.path.whole.groups
    assert disagreement(calibration, X, y, numbers) < 4 < disagreement(calibration, X, y)


def squares(w, data):
    return (data[1] - w @ data[0].T) ** 2


def slopes(w, data):
    return -2 * (data[1] - w @ data[0].T) @ data[0] / len(data[1])


@pytest.mark.parametrize("gradient", [None, slopes])
def test_the_moves_of_a_problem(gradient, monkeypatch):
    X, y = uneven(60, 2)
    prior = {"w": stats.norm(np.zeros(2))}
    problem = gb.Problem(squares, prior, (X, y), gradient=gradient, vectorized=True)
    # Every resample is moved, on a short grid.
    monkeypatch.setattr(calibrating, "ENOUGH_WEIGHT", np.inf)
    traced = calibrating._traced
    monkeypatch.setattr(calibrating, "_traced", lambda mover, *_: traced(mover, 40, 40))
    monkeypatch.setattr(calibrating, "MOST_SWEEPS", 1)
    assert disagreement(gb.calibrate(problem, seed=0), X, y) < 4
    monkeypatch.setattr(ProblemTarget, "reweighted", lambda self, shares: self)
    with pytest.warns(gb.ConvergenceWarning, match="No beta is given"):
        assert disagreement(gb.calibrate(problem, seed=0), X, y) > 4


def test_chains_that_do_not_move_give_no_coverage(monkeypatch):
    def stay(self, loop, walkers, *arguments, **options):
        if loop.__name__ != "wander":
            run(self, loop, walkers, *arguments, **options)
        else:
            arguments[-2][:] = walkers.positions[:, None]

    def begin(self, *arguments):
        monkeypatch.setattr(Energy, "run", stay)
        start(self, *arguments)

    run, start = Energy.run, moving.Mover.__init__
    monkeypatch.setattr(moving.Mover, "__init__", begin)
    with pytest.warns(gb.ConvergenceWarning, match="cannot support"):
        calibration = gb.calibrate(*uneven(150, 20), PLAIN, effort=0.3, **SQUARED)
    table = calibration.coverage([calibration.grid[-1], 1.01 * calibration.grid[-1]])
    assert calibration.beta is None and not calibration.converged
    assert list(table["coverage"].isna()) == [False, True] == list(~table["reliable"])


ROWS = np.random.default_rng(0).normal(size=(1700, 2))
SIGNS = ROWS[:, 0] + np.random.default_rng(1).normal(size=1700) > 0.5
TARGETS = {
    "screened": (ROWS, SIGNS, {}),
    "merged and screened": (ROWS.repeat(2, axis=0), SIGNS.repeat(2), {}),
    "balanced groups": (ROWS[:90], SIGNS[:90], {"loss": gb.Balanced(), "groups": np.r_[:90] // 4}),
    "classes": (ROWS[:90], np.r_[:90] % 3, {"loss": gb.Logistic()}),
    "turned": (
        ROWS[:90, :1], ROWS[:90, 1],
        {"loss": gb.Quantile(0.3), "model": gb.Parametric(lambda w, x: w[0] + w[1] * x[0], 2)},
    ),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize("name", TARGETS)
def test_a_reweighted_target_has_the_loss_of_the_resampled_rows(name, monkeypatch):
    def caught(mover, *_):
        movers.append(mover)
        raise StopIteration

    (X, y, options), movers = TARGETS[name], []
    monkeypatch.setattr(calibrating, "_traced", caught)
    with suppress(StopIteration):
        gb.calibrate(X, y, seed=0, effort=0.05, **options)
    [mover] = movers
    [shares], terms = mover.resamples.take([7]).shares(), mover.scouted.terms
    target = mover.scouted.target.reweighted(
        shares if terms is None else np.bincount(terms, shares)
    )
    risks = target.totals(mover.pooled.positions[:50].astype(float)) / target.weight()
    assert risks == pytest.approx(mover.pooled.risks[7, :50], rel=1e-4)
    assert risks != pytest.approx(mover.pooled.risks[0, :50], rel=1e-3)
    assert (terms is not None) == ("screened" in name)


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_shares_are_those_of_the_rows_copied_out(seed, grouped, balanced):
    rng, y = np.random.default_rng(seed), line(40, seed=seed)[1]
    groups = np.unique_inverse(rng.integers(12, size=40))[1] if grouped else np.arange(40)
    costs = (0.3, 0.7) if balanced else None
    rows = Rows(None, np.arange(40), y, (-1, 1), groups if grouped else None)
    drawn = Resamples.of(rows, costs, 1, rng)
    picks = np.repeat(np.arange(groups.max() + 1), drawn.counts[1])
    places, copies = np.nonzero(groups[:, None] == picks)
    weights = Rows(None, places, y[places], (-1, 1), copies).loss_weights(costs)
    assert drawn.shares()[1] == pytest.approx(np.bincount(places, weights, 40) / weights.sum())


@pytest.mark.parametrize(
    ("least", "expected"),
    [
        ([1, 0.96, 0.95, 0.94, 0.96, 0.9], 2),
        ([0.2, 1, 0.5, 0.99, 0.95, 0.9], 4),
        ([0.2, 0.96, 0.9, 0.96, 0.9, 0.9], 1),
        ([1, 1, 0.96, 0.95, 0.95, 0.95], None),
        ([0.9] * 6, None),
    ],
)
def test_the_rule(least, expected):
    assert misses.last_covered(np.arange(6.0), np.array(least), 0.95) == expected


@given(st.integers(0, 999), st.integers(5, 300), st.floats(0.1, 0.999))
def test_a_miss_is_at_most_one_just_where_the_interval_holds_the_mean(seed, size, level):
    offsets = np.random.default_rng(seed).gamma(2, size=(size, 40)) - np.linspace(0, 8, 40)
    ends = np.quantile(offsets, [(1 - level) / 2, (1 + level) / 2], 0, method="median_unbiased")
    assert np.array_equal(misses.of_draws(offsets, level) <= 1, (ends[0] <= 0) & (ends[1] >= 0))
