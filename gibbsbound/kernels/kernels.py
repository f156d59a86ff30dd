"""Every compiled move, and the loops that anneal and temper with them.

They share one file because Numba's disk cache misses edits to a callee in another file. All of
them work in place, release the GIL, and adapt nothing. The type of the target picks the move
when a loop is compiled, so a call compiles only what it uses.

A walker is a position z, whose prior is N(0, I), and a heading of ±1 for each coordinate. Its
scores are ``offsets + Σ_j carry(z_j) · columns[j]``; with many classes z holds one such vector
after another. Its *total* is the weighted sum of the rows' losses. Every `beta` in this file is a
*row β*: β over the sum of the weights, so that a walker's energy is `beta` times its total.

A network is two such layers: first a vector for each hidden unit, and then one for each score,
whose columns are the units' activations.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload, register_jitable
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.losses.compiled import DAMAGED_CACHE

OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy"}
BLOCK_ROWS = 512  # the scores of this many rows stay in the first cache, for all classes
LONGEST_TRAJECTORY = 2.4  # the prior's period is 2π, so a longer one would soon turn back
FAR_OUT = 20.0  # nats down the prior, where a long step may overflow a sound loss, and is refused
HUGE = 1000.0  # times a typical coefficient: one that has rounded away the others' part in a score


class Quantiles(NamedTuple):
    """A transport that is read from a table of its values at evenly spaced z."""

    knots: Array
    reach: float  # of z, on each side
    curved: Array  # whether each coordinate goes through it


class Affine(NamedTuple):
    """Another transport, after which each coordinate is scaled and shifted."""

    inner: Any
    scales: Array
    means: Array


class TwoClasses(NamedTuple):
    """Rows times their labels' signs, under the 0-1 loss. A score ≤ 0 is an error."""

    columns: Array  # float32 (axis, row): what a unit step adds to each score
    offsets: Array  # float32 (class, row): the scores at z = 0
    transport: Any  # see `carry`
    rows: int  # how many of the first rows are read, with their padding
    moves: int  # in a sweep
    weights: Array | None  # int32, so that a total stays an exact count
    conic: bool  # whether the errors ignore the length of z


class Screened(TwoClasses):
    """The same for a long table. It is a type apart, so that a short one compiles less."""


class ManyClasses(NamedTuple):
    """Rows under the 0-1 loss, which err unless their own class leads by more than `tie`."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    weights: Array | None
    conic: bool
    labels: Array
    tie: np.float32


class RowLoss(NamedTuple):
    """A real-valued loss: the address of a pass over rows (losses/compiled.py), and its data."""

    address: int
    rows: int  # without the padding
    targets: Array
    weights: Array
    center: float
    spread: float


class Rough(NamedTuple):
    """Rows under a real-valued loss that is explored one coordinate at a time."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    continuous: bool


class Smooth(NamedTuple):
    """Rows under a loss with a gradient and a Gaussian prior. A sweep is one Hamiltonian move."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    leapfrogs: int


class Hidden(NamedTuple):
    """A network's hidden layer. The network's own `transport` and `offsets` are its output's."""

    offsets: Array  # zeros, (unit, row)
    transport: Affine
    signs: Array  # times every activation: 0 in the padding, and the label for a `TwoClasses`
    intercept: int  # 1 if the output has a bias, which comes before the units
    tanh: bool  # or else ReLU
    usual_squares: Array  # of each unit's output weights, under the prior
    longest_step: float


class Layer(NamedTuple):
    """One layer of a network, as `project`, `sweep_axes` and `pull_back` read it."""

    columns: Array
    offsets: Array
    transport: Affine
    rows: int
    weights: Array | None


class CountingNetwork(NamedTuple):
    """A network under the 0-1 loss, for two classes."""

    columns: Array
    offsets: Array
    transport: Affine
    rows: int
    moves: int
    hidden: Hidden
    weights: Array | None
    output_is_conic: bool  # never the hidden layer, whose length tanh and the biases both feel
    labels: Array
    tie: np.float32


class ManyClassNetwork(CountingNetwork):
    """The same for many classes."""


class RoughNetwork(NamedTuple):
    """A network under a real-valued loss, explored one weight at a time."""

    columns: Array
    offsets: Array
    transport: Affine
    rows: int
    moves: int
    hidden: Hidden
    loss: RowLoss
    continuous: bool


class SmoothNetwork(NamedTuple):
    """A network under a loss with a gradient and a Gaussian prior."""

    columns: Array
    offsets: Array
    transport: Affine
    rows: int
    moves: int
    hidden: Hidden
    loss: RowLoss
    leapfrogs: int


class Formula(NamedTuple):
    """A user's own score, whose pass over the rows is called by its address."""

    columns: Array  # float64 (row, input)
    offsets: Array  # unread, but for its shape
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    address: int
    means: Array
    factor: Array  # square, or a single row for a diagonal one


Target = (
    TwoClasses | ManyClasses | Rough | Smooth | CountingNetwork | RoughNetwork | SmoothNetwork
) | Formula


class Proposals(NamedTuple):
    """How to move at one temperature. For a ladder, each field has one more axis in front."""

    steps: Array  # for each coordinate
    centres: Array  # of each coordinate's reference distribution, and...
    widths: Array  # ...its scale, which is 0 for all of them or for none
    near_rows: Any  # how many of the first rows a `Screened` target sweeps, or 0 for all


class Walkers(NamedTuple):
    """The state of some walkers, one a row. Checkpoints depend on these names."""

    positions: Array
    headings: Array
    errors: Array  # the totals: integers under the 0-1 loss


class Record(NamedTuple):
    """What a tempering chain keeps track of. Checkpoints depend on these names."""

    occupants: Array  # the walker on each rung
    last_ends: Array  # for each walker: 0 on the way from the prior, 1 on the way back, else -1
    histograms: Array  # (batch, errors), over every step on every rung, for small counts
    history: Array  # (round, rung, sweep) of any other totals, over evenly spaced rounds
    visits: Array  # in each batch
    accepted: Array  # (rung, axis)
    swaps: Array  # for each pair of rungs, the chance of a swap, summed over its offers
    trips: Array
    kept_positions: Array  # (draw, one of the coldest rungs, axis)
    kept_errors: Array  # (draw, rung)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function for Python to call, cached on disk wherever that is possible."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **OPTIONS}
    uncached = njit(**options)(function)
    try:
        chosen = njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder for it
        return uncached

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except (OSError, *DAMAGED_CACHE):  # before any work: a kernel opens no file
            with suppress(OSError, RuntimeError):
                njit(cache=True)(function).recompile()  # which starts its index afresh
            chosen = uncached
            return uncached(*arguments)

    return call


integer: Any = np.int64  # a literal 0 or an int32 would have Numba compile its callee twice
inner = register_jitable(**OPTIONS)  # compiled only as a part of its callers
leaf = register_jitable(forceinline=True, **OPTIONS)  # the same, where a call would slow each step


# Scores


def shrink(transport: Any, place: Any, value: Any) -> Any:
    """Move a value towards 0 by its threshold, stopping there. A Gaussian prior's are all 0."""
    threshold = transport[place]
    return value - (threshold if value > threshold else -threshold if value < -threshold else value)


def look_up(transport: Any, place: Any, value: Any) -> Any:
    """Interpolate between two knots, or go straight on beyond the last."""
    knots = transport.knots
    spot = (value / transport.reach + 1) * (len(knots) - 1) / 2
    below = int(min(max(spot, 0.0), len(knots) - 2.0))
    between = knots[below] + (spot - below) * (knots[below + 1] - knots[below])
    return between if transport.curved[place] else value


def stretch(transport: Any, place: Any, value: Any) -> Any:
    """Scale and shift what the inner transport gives."""
    return transport.means[place] + transport.scales[place] * carry(transport.inner, place, value)


CARRIES: dict[Any, Any] = {None: shrink, Quantiles: look_up, Affine: stretch}


def carry(transport: Any, place: int, value: float) -> float:
    """Return the coefficient that a coordinate stands for, by the transport's own `CARRIES`."""
    raise NotImplementedError


def is_identity(transport: Any) -> bool:
    """Return whether `carry` changes nothing."""
    raise NotImplementedError


@overload(carry, jit_options={"forceinline": True, **OPTIONS}, strict=False)
def _carry(transport: Any, place: Any, value: Any) -> Any:
    return CARRIES[getattr(transport, "instance_class", None)]


@overload(is_identity, strict=False)
def _is_identity(transport: Any) -> Any:
    if isinstance(transport, types.Array):
        return lambda transport: transport.max() == 0
    return lambda transport: False


@leaf
def coefficient(transport: Any, position: Array, place: int) -> float:
    """Return one of a position's coefficients."""
    return carry(transport, place, position[place])


@leaf
def project(target: Any, position: Array, scores: Array) -> None:
    """Compute every class's scores afresh, reading the columns once."""
    columns, offsets, transport = target.columns, target.offsets, target.transport
    size = len(columns)
    for start in range(0, target.rows, BLOCK_ROWS):
        # Unsigned indices need no test for wrapping round, which would stop vectorising.
        block = range(np.uint64(start), np.uint64(min(start + BLOCK_ROWS, target.rows)))
        for k in range(len(offsets)):
            for row in block:
                scores[k, row] = offsets[k, row]
        # Four axes a pass quarter the traffic to the scores.
        for a in range(0, size, 4):
            b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
            for k in range(len(offsets)):
                first = np.float32(coefficient(transport, position, k * size + a))
                second = np.float32(coefficient(transport, position, k * size + b) * (b - a))
                third = np.float32(coefficient(transport, position, k * size + c) * (c - b))
                fourth = np.float32(coefficient(transport, position, k * size + d) * (d - c))
                for row in block:
                    pair = first * columns[a, row] + second * columns[b, row]
                    scores[k, row] += pair + third * columns[c, row] + fourth * columns[d, row]


@inner
def redraw_length(position: Array, rng: Generator) -> None:
    """Draw the length of z from the prior, which is its posterior if the loss ignores it."""
    # An array expression, or `chisquare`, would be slower to compile.
    squares = np.empty(position.size)
    for axis in range(position.size):
        squares[axis] = position[axis] * position[axis]
    scale = np.sqrt(2 * rng.standard_gamma(position.size / 2) / squares.sum())
    for axis in range(position.size):
        position[axis] *= scale


@inner
def redraw_common_part(target: Any, position: Array, rng: Generator) -> None:
    """Draw the mean of the classes' vectors from a Gaussian prior: no loss depends on it."""
    classes, size = len(target.offsets), len(target.columns)
    if classes > 1 and is_identity(target.transport):
        for axis in range(size):
            change = rng.standard_normal() / np.sqrt(classes)
            for k in range(classes):
                change -= position[k * size + axis] / classes
            for k in range(classes):
                position[k * size + axis] += change


@leaf
def logarithm(value: float) -> float:
    """Return log(value) to 1e-12. Numba's own does not vectorise."""
    bits = np.float64(value).view(np.int64)
    doublings = (bits - 0x3FE6A09E667F3BCD) >> 52  # from √½
    rest = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for odd in range(13, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return doublings * np.log(2) + ratio * series


@leaf
def propose(
    proposals: Any, position: Array, heading: Array, start: int, rng: Generator, moves: Array
) -> None:
    """Fill `moves` with a sweep's new values, and the rise in energy that each is allowed.

    A coordinate keeps its heading until a step is refused (Gustafson's guided walk, 1998). If it
    has a reference, Student's t with two degrees of freedom, it steps along that one's quantiles,
    bent into a circle. A step then leads from the middle to a tail or back, so that the loss is
    forgotten even sooner than under exact draws.
    """
    steps, centres, widths = proposals.steps, proposals.centres, proposals.widths
    jitter, axes, first = 0.65 + 0.7 * rng.random(), np.uint64(moves.shape[1]), np.uint64(start)
    if widths[first] == 0:
        for axis in range(axes):
            old = position[first + axis]
            new = moves[0, axis] = old + jitter * steps[first + axis] * heading[first + axis]
            moves[1, axis] = rng.standard_exponential() - 0.5 * (new * new - old * old)
        return
    # Without a logarithm or a random number, this loop is vectorised.
    for axis in range(axes):
        place = first + axis
        old, centre, width = position[place], centres[place], widths[place]
        step = jitter * steps[place]
        squared = width**2 + (old - centre) ** 2
        quantile = (old - centre) / np.sqrt(squared) + step * heading[place]  # from −1 to 1
        quantile -= 2 * np.rint(quantile / 2)
        new_squared = width**2 / (1 - quantile**2)
        moves[0, axis] = centre + quantile * np.sqrt(new_squared)
        moves[1, axis] = new_squared / squared
    for axis in range(axes):
        old, new = position[first + axis], moves[0, axis]
        log_jacobian = 1.5 * logarithm(moves[1, axis])
        moves[1, axis] = 0.5 * (old * old - new * new) + log_jacobian
    for axis in range(axes):
        moves[1, axis] += rng.standard_exponential()


# The 0-1 loss


def _widen(context: Any) -> Any:
    """Let the caller's loops use 512-bit vectors. On Intel's processors LLVM stops at 256."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # This is a set, whose own `add` takes only the attributes that llvmlite lists.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


widen: Any = intrinsic(_widen)


@inner
def is_wrong(margin: np.float32) -> np.int32:
    """Return 1 if a margin is ≤ 0. Comparing its bits leaves the floating-point units free."""
    return np.int32(np.float32(margin).view(np.int32) <= 0)


def errs(value: np.float32, test: Any, row: int) -> np.int32:
    """Return 1 if a row errs: by its margin, that times its sign, or by leaving its interval."""
    raise NotImplementedError


@overload(errs, jit_options={"forceinline": True, **OPTIONS}, strict=False)
def _errs(value: Any, test: Any, row: Any) -> Any:
    if isinstance(test, types.NoneType):
        return lambda value, test, row: is_wrong(value)
    if isinstance(test, types.Array):
        return lambda value, test, row: is_wrong(value * test[row])
    return lambda value, test, row: np.int32((value <= test[0][row]) | (value >= test[1][row]))


@leaf
def count_errors(
    margins: Array, columns: Array, axis: int, shift: np.float32, signs: Any, weights: Any
) -> np.int32:
    """Count the errors that a shift along one axis would leave."""
    widen()
    # An int32 counter fits twice as many lanes in a vector as Numba's default.
    errors = np.int32(0)
    for row in range(margins.size):
        wrong = errs(margins[row] + shift * columns[axis, row], signs, row)
        errors = np.int32(errors + (wrong if weights is None else np.int32(-wrong & weights[row])))
    return errors


@leaf
def settle_and_count(
    margins: Array,
    columns: Array,
    owed_axis: int,
    owed: np.float32,
    axis: int,
    shift: np.float32,
    signs: Any,
    weights: Any,
) -> np.int32:
    """Apply the last accepted shift to the margins and try the next one, in a single pass."""
    widen()
    errors = np.int32(0)
    for row in range(margins.size):
        margin = margins[row] + owed * columns[owed_axis, row]
        margins[row] = margin
        wrong = errs(margin + shift * columns[axis, row], signs, row)
        errors = np.int32(errors + (wrong if weights is None else np.int32(-wrong & weights[row])))
    return errors


@inner
def sweep_axes(
    target: Any,
    position: Array,
    heading: Array,
    proposals: Any,
    start: int,
    backwards: bool,
    first_beta: float,
    rise: float,
    rng: Generator,
    margins: Array,
    signs: Any,
    accepted: Array,
    trace: Array,
) -> None:
    """Take Metropolis steps along each axis in turn, from the total in `trace[0]`.

    They move the one vector that begins at `start`.
    """
    columns, transport, weights = target.columns, target.transport, target.weights
    errors, size, moves = trace[0], len(columns), np.empty((2, len(columns)))
    owed_axis, owed = integer(0), np.float32(0)
    for first in range(1, trace.size, size):
        propose(proposals, position, heading, start, rng, moves)
        for turn in range(size):
            axis = size - 1 - turn if backwards else turn
            place = start + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            shift = np.float32(carry(transport, place, new) - carry(transport, place, old))
            if shift == 0:
                proposed = errors
            elif owed == 0:
                proposed = count_errors(margins, columns, axis, shift, signs, weights)
            else:
                proposed = settle_and_count(
                    margins, columns, owed_axis, owed, axis, shift, signs, weights
                )
                owed = np.float32(0)
            beta = first_beta + rise * (first + turn)
            if beta * (proposed - errors) < allowance:
                position[place], errors = new, proposed
                accepted[place] += 1
                if shift != 0:
                    owed_axis, owed = axis, shift
            else:
                heading[place] = -heading[place]
            trace[first + turn] = errors
    if signs is not None:  # the other classes or units will read these scores
        settle_and_count(margins, columns, owed_axis, owed, owed_axis, owed, signs, weights)


@leaf
def measure_first_rows(target: Any, position: Array, margins: Array) -> int:
    """Compute afresh as many of a position's margins as there is room for, and count errors."""
    widen()
    columns, transport = target.columns, target.transport
    for row in range(margins.size):
        margins[row] = target.offsets[0, row]
    # Two axes a pass halve the traffic to the margins.
    for axis in range(0, position.size, 2):
        other = min(axis + 1, position.size - 1)
        first = np.float32(coefficient(transport, position, axis))
        second = np.float32(coefficient(transport, position, other) * (other - axis))
        if first != 0 or second != 0:
            for row in range(margins.size):
                margins[row] += first * columns[axis, row] + second * columns[other, row]
    return integer(count_errors(margins, columns, integer(0), np.float32(0), None, target.weights))


def measure_two_classes(target: Any, position: Array, scratch: Array) -> int:
    """Compute a position's margins afresh, and return its errors."""
    return measure_first_rows(target, position, scratch[0, : target.rows])


@inner
def walk_two_classes(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`."""
    if target.conic:
        redraw_length(position, rng)
    # Starting afresh keeps float32 drift short, and one vector of margins serves all walkers.
    margins = scratch[0, : target.rows]
    trace[0] = measure_first_rows(target, position, margins)
    sweep_axes(
        target, position, heading, proposals, integer(0), False, first_beta, rise, rng, margins,
        None, accepted, trace,
    )  # fmt: skip


def walk_screened(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. With `near_rows`, the sweeps read only those, and make up a single move.

    That move is a proposal, which all the rows then judge (Liu's surrogate transition, 2001).
    """
    if target.conic:
        redraw_length(position, rng)
    # A walker that is fresh from the prior has no total yet to be judged against.
    screened, total = proposals.near_rows > 0 and first_beta > 0, trace[0]
    backwards, before = False, np.empty((2, position.size))
    if screened:
        # The test on all the rows is valid only for a reversible proposal. So all its steps are
        # at one β, and a fair coin decides whether the axes are taken forwards or backwards.
        first_beta, rise, backwards = first_beta + rise * (trace.size - 1), 0.0, rng.random() < 0.5
        for axis in range(position.size):
            before[0, axis], before[1, axis] = position[axis], heading[axis]
    margins = scratch[0, : proposals.near_rows if screened else target.rows]
    trace[0] = measure_first_rows(target, position, margins)
    sweep_axes(
        target, position, heading, proposals, integer(0), backwards, first_beta, rise, rng,
        margins, None, accepted, trace,
    )  # fmt: skip
    if screened:
        proposed = measure_first_rows(target, position, scratch[0, : target.rows])
        far_change = (proposed - trace[-1]) - (total - trace[0])
        if first_beta * far_change > rng.standard_exponential():
            proposed = total
            for axis in range(position.size):
                position[axis], heading[axis] = before[0, axis], -before[1, axis]
        for move in range(trace.size):
            trace[move] = total if move < trace.size - 1 else proposed


# With K classes, line k of `scratch` has class k's scores, or −∞ in the rows that are of class k.
# Line K + k has the best of those among the classes after k. The last five lines are:
OWN = -5  # the score of each row's true class
EARLIER = -4  # the best rival among the classes that have already moved
BARS, MARGINS, SIGNS = -3, -2, -1  # see `face_rivals`


@inner
def rank_rivals(target: Any, scratch: Array) -> None:
    """Prepare for a sweep through the classes, from their scores."""
    widen()
    classes, rows = len(target.offsets), target.rows
    earlier, last = scratch[EARLIER, :rows], scratch[2 * classes - 1, :rows]
    for row in range(rows):
        earlier[row] = last[row] = -np.inf
    for k in range(classes - 1, 0, -1):
        scores, later, best = scratch[k], scratch[classes + k], scratch[classes + k - 1]
        for row in range(rows):
            best[row] = scores[row] if scores[row] > later[row] else later[row]


@inner
def face_rivals(target: Any, moving: int, scratch: Array) -> int:
    """Make each row a two-class row for one class's vector, and return the errors.

    A row gets the bar that the class's score is held against, its margin over that, and a sign:
    1 to clear the bar, −1 to stay under it, and 0 if the row is wrong either way.
    """
    widen()
    labels, rows, tie = target.labels, target.rows, target.tie
    scores, later = scratch[moving], scratch[len(target.offsets) + moving]
    own, earlier, bars = scratch[OWN], scratch[EARLIER], scratch[BARS]
    margins, signs = scratch[MARGINS, :rows], scratch[SIGNS, :rows]
    for row in range(rows):
        first, second, truth = earlier[row], later[row], own[row]
        best, mine = (first if first > second else second) + tie, labels[row] == moving
        bars[row] = best if mine else truth - tie
        signs[row] = np.float32(1) if mine else -np.float32(truth > best)
    for row in range(rows):
        truth, score = own[row], scores[row]
        margins[row] = (truth if labels[row] == moving else score) - bars[row]
    zero = np.float32(0)
    return integer(count_errors(margins, target.columns, integer(0), zero, signs, target.weights))


@inner
def measure_many_classes(target: Any, position: Array, scratch: Array) -> int:
    """Compute a position's scores afresh, and return its errors."""
    project(target, position, scratch)
    for row in range(target.rows):
        scratch[OWN, row] = scratch[target.labels[row], row]
        scratch[target.labels[row], row] = -np.inf
    rank_rivals(target, scratch)
    return face_rivals(target, integer(0), scratch)


@inner
def walk_many_classes(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. The classes take turns, each as a two-class problem against the rest."""
    widen()
    redraw_common_part(target, position, rng)
    if target.conic:
        redraw_length(position, rng)
    trace[0] = measure_many_classes(target, position, scratch)
    size, rows, labels = len(target.columns), target.rows, target.labels
    own, earlier, bars, margins = (
        scratch[OWN],
        scratch[EARLIER],
        scratch[BARS],
        scratch[MARGINS, :rows],
    )
    for first in range(0, trace.size - 1, size):
        moving = first // size % len(target.offsets)
        if first > 0:
            if moving == 0:
                rank_rivals(target, scratch)
            trace[first] = face_rivals(target, moving, scratch)
        scores = scratch[moving]
        sweep_axes(
            target, position, heading, proposals, moving * size, False, first_beta + rise * first,
            rise, rng, margins, scratch[SIGNS, :rows], accepted, trace[first : first + size + 1],
        )  # fmt: skip
        for row in range(rows):
            moved, truth, best = margins[row] + bars[row], own[row], earlier[row]
            mine = labels[row] == moving
            rival = np.float32(-np.inf) if mine else moved
            own[row], scores[row] = moved if mine else truth, rival
            earlier[row] = rival if rival > best else best


# Real-valued losses


def _call_address(context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns a double. Unlike a jitted argument, this can be cached."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = [builder.extract_value(values[1], place) for place in range(len(arguments))]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), passed)

    return types.float64(address, arguments), generate


call_address: Any = intrinsic(_call_address)


@inner
def total_loss(target: Any, scratch: Array) -> float:
    """Return the total of the scores in `scratch`. A smooth loss leaves its slopes after them."""
    loss = target.loss
    data = (scratch.ctypes.data, loss.targets.ctypes.data, loss.weights.ctypes.data)
    shape = (len(target.offsets), scratch.shape[1], loss.rows)
    return call_address(loss.address, data + shape + (loss.center, loss.spread))


@inner
def measure_real(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's scores afresh, and return its total."""
    project(target, position, scratch)
    return total_loss(target, scratch)


@leaf
def finite_or_far(total: float, allowance: float) -> float:
    """Stop at a total that is not finite, leaving its scores in place, unless it is far out."""
    if np.isfinite(total):
        return total
    if allowance > -FAR_OUT:
        raise FloatingPointError
    return np.inf


@inner
def measure_rough(target: Any, position: Array, scratch: Array) -> float:
    """Do as `measure_real`, but stop at a total that is not finite."""
    return finite_or_far(measure_real(target, position, scratch), 0.0)


@inner
def walk_rough(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. This is the guided walk of `sweep_axes`, on any loss."""
    columns, transport, rows = target.columns, target.transport, target.rows
    size = len(columns)
    total = trace[0] = measure_rough(target, position, scratch)
    moves = np.empty((2, size))
    for first in range(0, trace.size - 1, size):
        moving = first // size % len(target.offsets)
        propose(proposals, position, heading, moving * size, rng, moves)
        scores, settled = scratch[moving, :rows], scratch[-1, :rows]
        for row in range(rows):
            settled[row] = scores[row]
        for axis in range(size):
            place = moving * size + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            before, after = carry(transport, place, old), carry(transport, place, new)
            shift, proposed = np.float32(after - before), total
            if shift != 0:
                if (target.continuous or after != 0) and abs(before) < HUGE + 2 * abs(after):
                    for row in range(rows):
                        scores[row] = settled[row] + shift * columns[axis, row]
                else:
                    # A step into a spike can leave a score at exactly 0, where the loss may jump.
                    # The rounding of earlier steps must not decide on which side it falls. Nor
                    # may it stay behind when a huge coefficient becomes small.
                    position[place] = new
                    project(target, position, scratch)
                    position[place] = old
                proposed = finite_or_far(total_loss(target, scratch), allowance)
            gain = (first_beta + rise * (first + axis + 1)) * (total - proposed)
            if gain + allowance > 0:
                position[place], total = new, proposed
                accepted[place] += 1
                for row in range(rows if shift != 0 else 0):
                    settled[row] = scores[row]
            else:
                heading[place] = -heading[place]
            trace[first + axis + 1] = total
        for row in range(rows):
            scores[row] = settled[row]


@register_jitable(fastmath={"contract", "reassoc"}, error_model="numpy")
def pull_back(target: Any, scratch: Array, gradient: Array) -> None:
    """Turn the slopes that `total_loss` left into the gradient of the total."""
    columns, classes, size = target.columns, len(target.offsets), len(target.columns)
    for place in range(gradient.size):
        gradient[place] = 0.0
    for start in range(0, target.rows, BLOCK_ROWS):
        block = range(np.uint64(start), np.uint64(min(start + BLOCK_ROWS, target.rows)))
        for a in range(0, size, 4):
            b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
            for k in range(classes):
                first = second = third = fourth = np.float32(0)
                for row in block:
                    slope = scratch[classes + k, row]
                    first += slope * columns[a, row]
                    second += slope * columns[b, row]
                    third += slope * columns[c, row]
                    fourth += slope * columns[d, row]
                gradient[k * size + a] += first
                gradient[k * size + b] += second * (b - a)
                gradient[k * size + c] += third * (c - b)
                gradient[k * size + d] += fourth * (d - c)


def slope_linear(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """See `slope`."""
    total = measure_real(target, position, scratch)
    pull_back(target, scratch, gradient)
    return total


def walk_smooth(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. Hamiltonian moves (Neal, 2011), with a step length for each axis."""
    redraw_common_part(target, position, rng)
    size, steps, room = position.size, proposals.steps, np.empty((4, position.size))
    gradient, trial, trial_gradient, momentum = room[0], room[1], room[2], room[3]
    total = trace[0] = slope(target, position, scratch, gradient)
    longest = LONGEST_TRAJECTORY / target.leapfrogs
    for axis in range(size):
        longest = max(longest, steps[axis])
    leapfrogs = min(target.leapfrogs, 1 + int(LONGEST_TRAJECTORY / longest))
    for move in range(1, trace.size):
        beta, jitter = first_beta + rise * move, 0.7 + 0.6 * rng.random()
        surplus, proposed = rng.standard_exponential(), total
        for axis in range(size):
            momentum[axis], trial[axis] = rng.standard_normal(), position[axis]
            trial_gradient[axis] = gradient[axis]
            surplus += 0.5 * (momentum[axis] ** 2 + position[axis] ** 2)
        for leapfrog in range(leapfrogs):
            kick = jitter if leapfrog else jitter / 2
            for axis in range(size):
                momentum[axis] -= kick * steps[axis] * (trial[axis] + beta * trial_gradient[axis])
                trial[axis] += jitter * steps[axis] * momentum[axis]
            proposed = slope(target, trial, scratch, trial_gradient)
        for axis in range(size):
            momentum[axis] -= jitter / 2 * steps[axis] * (trial[axis] + beta * trial_gradient[axis])
            surplus -= 0.5 * (momentum[axis] ** 2 + trial[axis] ** 2)
        # A trajectory that overflowed gives NaN, and is refused.
        if beta * (proposed - total) < surplus:
            total = proposed
            for axis in range(size):
                position[axis], gradient[axis] = trial[axis], trial_gradient[axis]
                accepted[axis] += 1
        trace[move] = total


# Networks


@leaf
def activate(value: np.float32, tanh: bool) -> np.float32:
    """Return a unit's activation. Numba's tanh does not vectorise, but Lambert's does."""
    single = np.float32
    if not tanh:
        return value if value > 0 else single(0)
    half = single(0.5) * min(max(value, single(-10)), single(10))
    square = half * half
    above = single(654729075) + square * (
        single(91891800)
        + square * (single(2837835) + square * (single(25740) + square * single(55)))
    )
    below = single(315315) + square * (single(1485) + square)
    below = single(654729075) + square * (
        single(310134825) + square * (single(18918900) + square * below)
    )
    above *= half
    return single(2) * above * below / (above * above + below * below)


@inner
def parts(target: Any, scratch: Array) -> tuple[Array, Array, Array, Array]:
    """Divide the work space: the output layer's, the units' sums and spare lines, activations."""
    classes, units = len(target.offsets), len(target.hidden.offsets)
    first = 2 * classes + 5
    last = first + units + max(units, classes + 4)
    return scratch[:first], scratch[first:last], scratch[first + units : last], scratch[last:]


@inner
def layers(target: Any, scratch: Array, weights: Any) -> tuple[Layer, Layer, int]:
    """Return the hidden and the output layer, and where the second's coordinates start."""
    hidden, rows = target.hidden, target.rows
    return (
        Layer(target.columns, hidden.offsets, hidden.transport, rows, weights),
        Layer(parts(target, scratch)[3], target.offsets, target.transport, rows, weights),
        len(hidden.offsets) * len(target.columns),
    )


@inner
def clear(line: Array, rows: int) -> None:
    """Set the first rows to 0. Assigning to a slice would take seconds to compile."""
    for row in range(rows):
        line[row] = 0


@inner
def fire(target: Any, sums: Array, activations: Array) -> None:
    """Compute one unit's activations from its sums."""
    signs, tanh = target.hidden.signs, target.hidden.tanh
    for row in range(target.rows):
        activations[row] = signs[row] * activate(sums[row], tanh)


@inner
def forward(target: Any, position: Array, scratch: Array) -> None:
    """Compute every sum, activation and score afresh."""
    first, second, start = layers(target, scratch, None)
    (outer, sums, _, activations), hidden = parts(target, scratch), target.hidden
    project(first, position, sums)
    for row in range(target.rows * hidden.intercept):
        activations[0, row] = hidden.signs[row]
    for unit in range(len(hidden.offsets)):
        fire(target, sums[unit], activations[hidden.intercept + unit])
    project(second, position[start:], outer)


@inner
def aim_unit(
    target: Any, position: Array, unit: int, given: Array, steps: Array, outputs: Array
) -> None:
    """Fill in a unit's output weights, and steps that are longer if those are small.

    Its own weights do not enter, so its moves stay reversible.
    """
    hidden, size, squares = target.hidden, len(target.columns), 0.0
    width, start = len(hidden.offsets) + hidden.intercept, len(hidden.offsets) * size
    for k in range(outputs.size):
        place = k * width + hidden.intercept + unit
        outputs[k] = carry(target.transport, place, position[start + place])
        squares += outputs[k] ** 2
    strength, least = squares / hidden.usual_squares[unit], hidden.longest_step**-2
    for place in range(unit * size, (unit + 1) * size):
        steps[place] = 1 / np.sqrt(least + strength * max(given[place] ** -2 - least, 0.0))


@inner
def add_unit(target: Any, outputs: Array, sign: int, activations: Array, scores: Array) -> None:
    """Add one unit's part to every score, or take it away."""
    for k in range(outputs.size):
        weight = np.float32(sign * outputs[k])
        for row in range(target.rows):
            scores[k, row] += weight * activations[row]


@leaf
def confine(lead: np.float32, slope: np.float32, low: Array, high: Array, row: int) -> None:
    """Narrow a row's interval to the activations at which lead + slope·activation > 0."""
    edge, far = -lead / slope, np.float32(np.inf)
    floor = edge if slope > 0 else far if (slope == 0) & (lead <= 0) else -far
    ceiling = edge if slope < 0 else far
    low[row], high[row] = max(low[row], floor), min(high[row], ceiling)


@inner
def face_unit(target: Any, outputs: Array, scores: Array, spare: Array) -> tuple[Array, Array]:
    """Return the interval of one unit's sum in which each row is right, given all the others."""
    rows, labels, signs, far = target.rows, target.labels, target.hidden.signs, np.float32(np.inf)
    low, high, own, own_weight = spare[0], spare[1], spare[2], spare[3]
    for row in range(rows):
        low[row], high[row] = -far, far
    if outputs.size == 1:
        weight = outputs[0]
        for row in range(rows):
            confine(scores[0, row], weight * signs[row], low, high, row)
    else:
        for row in range(rows):
            own[row], own_weight[row] = scores[labels[row], row] - target.tie, outputs[labels[row]]
        for k in range(outputs.size):
            weight = outputs[k]
            for row in range(rows):
                lead = np.float32(1) if labels[row] == k else own[row] - scores[k, row]
                confine(lead, (own_weight[row] - weight) * signs[row], low, high, row)
    if target.hidden.tanh:
        for edges in (low, high):
            for row in range(rows):
                edge = np.float64(edges[row])
                inverse = np.float32(logarithm((1 + edge) / (1 - edge)) / 2)
                edges[row] = far if edge >= 1 else -far if edge <= -1 else inverse
    else:
        for row in range(rows):
            low[row] = low[row] if low[row] >= 0 else -far
            high[row] = high[row] if high[row] > 0 else -far
    return low, high


def sweep_units(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move each hidden weight once, under the 0-1 loss. A move is one pass over the unit's sums."""
    first, second, start = layers(target, scratch, target.weights)
    (scores, sums, spare, activations), size = parts(target, scratch), len(target.columns)
    aimed = Proposals(np.empty(start), proposals.centres, proposals.widths, proposals.near_rows)
    outputs, zero = np.empty(len(target.offsets), np.float32), np.float32(0)
    forward(target, position, scratch)
    for unit in range(len(first.offsets)):
        own, fired = sums[unit, : target.rows], activations[target.hidden.intercept + unit]
        aim_unit(target, position, unit, proposals.steps, aimed.steps, outputs)
        if is_identity(target.transport.inner):
            add_unit(target, outputs, integer(-1), fired, scores)
        else:  # under heavy tails one unit can round away the others
            clear(fired, target.rows)
            project(second, position[start:], scores)
        interval, place = face_unit(target, outputs, scores, spare), unit * size
        trace[place] = count_errors(own, first.columns, integer(0), zero, interval, first.weights)
        sweep_axes(
            first, position, heading, aimed, place, False, first_beta + rise * place, rise, rng,
            own, interval, accepted, trace[place : place + size + 1],
        )  # fmt: skip
        fire(target, own, fired)
        add_unit(target, outputs, integer(1), fired, scores)


@leaf
def later(proposals: Any, start: int) -> Proposals:
    """Return the proposals of the coordinates from `start` on."""
    steps, centres, widths, near_rows = proposals
    return Proposals(steps[start:], centres[start:], widths[start:], near_rows)


def output_layer(target: Any, scratch: Array) -> Any:
    """Return a network's output layer as a linear target, whose columns are the activations."""
    raise NotImplementedError


@overload(output_layer, jit_options=OPTIONS, strict=False)
def _output_layer(target: Any, scratch: Any) -> Any:
    def two(target: Any, scratch: Any) -> Any:
        common = (parts(target, scratch)[3], target.offsets, target.transport, target.rows, 0)
        return TwoClasses(*common, target.weights, target.output_is_conic)

    def many(target: Any, scratch: Any) -> Any:
        common = (parts(target, scratch)[3], target.offsets, target.transport, target.rows, 0)
        return ManyClasses(
            *common, target.weights, target.output_is_conic, target.labels, target.tie
        )

    def real(target: Any, scratch: Any) -> Any:
        common = (parts(target, scratch)[3], target.offsets, target.transport, target.rows, 0)
        return Rough(*common, target.loss, target.continuous)

    return {"CountingNetwork": two, "ManyClassNetwork": many, "RoughNetwork": real}[
        target.instance_class.__name__
    ]


def measure_network(target: Any, position: Array, scratch: Array) -> Any:
    """Compute a network's activations afresh, and return its total."""
    forward(target, position, scratch)
    start = layers(target, scratch, None)[2]
    return measure(output_layer(target, scratch), position[start:], parts(target, scratch)[0])


def walk_hidden(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Sweep the hidden layer once, as `walk` would: by `sweep_units` or `sweep_rough_units`."""
    raise NotImplementedError


@overload(walk_hidden, jit_options=OPTIONS, strict=False)
def _walk_hidden(
    target: Any, position: Any, heading: Any, proposals: Any, first_beta: Any, rise: Any,
    rng: Any, scratch: Any, accepted: Any, trace: Any,
) -> Any:  # fmt: skip
    return sweep_rough_units if "loss" in target.fields else sweep_units


def walk_network(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. A sweep moves the hidden units, and then the output layer as a linear class."""
    start = layers(target, scratch, None)[2]
    for first in range(0, trace.size - 1, target.moves):
        beta, own = first_beta + rise * first, trace[first : first + target.moves + 1]
        walk_hidden(target, position, heading, proposals, beta, rise, rng, scratch, accepted, own)
        walk(
            output_layer(target, scratch), position[start:], heading[start:],
            later(proposals, start), beta + rise * start, rise, rng, parts(target, scratch)[0],
            accepted[start:], own[start:],
        )  # fmt: skip


def sweep_rough_units(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move each hidden weight once, under a real-valued loss."""
    first, second, start = layers(target, scratch, None)
    (scores, sums, rest, activations), size = parts(target, scratch), len(target.columns)
    aimed = Proposals(np.empty(start), proposals.centres, proposals.widths, proposals.near_rows)
    outputs, moves = np.empty(len(target.offsets), np.float32), np.empty((2, size))
    forward(target, position, scratch)
    total = trace[0] = finite_or_far(total_loss(target, scores), 0.0)
    for unit in range(len(first.offsets)):
        own, trial, fired = sums[unit], rest[-1], activations[target.hidden.intercept + unit]
        aim_unit(target, position, unit, proposals.steps, aimed.steps, outputs)
        propose(aimed, position, heading, unit * size, rng, moves)
        clear(fired, target.rows)
        project(second, position[start:], rest)
        for axis in range(size):
            place = unit * size + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            before, after = carry(first.transport, place, old), carry(first.transport, place, new)
            position[place], shift = new, np.float32(after - before)
            # As in `walk_rough`, rounding must stay behind neither in a spike nor after a giant.
            giant = HUGE * abs(first.transport.scales[place]) + 2 * abs(after)
            if (target.continuous or after != 0) and abs(before) < giant:
                for row in range(target.rows):
                    trial[row] = own[row] + shift * first.columns[axis, row]
            else:
                clear(trial, target.rows)
                for other in range(size):
                    weight = np.float32(coefficient(first.transport, position, unit * size + other))
                    for row in range(target.rows):
                        trial[row] += weight * first.columns[other, row]
            fire(target, trial, fired)
            for k in range(outputs.size):
                for row in range(target.rows):
                    scores[k, row] = rest[k, row] + outputs[k] * fired[row]
            proposed = finite_or_far(total_loss(target, scores), allowance)
            if (first_beta + rise * (place + 1)) * (proposed - total) < allowance:
                total = proposed
                accepted[place] += 1
                for row in range(target.rows):
                    own[row] = trial[row]
            else:
                position[place], heading[place] = old, -heading[place]
            trace[place + 1] = total
        fire(target, own, fired)


def measure_smooth_network(target: Any, position: Array, scratch: Array) -> float:
    """Compute a network's activations afresh, and return its total."""
    forward(target, position, scratch)
    return total_loss(target, scratch)


def slope_network(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """See `slope`. This is back-propagation."""
    forward(target, position, scratch)
    total, hidden, classes = total_loss(target, scratch), target.hidden, len(target.offsets)
    first, second, start = layers(target, scratch, None)
    _, sums, slopes, activations = parts(target, scratch)
    for unit in range(len(hidden.offsets)):
        own, fired = slopes[unit], activations[hidden.intercept + unit]
        clear(own, target.rows)
        for k in range(classes):
            place = k * len(activations) + hidden.intercept + unit
            weight = np.float32(carry(target.transport, place, position[start + place]))
            for row in range(target.rows):
                value = fired[row]
                bend = np.float32(1) - value * value if hidden.tanh else np.float32(value > 0)
                own[row] += weight * bend * scratch[classes + k, row]
    pull_back(first, sums, gradient[:start])
    pull_back(second, scratch, gradient[start:])
    for place in range(start):
        gradient[place] *= hidden.transport.scales[place]
    for place in range(start, gradient.size):
        gradient[place] *= target.transport.scales[place - start]
    return total


# A user's own score

COEFFICIENTS = 7  # the line of the work space from which they are kept, in float64


@inner
def total_formula(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's coefficients and scores, and return its total, or NaN."""
    weights, factor = scratch[COEFFICIENTS:].reshape(-1).view(np.float64), target.factor
    for place in range(position.size):
        weights[place] = target.means[place]
        if len(factor) == 1:
            weights[place] += factor[0, place] * coefficient(target.transport, position, place)
        for axis in range(position.size if len(factor) > 1 else 0):
            weights[place] += factor[place, axis] * coefficient(target.transport, position, axis)
    data = (weights.ctypes.data, target.columns.ctypes.data, scratch.ctypes.data)
    shape = (position.size, target.columns.shape[1], target.loss.rows)
    return call_address(target.address, data + shape) + total_loss(target, scratch)


def measure_formula(target: Any, position: Array, scratch: Array) -> float:
    """Return a position's total, or stop if it is not finite."""
    return finite_or_far(total_formula(target, position, scratch), 0.0)


def walk_formula(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """See `walk`. This is the guided walk of `sweep_axes`, with every score computed afresh."""
    total = trace[0] = measure(target, position, scratch)
    moves = np.empty((2, position.size))
    for first in range(1, trace.size, position.size):
        propose(proposals, position, heading, integer(0), rng, moves)
        for axis in range(position.size):
            old, position[axis], allowance = position[axis], moves[0, axis], moves[1, axis]
            proposed = finite_or_far(total_formula(target, position, scratch), allowance)
            if (proposed - total) * (first_beta + rise * (first + axis)) < allowance:
                total = proposed
                accepted[axis] += 1
            else:
                position[axis], heading[axis] = old, -heading[axis]
            trace[first + axis] = total


# The loops

MOVES: dict[type, tuple[Any, Any]] = {
    TwoClasses: (measure_two_classes, walk_two_classes),
    Screened: (measure_two_classes, walk_screened),
    ManyClasses: (measure_many_classes, walk_many_classes),
    Rough: (measure_rough, walk_rough),
    Smooth: (measure_real, walk_smooth),
    CountingNetwork: (measure_network, walk_network),
    ManyClassNetwork: (measure_network, walk_network),
    RoughNetwork: (measure_network, walk_network),
    SmoothNetwork: (measure_smooth_network, walk_smooth),
    Formula: (measure_formula, walk_formula),
}


def measure(target: Any, position: Array, scratch: Array) -> Any:
    """Return a position's total. In compiled code this is the target's entry in `MOVES`."""
    raise NotImplementedError


def walk(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move one walker as the beta rises by `rise` before each move, likewise through `MOVES`.

    Each move leaves the Gibbs posterior at its own beta invariant. `trace` begins with the last
    known total. It gets the total at the start and after each move, and its length sets the number
    of sweeps.
    """
    raise NotImplementedError


def slope(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Return a position's total, and fill in its gradient."""
    raise NotImplementedError


@overload(slope, jit_options=OPTIONS, strict=False)
def _slope(target: Any, position: Any, scratch: Any, gradient: Any) -> Any:
    return slope_network if "hidden" in target.fields else slope_linear


@overload(measure, jit_options=OPTIONS, strict=False)
def _measure(target: Any, position: Any, scratch: Any) -> Any:
    return MOVES[target.instance_class][0]


@overload(walk, jit_options=OPTIONS, strict=False)
def _walk(
    target: Any, position: Any, heading: Any, proposals: Any, first_beta: Any, rise: Any,
    rng: Any, scratch: Any, accepted: Any, trace: Any,
) -> Any:  # fmt: skip
    return MOVES[target.instance_class][1]


@compiled
def evaluate(target: Target, positions: Array, scratch: Array, totals: Array) -> None:
    """Compute the total at each position."""
    for index in range(len(positions)):
        totals[index] = measure(target, positions[index], scratch)


@compiled
def differentiate(target: Target, positions: Array, scratch: Array, gradients: Array) -> None:
    """Compute the gradient of the total at each position."""
    for index in range(len(positions)):
        slope(target, positions[index], scratch, gradients[index])


@compiled
def anneal(
    target: Target,
    walkers: Walkers,
    log_weights: Array,
    proposals: Proposals,
    first_beta: float,
    last_beta: float,
    sweeps: int,
    rng: Generator,
    scratch: Array,
    accepted: Array,
) -> None:
    """Carry each walker, alone, from one beta to the next, weighting it before every move."""
    trace = np.empty(sweeps * target.moves + 1, walkers.errors.dtype)
    rise = (last_beta - first_beta) / (trace.size - 1)
    for index in range(log_weights.size):
        position, heading = walkers.positions[index], walkers.headings[index]
        trace[0] = walkers.errors[index]
        walk(target, position, heading, proposals, first_beta, rise, rng, scratch, accepted, trace)
        before_moves = trace[0]
        for move in range(1, trace.size - 1):
            before_moves += trace[move]
        log_weights[index] -= rise * before_moves
        # The fresh total differs from the last one by rounding, or because more rows are read.
        log_weights[index] -= first_beta * (trace[0] - walkers.errors[index])
        walkers.errors[index] = trace[-1]


@compiled
def temper(
    target: Target,
    walkers: Walkers,
    betas: Array,
    ladder: Proposals,
    sweeps: Array,
    first_visit: int,
    last_visit: int,
    thinning: int,
    hot_period: int,
    rng: Generator,
    scratch: Array,
    record: Record,
) -> None:
    """Visit the rungs in turn, and offer swaps after each round. Negative visits are burn-in."""
    rungs, size = ladder.steps.shape
    rounds, moves = len(record.kept_errors) * thinning, target.moves
    buffer = np.empty(sweeps.max() * moves + 1, walkers.errors.dtype)
    for visit in range(first_visit, last_visit):
        round_number, rung = divmod(visit, rungs)
        index, beta, accepted = record.occupants[rung], betas[rung], record.accepted[rung]
        position, heading = walkers.positions[index], walkers.headings[index]
        trace = buffer[: sweeps[rung] * moves + 1]
        trace[0] = walkers.errors[index]
        if visit == 0:
            record.accepted[:], record.swaps[:], record.trips[:] = 0, 0, 0
        if rung < rungs - 1 and round_number % hot_period:
            trace = buffer[:1]
        elif beta > 0:
            proposals = Proposals(
                ladder.steps[rung],
                ladder.centres[rung],
                ladder.widths[rung],
                ladder.near_rows[rung],
            )
            walk(target, position, heading, proposals, beta, 0.0, rng, scratch, accepted, trace)
        else:
            # The prior needs no chain. Each exact draw stands in for a sweep.
            for first in range(1, trace.size, moves):
                for axis in range(size):
                    position[axis] = rng.standard_normal()
                    accepted[axis] += 1
                trace[first : first + moves] = measure(target, position, scratch)
        walkers.errors[index] = trace[-1]

        if visit >= 0:
            batch = round_number * len(record.visits) // rounds
            record.visits[batch] += 1
            for move in range(1, trace.size if record.histograms.size else 0):
                record.histograms[batch, int(trace[move])] += 1
            if record.history.size:
                entry = round_number * len(record.history) // rounds
                for sweep in range(sweeps[rung]):
                    record.history[entry, rung, sweep] = trace[(sweep + 1) * moves]
            draw, place = round_number // thinning, rung - rungs + record.kept_positions.shape[1]
            if round_number % thinning == 0:
                record.kept_errors[draw, rung] = trace[-1]
                if place >= 0:
                    for axis in range(size):
                        record.kept_positions[draw, place, axis] = position[axis]
        if rung == rungs - 1 and rungs > 1:
            swap(walkers.errors, betas, round_number % 2, rng, record)


@inner
def swap(errors: Array, betas: Array, parity: int, rng: Generator, record: Record) -> None:
    """Offer a swap to the even pairs of rungs, or to the odd ones, and count round trips.

    Taking the two by turns is non-reversible tempering (Syed and others, 2022).
    """
    occupants, last_ends = record.occupants, record.last_ends
    for rung in range(parity, betas.size - 1, 2):
        hot, cold = occupants[rung], occupants[rung + 1]
        gain = (betas[rung + 1] - betas[rung]) * (errors[cold] - errors[hot])
        chance = np.exp(min(0.0, gain))
        record.swaps[rung] += chance
        if rng.random() < chance:
            occupants[rung], occupants[rung + 1] = cold, hot
    # A round trip ends when a walker from the prior has been to the coldest rung and is back.
    record.trips[0] += last_ends[occupants[0]] == 1
    last_ends[occupants[0]] = 0
    if last_ends[occupants[-1]] == 0:
        last_ends[occupants[-1]] = 1
