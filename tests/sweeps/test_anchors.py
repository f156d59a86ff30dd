"""Direct estimates of log Z, combined with a ladder's."""

import numpy as np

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
        density, _ = reweighting.checked(
            ladder(), RUNGS, [anchor(7, -0.15, 0.05), anchor(7.05, 0, 0.001)]
        )
        errors = [abs(density.at(b).log_z - log_z(b)) / density.at(b).log_z_se for b in RUNGS[1:]]
        return max(errors) < 4 and not density.faults

    assert is_right()
    monkeypatch.setattr(reweighting, "ALIKE", 0.0)
    assert not is_right()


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
