"""A large problem is annealed on subsets, and bounded on all its rows."""

import dataclasses

import pytest
from exact import line

import gibbsbound as gb
from gibbsbound.engine import subsets
from gibbsbound.studies import study


@pytest.mark.parametrize(
    "loss", [gb.ZeroOne(), gb.Balanced(), gb.Logistic(), gb.Absolute()], ids=repr
)
def test_subsets_and_few_particles_on_a_large_problem(loss, monkeypatch):
    X, y = line(30_000, 4, noise=0.3)
    whole = gb.certify(X, y, loss=loss, effort=0.03, seed=0)
    monkeypatch.setattr(study, "LARGE_CELLS", 1e4)
    monkeypatch.setattr(subsets, "ROWS_PER_BETA", 4)
    made = gb.certify(X, y, loss=loss, beta=None if loss.counts else 6000, seed=0)
    assert made.energy_rows < made.m and whole.energy_rows is None and made.verify(X, y)
    assert made.bound < 1.02 * whole.bound
    assert not dataclasses.replace(made, energy_rows=made.energy_rows // 10).verify(X, y)
