"""Priors over the coefficients of a class."""
