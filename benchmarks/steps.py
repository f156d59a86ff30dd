"""The cost of a Metropolis step, beside its bare counting pass and beside batched NumPy."""

import numpy as np
from numba import njit

import gibbsbound as gb
from benchmarks.common import fastest, markdown, publish, wdbc
from gibbsbound.engine import loops
from gibbsbound.engine.target import padded
from gibbsbound.kernels import choosing
from gibbsbound.kernels.counting import count_errors
from gibbsbound.kernels.energy import aligned
from gibbsbound.kernels.explorer import Sample
from gibbsbound.tables.outcomes import Categorical
from tests.exact import line

WALKERS, SWEEPS = 64, 16  # as in a stage of a certified run


@njit(fastmath={"contract"})
def bare_passes(margins, columns, sweeps):
    total = 0
    for sweep in range(sweeps):
        for axis in range(len(columns)):
            total += count_errors(margins, columns, axis, np.float32(1e-3 * sweep), None, None)
    return total


def nanoseconds(signed):
    """Return the time of a tuned step at β = m, of a bare pass, and of a NumPy proposal."""
    (m, size), rng = signed.shape, np.random.Generator(np.random.SFC64(0))
    sample = Sample(signed.__getitem__, np.ones(m), None, gb.ZeroOne(), Categorical(()), m)
    prior = gb.LatentPrior(np.zeros(size), np.ones(size), np.zeros(size))
    pilot = choosing.cooled(choosing.choose(sample, prior), WALKERS, float(m), rng, 1)[0]
    target, walkers, margins = pilot.target, pilot.walkers, aligned(padded(m))
    steps = pilot.explore(float(m)).proposals(np.array([m])).at(0)
    rows, batch = np.ascontiguousarray(signed.T, np.float32), np.zeros((256, size), np.float32)

    def metropolis():
        weights, accepted = np.zeros(WALKERS), np.zeros(size, np.int64)
        target.run(loops.anneal, walkers, weights, steps, 1.0, 1.0, SWEEPS, rng, accepted)

    def numpy_proposals():
        proposals = batch + rng.standard_normal(batch.shape, np.float32)
        return np.count_nonzero(proposals @ rows <= 0, axis=1)

    times = fastest(
        metropolis,
        lambda: bare_passes(margins, target.data.columns, WALKERS * SWEEPS),
        numpy_proposals,
        repeats=max(8, 200_000 // m),
    )
    return 1e9 * times / [WALKERS * SWEEPS * size, WALKERS * SWEEPS * size, len(batch)]


def main():
    problems = {"wdbc, m = 569": wdbc()}
    problems |= {f"Gaussian, m = {m}": line(m, 31) for m in (576, 4608, 32768)}
    rows = []
    for name, (X, y) in problems.items():
        step, bare, batched = nanoseconds(X * y[:, None])
        rows.append(
            (name, f"{step:.0f}", f"{bare:.0f}", f"{step / bare:.2f}", f"{batched / step:.1f}")
        )
    header = ["rows", "step, ns", "bare pass, ns", "step ÷ pass", "NumPy proposal ÷ step"]
    publish("performance.md", "steps", markdown(header, rows))


if __name__ == "__main__":
    main()
