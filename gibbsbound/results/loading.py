"""Reading saved results."""

import os
from typing import Any

from gibbsbound.bounds.particles import Guarantees
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.files import storage
from gibbsbound.models.countable import Function
from gibbsbound.models.rules import Condition, Conjunction
from gibbsbound.results.certificate import Certificate
from gibbsbound.results.comparison import Comparison, Contender
from gibbsbound.results.draws import Draws
from gibbsbound.results.exact import ExactPath
from gibbsbound.results.path import Path
from gibbsbound.results.posterior import Posterior
from gibbsbound.results.predictors import Ensemble, Single
from gibbsbound.results.selection import Rule, Selection
from gibbsbound.tables.conventions import Conventions
from gibbsbound.tables.drift import Profile
from gibbsbound.tables.encoding import Encoding

# The names of these types and of their fields are part of the file format.
SAVED_TYPES = (
    Certificate, Comparison, Condition, Conjunction, Contender, DensityOfStates, Design, Draws,
    Encoding, Ensemble, ExactPath, FeatureMap, Function, Guarantees, Path, Posterior, Rule,
    Selection, Single, Conventions, Profile,
)  # fmt: skip


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its `save` method wrote. No code in the file is ever run.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, or from a newer release.
    """
    return storage.load(path, SAVED_TYPES)
