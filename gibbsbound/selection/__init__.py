"""`mdl` and `srm`: choosing one classifier."""
