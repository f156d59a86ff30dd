"""How a pilot finds the lengths of its steps."""

import math
from collections.abc import Callable

import numpy as np

from gibbsbound.arrays import Array

ACCEPTANCE = 0.38  # log Z is most accurate for its work near this rate
HAMILTONIAN_ACCEPTANCE = 0.75  # a refused trajectory wastes more than a refused step
LONGEST_STEP = 1.5  # about the best for a coordinate that only the prior holds
FEEDBACK = 2.5  # the change in a step's logarithm, for an acceptance rate that is off by 1

# The loss's curvature along each coordinate: at the present walkers if asked, or else anywhere.
Precisions = Callable[[bool], Array]


class Tuner:
    """Corrects the step along each axis by its own acceptance rate."""

    def __init__(self, size: int) -> None:
        self.steps = [np.full(size, LONGEST_STEP)]

    def propose(self, old: float, new: float, precisions: Precisions) -> Array:
        """Return the steps to try between two β."""
        return self.steps[-1]

    def learn(self, rates: Array) -> None:
        """End a stage, in which the steps were accepted at these rates."""
        self.steps.append(corrected(self.steps[-1], rates))

    def rotate(self, turn: Array | None) -> None:
        """Follow a change of basis, if the prior allowed one."""
        if turn is not None:
            # A step is like a standard deviation, and precisions mix by squared cosines.
            excess = self._excess(np.array(self.steps)).reshape(-1, len(turn))
            self.steps = list(self._steps(excess @ turn**2).reshape(len(self.steps), -1))

    def forget(self, stages: int) -> None:
        """Keep the steps of only the first few stages, and of the last."""
        del self.steps[stages:-1]

    def record(self) -> Array:
        """Return the steps, (stage, axis)."""
        return np.array(self.steps)

    def _excess(self, steps: Array) -> Array:
        """Return the precision that the rows add along each axis, in the steps' own units."""
        return steps**-2 - LONGEST_STEP**-2

    def _steps(self, excess: Array) -> Array:
        return (excess + LONGEST_STEP**-2) ** -0.5


class CoarseTuner(Tuner):
    """For too few walkers to tune each axis.

    The curvature gives the steps' proportions, and the acceptance rate their common scale.
    """

    shape: Array | None = None

    def propose(self, old: float, new: float, precisions: Precisions) -> Array:
        if self.shape is None:
            shape = precisions(old > 0)
            self.shape = shape / (shape.max() or 1.0) + 1e-300
        # Start from the last stage's total precision, which grows about as β^1.5.
        strength = max(self._excess(self.steps[-1]).sum() / self.shape.sum(), 0.01)
        self.tried = self._steps(self.shape * strength * (new / old if old else 1.0) ** 1.5)
        return self.tried

    def learn(self, rates: Array) -> None:
        excess = self._excess(self.tried)
        miss = np.average(rates, weights=excess * self.tried**2 + 1e-300) - ACCEPTANCE
        self.steps.append(self._steps(excess * math.exp(-2 * FEEDBACK * miss)))

    def rotate(self, turn: Array | None) -> None:
        super().rotate(turn)
        self.shape = None


class LeapfrogTuner(Tuner):
    """Takes a common fraction of the step that the curvature would allow each axis alone."""

    def __init__(self, size: int, leapfrogs: int, quarter_turns: float = 1.0) -> None:
        super().__init__(size)
        self.leapfrogs, self.quarter_turns = leapfrogs, quarter_turns
        self.fractions = [max(1, quarter_turns / 2) / self.leapfrogs]

    def propose(self, old: float, new: float, precisions: Precisions) -> Array:
        self.steps.append(LONGEST_STEP / np.sqrt(1 + new * precisions(True)))
        return self.steps[-1] * self.fractions[-1]

    def learn(self, rates: Array) -> None:
        factor = math.exp(0.6 * (rates.mean() - HAMILTONIAN_ACCEPTANCE))
        # Along an axis of a Gaussian, a trajectory gains nothing by going beyond a quarter turn.
        longest = 1.2 * self.quarter_turns / self.leapfrogs
        self.fractions.append(min(self.fractions[-1] * factor, longest))

    def forget(self, stages: int) -> None:
        del self.steps[stages:-1], self.fractions[stages:-1]

    def record(self) -> Array:
        return np.array(self.steps) * np.array(self.fractions)[:, None]


def corrected(steps: Array, rates: Array) -> Array:
    """Return steps that would be accepted at nearer the best rate than these were."""
    factors = np.exp(FEEDBACK * (rates - ACCEPTANCE))
    return np.clip(steps * factors, 1e-12, LONGEST_STEP)
