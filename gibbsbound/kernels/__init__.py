"""The compiled moves, each with the explorer that lays out its rows and tunes it.

A walker's scores are ``offsets + Σ_j carry(z_j) · columns[j]``. With many classes its position z
holds one such vector after another. Its total is the weighted sum of the rows' losses.

Each move has a tuple of the rows as it reads them, and registers a `measure` and a `walk` for that
type. A loop is compiled for one type at a time, so a call compiles only what it uses.
"""
