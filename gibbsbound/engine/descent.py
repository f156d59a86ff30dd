"""Finding the minima of a posterior's energy, from many starts at once."""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.target import Target

FIRST_STEP = 0.05  # in z, so short that a start stays in its own basin
LONGEST_DIFFERENCE, DIFFERENCE = 1e-3, 0.02  # in z, and in the widths of a minimum
UPDATE_WORK = 60  # for each entry of an inverse Hessian, as `Target.cost` counts it
HALVING, MOST_ROUNDS = 20, 500
HOPELESS = 100.0  # nats above the best
SCALES = np.geomspace(1e-7, 1, 15)  # the widths that a minimum may have
SETTLED = 1e-3  # nats still to gain


class Landscape:
    """The energy U = |z|²/2 + β·L_S."""

    def __init__(self, target: Target, beta: float) -> None:
        self.target, self.row_beta = target, beta / target.weight()
        self.value_cost = target.cost() * target.total_share
        calls = 1 if target.has_gradient else 2 * target.size + 1
        self.slope_cost = self.value_cost * calls + UPDATE_WORK * (target.size**2 + 100)

    def energies(self, positions: Array) -> Array:
        """Return U, which is infinite wherever the loss is no number."""
        flat = positions.reshape(-1, self.target.size)
        return self._energies(flat, self.target.totals(flat)).reshape(positions.shape[:-1])

    def slopes(self, positions: Array, widths: Array) -> tuple[Array, Array]:
        """Return U and its gradient, if need be by differences over a small part of `widths`."""
        if self.target.has_gradient:
            totals, gradients = self.target.slopes(positions)
            return self._energies(positions, totals), positions + self.row_beta * gradients
        gaps = np.minimum(DIFFERENCE * widths, LONGEST_DIFFERENCE)
        nudges, centres = gaps[:, None] * np.eye(self.target.size), positions[:, None]
        rises = self.energies(centres + nudges) - self.energies(centres - nudges)
        return self.energies(positions), rises / (2 * gaps)

    def descend(self, starts: Array) -> tuple[Array, Array, Array]:
        """Return where BFGS gets to from each start, U there, and its inverse Hessian."""
        (number, size), positions = starts.shape, starts.copy()
        energies, gradients = self.slopes(positions, np.ones_like(starts))
        sizes = FIRST_STEP / (np.linalg.norm(gradients, axis=1) + FIRST_STEP)
        inverses, lengths = sizes[:, None, None] * np.eye(size), np.ones(number)
        going = np.flatnonzero(np.isfinite(energies + sizes))
        for rounds in range(1, MOST_ROUNDS):
            if rounds % HALVING == 0:
                # Of those still on their way, the better half go on, if they are near the best.
                going = going[np.argsort(energies[going])][: -(-len(going) // 2)]
                going = going[
                    (energies[going] < np.nanmin(energies) + HOPELESS) | (rounds == HALVING)
                ]
            if not len(going):
                break
            inverse, gradient = inverses[going], gradients[going]
            steps = -lengths[going, None] * np.einsum("nij,nj->ni", inverse, gradient)
            steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1)
            widths = np.sqrt(np.abs(np.einsum("nii->ni", inverse))) + 1e-9
            trial, slopes = self.slopes(positions[going] + steps, widths)
            hoped, changes = -np.sum(steps * gradient, axis=1), slopes - gradient
            bends = np.sum(steps * changes, axis=1)
            taken = (trial < energies[going] - 1e-4 * hoped) & np.isfinite(bends)
            curved = taken & (bends > 0.05 * hoped)
            inverses[going[curved]] = _updated(inverse[curved], steps[curved], changes[curved])
            # Where the slope has hardly lessened, the steps are too short.
            inverses[going[taken & ~curved]] *= 3
            moved = going[taken]
            positions[moved] += steps[taken]
            energies[moved], gradients[moved] = trial[taken], slopes[taken]
            lengths[going] = np.where(taken, np.minimum(4 * lengths[going], 1), lengths[going] / 4)
            going = going[(hoped > SETTLED) | (taken & ~curved) | (taken & (lengths[going] < 1))]
        return positions, np.where(np.isfinite(energies), energies, np.inf), inverses

    def factor(self, position: Array, energy: float, inverse: Array) -> Array:
        """Return a factor of the covariance about a minimum, given a guess at it."""
        # Along each axis of the guess, find how far the energy stays within a nat.
        axes = np.linalg.eigh(inverse)[1]
        offsets = SCALES[:, None, None] * axes.T
        rises = (self.energies(position + offsets) + self.energies(position - offsets)) / 2 - energy
        factor = axes * SCALES[np.maximum(np.cumprod(rises < 1, axis=0).sum(axis=0) - 1, 0)]
        for reach in (0.3, 0.05 if self.target.has_gradient else 0.3):
            points = position + reach * np.vstack([factor.T, -factor.T])
            widths = np.broadcast_to(np.linalg.norm(factor, axis=1), points.shape)
            ahead, behind = np.split(self.slopes(points, widths)[1] @ factor, 2)
            bends = np.nan_to_num((ahead - behind) / (2 * reach), posinf=1e10, neginf=1e10)
            values, axes = np.linalg.eigh((bends + bends.T) / 2)
            # No mode is taken to be wider than the prior.
            axes, widths, _ = np.linalg.svd(factor @ axes / np.sqrt(np.abs(values) + 1e-10))
            factor = axes * np.clip(widths, 1e-10, 1)
        return factor

    def joined(self, position: Array, energy: float, others: Array, energies: Array) -> Array:
        """Return whether each of some other positions is in sight, with no barrier between."""
        shares = np.array([0.17, 0.41, 0.59, 0.83])[:, None, None]
        between = self.energies(position + shares * (others - position)).max(
            axis=0, initial=-np.inf
        )
        return between < np.maximum(energy, energies) + 1

    @np.errstate(over="ignore", invalid="ignore")
    def _energies(self, positions: Array, totals: Array) -> Array:
        energies = np.square(positions).sum(axis=-1) / 2 + self.row_beta * totals
        return np.where(np.isfinite(energies), energies, np.inf)


def _updated(inverses: Array, steps: Array, changes: Array) -> Array:
    """Return BFGS's inverse Hessians after some steps, and their changes in the gradient."""
    scaled = steps / np.sum(steps * changes, axis=1, keepdims=True)
    expected = np.einsum("nij,nj->ni", inverses, changes)
    half = (steps + np.sum(expected * changes, axis=1, keepdims=True) * scaled) / 2 - expected
    update = scaled[:, :, None] * half[:, None]
    return inverses + update + update.swapaxes(1, 2)
