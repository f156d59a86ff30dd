"""From tempering chains to a `Path`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates.claiming import main_share
from gibbsbound.engine import junctions, ladders
from gibbsbound.engine.crowds import Crowd
from gibbsbound.engine.pilot import OVERSHOOT
from gibbsbound.studies.study import PATH_OVERSHOOT, Scouted, Study
from gibbsbound.sweeps import laned
from gibbsbound.sweeps.chains import Chains, temper
from gibbsbound.sweeps.curve import OwnBound, bound_function, bound_name
from gibbsbound.sweeps.draws import Draws
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.unbounded import UnboundedPath
from gibbsbound.tables.rows import Rows

FURTHER = 4.0  # how many times colder a sweep goes whose bound has not turned

KEPT_NUMBERS = 1.2e7  # in the draws of one class, about 100 MB
MEASURED_SCORES = 1e7  # rows × draws, on which errors are measured where they are not the risk
ROUGHER = 5  # times fewer, if the curve is only a guide


class Tempered(NamedTuple):
    """The draws of one class, with the chains that made them and the target that those ran on."""

    scouted: Scouted
    chains: Chains
    draws: Draws


@dataclass(frozen=True, eq=False)
class Tracer:
    """A study, with the bound that its paths estimate and the rows that they are tested on."""

    study: Study
    delta: float = 0.05
    bound: str | OwnBound = "maurer"
    test: Rows | None = None
    chains: int = 4
    c: float | None = None
    bayes_beta: float | None = None  # if a given noise fixes it
    wants_curve: bool = True  # or else its draws, with log Z and the bound only as a guide

    @property
    def statement(self) -> Statement:
        """What `certify` would state of the ensemble's error."""
        return self.study.statement(main_share(self.delta, self.study.problem.loss.probabilities))

    @property
    def past_bayes(self) -> float:
        """Where a sweep ends by default, if it has no bound to go by."""
        m = self.study.problem.m
        return float(OVERSHOOT * m if m > 1 else 1)

    def path(self, parts: Sequence[Draws], **fields: Any) -> Path:
        """Return the path of some classes' draws."""
        return (Path if self.study.problem.has_bound else UnboundedPath)(
            **self.study.shared() | fields, delta=self.delta, statement=self.statement, c=self.c,
            parts=tuple(parts), whole=self.study.problem.whole, estimated=bound_name(self.bound),
            own_bound=self.bound if callable(self.bound) else None,
        )  # fmt: skip

    def to(self, beta_max: float, scouted: Scouted | None = None, focused: bool = False) -> Path:
        """Temper every class down to `beta_max`. A lone class may already be `scouted`.

        If `focused`, the chains need mix only to just past the best β.
        """
        study, parts = self.study, []
        for index in range(len(study.candidates)):
            if scouted is None or len(study.candidates) > 1 or scouted.survey.betas[-1] < beta_max:
                scouted = study.explore(index, beta_max)
            parts.append(self.tempered(scouted, beta_max, focused).draws)
        path = self.path(parts)
        return path if not focused else replace(path, needed_beta=self._needed(path))

    def well_past(self, scouted: Scouted) -> float:
        """Return a β that is well past a pilot's best."""
        best = max(scouted.beta, self.study.problem.m**0.5 / scouted.survey.unit)
        is_heavy = not self.study.proves and ladders.is_heavy(scouted.survey, scouted.target, best)
        return min(
            float(scouted.survey.betas[-1]), (PATH_OVERSHOOT if is_heavy else OVERSHOOT) * best
        )

    def past_the_least(self, least_beta_max: float | None = None) -> Path:
        """Temper until the bound has clearly turned, or until nothing colder could differ.

        With a `least_beta_max`, every rung must mix.
        """
        study, statement = self.study, self.statement
        if not study.problem.has_bound:
            return self.to(least_beta_max or self.past_bayes)
        score = bound_function(self.bound, statement, self.delta, self.c)
        scouted = study.scout(score, statement=statement)
        survey, focused = scouted.survey, least_beta_max is None
        beta_max = max(self.well_past(scouted), least_beta_max or 0.0)
        path = self.to(beta_max, scouted, focused)
        # The pilot is too noisy to see a flat bound turn. Unmixed chains cannot see it either.
        while path.reliable(path.beta_max) and not path.turned and path.beta_max < survey.frozen:
            if path.best.bound_estimate >= path.outcome.unscaled(1.0):
                break  # it is vacuous everywhere
            beta_max = min(FURTHER * path.beta_max, survey.frozen)
            path = self.to(beta_max, None, focused)
        return path

    def tempered(self, scouted: Scouted, beta_max: float, focused: bool = False) -> Tempered:
        """Temper one class that has been scouted, as `to` does."""
        study, survey, target = self.study, scouted.survey, scouted.target
        wanted = self._wanted(scouted, beta_max, focused)
        betas = junctions.temperatures(survey, beta_max, wanted, focused)
        shape = study.candidates[scouted.index].features.shape(len(study.problem.rows.classes))
        room = KEPT_NUMBERS / math.prod(shape)
        # Chains that are judged to have mixed far enough are not reweighted a second time.
        draws_of = lru_cache(1)(partial(self._draws, scouted))

        def needed(chains: Chains) -> float:
            if not (focused or self.bayes_beta):
                return math.inf
            path = self.path([draws_of(chains)])
            if focused:
                return self._needed(path)
            asked = path._landmark[1].beta, wanted, beta_max
            return 0.0 if all(map(path.reliable, asked)) else math.inf

        if isinstance(target, Crowd):
            chains = laned.for_sweep(study, scouted, beta_max, betas, wanted, room, needed)
            return Tempered(scouted, chains, draws_of(chains))
        ladder = partial(
            ladders.for_sweep, survey, target, beta_max, study.effort, self.chains, room, focused,
            betas,
        )  # fmt: skip
        meetings, share = list[junctions.Junction](), junctions.OUTDONE_SHARE
        # Trajectories through one mode give draws that need neither a junction nor a long run.
        if self.wants_curve or not (target.has_one_mode and target.has_gradient):
            work, rng = ladders.work(target, ladder(), self.chains), study.references(scouted)
            # Chains that can hardly be afforded leave nothing for a second opinion.
            spare = 0.0 if focused and ladders.is_heavy(survey, target, beta_max) else work
            meetings = junctions.fitted(survey, target, betas, spare, rng, study.runner)
            meetings, share = junctions.shared(
                meetings, survey, target, wanted, beta_max, work / (1 + focused)
            )
        chains = temper(study, scouted, ladder(share), self.chains, meetings, needed)
        if chains.again:
            return self.tempered(chains.again, beta_max, focused)
        return Tempered(scouted, chains, draws_of(chains))

    def _wanted(self, scouted: Scouted, beta_max: float, focused: bool) -> float:
        """Return the β at which log Z is likeliest to be wanted."""
        likelihood = self.study.problem.loss.likelihood(2)
        bayes = None if likelihood is None or likelihood.noise_name else self.study.problem.m
        return min(self.bayes_beta or bayes or (scouted.beta if focused else beta_max), beta_max)

    def _draws(self, scouted: Scouted, chains: Chains) -> Draws:
        """Reweight finished chains, and measure some of their draws unless the risks say all."""
        problem, mixing = self.study.problem, chains.mixing
        candidate = self.study.candidates[scouted.index]
        density, anchors = self.study.runner.call(chains.reweighted, math.inf)
        density = replace(density, faults=(*density.faults, *chains.doubts))

        is_risk = (problem.loss.is_error and not self.statement.by_class) or not problem.has_bound
        rows = len(problem.rows) * (not is_risk) + len(self.test or ())
        scores = rows * chains.coefficients[..., 0].size * (1 if self.wants_curve else ROUGHER)
        stride = max(
            1, min(round(scores / MEASURED_SCORES), mixing.risks.shape[1] // (2 * BATCHES))
        )
        some = chains.coefficients[:, ::stride]
        ensemble = problem.ensemble(candidate.features, some.reshape(-1, *some.shape[3:]))
        shape = (*some.shape[:3], -1)
        statistics = None if is_risk else ensemble.statistics(problem.rows, self.statement)
        return Draws(
            name=candidate.name, log_weight=candidate.log_weight, prior=candidate.law,
            features=candidate.features.witnessed(chains.coefficients), betas=mixing.betas,
            risks=mixing.risks, coefficients=chains.coefficients, probes=chains.probes,
            mixing=replace(mixing, anchors=anchors), density=density, stride=stride,
            statistics=None if statistics is None else statistics.reshape(shape),
            test_errors=ensemble.test_errors(self.test).reshape(shape) if self.test else None,
        )  # fmt: skip

    def _needed(self, path: Path) -> float:
        """Return the β up to which chains must mix for the least bound to be known."""
        best, loss = path.best, self.study.problem.loss
        bound = bound_function(self.bound, self.statement, self.delta, self.c)
        for part in path.parts if loss.is_error and not self.statement.by_class else ():
            # One chain may have found a better mode on a colder rung. If that would give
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
