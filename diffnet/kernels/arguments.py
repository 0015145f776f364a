"""What the kernels take and give."""

from typing import NamedTuple

from torch import Tensor

START = -1  # the step whose noise draws the initial state
Shape = tuple[int, ...]


class Regression(NamedTuple):
    """The observed steps of N networks, with the sizes of `Recursion`.

    With z = sigmoid(H), a step's noise is ε = residual − reach · readout z / σ, where

        residual = ((O′ − decay · O) / spread − reach · (bias + lateral sigmoid(O))) / σ

    is the same for every path. So a path needs only the terms of −½‖ε‖² that hold z, and its cost
    does not grow with the number of features.
    """

    x: Tensor  # (any, batch, S + 1, O)
    x_rows: Tensor  # (N,): which of those batches each network reads
    bias: Tensor  # (N, H + O)
    weight: Tensor  # (N, H + O, H + O): [[recurrent, sensing], [readout, lateral]]
    inverse_dispersion: Tensor  # (N, O): 1 / σ
    steps: Tensor  # (M*, S, 3): decay, 1 / spread, and reach = gain / spread; 0 in the padding


class Residuals(NamedTuple):
    residual: Tensor  # (M, S, O)
    drive: Tensor  # (M, S, H): the hidden nodes' bias + sensing sigmoid(O)
    evidence: Tensor  # (M, S, H): readoutᵀ residual / σ
    common: Tensor  # (M, S): the part of log w that all paths share


class Products(NamedTuple):
    """Eq. 11 on the paths' weighted means, with each sequence's gradient from upstream."""

    sums: Tensor  # (N, H + O, 1 + H + O): Σ E[dI] / σ² · (1, E[z], sigmoid(O))ᵀ
    squares: Tensor  # (N, O): Σ E[ε]²
    innovations: Tensor  # (N, batch · S, H + O): E[dI] / σ², eq. 13


class Recursion(NamedTuple):
    """Eqs. 7 and 9 for M sequences of S steps, with H hidden nodes and K sources of noise.

    With z = sigmoid(h), and ε drawn from (seed, key, step, path), each step of each path is

        log w += reach · evidence·z − ½ reach² · zᵀ curvature z
        h = decay · h + gain · (drive + recurrent z) + spread · dispersion ε

    The M sequences are N equal groups, one for each network. A size written "M*" may be any
    divisor of M: the rows then repeat.
    """

    start: Tensor  # (M*, paths or 1, H)
    drive: Tensor  # (M, S, H)
    evidence: Tensor  # (M, S, H)
    recurrent: Tensor  # (N, H, H)
    curvature: Tensor  # (N, H, H), symmetric
    dispersion: Tensor  # (H, K)
    steps: Tensor  # (M*, S, 4): decay, gain, spread, reach
    counts: Tensor  # (M*,): how many of the S steps each sequence takes
    seed: Tensor  # ()
    keys: Tensor  # (M,)

    def each(self, rows: Tensor) -> Tensor:
        """M* rows as M."""
        return repeated(rows, len(self.keys))


class Rollout(NamedTuple):
    """What is left of the paths: their weights, and means E[·] under those weights.

    The moments have no rows unless they were asked for. No observation depends on a sequence's
    last ε, so it counts as zero.
    """

    log_mean_weight: Tensor  # (M,): the log of the mean of w, eq. 8
    weights: Tensor  # (M, paths): w / Σ w
    activity: Tensor  # (M, S, H): E[z]
    activity_square: Tensor  # (M, H, H): Σ reach² · E[z zᵀ]
    noise: Tensor  # (M, S, K): gain / spread · E[ε]
    noise_activity: Tensor  # (M, K, H): Σ gain / spread · E[ε zᵀ]


class Filtering(NamedTuple):
    """A particle filter for M sequences of S steps, with P paths. Each step is

        log w += evidence·z − ½ reach² · zᵀ curvature z + tilt·h
        if (Σ w)² / Σ w² < threshold · P, resample systematically, from `offsets`
        h = decay · h + gain · recurrent z + push

    A sequence that has taken its steps stands still.
    """

    start: Tensor  # (M, P, H)
    push: Tensor  # (M, S, P, H)
    evidence: Tensor  # (M, S, H)
    tilt: Tensor  # (M, S, H)
    recurrent: Tensor  # (N, H, H)
    curvature: Tensor  # (N, H, H)
    steps: Tensor  # (M, S, 4), as in `Recursion`
    counts: Tensor  # (M,)
    offsets: Tensor  # (M, S), uniform from 0 to 1


class Filtered(NamedTuple):
    log_gains: Tensor  # (M, S): the log of the factor by which each step changes the mean weight
    states: Tensor  # (M, S + 1, P, H)
    log_weights: Tensor  # (M, S + 1, P): normalised, before the step from that state
    shares: Tensor  # (M, S + 1, P): the last weights of each particle's descendants, summed
    parents: Tensor  # (M, S, P), int64


def by_sequence(matrices: Tensor, sequences: int) -> Tensor:
    """N networks' matrices, one for each of their M sequences."""
    return matrices.repeat_interleave(sequences // len(matrices), dim=0)


def repeated(rows: Tensor, sequences: int) -> Tensor:
    """M* rows as M."""
    return rows.repeat(sequences // max(len(rows), 1), *[1] * (rows.ndim - 1))


def broadcast(*shapes: Shape) -> Shape:
    """`torch.broadcast_shapes` without its half-second import of sympy."""
    result = [1] * max(len(shape) for shape in shapes)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise ValueError(
                    "batch_shape, x, lengths and times do not broadcast: "
                    + ", ".join(str(tuple(shape)) for shape in shapes if shape)
                )
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)
