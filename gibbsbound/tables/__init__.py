"""Turning users' columns and labels into numbers."""
