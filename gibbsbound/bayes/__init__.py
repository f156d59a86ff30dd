"""`compare`: Bayes beside PAC-Bayes."""
