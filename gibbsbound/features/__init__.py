"""Maps from encoded columns to features."""
