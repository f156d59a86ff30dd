"""A certificate whose bounds are on the user's own loss, clipped to a range."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.predictors import Gibbs, Predictor, Single
from gibbsbound.certificates.statements import Proven, ProvenError
from gibbsbound.display import Summary
from gibbsbound.tables.outcomes import Incurred, Outcome
from gibbsbound.tables.rows import Rows


class _Incurring(Predictor):
    """Judged by the mean of its members' own losses."""

    def _losses(self, scores: Array, targets: Array) -> Array:
        return self.ensemble.outcome.errors(scores, targets) @ self.ensemble.weights

    def _unclipped_of(self, rows: Rows) -> Array:
        plain = replace(self.ensemble, outcome=self.ensemble.outcome.unbounded())
        return replace(self, ensemble=plain)._losses_of(rows)

    def clipping(self, X: Any, y: Any = None, *, groups: Any = None) -> tuple[float, float]:
        """Return the share of the losses that `error` clips, and the mean loss without."""
        rows, outcome = self.ensemble.labelled(X, y, groups), self.ensemble.outcome
        assert isinstance(outcome, Incurred)
        weights = rows.loss_weights(None)
        shares = self.ensemble.mean(rows, outcome.clips, weights)
        unclipped = np.average(self._unclipped_of(rows), weights=weights)
        return float(shares @ self.ensemble.weights), float(unclipped)


class LossGibbs(_Incurring, Gibbs):
    """A fresh draw for each row, whose `error` is its expected loss."""


class LossSingle(_Incurring, Single):
    """One fixed draw, whose `error` is its mean loss."""

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters under their own names, each in its own shape."""
        return self.ensemble.design.features.variables(self.ensemble.coefficients[0])

    def export(self, path: str | os.PathLike[str]) -> None:
        raise notices.Meaningless("A rule cannot hold the loss that its bound is about. Use save.")

    def _summary(self) -> Summary:
        outcome = self.ensemble.outcome
        assert isinstance(outcome, Incurred)
        if outcome.predicted is not None:
            rule = Single(replace(self.ensemble, outcome=outcome.predicted), None, self.digits)
            return replace(rule._summary(), lead=self.guarantee())
        values = map(repr, self.ensemble.coefficients[0].tolist())
        table = [("parameter", "value"), *zip(self.ensemble.design.names, values, strict=True)]
        return Summary("One draw of the parameters", self.guarantee(), table)


@dataclass(frozen=True)
class ProvenLoss(ProvenError):
    """The bound on one predictor's clipped loss."""

    def test(self, predictor: Predictor, rows: Rows) -> list[Finding]:
        outcome, losses = predictor.ensemble.outcome, predictor._losses_of(rows)
        title = f"{self.measure} of {self.predictor}"
        # The test needs losses that are never negative.
        shares, limit = (outcome.shares(values) for values in (losses, np.array(self.bound)))
        tested, shown = (
            Finding.of(title, shares, float(limit), rows),
            Finding.of(title, losses, None, rows),
        )
        unclipped = float(rows.unit_means(predictor._unclipped_of(rows)).mean())
        return [replace(shown, claimed=self.bound, p_value=tested.p_value, unclipped=unclipped)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LossCertificate(Certificate):
    """Bounds the loss of one draw. A vote or a mean of draws has no such bound."""

    @cached_property
    def statements(self) -> tuple[Proven, ...]:
        names = ["single"] if self.predictor == "single" else ["gibbs", "single"]
        return tuple(map(self._error, names))

    @property
    def default_name(self) -> str:
        return "single"

    @property
    def range(self) -> tuple[float, float] | None:
        """What the loss is clipped to."""
        return self.loss.within

    @property
    def gibbs(self) -> Gibbs:
        return self._predictor(LossGibbs, "gibbs", self._ensemble)

    @cached_property
    def single(self) -> Single:
        member = self._ensemble.member(self.guarantees.single_index)
        return self._predictor(LossSingle, "single", member, self.digits)

    @property
    def vote(self) -> NoReturn:
        raise notices.Meaningless(
            "A bound on your own loss covers one draw, and no vote or mean. Use gibbs or single."
        )

    mean = vote  # type: ignore[assignment]

    def _error(self, name: str) -> ProvenError:
        return ProvenLoss(**vars(super()._error(name)))


def certificate_type(outcome: Outcome) -> type[Certificate]:
    """Return the kind of certificate that bounds an outcome's error."""
    return LossCertificate if isinstance(outcome, Incurred) else Certificate
