"""`sweep` and `sample`, and their results."""
