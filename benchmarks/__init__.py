"""Measurements, each run as `python -m benchmarks.NAME`, that rewrite their part of the docs."""

import os

# CPU seconds should count work, not BLAS threads that spin while they wait.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
