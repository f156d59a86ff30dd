"""The compiled moves, each with the explorer that lays out its rows and tunes it."""
