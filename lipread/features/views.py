"""A clip's augmented views, in Numba."""

import math
from typing import Any

import numpy as np

from seqbatch.kernels.elementary import exp
from seqbatch.kernels.threads import borrowing_helper, kernel

_UINT = np.uint32  # an unsigned index spares Numba's test for a negative one


@kernel
def make_views(logs: Any, gammas: Any, maps: Any, out: Any) -> None:
    """Raise the pictures to each gamma, and sample them as `tracking.warping.warped` would.

    `logs` is their logarithms, `(frames, height, width)`, and `out` has one of those for each view.
    """
    frames, height, width = logs.shape
    pixels, row = height * width, _UINT(width)
    logs, out = logs.reshape(frames, pixels), out.reshape(len(out), frames, pixels)
    relit, corners = np.zeros(pixels + width + 1, out.dtype), np.empty(pixels, _UINT)
    across, down = np.empty(pixels, out.dtype), np.empty(pixels, out.dtype)
    for view in range(len(out)):
        _locate(maps[view], height, width, corners, across, down)
        for frame in range(frames):
            gamma, source, sampled = gammas[view], logs[frame], out[view, frame]
            for i in range(pixels):
                relit[i] = exp(gamma * source[i])
            for i in range(pixels):
                above, below = corners[i], corners[i] + row
                top = relit[above] + across[i] * (relit[above + _UINT(1)] - relit[above])
                bottom = relit[below] + across[i] * (relit[below + _UINT(1)] - relit[below])
                sampled[i] = top + down[i] * (bottom - top)


@borrowing_helper
def _locate(affine: Any, height: int, width: int, corners: Any, across: Any, down: Any) -> None:
    """For each pixel, the one at the top left of where it comes from, and how far from that."""
    for i in range(height):
        for j in range(width):
            u, v = (2 * j + 1) / width - 1, (2 * i + 1) / height - 1
            x = ((affine[0, 0] * u + affine[0, 1] * v + affine[0, 2] + 1) * width - 1) / 2
            y = ((affine[1, 0] * u + affine[1, 1] * v + affine[1, 2] + 1) * height - 1) / 2
            x, y, at = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0), i * width + j
            left, top = math.floor(x), math.floor(y)
            corners[at], across[at], down[at] = top * width + left, x - left, y - top
