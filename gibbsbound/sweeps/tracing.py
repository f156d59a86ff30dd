"""From tempering chains to a `Path`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.bounds.reweighting import BATCHES, DensityOfStates
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates import claims
from gibbsbound.engine import ladders
from gibbsbound.engine.loops import Record
from gibbsbound.engine.pilot import OVERSHOOT
from gibbsbound.engine.tempering import Ladder
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps import chains
from gibbsbound.sweeps.curve import OwnBound, bound_function, bound_name
from gibbsbound.sweeps.draws import Draws
from gibbsbound.sweeps.path import Path
from gibbsbound.tables.rows import Rows

FURTHER = 4.0  # how many times colder a sweep goes whose bound has not turned

KEPT_NUMBERS = 1.2e7  # in the draws of one class, about 100 MB
MEASURED_SCORES = 1e7  # rows × draws, on which errors are measured where they are not the risk

Part = tuple[Draws, DensityOfStates]  # of one class


@dataclass(frozen=True, eq=False)
class Tracer:
    """A study, with the bound that its paths estimate and the rows that they are tested on."""

    study: Study
    delta: float = 0.05
    bound: str | OwnBound = "maurer"
    test: Rows | None = None
    chains: int = 4
    c: float | None = None

    @property
    def statement(self) -> Statement:
        """What `certify` would state of the ensemble's error."""
        further = [claims.Brier()] * self.study.problem.loss.probabilities
        return self.study.statement(claims.main_share(self.delta, further))

    def to(
        self, beta_max: float, scouted: Scouted | None = None, focus: float | None = None
    ) -> Path:
        """Temper every class down to `beta_max`. A lone class may already be `scouted`.

        With a `focus`, which is a guess at the best β, the chains need mix only to just past that.
        """
        study, parts = self.study, []
        for index in range(len(study.candidates)):
            if scouted is None or len(study.candidates) > 1 or scouted.survey.betas[-1] < beta_max:
                scouted = study.explore(index, beta_max)
            parts.append(self._part(scouted, beta_max, focus))
        path = self._path(parts)
        return path if focus is None else replace(path, needed_beta=self._needed(path))

    def well_past(self, scouted: Scouted) -> float:
        """Return a β that is well past a pilot's best."""
        best = max(scouted.beta, self.study.problem.m**0.5 / scouted.survey.unit)
        return min(float(scouted.survey.betas[-1]), OVERSHOOT * best)

    def past_the_least(self, least_beta_max: float | None = None) -> Path:
        """Temper until the bound has clearly turned, or until nothing colder could differ.

        With a `least_beta_max`, every rung must mix.
        """
        study, statement = self.study, self.statement
        score = bound_function(self.bound, statement, self.delta, self.c)
        scouted = study.scout(score, statement=statement)
        survey, focused = scouted.survey, least_beta_max is None
        beta_max = max(self.well_past(scouted), least_beta_max or 0.0)
        path = self.to(beta_max, scouted, scouted.beta if focused else None)
        # The pilot is too noisy to see a flat bound turn. Unmixed chains cannot see it either.
        while path.reliable(path.beta_max) and not path.turned and path.beta_max < survey.frozen:
            if path.best.bound_estimate >= path.outcome.scale:
                break  # it is vacuous everywhere
            beta_max = min(FURTHER * path.beta_max, survey.frozen)
            path = self.to(beta_max, None, beta_max if focused else None)
        return path

    def _part(self, scouted: Scouted, beta_max: float, focus: float | None) -> Part:
        study = self.study

        def finished(draws: Draws, ladder: Ladder, records: list[Record]) -> Part:
            density = chains.density(study, scouted.target, ladder, records)
            return self._measured(draws, self.statement), density

        def needed(*run: Any) -> float:
            return math.inf if focus is None else self._needed(self._path([finished(*run)]))

        room = KEPT_NUMBERS / scouted.frame.prior.mean.size
        ladder = ladders.for_sweep(
            scouted.survey, scouted.target, beta_max, study.effort, self.chains, room, focus
        )
        return finished(*chains.run(study, scouted, ladder, self.chains, needed))

    def _needed(self, path: Path) -> float:
        """Return the β up to which chains must mix for the least bound to be known."""
        best, loss = path.best, self.study.problem.loss
        bound = bound_function(self.bound, self.statement, self.delta, self.c)
        for part in path.parts if loss.is_error and not self.statement.by_class else ():
            # One chain may have scouted a better mode on a colder rung. If that would give
            # a lower bound, the least is not known until all the chains agree there.
            late = part.risks[:, part.risks.shape[1] // 2 :]
            hopes = np.minimum(np.min(late.mean(axis=1) + late.std(axis=1), axis=0), 1.0)
            for beta, risk in zip(
                part.betas[colder := part.betas > best.beta], hopes[colder], strict=True
            ):
                kl = path.density.replicates(beta, rows=1)[2][0]
                if bound(np.array([risk]), kl) < best.bound_estimate:
                    return path.beta_max
        return min(path.beta_max, ladders.TRUSTED * best.beta)

    def _path(self, parts: list[Part]) -> Path:
        draws, densities = zip(*parts, strict=True)
        return Path(
            **self.study.shared(), delta=self.delta, statement=self.statement, parts=draws,
            densities=densities, whole=self.study.problem.whole, estimated=bound_name(self.bound),
            own_bound=self.bound if callable(self.bound) else None, c=self.c,
        )  # fmt: skip

    def _measured(self, draws: Draws, statement: Statement) -> Draws:
        """Add the errors of evenly spaced draws, unless their risks say all."""
        problem = self.study.problem
        is_risk = problem.loss.is_error and not statement.by_class
        if is_risk and self.test is None:
            return draws
        rows = len(problem.rows) * (not is_risk) + len(self.test or ())
        scores = rows * draws.coefficients[..., 0].size
        stride = max(1, min(round(scores / MEASURED_SCORES), draws.risks.shape[1] // (2 * BATCHES)))
        some = draws.coefficients[:, ::stride]
        flat = some.reshape(-1, *some.shape[3:])
        ensemble = Ensemble(
            problem.design(draws.features), flat, np.ones(len(flat)), problem.outcome
        )
        statistics = None if is_risk else ensemble.statistics(problem.rows, statement)
        return replace(
            draws,
            stride=stride,
            statistics=None if statistics is None else statistics.reshape(*some.shape[:3], -1),
            test_errors=None
            if self.test is None
            else ensemble.test_errors(self.test).reshape(*some.shape[:3], -1),
        )
