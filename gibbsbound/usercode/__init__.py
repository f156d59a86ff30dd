"""Fixing users' functions and models as they are, and knowing them again."""
