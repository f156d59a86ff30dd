"""Random streams: one seed, and a disjoint stream for every purpose."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """What a stream is for. Saved results depend on these numbers: never reuse one."""

    SPLIT = 0
    LEARNING = 1
    PILOT = 2
    CHAIN = 3
    CERTIFIED_RUN = 4
    COEFFICIENTS = 5
    RESAMPLING = 6
    SEARCH = 7
    WARM_UP = 8
    FEATURES = 9
    FOLDS = 10
    SUBSETS = 11
    SINGLE = 12
    ONE_FROM_EACH = 13
    CERTIFIED_PATH = 14
    # 15 is spent.
    PREDICTIVE = 16
    REFERENCES = 17
    JUNCTION = 18
    RENEWALS = 19
    BOOTSTRAP = 20
    MOVED_DRAWS = 21


def stream(seed: int, purpose: Purpose, *indices: int) -> np.random.Generator:
    """Return the stream of one purpose; `indices` tell apart classes, chains and runs."""
    sequence = np.random.SeedSequence(seed, spawn_key=(int(purpose), *indices))
    return np.random.Generator(np.random.SFC64(sequence))


def fresh_seed() -> int:
    """Draw a seed that is short enough to type back in."""
    return int(np.random.SeedSequence().generate_state(1)[0])
