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
def locate(batch: tensor, C: tl.constexpr) -> tuple:
    """The program's network, its first sequence, and each row's sequence and place in its chunk.

    Spare rows repeat the batch's last sequence, so that they read nothing outside it.
    """
    tiles, r = tl.cdiv(batch, C.group), tl.arange(0, C.rows)
    first = tl.program_id(0) % tiles * C.group
    real = (r < C.group * C.chunk) & (first + r // C.chunk < batch)
    b = tl.minimum(first + r // C.chunk, batch - 1)
    return tl.program_id(0) // tiles, first, b, r % C.chunk, real


@triton.jit
def keys_of(
    keys: tensor, n: tensor, b: tensor, repeat: tensor, count: tensor, batch: tensor
) -> tensor:
    if keys is None:
        return (n.to(tl.int64) << 32) + b
    else:
        return tl.load(keys + layout.row_of(n, repeat, count) * batch + b % batch).to(tl.int64)


@triton.jit
def matrices(weight: tensor, dispersion: tensor, C: tl.constexpr) -> tuple:
    """The recurrent weights and the dispersion, as `advance` takes them."""
    h = tl.arange(0, C.width)
    recurrent = scaled_halves(tl.trans(layout.recurrent_of(weight, C)))
    if C.diagonal:
        return recurrent, tl.load(dispersion + h * (C.hidden + 1), h < C.hidden, 0.0)[None, :]
    else:
        matrix = load_tile(dispersion, C.sources, h, C.hidden, h, C.sources)
        return recurrent, scaled_halves(tl.trans(matrix))


@triton.jit
def first_states(
    mean: tensor, log_scale: tensor, coupling: tensor, spread: tensor, net: tensor, frame: tensor,
    begun: tensor, seed: tensor, key: tensor, path: tensor, C: tl.constexpr,
) -> tuple:  # fmt: skip
    """As `start.states`, and the noise that made them."""
    h, state = tl.arange(0, C.width), tl.zeros((C.rows, C.width), tl.float32)
    noise = state
    if C.start_sources > 0:
        column = path[:, None] * C.start_sources + h[None, :]
        noise = four_steps(seed, key[:, None], -1, column)[3]  # the step `START`
        sliced = _stratified(tl.sum(tl.where(h[None, :] == 0, noise, 0.0), 1), path, C.paths)
        noise = tl.where(h[None, :] == 0, sliced[:, None], noise)
    if log_scale is not None:
        mean += net * C.hidden
        state = noise * tl.exp(tl.load(log_scale + net * C.hidden + h, h < C.hidden, 0.0))[None, :]
    elif C.start_sources > 0:
        state = dot(
            noise, tl.trans(load_tile(spread, C.start_sources, h, C.hidden, h, C.start_sources))
        )
    if coupling is not None:
        coupling += net * C.hidden * C.observed
        for first in range(0, C.observed, 16):
            o = first + tl.arange(0, 16)
            matrix = load_tile(coupling, C.observed, h, C.hidden, o, C.observed)
            state += dot(load_rows(frame, begun, o, C.observed), tl.trans(matrix))
    return state + tl.load(mean + h, h < C.hidden, 0.0)[None, :], noise


@triton.jit
def _stratified(noise: tensor, path: tensor, paths: tl.constexpr) -> tensor:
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
def noise_columns(path: tensor, C: tl.constexpr) -> tensor:
    """Adding a product of zeros makes each thread draw just the noise that it will use."""
    zero = tl.dot(tl.zeros((C.rows, 16), tl.float16), tl.zeros((16, C.width), tl.float16))
    return zero.to(tl.int32) + path[:, None] * C.sources + tl.arange(0, C.width)[None, :]


@triton.jit
def activities(state: tensor, live: tensor, C: tl.constexpr) -> tensor:
    # The mask lets the compiler drop all work on the spare columns.
    return tl.where(live & (tl.arange(0, C.width)[None, :] < C.hidden), sigmoid(state), 0.0)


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
    frames: tensor, mean: tensor, log_scale: tensor, net: tensor, o: tensor, C: tl.constexpr
) -> tuple:
    """First frames in the units of their learned Gaussian, and the log of those units."""
    at, inside = net * C.observed + o[None, :], o[None, :] < C.observed
    log_spread = tl.load(log_scale + at, inside, 0.0)
    return (frames - tl.load(mean + at, inside, 0.0)) * tl.exp(-log_spread), log_spread
