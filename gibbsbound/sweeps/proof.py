"""Reading proven bounds, at any β, from the particles that annealing kept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates.assessment import Assessment, assess
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.features import Design
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.sweeps.draws import Draws
from gibbsbound.tables.rows import Rows


def members(
    parts: Sequence[Draws], statement: Statement, beta: float
) -> tuple[Draws, Run, Assessment]:
    """Return the class that is best at `beta`, its particles there, and what they do."""
    if parts[0].assessment is None:
        raise ValueError(
            "Tempering gives estimates, not certificates. Use sweep(..., method='annealing')."
        )
    if arguments.beta("beta", beta) > (coldest := parts[0].betas[-1]) * (1 + 1e-12):
        raise ValueError(
            f"beta={beta:g} is beyond this path, which ends at {coldest:g}. A second run with a "
            "larger beta_max is a second try, so give each delta / 2."
        )
    options = []
    for part in parts:
        places, run = part.members(beta)
        if fault := run.fault():
            raise ValueError(f"Nothing is certified at beta = {beta:g}. {fault}")
        assert part.assessment is not None
        options.append((part, run, part.assessment.of(places, run.weights)))
    return min(options, key=lambda option: statement.score(*_terms(*option[1:])))


def terms(parts: Sequence[Draws], statement: Statement, beta: float) -> tuple[Array, float]:
    """Return the statistics and the KL of those members."""
    return _terms(*members(parts, statement, beta)[1:])


def holds(certificate: Certificate, part: Draws, rows: Rows) -> bool:
    """Whether every particle of one class of a certificate's path does what the path says."""
    stated, design = part.assessment, Design(certificate.encoding, part.features)
    assert stated is not None
    ensemble = Ensemble(design, part.flat, np.ones(len(part.flat)), certificate.outcome)
    with_brier = stated.brier_statistics is not None
    again = assess(ensemble, rows, certificate.statement, with_brier)
    pairs: list[Any] = [(again.statistics, stated.statistics)]
    pairs += [(again.brier_statistics, stated.brier_statistics)] * with_brier
    if certificate.loss.has_code:
        risks = ensemble.mean(rows, certificate.loss.values, certificate._energy_weights(rows))
        pairs.append((risks, part.risks.ravel()))
    return all(np.allclose(new, old, 1e-9, 1e-12) for new, old in pairs)


def _terms(run: Run, assessment: Assessment) -> tuple[Array, float]:
    return np.minimum(1.0, run.weights @ assessment.statistics), run.kl
