"""`calibrate`: the β at which intervals cover."""
