import os

# The tests already fill every core, so threads would only get in each other's way. Those that are
# about threads ask for them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
os.environ["MPLBACKEND"] = "Agg"

import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from gibbsbound.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# Compiling makes millions of objects, among which the collector finds little.
gc.set_threshold(200_000, 50, 100)

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture(scope="session")
def wdbc():
    table = pd.read_csv(DATA / "wdbc.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


@pytest.fixture(scope="session")
def moons():
    table = pd.read_csv(DATA / "moons.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


@pytest.fixture(scope="session")
def mixed():
    """Numbers, text and missing cells, with a text label last."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "größe": rng.normal(170, 10, 160).round(2),
            "town": rng.choice(["Köln", "New York", "Oslo, east"], 160),
            "age": rng.integers(18, 80, 160).astype(float),
            "smoker": rng.choice(["yes", "no"], 160),
        }
    )
    score = (table["größe"] - 170) / 10 + (table["smoker"] == "yes") + rng.normal(0, 0.5, 160)
    table.loc[5::17, "age"] = np.nan
    table.loc[3::23, "town"] = None
    return table.assign(outcome=np.where(score > 0.5, "ill", "well"))


@pytest.fixture
def loopback():
    """Options for a Dask cluster on free local ports, so that tests can run side by side."""
    # With no dashboard address, the scheduler still serves HTTP, on port 8787 of every interface.
    return {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "threads_per_worker": 1,
    }


@pytest.fixture
def command(capsys):
    """Run the command in this process, and return its status, stdout and stderr."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
