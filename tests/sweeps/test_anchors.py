"""Direct estimates of log Z, combined with a ladder's."""

from types import SimpleNamespace

import numpy as np
import pytest

from gibbsbound.bounds.reweighting import BATCHES, reweight_draws
from gibbsbound.engine import reweighting

RUNGS = np.array([0, 1, 3, 7, 7.05, 15])


def log_z(beta):
    """The risk is Gamma(3, 1) under the prior."""
    return -3 * np.log1p(beta)


def ladder():
    rng = np.random.default_rng(0)
    risks = [list(rng.gamma(3, 1 / (1 + beta), (BATCHES, 10))) for beta in RUNGS]
    return reweight_draws(risks, RUNGS)


def anchor(beta, error, se):
    replicates = np.full(BATCHES + 1, log_z(beta) + error)
    return reweighting.Anchor(beta, reweighting.widened(replicates, se), True)


def test_two_estimates_at_nearly_one_beta_do_not_bend_the_curve(monkeypatch):
    def is_right():
        estimates = [anchor(7, -0.15, 0.05)._replace(unseen=0.015), anchor(7.05, 0, 0.001)]
        density, _ = reweighting.checked(ladder(), RUNGS, estimates)
        errors = [abs(density.at(b).log_z - log_z(b)) / density.at(b).log_z_se for b in RUNGS[1:]]
        is_precise = density.at(15).log_z_se < ladder().at(15).log_z_se
        return max(errors) < 4 and is_precise and not density.faults

    assert is_right()
    monkeypatch.setattr(reweighting, "ALIKE", 0.0)
    assert not is_right()


def test_a_precise_estimate_corrects_the_rung_of_a_noisy_one(monkeypatch):
    """The first gap has nearly all of the ladder's error, as where a posterior changes its mode."""
    rng, rungs = np.random.default_rng(0), np.array([0, 7, 11, 15])
    sizes = 8, 2000, 2000, 2000
    risks = [
        list(rng.gamma(3, 1 / (1 + b), (BATCHES, n))) for b, n in zip(rungs, sizes, strict=True)
    ]
    density, estimates = reweight_draws(risks, rungs), [anchor(7, 0, 0.002), anchor(15, 0, 0.5)]

    def error():
        point = reweighting.checked(density, rungs, estimates)[0].at(15)
        assert abs(point.log_z - log_z(15)) < 4 * point.log_z_se
        return point.log_z_se

    assert error() < 0.1 * density.at(15).log_z_se
    monkeypatch.setattr(np, "cov", lambda values, bias: np.diag(values.var(axis=1)))
    assert error() > 0.5 * density.at(15).log_z_se


def test_estimates_that_the_ladder_between_them_contradicts_are_a_fault():
    """Each alone is within the ladder's error."""
    density = ladder()
    off = density.log_z(7) - log_z(7)
    estimates = [anchor(7, off - 0.3, 0.01), anchor(7.05, off + 0.3, 0.01)]
    assert not any(reweighting.checked(density, RUNGS, [each])[0].faults for each in estimates)
    assert "cannot be reconciled" in reweighting.checked(density, RUNGS, estimates)[0].faults[-1][1]


@pytest.mark.parametrize(("beyond", "unseen"), [(0, 0), (1, -np.log(0.99)), (30, 0.015)])
def test_a_thin_tail_beyond_the_runs_is_added_and_doubted(beyond, unseen):
    """So many of every hundred draws are where no run has been."""
    arrivals = SimpleNamespace(
        junction=SimpleNamespace(beta=0, renews=False),
        pool=SimpleNamespace(run_log_z=np.zeros(BATCHES)),
        reached=lambda positions: positions >= beyond,
    )
    record = SimpleNamespace(kept_positions=np.tile(np.arange(100), BATCHES)[:, None])
    estimate = reweighting.anchor(arrivals, RUNGS, [record], BATCHES)
    assert estimate.log_z == pytest.approx(-np.log(1 - beyond / 100))
    assert estimate.unseen == pytest.approx(unseen)


def test_a_ladder_that_is_four_errors_from_an_estimate_is_at_fault():
    density = ladder()
    point = density.at(15)
    for errors, is_faulty in ((2, False), (4, True)):
        gap = point.log_z - log_z(15) + reweighting.TOLERATED + errors * point.log_z_se
        checked, _ = reweighting.checked(density, RUNGS, [anchor(15, gap, 0.001)])
        assert bool(checked.faults) == is_faulty


def test_estimates_that_the_curve_does_not_reach_are_a_fault(monkeypatch):
    monkeypatch.setattr(reweighting, "NEWTON_STEPS", 0)
    density, trusted = reweighting.checked(ladder(), RUNGS, [anchor(15, 2, 0.001)])
    assert "cannot be reconciled" in density.faults[-1][1] and not trusted
