"""From the outcome of a run, or a predictor that needed none, to a checked `Certificate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import ByClass
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.particles import arithmetic_fault, divergence, guarantees
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates import assessment, claims, printing, verification
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.features import FeatureMap
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.studies.problem import Problem

SMALLER = "Use a smaller beta, or rescale the target or the loss."


@dataclass(frozen=True, eq=False)
class Run:
    """The outcome of a certified run on one class."""

    name: str
    features: FeatureMap
    coefficients: Array
    weights: Array
    sampler_risks: Array
    beta: float = 0.0
    log_z: float = 0.0
    shortfall: float = 0.0
    rows: int | None = None
    costs: tuple[float, ...] | None = None
    held_out: bool = False

    @classmethod
    def none(cls, name: str, features: FeatureMap, coefficients: Array) -> "Run":
        """Return what stands for a run, for one predictor that never saw the bound's rows."""
        return cls(name, features, coefficients[None], np.ones(1), np.zeros(1), held_out=True)


def has_floor(problem: Problem) -> bool:
    """Whether one predictor's target would be met by moving its threshold."""
    rows = problem.rows
    aims = problem.loss.aims(rows.classes)
    one_of_two = aims is not None and len(aims) == 2 and np.sum(aims < 1) == 1
    return bool(one_of_two) and rows.groups is None


def issue(
    problem: Problem,
    settings: dict[str, Any],
    run: Run,
    statement: Statement,
    further: Sequence[claims.Claim],
    predictor: str,
) -> Certificate:
    """Compute every bound, and refuse a result that would not pass `verify`."""
    if fault := arithmetic_fault(run.log_z, run.beta, run.weights, run.sampler_risks):
        raise ValueError(f"Nothing is certified. {fault} {SMALLER}")
    if predictor == "single" and has_floor(problem):
        assert isinstance(statement, ByClass)
        statement = Floor.replacing(statement)
    ensemble = Ensemble(
        problem.design(run.features), run.coefficients, run.weights, problem.outcome
    )
    kl, delta = divergence(run.log_z, run.beta, run.weights, run.sampler_risks), settings["delta"]
    ensemble = ensemble.above(
        threshold := assessment.threshold(statement, ensemble, problem.rows, kl)
    )
    with notices.keeping_caveats(problem.caveats) as caveats:
        found = assessment.assess(ensemble, problem.rows, statement)
    proven = guarantees(
        statement.bound, run.log_z, run.beta, run.coefficients, run.weights, run.sampler_risks,
        found.statistics, statement.score,
    )  # fmt: skip
    leading = np.r_[proven.single_index, : len(run.weights)]
    made = Certificate(
        **replace(problem, caveats=tuple(caveats)).shared(settings),
        beta=run.beta,
        log_z=run.log_z,
        delta=delta,
        statement=statement,
        predictor=predictor,
        chosen=run.name,
        baseline=assessment.baseline(problem.outcome, problem.rows),
        features=run.features.witnessed(run.coefficients[leading]),
        particles=run.coefficients,
        weights=run.weights,
        risks=found.statistics[:, 0],
        statistics=found.statistics if found.statistics.shape[1] > 1 else None,
        particle_class_errors=found.class_errors,
        particle_row_errors=found.row_errors,
        unclipped_error=found.unclipped_error,
        particle_unclipped_errors=found.unclipped_errors,
        particle_errors_by_row=found.errors_by_row,
        class_counts=problem.rows.class_counts if problem.rows.classes else (),
        proven=claims.prove(
            further, claims.Evidence(ensemble, problem.rows, kl, run.held_out), delta
        ),
        held_out=run.held_out,
        threshold=threshold,
        sampler_risks=run.sampler_risks,
        energy_rows=run.rows,
        energy_costs=run.costs,
        shortfall=run.shortfall,
        fingerprint=problem.fingerprint(),
        guarantees=proven,
        digits=printing.digits_needed(ensemble.member(proven.single_index), problem.whole.table),
    )
    refuse(verification.recompute(made, ensemble, problem.whole, problem.rows, found).checks)
    return made


def refuse(checks: Mapping[str, bool]) -> None:
    """Raise if a run has failed any check."""
    if failed := [name for name, passed in checks.items() if not passed]:
        raise ValueError(
            f"Nothing is certified, since the run failed its own check that {failed[0]}. The "
            f"samplers work in float32, which is too coarse for this problem. {SMALLER}"
        )
