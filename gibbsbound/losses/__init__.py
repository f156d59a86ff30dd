"""Losses: what is annealed, what is certified, and how a Bayesian reads them."""
