"""A ceiling on the posterior's empirical risk, which exposes chains that all miss one mode.

Q_β minimises β·L_S(Q) + KL(Q‖P), so its risk is at most L_S(Q) + KL(Q‖P)/β for any other Q.
Where features differ hugely in size, the classifiers that use the small ones are so rare under
the prior that no chain meets one. A Gaussian Q that is scaled to the features has no such trouble.
"""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.priors import logistic
from gibbsbound.studies.fitting import Candidate
from gibbsbound.studies.task import Task

UNEVEN = 1e3  # the ratio of sizes from which chains start to miss the small features
FITTED_ROWS = 1000
SPREADS = np.geomspace(0.03, 3, 9)


def risk_ceilings(problem: Task, candidate: Candidate, betas: Array) -> Array | None:
    """Return a ceiling for each β, or None unless the features are uneven.

    It is for a linear class, two labels, the plain 0-1 loss and a centred Gaussian prior.
    """
    prior, design = candidate.prior, problem.design(candidate.features)
    sample = problem.rows
    plain = (
        problem.loss.is_error
        and len(sample.classes) == 2
        and sample.loss_weights(problem.outcome.costs) is None
    )
    if not (prior.conic and plain and candidate.features.scorer.is_linear):
        return None
    stride = -(-problem.m // FITTED_ROWS)
    some = prior.whiten(
        design.matrix(sample.table, sample.indices[::stride]) * sample.targets[::stride, None]
    )
    sizes = np.abs(some).mean(axis=0)
    used = sizes > 1e-100 * sizes.max()
    if not used.any() or sizes.max() < UNEVEN * sizes[used].min():
        return None
    from scipy.special import ndtr

    sizes = sizes[used]
    centre = logistic.fit(some[:, used] / sizes, np.ones(len(sizes))).coefficients
    risks = np.zeros(len(SPREADS))
    for block, features in design.blocks(sample.table, sample.indices):
        rows = prior.whiten(features)[:, used] / sizes * sample.targets[block, None]
        lengths = np.hypot.reduce(rows, axis=1, initial=0.0)
        margins = np.divide(rows @ centre, lengths, np.full(len(rows), -np.inf), where=lengths > 0)
        risks += ndtr(-margins / SPREADS[:, None]).sum(axis=1) / problem.m
    # Q is N(centre, spread²·I) ÷ sizes, at the length that is nearest the prior.
    widths = sizes.min() / sizes
    squares = np.mean((centre * widths) ** 2) / SPREADS**2 + np.mean(widths**2)
    kls = len(sizes) / 2 * np.log(squares) - np.log(widths).sum()
    return np.array([np.min(risks + kls / beta) if beta > 0 else np.inf for beta in betas])
