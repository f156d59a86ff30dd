"""Hypothesis classes, their priors and their feature maps."""
