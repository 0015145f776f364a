"""The kernels' grids, buffers and arguments."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from diffnet.kernels.arguments import Shape
from diffnet.likelihood.cuda.frames import frames_kernel
from diffnet.likelihood.cuda.layout import TIMING, Constants, Tiles
from diffnet.likelihood.cuda.moments import moments_kernel
from diffnet.likelihood.cuda.parameters import parameters_kernel
from diffnet.likelihood.cuda.sizes import repetitions, sizes_of, tiles_of, width_of
from diffnet.likelihood.cuda.steps import steps_kernel
from diffnet.likelihood.cuda.weights import weights_kernel
from diffnet.likelihood.operands import Estimate, Gradient, Operands, Options, shape_of, sum_size
from diffnet.steps import moved
from seqbatch.kernels import note_kernel

_WARPS = 2112  # twice as many as a large GPU holds of `parameters_kernel`


class Kernels:
    """For operands of these shapes. What does not depend on their values is worked out once."""

    def __init__(self, o: Operands, options: Options, tiles: Tiles | None = None) -> None:
        self.options, self.shape, self.tiles = options, shape_of(o), tiles or tiles_of(o, options)
        self.sizes = d = sizes_of(o, options, self.tiles)
        c, (*leading, batch), steps = self.tiles, self.shape, o.x.shape[-2] - 1
        networks, (net, x, lengths, times, keys) = math.prod(leading), repetitions(o)
        self.counts = batch, steps, *net, *x
        self.clocks = *lengths, *times, 1 if o.times is None else (1, *o.times.shape)[-2]
        self.keys = *keys, 1 if o.keys is None else o.keys.shape[-1]
        self.rows = networks * batch, steps
        self.shapes = self.saved_shapes(o)

        # No kernel should be compiled again for a tile that only the others use.
        self.path_constants = Constants(c._replace(features=32, wide=False, lateral=False))
        rest = c._replace(columns=0, rows=0, warps=0, chunked=False, diagonal=False, uniform=False)
        self.step_constants = Constants(rest)
        self.sum_constants = Constants(rest._replace(wide=False))
        self.frame_constants = Constants(rest._replace(features=32, wide=c.wide or c.features > 32))
        self.step_grid = (networks * _tiles(batch * steps, c.step_rows),)
        self.path_grid = (networks * _tiles(batch, d.group),)
        self.frame_grid = (
            networks * _tiles(batch * (steps + 1), c.step_rows),
            _tiles(d.observed, 32),
        )
        blocks, self.sum_warps = _tiles(d.observed, c.features), max(c.features, c.width) // 16
        wanted = _tiles(_WARPS, self.sum_warps * networks * blocks**2)
        self.parts = min(wanted, _tiles(batch * steps, 2 * c.sum_rows))
        self.sum_grid = networks * self.parts, blocks, blocks
        self.sum_shape = networks // net[1] * self.parts, sum_size(o)

    @staticmethod
    def saved_shapes(o: Operands) -> list[Shape]:
        """The table, the timing and the residuals of each step."""
        rows = math.prod(shape_of(o)), o.x.shape[-2] - 1
        return [(*rows, width) for width in (2 * width_of(o), len(TIMING), o.x.shape[-1])]

    def estimate(self, o: Operands) -> Estimate:
        note_kernel("triton")
        options, c, d, new = self.options, self.tiles, self.sizes, o.x.new_empty
        table, timing = new(self.shapes[0]), new(self.shapes[1])
        residuals = new(self.shapes[2]) if options.save else None
        value, weights = new(self.shape), new(self.rows[0], d.paths)
        with torch.cuda.device_of(o.x):
            steps_kernel[self.step_grid](
                o.x, o.bias, o.weight, o.log_dispersion, o.lengths,
                None if o.times is None else moved(o.times, o.x.device), table, timing,
                residuals, options.dt, options.leak, options.hidden_leak, *self.counts,
                *self.clocks, *d, self.step_constants, options.ratio, options.undriven,
                num_stages=1,
            )  # fmt: skip
            weights_kernel[self.path_grid](
                *self._path_arguments(o, table, timing, weights), o.log_dispersion,
                o.observed_mean, o.observed_log_scale, new(weights.shape, dtype=torch.float64),
                value, *d, self.path_constants, num_warps=c.warps, num_stages=1,
            )  # fmt: skip
        return Estimate(value, weights, [] if residuals is None else [table, timing, residuals])

    def gradient(
        self, o: Operands, upstream: Tensor, of_x: bool, weights: Tensor, saved: Sequence[Tensor]
    ) -> Gradient:
        c, d, new, (table, timing, residuals, *_) = self.tiles, self.sizes, o.x.new_empty, saved
        activity, shocks = new(*self.rows, d.hidden), new(*self.rows, d.sources)
        starts = None if o.hidden_log_scale is None else new(self.rows[0], 2, c.width)
        products, sums = new(*self.path_grid, 2, c.width, c.width), new(self.sum_shape)
        of_frames = new((*self.shape, *o.x.shape[-2:]) if of_x else (0,))
        upstream = upstream if upstream.ndim == 2 else upstream.reshape(-1, self.shape[-1])
        moments = upstream, *upstream.stride(), activity, shocks, starts
        shared = (
            o.x, o.weight, o.log_dispersion, o.hidden_log_scale, o.coupling, o.observed_mean,
            o.observed_log_scale, o.hidden_whitening, timing, residuals, *moments, *self.counts,
        )  # fmt: skip
        with torch.cuda.device_of(o.x):
            moments_kernel[self.path_grid](
                *self._path_arguments(o, table, timing, weights), *moments, products,
                *d, self.path_constants, num_warps=c.warps, num_stages=1,
            )  # fmt: skip
            parameters_kernel[self.sum_grid](
                *shared, products, sums, self.parts, self.sum_shape[1], *d, self.sum_constants,
                num_warps=self.sum_warps, num_stages=1,
            )  # fmt: skip
            if of_x:
                frames_kernel[self.frame_grid](
                    *shared, of_frames, *d, self.frame_constants, self.options.ratio, num_stages=1
                )
                of_frames = of_frames.sum_to_size(o.x.shape)
        return Gradient(
            sums.sum(0) if self.sum_shape[0] > 1 else sums.view(-1), of_frames, activity
        )

    def _path_arguments(self, o: Operands, *tensors: Tensor) -> tuple[object, ...]:
        start = o.hidden_mean, o.hidden_log_scale, o.coupling, o.hidden_spread
        noise = o.hidden_dispersion, o.keys, o.seed
        return o.x, o.weight, *start, *noise, *tensors, *self.counts, *self.keys


def _tiles(count: int, size: int) -> int:
    return -(-count // size)
