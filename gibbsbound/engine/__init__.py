"""Annealing, tempering and their pilot, for any `Target`. Nothing here knows of tables."""
