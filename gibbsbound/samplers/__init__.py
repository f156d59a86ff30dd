"""Samplers of the Gibbs posterior. They see signed features and a prior, and nothing else."""
