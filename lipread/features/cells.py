"""The work that `descriptors` does on every pixel, in Numba.

Each kernel makes a few maps of every picture, and averages each map over a grid of cells while it
is still in the cache. `pictures` is `(count, height, width)` and `out` is `(count, maps, *cells)`.
`grid`, `grain` and `shading` are pairs of weights: `(cells, height)` and `(width, cells)`.
"""

from typing import Any, NamedTuple

from seqbatch.kernels.elementary import exp, sqrt
from seqbatch.kernels.lanewise import maximum
from seqbatch.kernels.matrices import copy, multiply, scratch
from seqbatch.kernels.native import LANES, full_like, load, load_first
from seqbatch.kernels.simd import store
from seqbatch.kernels.threads import borrowing_helper, helper, inline, kernel

SHARPNESS = 5  # of the sigmoid that says whether a pixel is brighter than a grey level
# Across and down, from straight down, so that direction −k is the mirror image of direction k.
_HALF = 0.5**0.5
_DIRECTIONS = (0.0, 1.0), (_HALF, _HALF), (1.0, 0.0), (_HALF, -_HALF)


@kernel
def brighter(pictures: Any, greys: Any, grid: Any, out: Any) -> None:
    """How much brighter each pixel is than each of its picture's `greys`, from 0 to 1."""
    (count, height, width), pool = pictures.shape, _filter(grid)
    darkness, shares = scratch(height, width, out), scratch(height, width, out)
    for n in range(count):
        for y in range(height):
            for x in range(0, width, LANES):
                pixels = load_first(pictures, (n, y, x), width - x, 0)
                store(darkness, (y, x), exp(-SHARPNESS * pixels))
        for k in range(greys.shape[1]):
            factor = full_like(out, exp(SHARPNESS * greys[n, k]))  # one exp serves all the greys
            for x in range(0, width, LANES):
                for y in range(height):
                    store(shares, (y, x), 1 / (1 + factor * load(darkness, (y, x))))
            _average(pool, shares, out[n, k])


@kernel
def edges(pictures: Any, grid: Any, out: Any) -> None:
    """The gradient's squared part along each of eight directions, over the gradient's length."""
    (count, height, width), pool = pictures.shape, _filter(grid)
    padded, part = scratch(height + 2, width + 2, out), scratch(height, width, out)
    across, down = scratch(height, width, out), scratch(height, width, out)
    for n in range(count):
        _pad(pictures[n], height, width, padded)
        for x in range(0, width, LANES):
            for y in range(height):
                dx, dy = _gradient(padded, y, x)
                scale = 1 / sqrt(sqrt(dx * dx + dy * dy) + 1e-3)
                store(across, (y, x), dx * scale)
                store(down, (y, x), dy * scale)
        for k in range(8):
            (sine, cosine), sign = _DIRECTIONS[k % 4], 1 if k < 4 else -1
            sines, cosines = full_like(out, sign * sine), full_like(out, sign * cosine)
            for x in range(0, width, LANES):
                for y in range(height):
                    along = maximum(sines * load(across, (y, x)) + cosines * load(down, (y, x)), 0)
                    store(part, (y, x), along * along)
            _average(pool, part, out[n, k])


@kernel
def lines(pictures: Any, grain: Any, grid: Any, out: Any) -> None:
    """The positive and the negative part of the second difference, down and then across."""
    (count, height, width), blur, pool = pictures.shape, _filter(grain), _filter(grid)
    padded, part = scratch(height + 2, width + 2, out), scratch(height, width, out)
    for n in range(count):
        copy(pictures[n], height, width, part)
        _apply(blur, part)
        _pad(blur.result, height, width, padded)
        for k in range(4):
            dy, dx, sign = 1 - k // 2, k // 2, full_like(out, -1 if k % 2 else 1)
            for x in range(0, width, LANES):
                for y in range(height):
                    before = load(padded, (y + 1 - dy, x + 1 - dx))
                    after = load(padded, (y + 1 + dy, x + 1 + dx))
                    bend = before + after - 2 * load(padded, (y + 1, x + 1))
                    store(part, (y, x), maximum(sign * bend, 0))
            _average(pool, part, out[n, k])


@kernel
def slope_products(pictures: Any, grain: Any, shading: Any, grid: Any, out: Any) -> None:
    """xx, xy, yy, xt and yt of the texture's slopes, between each picture and the next."""
    (count, height, width), pool = pictures.shape, _filter(grid)
    fine, coarse = _filter(grain), _filter(shading)
    texture, part = scratch(height, width, out), scratch(height, width, out)
    across, down = scratch(height, width, out), scratch(height, width, out)
    change, padded = scratch(height, width, out), scratch(height + 2, width + 2, out)
    pairs = (across, across), (across, down), (down, down), (across, change), (down, change)
    for n in range(count):
        copy(pictures[n], height, width, part)
        _apply(fine, part)
        _apply(coarse, part)
        for x in range(0, width, LANES):
            for y in range(height):
                before = load(texture, (y, x))
                after = load(fine.result, (y, x)) - load(coarse.result, (y, x))
                store(texture, (y, x), after)
                store(change, (y, x), after - before)
                store(part, (y, x), 0.5 * (after + before))
        if n == 0:
            continue
        _pad(part, height, width, padded)
        for x in range(0, width, LANES):
            for y in range(height):
                dx, dy = _gradient(padded, y, x)
                store(across, (y, x), dx)
                store(down, (y, x), dy)
        for k in range(len(pairs)):
            first, second = pairs[k]
            for x in range(0, width, LANES):
                for y in range(height):
                    store(part, (y, x), load(first, (y, x)) * load(second, (y, x)))
            _average(pool, part, out[n, k])


class _Filter(NamedTuple):
    """result = left @ picture @ right."""

    sizes: tuple[int, int, int, int]  # the result's height, the picture's, its width, the result's
    left: Any
    right: Any
    halfway: Any
    result: Any


@helper
def _filter(weights: Any) -> Any:
    left, right = weights
    (rows, height), (width, columns) = left.shape, right.shape
    made = _Filter(
        (rows, height, width, columns), scratch(rows, height, left), scratch(width, columns, left),
        scratch(rows, width, left), scratch(rows, columns, left),
    )  # fmt: skip
    copy(left, rows, height, made.left)
    copy(right, width, columns, made.right)
    return made


@borrowing_helper
def _apply(f: Any, picture: Any) -> None:
    rows, height, width, columns = f.sizes
    multiply(f.halfway, f.left, picture, rows, height, width, 0, False)
    multiply(f.result, f.halfway, f.right, rows, width, columns, 0, False)


@borrowing_helper
def _average(f: Any, picture: Any, out: Any) -> None:
    _apply(f, picture)
    copy(f.result, out.shape[0], out.shape[1], out)


@borrowing_helper
def _pad(picture: Any, height: int, width: int, out: Any) -> None:
    """Repeat the outermost pixels once."""
    for y in range(height + 2):
        source = min(max(y - 1, 0), height - 1)
        for x in range(0, width, LANES):
            store(out, (y, x + 1), load_first(picture, (source, x), width - x, 0))
        out[y, 0], out[y, width + 1] = picture[source, 0], picture[source, width - 1]


@inline
def _gradient(padded: Any, y: int, x: int) -> Any:
    across = load(padded, (y + 1, x + 2)) - load(padded, (y + 1, x))
    return across, load(padded, (y + 2, x + 1)) - load(padded, (y, x + 1))
