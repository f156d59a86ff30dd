"""Control variates, on exact draws from Gaussian posteriors whose log Z has a closed form."""

import numpy as np
import pytest

from gibbsbound.bounds import controls
from gibbsbound.bounds.reweighting import BATCHES, reweight_draws

DIMENSION, DRAWS, SEEDS = 20, 480, 40
BETAS = np.geomspace(1, 10, 9) - 1
# The loss is |z − 1|²/2, under the prior N(0, I).
LOG_Z = -DIMENSION / 2 * (np.log1p(BETAS[-1]) + BETAS[-1] / (1 + BETAS[-1]))


def errors(stein):
    """Return each seed's error in log Z, and the standard error that it claims."""
    found = []
    for seed in range(SEEDS):
        rng, draws, corrections = np.random.default_rng(seed), [], []
        for beta in BETAS:
            z = beta / (1 + beta) + rng.standard_normal((DRAWS, DIMENSION)) / np.sqrt(1 + beta)
            draws.append(np.split(np.square(z - 1).sum(axis=1) / 2, BATCHES))
            if stein:
                values = stein(z, z + beta * (z - 1))
                corrections.append(controls.corrections(np.split(values, BATCHES)))
        point = reweight_draws(draws, BETAS, corrections).at(BETAS[-1])
        found.append((point.log_z - LOG_Z, point.log_z_se))
    return np.array(found).T


def assert_unbiased(error):
    assert abs(error.mean()) < 4 * error.std(ddof=1) / np.sqrt(SEEDS)


def test_controls_cut_the_error_and_report_it_truly():
    error, claimed = errors(controls.stein)
    assert_unbiased(error)
    assert error.std() < errors(None)[0].std() / 2
    # The logarithm of a sample's standard deviation has a standard error of 1/√(2n).
    assert abs(np.log(error.std() / np.sqrt(np.mean(claimed**2)))) < 4 / np.sqrt(2 * SEEDS)


def test_a_wrong_gradient_is_caught():
    error, _ = errors(lambda z, gradients: controls.stein(z, 1.1 * gradients))
    with pytest.raises(AssertionError):
        assert_unbiased(error)


def test_corrections_move_weight_between_draws_and_spare_their_own_batch():
    batches = np.array_split(np.random.default_rng(0).standard_normal((101, 3)), 4)
    added = controls.corrections(batches)
    assert added.sum(axis=1) == pytest.approx(0, abs=1e-9)
    assert not added[0, : len(batches[0])].any()
    assert added[0, len(batches[0]) :].all()
