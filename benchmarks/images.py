"""Certificates on MNIST and Fashion-MNIST, beside the published ones.

Run as `python -m benchmarks.images FOLDER`, where the folder has mnist.npz and fashion_mnist.npz,
each with X, y, X_test and y_test. With `--tune`, the test images stand in for the training rows:
that is how the features were settled, so that the bound's rows played no part in the choice.
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.preprocessing import FunctionTransformer

import gibbsbound as gb
from benchmarks.common import markdown, publish, timed

SIDE = 28


def pooling(cells, width):
    """Return (cell, pixel) weights that average along one axis with overlapping bells."""
    centres = (np.arange(cells) + 0.5) * SIDE / cells - 0.5
    weights = np.exp(-((np.arange(SIDE) - centres[:, None]) ** 2) / (2 * width**2))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def upright(images):
    """Shear each image so that its main axis is vertical."""
    down, across = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    mass = images / (images.sum(axis=(1, 2), keepdims=True) + 1e-6)

    def mean(values):
        return (mass * values).sum(axis=(1, 2), keepdims=True)

    row, column = down - mean(down), across - mean(across)
    source = np.clip(across + row * mean(row * column) / (mean(row**2) + 1e-6), 0, SIDE - 1.001)
    left = source.astype(int)
    share = source - left
    return (
        np.take_along_axis(images, left, 2) * (1 - share)
        + np.take_along_axis(images, left + 1, 2) * share
    )


def pooled(maps, cells, width):
    """Return the square roots of maps, (image, map, row, column), averaged over a grid of cells."""
    weights = pooling(cells, width)
    return np.sqrt(weights @ maps @ weights.T).reshape(len(maps), -1)


def directions(images, bins):
    """Share each pixel's gradient between the two nearest of some directions."""
    down, across = np.gradient(images, axis=(1, 2))
    place = np.arctan2(down, across) * np.float32(bins / (2 * np.pi))
    offsets = place[:, None] - np.arange(bins, dtype=np.float32)[:, None, None]
    distances = np.abs(offsets - bins * np.rint(offsets / bins))
    return np.hypot(down, across)[:, None] * np.maximum(1 - distances, 0)


def centred(features, maps, share=1.0):
    """Take from each map a share of the image's mean over the maps, and scale to unit length."""
    grid = features.reshape(len(features), maps, -1)
    grid = (grid - share * grid.mean(axis=1, keepdims=True)).reshape(len(features), -1)
    grid = grid - grid.mean(axis=1, keepdims=True)
    return grid / (np.linalg.norm(grid, axis=1, keepdims=True) + 1e-6)


def strokes(X):
    """Gradient histograms of digits that have been set upright. No data was used to fit it."""
    images = upright(np.reshape(X, (-1, SIDE, SIDE)).astype(np.float32) / 255)
    return 8 * centred(pooled(directions(images, 12), 7, 1.8), 12, 0.7)


def fabrics(X):
    """Gradient histograms, brightness and roughness of clothes. No data was used to fit it."""
    images = np.sqrt(np.reshape(X, (-1, SIDE, SIDE)).astype(np.float32) / 255)
    rough = [np.abs(ndimage.correlate1d(images, [-1, 2, -1], axis)) for axis in (1, 2)]
    shades = [np.maximum(1 - np.abs(3 * images**2 - level), 0) for level in range(4)]
    parts = [
        centred(pooled(directions(images, 8), 9, 1.3), 8, 0.7),
        0.5 * centred(pooled(np.stack(rough, 1), 9, 1.3), 2, 0.0),
        0.5 * centred(pooled(np.stack(shades, 1), 7, 1.8), 4),
    ]
    return 8 * np.hstack(parts)


def fixed(function):
    return gb.Features(FunctionTransformer(function), standardize=False)


RUNS = {
    "fashion-linear": ("fashion_mnist", "`Linear()`", gb.Linear(), "auto"),
    "mnist-rbf": ("mnist", "`RBF()`", gb.RBF(), "auto"),
    "mnist-fixed": ("mnist", "`strokes`", fixed(strokes), 0),
    "fashion-fixed": ("fashion_mnist", "`fabrics`", fixed(fabrics), 0),
}
NETWORKS = {
    "binary-network": ("mnist, 0–4 against 5–9", "`Network(hidden=24)`", gb.Network(24), "auto"),
    "mnist-network": ("mnist", "`Network(hidden=24)`", gb.Network(24), "auto"),
}
TABLES = {"images": RUNS, "networks": NETWORKS}


def run(name, folder, tune):
    source, title, model, prior_rows = (RUNS | NETWORKS)[name]
    file, _, halves = source.partition(",")
    data = np.load(Path(folder, f"{file}.npz"))
    rows, test = (
        (data[f"X{end}"], data[f"y{end}"] >= 5 if halves else data[f"y{end}"])
        for end in ("", "_test")
    )
    made, seconds = timed(
        lambda: gb.certify(*test if tune else rows, model, prior_rows=prior_rows, seed=0)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    figures = (made.bound, made.single.bound, made.empirical_risk, made.gibbs.error(*test))
    return (
        source, title, made.prior_rows, *(f"{figure:.4f}" for figure in figures), f"{made.kl:,.0f}",
        f"{seconds:.0f}", f"{peak:.1f}",
    )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("runs", nargs="*", default=["images"], help="runs, or a table of them")
    parser.add_argument("--tune", action="store_true")
    options, rows = parser.parse_args(), []
    for name in TABLES.get(options.runs[0], options.runs):
        with ProcessPoolExecutor(1) as fresh:  # so that each has its own peak of memory
            rows.append(fresh.submit(run, name, options.folder, options.tune).result())
        print(rows[-1], flush=True)
    if not options.tune and options.runs[0] in TABLES:
        header = [
            "images", "class", "prior rows", "certificate", "`single`", "training error",
            "test error", "KL", "seconds", "peak GB",
        ]  # fmt: skip
        publish("images.md", options.runs[0], markdown(header, rows))


if __name__ == "__main__":
    main()
