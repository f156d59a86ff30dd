"""Whether calibrated intervals cover, and what they cost.

Run `python -m benchmarks.calibration [limits] [coverage] [groups] [refits] [scale]`.
"""

import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import gibbsbound as gb
from benchmarks.common import markdown, publish, timed
from gibbsbound.calibration.resamples import Resamples
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables.rows import Rows

PAGE, SAMPLES = "calibration.md", 400
UNSCALED = gb.Linear(standardize=False)  # so that every resample has the same prior
THRESHOLD = gb.Parametric(lambda w, x: x[0] - w[0], 1)
warnings.simplefilter("ignore")


def uneven(rng, m):
    x = rng.normal(size=m)
    return x[:, None], x + np.abs(x) * rng.normal(size=m), {"loss": gb.Squared()}


def median(rng, m):
    x = rng.normal(size=m)
    return x[:, None], 2 + x + rng.normal(0, 2, m), {"loss": gb.Absolute()}


def threshold(rng, m):
    x = rng.normal(size=m)
    return x[:, None], x + rng.normal(0, 0.5, m) > 0.3, {"model": THRESHOLD}


def grouped(rng, m, given=True):
    """Return groups of ten rows that share nine tenths of the variance of x and of the noise."""
    groups = np.arange(m) // 10
    x, noise = 0.9**0.5 * rng.normal(size=(2, m // 10))[:, groups] + rng.normal(0, 0.1**0.5, (2, m))
    return x[:, None], x + noise, {"loss": gb.Squared(), "groups": groups if given else None}


def calibrated(source, m, of, seed):
    X, y, options = source(np.random.default_rng(seed), m)
    with threadpool_limits(1):
        return gb.calibrate(X, y, of=of, seed=seed, n_jobs=1, **options)


def row_beta(*arguments):
    calibration = calibrated(*arguments)
    return (calibration.beta or np.nan) / calibration.m


def outcomes(source, m, of, truth, seed):
    """Return β/m, whether its interval covers, and the width, for each way to choose β."""
    calibration = calibrated(source, m, of, seed)
    betas, figures = calibration.temperatures(leave_one_out=False)["beta"], []
    for beta in map(betas.get, ("calibrated", "Bayes", "least bound")):
        _, lower, upper = calibration.intervals(beta).loc[of] if beta else [np.nan] * 3
        figures.append([(beta or np.nan) / calibration.m, lower <= truth <= upper, upper - lower])
    return figures


def repeated(function, samples):
    with ProcessPoolExecutor() as pool:
        return np.array(
            list(pool.map(function, range(samples), chunksize=1 + samples // 100)), float
        )


def limits():
    rows = []
    for name, source, of, limit in (
        ("uneven noise: the slope", uneven, "x1", 1 / 6),
        ("uneven noise: the intercept", uneven, "intercept", 1 / 2),
        ("the median: both", median, None, (2 * np.pi) ** -0.5),
    ):
        middle = np.median(repeated(partial(row_beta, source, 2000, of), 50))
        rows.append((name, f"{limit:.3f}", f"{middle:.3f}", f"{middle / limit:.2f}"))
    header = ["coefficients", "β/m in the limit", "median β/m", "ratio"]
    publish(PAGE, "limits", markdown(header, rows))


def covered(name, cases):
    rows = []
    for title, *case in cases:
        figures = repeated(partial(outcomes, *case), SAMPLES).transpose(1, 2, 0)
        cells = [
            f"{hits.mean():.1%} at {np.nanmedian(betas):.3g}, {np.nanmedian(widths):.2f} wide"
            for betas, hits, widths in figures
        ]
        rows.append((title, *cells, int(np.isnan(figures[0, 0]).sum())))
    header = ["coefficient", "calibrated", "the evidence's β", "the bound's β", "no β"]
    publish(PAGE, name, markdown(header, rows))


def coverage():
    cases = (
        ("a slope under uneven noise, m = 200", uneven, 200, "x1", 1.0),
        ("the median's slope, m = 400", median, 400, "x1", 1.0),
        ("a threshold under the 0-1 loss, m = 250", threshold, 250, "w[0]", 0.3),
    )
    covered("coverage", cases)


def groups():
    cases = (
        ("the slope, with `groups=`", grouped, 500, "x1", 1.0),
        ("the slope, without", partial(grouped, given=False), 500, "x1", 1.0),
    )
    covered("groups", cases)


def wide(seed, m, columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, columns))
    return X, X.sum(axis=1) / columns**0.5 + np.hypot(0.7 * X[:, 0], 0.7) * rng.normal(size=m)


def sampled(X, y, beta, seed):
    options = {"method": "metropolis", "draws": 250, "loss": gb.Squared(), "n_jobs": 1}
    draws = gb.sample(X, y, UNSCALED, beta=beta, seed=seed, **options).coefficient_draws
    ends = np.quantile(draws, [0.025, 0.975], axis=(0, 1), method="median_unbiased")
    return draws.mean(axis=(0, 1)), *ends


def solved(X, y, beta, seed):
    design, weight = np.c_[np.ones(len(y)), X], 2 * beta / len(y)
    covariance = np.linalg.inv(np.eye(design.shape[1]) + weight * design.T @ design)
    mean, reach = weight * covariance @ design.T @ y, 1.959964 * np.diag(covariance) ** 0.5
    return mean, mean - reach, mean + reach


def refitted(X, y, seed, fit, steps):
    """Bisect on β, with a new `fit` to each of `calibrate`'s own resamples at each step."""
    m, places = len(y), np.arange(len(y))
    drawn = Resamples.of(
        Rows(None, places, y, (), None), None, 200, stream(seed, Purpose.BOOTSTRAP)
    )
    samples, hot, cold = [np.repeat(places, counts) for counts in drawn.counts], m / 16, m
    for _ in range(steps):
        beta = (hot * cold) ** 0.5
        fits = [fit(X[rows], y[rows], beta, number) for number, rows in enumerate(samples)]
        means, lower, upper = np.swapaxes(fits, 0, 1)
        least = np.mean((lower[1:] <= means[0]) & (means[0] <= upper[1:]), axis=0).min()
        hot, cold = (beta, cold) if least >= 0.95 else (hot, beta)
    return (hot * cold) ** 0.5


def against_refits(columns, seed):
    X, y = wide(seed, 400, columns)
    run = partial(gb.calibrate, X, y, UNSCALED, loss=gb.Squared(), seed=seed, n_jobs=1)
    with threadpool_limits(1):
        run()  # compiling is left out
        ours, seconds = timed(lambda: run().beta, time.process_time)
        theirs, slow = timed(lambda: refitted(X, y, seed, sampled, 6), time.process_time)
    exact = refitted(X, y, seed, solved, 12)
    return ours / exact, theirs / exact, seconds, slow, slow / seconds


def refits():
    rows = []
    for columns in (1, 19):
        figures = repeated(partial(against_refits, columns), 6).T
        spans = zip(figures, (".2f", ".2f", ".1f", ".0f", ".0f"), strict=True)
        rows.append((columns + 1, *(f"{x.min():{form}} to {x.max():{form}}" for x, form in spans)))
    header = ["coefficients", "our β ÷ exact", "sampled ÷ exact", "our CPU s", "sampled CPU s"]
    publish(PAGE, "refits", markdown([*header, "times as fast"], rows))


def scale():
    rows = []
    for m, resamples in ((1000, 200), (1000, 800), (4000, 200), (4000, 800)):
        run = partial(gb.calibrate, *wide(0, m, 5), loss=gb.Squared(), resamples=resamples, seed=0)
        tracemalloc.start()
        draws, peak = run().path.parts[0].risks.size, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        product = f"{8 * draws * m * resamples / 1e6:,.0f}"
        rows.append((f"{m:,}", resamples, f"{timed(run)[1]:.1f}", f"{peak / 1e6:.0f}", product))
    header = ["rows", "resamples", "seconds", "peak MB", "MB of draws × rows × resamples"]
    publish(PAGE, "scale", markdown(header, rows))


if __name__ == "__main__":
    gb.calibrate(*wide(0, 50, 5), loss=gb.Squared(), seed=0)  # compiling is left out
    for part in sys.argv[1:] or ("limits", "coverage", "groups", "refits", "scale"):
        globals()[part]()
