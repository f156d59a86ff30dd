"""What every study shares: its options, its split table, its pilots and its result."""
