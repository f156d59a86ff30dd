"""Hypothesis classes, each with its features and its scorer."""
