"""A predictor with a proven bound on its error."""

import os
from dataclasses import dataclass
from typing import Any

from gibbsbound import arguments
from gibbsbound.certificates import checking, reporting, verification, wording
from gibbsbound.certificates.certified import Certified
from gibbsbound.display import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(Certified):
    """Predictors whose bounds all hold together, with probability at least 1 − `delta`.

    The probability is over the rows and the run. It does not assume that the sampler mixed.

    Attributes
    ----------
    beta, log_z : float
        Where the run ended, and its log Ẑ, which includes the log weight of the chosen class.
    delta : float
        The probability with which the bounds may fail.
    predictor : str
        "ensemble", or "single" if all of `delta` went to one deterministic predictor.
    chosen : str
        The hypothesis class that was run.
    baseline : float
        The error of the best constant guess, on the same m rows.
    particles, weights, risks : ndarray
        The members' coefficients on the standardised features, their weights, and their empirical
        errors on a scale from 0 to 1. `sampler_risks` are the mean losses that the run counted.
    caveats : tuple of str
        Each warning about the rows or the model that bears on the guarantee, and may void it.
    clipped_share, unclipped_error : float or None
        For a regression, the share of the m rows' targets that lie outside `range`, and the error
        of `default` from the targets as they are. Neither is a bound.
    threshold : float
        The score above which the second of two classes is predicted: 0 unless ``miss_at_most``
        moved it. The predictors' `scores` are measured from it.
    shortfall : float
        Roughly how many nats of `kl` more effort would remove. It is no part of the guarantee.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, seed=0)
    >>> certificate.gibbs.error(X_test, y_test) < certificate.bound < certificate.baseline
    True
    """

    def verify(self, X: Any, y: Any, *, groups: Any = None) -> verification.Verification:
        """Recompute the risks and bounds from the stored particles and the training data.

        Parameters
        ----------
        X, y, groups
            All the rows that `certify` was given, in the same order.

        Returns
        -------
        Verification
            True if every check passed. It also lists what no recomputation can check.
        """
        return verification.verify(self, self._ensemble, X, y, groups)

    def check(self, X: Any, y: Any, *, groups: Any = None, level: float = 0.05) -> checking.Check:
        """Test every statement on newly labelled rows, to watch a predictor that is deployed.

        Parameters
        ----------
        X, y, groups
            Rows that the certificate never saw, drawn without regard to the predictions. To check
            again, append rows, or whole groups, and pass them all.
        level : float
            The most that the chance may be of ever contradicting anything, if all of it is true.

        Returns
        -------
        Check
            True if everything could be tested, and nothing is contradicted.
        """
        if self.grouped != (groups is not None):
            raise ValueError(
                f"The certificate was made {'with' if self.grouped else 'without'} groups=, and "
                "so must its check be."
            )
        level, rows = arguments.fraction("level", level), self._ensemble.labelled(X, y, groups)
        return checking.check(self, rows, level)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page for a reviewer, which has no script and needs no other file."""
        reporting.write(self, self._summary(), path)

    def _summary(self) -> Summary:
        statistics = self.weights @ self._statistics
        return wording.certificate(self, self._rows(), self._clipping(), statistics)
