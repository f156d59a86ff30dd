"""The sharp test of the certificate: Ẑ·W[g] is unbiased for Z·E g, however starved the run."""

import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, States, arcs, horseshoe, line, quadrature, sobol, z_score
from scipy.special import log_ndtr, logsumexp
from scipy.stats import norm, poisson, t
from starved import BETA, X, circle, functions, is_biased, prepared, starved_runs, truth, y

import gibbsbound as gb
from gibbsbound.engine.walkers import Proposals
from gibbsbound.kernels import screened, transports


@pytest.fixture(scope="module")
def scouted():
    return prepared(PLAIN)[1]


@pytest.mark.parametrize("particles", [(4,), (16,), (4, 4, 5), (1, 1)])
def test_starved_runs_are_unbiased(scouted, particles):
    assert z_score(starved_runs(scouted, particles, 3000), circle(X, y)).max() < 4


@pytest.mark.parametrize("fault", ["no accept step", "weighting after the move", "no Jacobian"])
def test_broken_kernels_are_biased(scouted, fault, monkeypatch):
    break_kernels(monkeypatch, fault)
    assert is_biased(circle(X, y), scouted, (4,))


@pytest.mark.parametrize(
    "retune",
    [
        lambda proposals: Proposals.straight(np.ones_like(proposals.steps)),
        lambda proposals: proposals._replace(
            centres=proposals.centres - 1, widths=proposals.widths / 3
        ),
    ],
    ids=["straight steps", "a misplaced reference"],
)
def test_any_proposals_are_unbiased(scouted, retune):
    assert z_score(starved_runs(scouted, (4,), retune=retune), circle(X, y)).max() < 4


def test_sweeps_on_badly_chosen_near_rows(monkeypatch):
    monkeypatch.setattr(screened, "SCREENED_ROWS", 0)
    rows = line(200)
    rows[1][:40] = 1
    scouted, exact = prepared(PLAIN, rows)[1], circle(*rows)

    def badly(proposals):
        return proposals._replace(near_rows=np.array([64, 128, 64]))

    assert z_score(starved_runs(scouted, (4,), retune=badly), exact).max() < 4
    break_kernels(monkeypatch, "far rows unchecked")
    assert is_biased(exact, scouted, (4,), retune=badly)


def test_averaging_log_z_is_biased(scouted):
    assert is_biased(circle(X, y), scouted, (4, 4, 5), log_z=lambda pool: pool.run_log_z.mean())


def test_the_drawn_particle_is_unbiased_and_the_best_is_not(scouted, monkeypatch):
    assert z_score(starved_runs(scouted, (4, 4), single=True), circle(X, y)).max() < 4
    break_kernels(monkeypatch, "best particle taken")
    assert is_biased(circle(X, y), scouted, (4, 4), 1000, single=True)


def test_a_growing_subset(monkeypatch):
    # The first rows are unlike the rest, so that the energy changes much when more are read.
    rows = line(200)
    rows[1][:40] = 1
    scouted, sizes = prepared(PLAIN, rows)[1], np.array([64, 64, 128, 192])
    exact = circle(rows[0][:192], rows[1][:192])
    assert z_score(starved_runs(scouted, (4,), rows=sizes), exact).max() < 4
    break_kernels(monkeypatch, "change of subset unweighted")
    assert is_biased(exact, scouted, (4,), rows=sizes)


def other_prior(name):
    """Return a class scouted under a prior, and that prior's states by independent quadrature."""
    if name == "learned":
        rows = line(50)
        model = gb.Linear(intercept=False, standardize=False, prior=gb.Learned())
        study, scouted = prepared(model, rows, 20)
        prior, kept = study.candidates[0].prior, study.problem.rows.indices
        return scouted, quadrature(
            *(a[kept] for a in rows), lambda z: prior.mean + z @ prior.factor.T
        )
    if name == "sparse":
        prior, states = gb.Sparse(active=1), quadrature(X, y, spiked)
    else:
        prior = gb.Gaussian([0.5, -0.5], [4.0, 1.0])
        states = quadrature(X, y, lambda z: z * [2, 1] + [0.5, -0.5])
    return prepared(gb.Linear(intercept=False, standardize=False, prior=prior))[1], states


def spiked(z):
    return np.sign(z) * np.maximum(np.abs(z) - norm.isf(0.25), 0)


@pytest.mark.parametrize("name", ["shifted", "sparse", "learned"])
def test_other_priors(name, monkeypatch):
    scouted, states = other_prior(name)
    assert z_score(starved_runs(scouted, (16, 16)), truth(states)).max() < 4
    break_kernels(monkeypatch, "no accept step")
    assert is_biased(truth(states), scouted, (16, 16), 250)


AMOUNTS = 0.9 * X[:, 0] + 0.4 * np.random.default_rng(1).normal(size=30)
COUNTS = np.random.default_rng(1).poisson(np.exp(0.5 * X[:, 0]))
GROUPS = np.r_[np.zeros(12), np.arange(1, 19) // 2 + 1]
SHARES = 1 / np.bincount(GROUPS.astype(int))[GROUPS.astype(int)] / 11
HINGE = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))
# The loss, its targets, the same loss by hand, each row's weight, and the faults that must show.
LOSSES = {
    "logistic": (gb.Logistic(), y, lambda s: np.logaddexp(0, -y * s), None,
                 ["no Hamiltonian accept step", "radius redrawn under a smooth loss"]),
    "squared": (gb.Squared((-3, 3)), AMOUNTS, lambda s: (s - AMOUNTS) ** 2, None,
                ["no Hamiltonian accept step", "radius redrawn under a smooth loss"]),
    "absolute": (gb.Absolute((-3, 3)), AMOUNTS, lambda s: np.abs(s - AMOUNTS), None,
                 ["no accept step under a real loss"]),
    "quantile": (gb.Quantile(0.8, range=(-3, 3)), AMOUNTS,
                 lambda s: (AMOUNTS - s) * (0.8 - (s > AMOUNTS)), None,
                 ["no accept step under a real loss"]),
    "probit": (gb.Probit(), y, lambda s: -log_ndtr(y * s), None, ["no Hamiltonian accept step"]),
    "poisson": (gb.Poisson((0, 9)), COUNTS, lambda s: -poisson.logpmf(COUNTS, np.exp(s)), None,
                ["no Hamiltonian accept step"]),
    "custom": (HINGE, y, lambda s: np.maximum(0, 1 - y * s), None,
               ["no accept step under a real loss"]),
    "balanced": (gb.Balanced({1: 3}), y, lambda s: y * s <= 0,
                 np.where(y > 0, 0.75 / np.sum(y > 0), 0.25 / np.sum(y < 0)), []),
    "grouped": (gb.ZeroOne(), y, lambda s: y * s <= 0, SHARES, []),
    "grouped logistic": (gb.Logistic(), y, lambda s: np.logaddexp(0, -y * s), SHARES, []),
    "sparse logistic": (gb.Logistic(), y, lambda s: np.logaddexp(0, -y * s), None,
                        ["no accept step under a real loss"]),
}  # fmt: skip


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_and_kind_of_move(name, monkeypatch):
    loss, targets, by_hand, weights, faults = LOSSES[name]
    sparse, groups = "sparse" in name, GROUPS if "grouped" in name else None
    model = (
        gb.Linear(intercept=False, standardize=False, prior=gb.Sparse(active=1))
        if sparse
        else PLAIN
    )
    scouted = prepared(model, (X, targets), given_loss=loss, groups=groups)[1]
    w = spiked(sobol(2)) if sparse else sobol(2)

    def exact(weights):
        risks = np.average(by_hand(w @ X.T), axis=1, weights=weights)
        return truth(States(w, np.full(len(w), 1 / len(w)), risks))

    # Long steps make a trajectory's error large enough to show, were it not corrected.
    def longer(proposals):
        return proposals._replace(
            steps=proposals.steps * (2.5 if scouted.target.has_gradient else 1.0)
        )

    values = starved_runs(scouted, (16,), retune=longer)
    assert z_score(values, exact(weights)).max() < 4
    assert weights is None or z_score(values, exact(None)).max() > 4
    for fault in faults:
        break_kernels(monkeypatch, fault)
        assert is_biased(exact(weights), scouted, (16,), retune=longer), fault


def bias_under(prior, w, points, loss):
    margins = w @ points.T * y
    risks = np.mean(margins <= 0 if loss == gb.ZeroOne() else np.logaddexp(0, -margins), axis=1)
    model = gb.Linear(intercept=False, standardize=False, prior=prior)
    values = starved_runs(prepared(model, (points, y), given_loss=loss)[1], (16,))
    return z_score(values, truth(States(w, np.full(len(w), 1 / len(w)), risks))).max()


@pytest.mark.parametrize("loss", [gb.ZeroOne(), gb.Logistic()], ids=repr)
@pytest.mark.parametrize("prior", [gb.Independent(t(1.5)), gb.Horseshoe(1)], ids=repr)
def test_heavy_tails_may_not_be_rotated(prior, loss, monkeypatch):
    points = X @ [[0.3, 0.3], [-1, 1]]  # the best direction is then far from either axis
    w = horseshoe(2, 1) if prior == gb.Horseshoe(1) else t(1.5).ppf(norm.cdf(sobol(2)))
    assert bias_under(prior, w, points, loss) < 4
    monkeypatch.setattr(transports.Tabulated, "is_linear", True)
    assert bias_under(prior, w, points, loss) > 4


def test_a_table_of_quantiles_may_not_be_rescaled(monkeypatch):
    # Annealing weights any change in a fresh total, which would hide the fault.
    break_kernels(monkeypatch, "a fresh total unweighted")
    case = gb.Independent(t(3, -1)), t(3, -1).ppf(norm.cdf(sobol(2))), X, gb.ZeroOne()
    assert bias_under(*case) < 4
    monkeypatch.setattr(gb.LatentPrior, "conic", True)
    assert bias_under(*case) > 4


@pytest.mark.parametrize("loss", [gb.ZeroOne(), gb.Logistic(), gb.Balanced({0: 4})], ids=repr)
def test_three_classes(loss, monkeypatch):
    points = line(24)[0]
    labels = (np.arctan2(*points.T) * 1.5 / np.pi + 1.5).astype(int)
    scouted, w = (
        prepared(PLAIN, (points, labels), beta=8.0, given_loss=loss)[1],
        sobol(6).reshape(-1, 3, 2),
    )
    scores = w @ points.T
    own = scores[:, labels, np.arange(24)]
    losses = logsumexp(scores, axis=1) - own if loss.smooth else own < scores.max(axis=1)
    weights = (
        (np.array([4, 1, 1]) / np.bincount(labels))[labels] if hasattr(loss, "costs") else None
    )
    exact = truth(States(w, np.full(len(w), 1 / len(w)), np.average(losses, 1, weights)), 8.0)
    assert z_score(starved_runs(scouted, (16,), 1500), exact).max() < 4
    if loss == gb.ZeroOne():
        break_kernels(monkeypatch, "stale offsets")
        assert is_biased(exact, scouted, (16,), 1500)


def test_certify_itself_with_its_pilot_and_a_choice_of_class():
    stretched = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(covariance=[9, 1]))
    model = gb.Mixture([PLAIN, stretched], [0.5, 0.25])
    truths = {repr(PLAIN): truth(arcs(X, y))[:4], repr(stretched): truth(arcs(X * [3, 1], y))[:4]}
    weights = dict(zip(truths, model.weights, strict=True))
    paid, unpaid, chosen = [], [], set()
    for seed in range(500):
        made = gb.certify(X, y, model, beta=BETA, particles=8, effort=1e-3, seed=seed, n_jobs=1)
        values = np.exp(made.log_z) * made.weights @ functions(made.particles, made.risks)[:, :4]
        unpaid.append(values / truths[made.chosen])
        paid.append(unpaid[-1] / weights[made.chosen])
        chosen.add(made.chosen)
    assert len(chosen) == 2
    assert z_score(paid, 1).max() < 4 < z_score(unpaid, 1).max()


def test_the_broken_copy_is_sound_until_a_fault_is_switched_on(scouted, monkeypatch):
    real = starved_runs(scouted, (16,), 50)
    break_kernels(monkeypatch, None)
    assert starved_runs(scouted, (16,), 50) == pytest.approx(real)
