"""A sweep by annealing proves a bound at every β."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from conftest import DATA
from exact import PLAIN, Planes, line

import gibbsbound as gb
from gibbsbound.studies import study

X, y = line(300, 3)
AMOUNTS = X[:, 0] + 0.3 * X[:, 1] ** 2


def proven(X=X, y=y, model=None, **options):
    return gb.sweep(X, y, model, method="annealing", **{"seed": 0, "effort": 0.05} | options)


def test_the_curve_is_within_a_hundredth_of_the_exact_bound():
    problem = Planes(10, 100)
    path = proven(problem.X, problem.y, PLAIN, beta_max=1500, effort=1)
    for beta in np.geomspace(10, 1500, 8):
        point = path.at(beta)
        exact = gb.bounds.maurer(problem.risk(beta), problem.kl(beta), 1000)
        assert point.bound == pytest.approx(exact, rel=0.01)
        assert abs(point.log_z - problem.log_z(beta)) < 5 * point.log_z_se < 1


CASES = {
    "logistic": {"loss": gb.Logistic()},
    "squared": {"y": AMOUNTS, "loss": gb.Squared()},
    "absolute": {"y": AMOUNTS, "loss": gb.Absolute()},
    "balanced": {"loss": gb.Balanced(miss_at_most={1: 0.4})},
    "three classes": {"y": np.digitize(AMOUNTS, [0, 1])},
    "groups": {"groups": np.arange(300) // 2},
    "sparse": {"model": gb.Linear(prior=gb.Sparse())},
    "learned": {"model": gb.Linear(prior=gb.Learned())},
    "mixture": {"model": gb.Mixture([gb.Linear(), gb.RBF(8)])},
}


@pytest.mark.parametrize("name", CASES)
def test_each_point_is_a_certificate_that_saves_and_verifies(name, tmp_path):
    case = CASES[name]
    rows, groups = (X, case.get("y", y)), case.get("groups")
    proven(**case).save(tmp_path / "path.nc")
    path = gb.load(tmp_path / "path.nc")
    assert path.verify(*rows, groups=groups) and not path.verify(X + 1, rows[1], groups=groups)
    # Where a class has a target, the best point is the one that comes nearest to it.
    assert path.best.bound == path.table()["bound"].min() or name == "balanced"
    for beta in (path.beta_max / 7, path.best.beta):
        made = path.certificate(beta)
        assert made.bound == pytest.approx(path.at(beta).bound, rel=1e-12)
        assert len(made.weights) <= 1024 and made.verify(*rows, groups=groups)


def test_subsets_give_bounds_but_no_estimates(monkeypatch):
    monkeypatch.setattr(study, "LARGE_CELLS", 0)
    rows = line(6000, 3)
    path = proven(*rows, effort=1)
    assert path.best.log_z_se == np.inf and "no estimates" in " ".join(str(path).split())
    assert path.verify(*rows) and path.best.bound < 1.05 * gb.certify(*rows, seed=0).bound


def test_threads_executors_and_checkpoints_change_nothing(tmp_path):
    plain = proven(n_jobs=1).best
    with ThreadPoolExecutor(2) as executor:
        assert proven(executor=executor, checkpoint=tmp_path / "run").best == plain
    assert proven(checkpoint=tmp_path / "run").best == plain
    with pytest.raises(ValueError, match="other method"):
        gb.sweep(X, y, seed=0, effort=0.05, checkpoint=tmp_path / "run")


def test_what_is_not_proven_is_refused():
    path, tempered = proven(beta_max=50), gb.sweep(X, y, beta_max=50, seed=0)
    with pytest.raises(ValueError, match="second try"):
        path.certificate(51)
    with pytest.raises(ValueError, match="method='annealing'"):
        tempered.certificate()
    assert tempered.best.bound is None and "bound" not in tempered.table()
    labels = [own.plot().get_legend_handles_labels()[1][0] for own in (path, tempered)]
    assert labels == ["proven bound", "estimated bound (maurer)"]
    [part] = path.parts
    altered = replace(part, risks=part.risks * (part.betas > 0))
    assert not replace(path, parts=(altered,)).verify(X, y)


def test_the_command(command, tmp_path):
    model, table = tmp_path / "path.nc", DATA / "moons.csv"
    options = "--method", "annealing", "--effort", 0.1, "--save", model, "--json"
    facts = json.loads(command("sweep", table, *options)[1])
    assert facts["bound"] == gb.load(model).best.bound
    assert command("verify", model, table)[0] == 0
    assert len(command("predict", model, table)[1].splitlines()) == 1001
