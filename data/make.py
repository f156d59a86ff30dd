"""Write the example tables. Run as `python data/make.py`."""

from pathlib import Path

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


if __name__ == "__main__":
    for make in (wdbc, digits_3v8, moons):
        make().to_csv(HERE / f"{make.__name__}.csv", index=False, lineterminator="\n")
