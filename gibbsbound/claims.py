"""Further claims about one predictor, for the ``claims=`` of `certify` and `certify_fitted`."""

from gibbsbound.certificates.claims import AUC, Coverage, ErrorBy, Precision

__all__ = ["AUC", "Coverage", "ErrorBy", "Precision"]
