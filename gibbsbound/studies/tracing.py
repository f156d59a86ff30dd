"""From tempering chains to a `Path`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.bounds.statements import Statement
from gibbsbound.results import claims
from gibbsbound.results.curve import OwnBound, bound_function, bound_name
from gibbsbound.results.draws import Draws
from gibbsbound.results.ensemble import Ensemble
from gibbsbound.results.path import Path
from gibbsbound.samplers import ladders
from gibbsbound.samplers.survey import Survey
from gibbsbound.studies import chains
from gibbsbound.studies.study import Study
from gibbsbound.tables.rows import Rows

FURTHER = 4.0  # how many times colder a sweep goes whose bound has not turned
MEASURED_SCORES = 1e7  # rows × draws, on which errors are measured where they are not the risk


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

    def to(self, beta_max: float, survey: Survey | None = None) -> Path:
        """Temper every class down to `beta_max`. A lone class may reuse its `survey`."""
        study, statement, parts, densities = self.study, self.statement, [], []
        for index in range(len(study.candidates)):
            if survey is None or len(study.candidates) > 1 or survey.betas[-1] < beta_max:
                survey = study.survey(index, beta_max)
            lay = partial(ladders.for_sweep, survey, beta_max, study.effort, self.chains)
            ladder = study.decide("ladder", lay)
            draws, ladder, records = chains.run(study, index, survey, ladder, self.chains)
            parts.append(self._measured(draws, statement))
            densities.append(chains.density(study, survey.energy, ladder, records))
        return Path(
            **study.shared(), delta=self.delta, statement=statement, rows=study.problem.rows,
            own_bound=self.bound if callable(self.bound) else None, parts=tuple(parts),
            densities=tuple(densities), estimated=bound_name(self.bound), c=self.c,
        )  # fmt: skip

    def past_the_least(self, least_beta_max: float = 0.0) -> Path:
        """Temper until the bound has clearly turned, or until nothing colder could differ."""
        study, statement = self.study, self.statement
        score = bound_function(self.bound, statement, self.delta, self.c)
        found = study.scout(score, statement=statement)
        survey, hottest = found.survey, study.problem.m**0.5 / found.survey.unit
        wanted = min(float(survey.betas[-1]), study.policy.OVERSHOOT * max(found.beta, hottest))
        path = self.to(study.decide("coldest", lambda: max(wanted, least_beta_max)), survey)
        # The pilot is too noisy to see a flat bound turn. Unmixed chains cannot see it either.
        while path.converged and not path.turned and path.beta_max < survey.frozen:
            if path.best.bound_estimate >= path.outcome.scale:
                break  # it is vacuous everywhere
            path = self.to(min(FURTHER * path.beta_max, survey.frozen))
        return path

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
            else ensemble.errors(self.test).reshape(*some.shape[:3], 1),
        )
