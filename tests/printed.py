"""Reading what is printed, and applying a printed rule, with none of the package's code."""

import math
import re

import numpy as np
import pandas as pd


def printed_scores(text, X):
    """Return the printed sums, (row, column of coefficients)."""
    _, inputs, terms, _ = text.split("\n\n")
    values = {"intercept": np.ones(len(X))}
    lines = [re.split(r" {3,}", line.strip()) for line in inputs.splitlines()[1:]]
    for symbol, meaning, centre, scale in lines:
        name, _, category = meaning.partition("=")
        if category == "(other)":
            listed = re.search(rf"{name}: ([^;.]*)", " ".join(text.split()))[1]
            value = ~X[name].fillna("(missing)").map(lambda cell, among=listed: cell in among)
        elif category:
            value = X[name].fillna("(missing)") == category
        else:
            value = X[name].fillna(float(centre))
        values[symbol] = (pd.Series(value).to_numpy(float) - float(centre)) / float(scale)
    total = 0
    for term, *coefficients in map(str.split, terms.splitlines()[1:]):
        factors = (factor.partition("^") for factor in term.split("*"))
        product = math.prod(values[symbol] ** int(power or 1) for symbol, _, power in factors)
        total = total + np.outer(product, list(map(float, coefficients)))
    return total


def words(result):
    return " ".join(str(result).split())
