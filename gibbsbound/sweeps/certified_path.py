"""The result of a sweep by annealing: a proven bound at every β."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import arithmetic_fault, guarantees
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.certificates import assessment, claims, verification, wording
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.display import Summary, confidence, upward
from gibbsbound.models.design import Design
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.sweeps.curve import Point
from gibbsbound.sweeps.particles import Particles
from gibbsbound.sweeps.path import Path

if TYPE_CHECKING:
    import pandas as pd


class _Members(NamedTuple):
    """The ensemble of one class at one β."""

    score: float
    part: Particles
    places: Array
    weights: Array
    log_z: float
    statistics: Array
    kl: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CertifiedPath(Path):
    """A `Path` whose points have proven bounds, as ``sweep(method="annealing")`` returns it.

    With probability at least 1 − `delta`, the bounds at all β hold together. So β may be chosen
    after looking at the curve.
    """

    parts: tuple[Particles, ...]
    densities: tuple[DensityOfStates, ...]
    baseline: float
    class_counts: tuple[int, ...]
    fingerprint: str

    @cached_property
    def best(self) -> Point:
        """The point with the least proven bound, or under ``miss_at_most`` the best for that."""
        return self.at(self.least(lambda beta: self._members(beta).score))

    @property
    def turned(self) -> bool:
        """Whether the bound has risen again by `beta_max`. The run cannot be extended if not."""
        return self._members(self.beta_max).score > 1.001 * self._members(self.best.beta).score

    def certificate(self, beta: float | str | None = None) -> Certificate:
        """Return the predictors at `beta`, by default the best, with the `bound` of that point.

        All the certificates of one path hold together. Of a mixture, each takes one class. Under
        a loss with no level of noise, `beta` may be "bayes".
        """
        beta = self._chosen(beta)
        _, part, places, weights, log_z, _, kl = self._members(beta)
        found, risks = part.assessment, part.risks.ravel()[places]
        particles = part.coefficients.reshape(-1, *part.coefficients.shape[3:])[places]
        statistics, proven = found.statistics[places], []
        if part.brier_statistics is not None:
            share, mean = self.delta - self.statement.delta, weights @ part.brier_statistics[places]
            bound = claims.Brier().bound(mean, kl, self.m, share)
            proven.append(claims.Proven(claims.Brier(), share, bound))
        each, rows, unclipped, by_row = (
            None if values is None else values[places]
            for values in (
                found.class_errors,
                found.row_errors,
                found.unclipped_errors,
                found.errors_by_row,
            )
        )
        return Certificate(
            **self._shared(), beta=beta, log_z=log_z, delta=self.delta, statement=self.statement,
            chosen=part.name, baseline=self.baseline, features=part.features, particles=particles,
            weights=weights, risks=statistics[:, 0], sampler_risks=risks, shortfall=0.0,
            statistics=statistics if statistics.shape[1] > 1 else None, proven=tuple(proven),
            particle_class_errors=each, particle_row_errors=rows, class_counts=self.class_counts,
            unclipped_error=None if unclipped is None else float(weights @ unclipped),
            particle_unclipped_errors=unclipped, particle_errors_by_row=by_row,
            fingerprint=self.fingerprint, energy_costs=self.energy_costs,
            guarantees=guarantees(
                self.statement.bound, log_z, beta, particles, weights, risks, statistics,
                self.statement.score,
            ),
        )  # fmt: skip

    def verify(self, X: Any, y: Any, *, groups: Any = None) -> verification.Verification:
        """Check the best certificate, and every particle of the path, against the training data."""
        best = self.certificate()
        report, rows = best.verify(X, y, groups=groups), verification.read(best, X, y, groups)[1]
        weights, same = rows.loss_weights(self.energy_costs or self.outcome.costs), []
        for part in self.parts:
            flat = part.coefficients.reshape(-1, *part.coefficients.shape[3:])
            design = Design(self.encoding, part.features)
            ensemble = Ensemble(design, flat, np.full(len(flat), 1 / len(flat)), self.outcome)
            found = assessment.assess(ensemble, rows, self.statement).statistics
            pairs = [(found, part.assessment.statistics)]
            if getattr(self.loss, "function", True) is not None:
                shares = np.ones(len(rows)) if weights is None else weights
                pairs.append((ensemble.mean(rows, self.loss.values, shares), part.risks.ravel()))
            if part.brier_statistics is not None:
                pairs.append((claims.Brier().statistics(ensemble, rows), part.brier_statistics))
            same += [np.allclose(new, old, 1e-9, 1e-12) for new, old in pairs]
        checks = {**report.checks, "so it is at every other beta": all(same)}
        return replace(report, checks=checks)

    def diagnostics(self) -> "pd.DataFrame":
        """Return a row for each kept stage of each class: its effective particles, and log Z."""
        import pandas as pd

        rows = [
            (part.name, beta, 1 / np.sum(part.members(beta)[1] ** 2), own.log_z, own.log_z_se)
            for part, density in zip(self.parts, self.densities, strict=True)
            for beta, own in ((beta, density.at(min(beta, self.beta_max))) for beta in part.betas)
        ]
        return pd.DataFrame(rows, columns=["class", "beta", "particles", "log_z", "log_z_se"])

    def _proven(self, beta: float) -> float:
        members = self._members(beta)
        return self.statement.bound(members.statistics, members.kl) * self.outcome.scale

    def _members(self, beta: float) -> _Members:
        if arguments.beta("beta", beta) > self.beta_max * (1 + 1e-12):
            raise ValueError(
                f"beta={beta:g} is beyond this path, which ends at {self.beta_max:g}. A second run "
                "with a larger beta_max is a second try, so give each delta / 2."
            )
        options = []
        for part in self.parts:
            places, weights, log_z = part.members(beta)
            risks = part.risks.ravel()[places]
            if fault := arithmetic_fault(log_z, beta, weights, risks):
                raise ValueError(f"Nothing is certified at beta = {beta:g}. {fault}")
            kl = max(0.0, -log_z - beta * float(weights @ risks))
            mean = np.minimum(1.0, weights @ part.assessment.statistics[places])
            score = self.statement.score(mean, kl)
            options.append(_Members(score, part, places, weights, log_z, mean, kl))
        return min(options, key=lambda members: members.score)

    def _summary(self) -> Summary:
        made, table = self.certificate(), self._best_table()
        table = [(row[0], row[1], "" if row[2] == "inf" else row[2]) for row in table]
        place = next(n for n, row in enumerate(table) if row[0].startswith("estimated bound"))
        table[place] = table[place][0].replace("estimated", "proven"), upward(made.bound), ""
        doubts = f"The bounds hold regardless, but {'; '.join(self.problems)}."
        return Summary(
            f"Certified sweep of {self._subject()} up to beta = {self.beta_max:.4g}",
            f"With {confidence(self.delta)} confidence, the bounds on the {self.outcome.measure} "
            f"of gibbs hold at every beta together, on "
            f"{made.scope.subject(bool(made.class_bounds))}. From {self._rows()}, with seed "
            f"{self.seed}.",
            table,
            [
                *self._edge_note(),
                *self._clipping(),
                *[doubts] * bool(self.problems),
                "Only the bound is proven. certificate(beta) returns the predictors at any beta.",
                wording.assumptions(made),
            ],
        )
