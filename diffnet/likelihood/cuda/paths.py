"""Eq. 7 for a tile of paths, which stay in registers. A row is a path, and a column a hidden node.

A tile holds all the paths of a group of sequences, or else one chunk of a sequence's at a time.
"""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.noise import four_steps
from diffnet.kernels.cuda.tiles import (
    dot,
    half_dot,
    halves,
    load_in_place,
    load_rows,
    load_tile,
    scaled_halves,
    sigmoid,
)
from diffnet.likelihood.cuda import layout


@triton.jit
def grouping(chunk: tensor, group: tensor, C: tl.constexpr) -> tuple:
    """As constants if a tile is of one sequence: its rows can then share their pointers."""
    if C.chunked:
        return tl.cast(C.rows, tl.int32), tl.cast(1, tl.int32)
    else:
        return chunk, group


@triton.jit
def locate(batch: tensor, D: tl.tuple, C: tl.constexpr) -> tuple:
    """The program's network, its first sequence, and each row's sequence and place in its chunk.

    Spare rows repeat the batch's last sequence, so that they read nothing outside it.
    """
    tiles, r = tl.cdiv(batch, D.group), tl.arange(0, C.rows)
    first = tl.program_id(0) % tiles * D.group
    real = (r < D.group * D.chunk) & (first + r // D.chunk < batch)
    b = tl.minimum(first + r // D.chunk, batch - 1)
    return tl.program_id(0) // tiles, first, b, r % D.chunk, real


@triton.jit
def keys_of(
    keys: tensor, n: tensor, b: tensor, repeat: tensor, count: tensor, batch: tensor
) -> tensor:
    if keys is None:
        return (n.to(tl.int64) << 32) + b
    else:
        return tl.load(keys + layout.row_of(n, repeat, count) * batch + b % batch).to(tl.int64)


@triton.jit
def matrices(weight: tensor, dispersion: tensor, D: tl.tuple, C: tl.constexpr) -> tuple:
    """The recurrent weights and the dispersion, as `advance` takes them."""
    h = tl.arange(0, C.width)
    recurrent = scaled_halves(tl.trans(layout.recurrent_of(weight, D, C)))
    if C.diagonal:
        return recurrent, tl.load(dispersion + h * (D.hidden + 1), h < D.hidden, 0.0)[None, :]
    else:
        matrix = load_tile(dispersion, D.sources, h, D.hidden, h, D.sources)
        return recurrent, scaled_halves(tl.trans(matrix))


@triton.jit
def first_states(
    mean: tensor, log_scale: tensor, coupling: tensor, spread: tensor, net: tensor, frame: tensor,
    begun: tensor, seed: tensor, key: tensor, path: tensor, D: tl.tuple, C: tl.constexpr,
) -> tuple:  # fmt: skip
    """As `start.states`, and the noise that made them."""
    h, state = tl.arange(0, C.width), tl.zeros((C.rows, C.width), tl.float32)
    noise = state
    if D.start_sources > 0:
        column = path[:, None] * D.start_sources + h[None, :]
        noise = four_steps(seed, key[:, None], -1, column)[3]  # the step `START`
        sliced = _stratified(tl.sum(tl.where(h[None, :] == 0, noise, 0.0), 1), path, D.paths)
        noise = tl.where(h[None, :] == 0, sliced[:, None], noise)
    if log_scale is not None:
        mean += net * D.hidden
        state = noise * tl.exp(tl.load(log_scale + net * D.hidden + h, h < D.hidden, 0.0))[None, :]
    else:
        state = dot(
            noise, tl.trans(load_tile(spread, D.start_sources, h, D.hidden, h, D.start_sources))
        )
    if coupling is not None:
        coupling += net * D.hidden * D.observed
        for first in range(0, D.observed, 16):
            o = first + tl.arange(0, 16)
            matrix = load_tile(coupling, D.observed, h, D.hidden, o, D.observed)
            state += dot(load_rows(frame, begun, o, D.observed), tl.trans(matrix))
    return state + tl.load(mean + h, h < D.hidden, 0.0)[None, :], noise


@triton.jit
def _stratified(noise: tensor, path: tensor, paths: tensor) -> tensor:
    """`Noise.of_start`. Newton's method inverts Φ, from Pólya's approximation."""
    quantile = (tl.minimum(path, paths - 1) + _normal_cdf(noise)) / paths
    quantile = tl.minimum(tl.maximum(quantile, 1e-7), 1 - 1e-7)
    x = tl.sqrt(tl.maximum(-1.5707963 * tl.log(4 * quantile * (1 - quantile)), 0.0))
    x = tl.where(quantile < 0.5, -x, x)
    for _ in range(5):
        x -= (_normal_cdf(x) - quantile) * 2.5066283 * tl.exp(x * x / 2)
    return x


@triton.jit
def _normal_cdf(x: tensor) -> tensor:
    return (1 + tl.erf(x * 0.7071067811865476)) / 2


@triton.jit
def timing_of(
    timing: tensor, first: tensor, sequence: tensor, steps: tensor, C: tl.constexpr
) -> tensor:
    """Each row's first step. If they are alike, one pointer spares the registers of many."""
    if C.uniform:
        return timing + first * steps * C.TIMING
    else:
        return (timing + sequence * steps * C.TIMING)[:, None]


@triton.jit
def noise_columns(path: tensor, D: tl.tuple, C: tl.constexpr) -> tensor:
    """Adding a product of zeros makes each thread draw just the noise that it will use."""
    zero = tl.dot(tl.zeros((C.rows, 16), tl.float16), tl.zeros((16, C.width), tl.float16))
    return zero.to(tl.int32) + path[:, None] * D.sources + tl.arange(0, C.width)[None, :]


@triton.jit
def activities(state: tensor, live: tensor, C: tl.constexpr) -> tensor:
    # The mask lets the compiler drop all work on the columns past it. Any spare ones before it
    # meet only weights of zero.
    return tl.where(live & (tl.arange(0, C.width)[None, :] < C.columns), sigmoid(state), 0.0)


@triton.jit
def advance(
    state: tensor, z: tl.tuple, noise: tensor, drive: tensor, step: tensor, matrices: tl.tuple,
    C: tl.constexpr,
) -> tensor:  # fmt: skip
    """The second line of `Recursion`, from the halves of z. `drive` includes the gain."""
    recurrent, dispersion = matrices
    gain, spread = load_in_place(step + C.GAIN), load_in_place(step + C.SPREAD)
    if C.diagonal:
        drive += spread * dispersion * noise
    else:
        drive += spread * dispersion[1] * half_dot(halves(noise), dispersion[0])
    drive += gain * recurrent[1] * half_dot(z, recurrent[0])
    return load_in_place(step + C.DECAY) * state + drive


@triton.jit
def standardised(
    frames: tensor, mean: tensor, log_scale: tensor, net: tensor, o: tensor, D: tl.tuple
) -> tuple:
    """First frames in the units of their learned Gaussian, and the log of those units."""
    at, inside = net * D.observed + o[None, :], o[None, :] < D.observed
    log_spread = tl.load(log_scale + at, inside, 0.0)
    return (frames - tl.load(mean + at, inside, 0.0)) * tl.exp(-log_spread), log_spread
