"""From the outcome of a run, or a predictor that needed none, to a checked `Certificate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.bounds.by_class import ByClass
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates import assessment, claiming, printing, verification
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.claiming import Claim, Evidence
from gibbsbound.certificates.own_loss import certificate_type
from gibbsbound.features import FeatureMap
from gibbsbound.studies.task import Task

SMALLER = "Use a smaller beta, or rescale the target or the loss."


def has_floor(problem: Task) -> bool:
    """Whether one predictor's target would be met by moving its threshold."""
    rows = problem.rows
    aims = problem.loss.aims(rows.classes)
    one_of_two = aims is not None and len(aims) == 2 and np.sum(aims < 1) == 1
    return bool(one_of_two) and rows.groups is None


def issue(
    problem: Task,
    run: Run,
    features: FeatureMap,
    statement: Statement,
    further: Sequence[Claim],
    settings: dict[str, Any],
    **fields: Any,
) -> Certificate:
    """Compute every bound, and refuse a result that would not pass `verify`."""
    if fault := run.fault():
        raise ValueError(f"Nothing is certified. {fault} {SMALLER}")
    rows, single = problem.rows, fields["predictor"] == "single"
    if single and has_floor(problem):
        assert isinstance(statement, ByClass)
        statement = Floor.replacing(statement)
    ensemble = problem.ensemble(features, run.particles, run.weights)
    ensemble = ensemble.above(threshold := assessment.threshold(statement, ensemble, rows, run.kl))
    with notices.keeping_caveats(problem.caveats) as caveats:
        with_brier = problem.loss.probabilities and not single
        measured = assessment.assess(ensemble, rows, statement, with_brier, with_vote=True)
    evidence = Evidence(ensemble, rows, run.kl, fields["held_out"], statement)
    proven = tuple(claiming.prove(further, evidence, statement.delta))  # the other half
    certificate = certificate_type(problem.outcome).of(
        run, measured, statement, **problem.shared(settings) | {"caveats": tuple(caveats)},
        **fields, delta=settings["delta"], features=features, threshold=threshold,
        proven=proven,
        fingerprint=claiming.fingerprint(problem.fingerprint(), proven, problem.whole),
    )  # fmt: skip
    refuse(verification.recompute(certificate, problem.whole, rows, measured).checks)
    best = certificate.guarantees.single_index
    return replace(
        certificate,
        features=features.witnessed(run.particles[np.r_[best, : len(run.weights)]]),
        digits=printing.digits_needed(ensemble.member(best), problem.whole.table),
    )


def refuse(checks: Mapping[str, bool]) -> None:
    """Raise if a run has failed any check."""
    if failed := [name for name, passed in checks.items() if not passed]:
        raise ValueError(
            f"Nothing is certified, since the run failed its own check that {failed[0]}. The "
            f"samplers work in float32, which is too coarse for this problem. {SMALLER}"
        )
