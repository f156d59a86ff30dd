"""Gibbs posteriors, PAC-Bayes trade-offs and certified predictors."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, since Numba is slow to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
