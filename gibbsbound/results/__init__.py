"""Immutable results, with their tables, diagnostics and files."""
