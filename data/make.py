"""Write the example tables. Run as `python data/make.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

HERE = Path(__file__).parent


def wdbc() -> pd.DataFrame:
    source = datasets.load_breast_cancer(as_frame=True)
    table = source.data.rename(columns=lambda name: name.replace(" ", "_"))
    return table.assign(diagnosis=source.target_names[source.target])


def digits_3v8() -> pd.DataFrame:
    source = datasets.load_digits(as_frame=True)
    return source.data.astype(int).assign(digit=source.target).query("digit in (3, 8)")


def moons() -> pd.DataFrame:
    points, sides = datasets.make_moons(1000, noise=0.22, random_state=0)
    table = pd.DataFrame(points.round(4), columns=["x1", "x2"])
    return table.assign(moon=["lower" if side else "upper" for side in sides])


def answers() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    is_spam, language = rng.random(800) < 0.3, rng.choice(["English", "German"], 800, p=[0.7, 0.3])
    noise = np.where(language == "German", 2.0, 1.4) * rng.normal(size=800)
    probability = 1 / (1 + np.exp(-np.where(is_spam, 2.5, -2.5) - noise))
    answer = np.where(probability > 0.5, "spam", "ham").astype(object)
    answer[rng.choice(800, 9, replace=False)] = [""] * 5 + ["I cannot tell"] * 4
    columns = {"language": language, "answer": answer, "probability": probability.round(4)}
    return pd.DataFrame(columns | {"label": np.where(is_spam, "spam", "ham")})


if __name__ == "__main__":
    for make in (wdbc, digits_3v8, moons, answers):
        make().to_csv(HERE / f"{make.__name__}.csv", index=False, lineterminator="\n")
