"""Reweighting says when it cannot be trusted."""

import numpy as np
import pytest

import gibbsbound as gb
from gibbsbound.bounds import reweighting


def test_rungs_that_do_not_overlap_and_a_solver_that_stops_short(monkeypatch):
    def estimate(betas):
        rng, chances = np.random.default_rng(0), 1 / (1 + np.exp(np.divide(betas, 100)))
        return gb.bounds.estimate([rng.binomial(100, p, 2000) / 100 for p in chances], betas, 100)

    with pytest.warns(gb.ConvergenceWarning, match="beta = 0 and 1000 do not overlap"):
        assert estimate([0, 1000]).at(1000).log_z_se == np.inf
    ladder = np.linspace(0, 1000, 41)
    point = estimate(ladder).at(1000)
    assert abs(point.log_z - 100 * np.log((1 + np.exp(-10)) / 2)) < 4 * point.log_z_se < 1
    monkeypatch.setattr(reweighting, "NEWTON_STEPS", 0)
    with pytest.warns(gb.ConvergenceWarning, match="not solved"):
        estimate(ladder)
