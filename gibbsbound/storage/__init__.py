"""Saved results: their stored forms, the file that holds them, and older formats."""
