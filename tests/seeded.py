"""Three small studies, whose results one seed must fix however they are run."""

from exact import line

import gibbsbound as gb
from gibbsbound.arrays import digest

X, y = line(300, 6)
STUDIES = {
    "certify": lambda **options: gb.certify(X, y, **options).particles,
    "sweep": lambda **options: gb.sweep(X, y, **options).density.log_masses,
    "sample": lambda **options: gb.sample(X, y, beta=100, **options).coefficient_draws,
}


def outcomes(**options):
    return [digest(study(seed=5, **options)) for study in STUDIES.values()]
