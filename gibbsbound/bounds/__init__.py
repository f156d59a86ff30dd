"""Generalisation bounds as pure functions, and estimates of their terms from draws.

Logarithms are natural. Every bound holds with probability at least 1 − δ, and all but `sub_gamma`
are capped at 1.
Each takes arrays wherever it takes numbers.
"""

from gibbsbound.bounds.classical import (
    cardinality,
    majority_label,
    mdl_guarantee,
    occam,
    sample_complexity,
    srm_guarantee,
    test_set,
    vc,
)
from gibbsbound.bounds.divergence import kl_discrete, kl_gaussian, kl_lower, kl_upper
from gibbsbound.bounds.looks import rows_needed
from gibbsbound.bounds.pac_bayes import catoni, maurer, mcallester, relaxed, seeger, sub_gamma, xi
from gibbsbound.bounds.reweighting import estimate

__all__ = [
    "cardinality",
    "catoni",
    "estimate",
    "kl_discrete",
    "kl_gaussian",
    "kl_lower",
    "kl_upper",
    "majority_label",
    "maurer",
    "mcallester",
    "mdl_guarantee",
    "occam",
    "relaxed",
    "rows_needed",
    "sample_complexity",
    "seeger",
    "srm_guarantee",
    "sub_gamma",
    "test_set",
    "vc",
    "xi",
]
