"""Eqs. 8 and 15 in two Numba kernels: one for the value, and one for the gradient.

Each network's sequences are cut into parts, which threads share. No path is stored: a sequence's
paths stay in the cache until their weights are known, and then go into the moments.
"""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from diffnet.kernels.arguments import Shape
from diffnet.likelihood import start
from diffnet.likelihood.cpu.gradient import differentiate_parts
from diffnet.likelihood.cpu.value import estimate_parts
from diffnet.likelihood.operands import Estimate, Operands, Options, shape_of, sum_places
from diffnet.likelihood.stages import Stages, StepGradient, Timing, row_numbers
from diffnet.noise import keys_for
from diffnet.steps import Sequences
from seqbatch.kernels import note_kernel
from seqbatch.kernels.threads import run_in_chunks

_VALUE_STEPS = 384  # in a part: few enough that they stay in the cache until their paths are run
_GRADIENT_STEPS = 1536  # in a part: few enough to be summed in float32
_WIDEST_VECTOR = 16


def supports(o: Operands, options: Options) -> bool:
    return options.threshold is None and o.x.shape[-2] > 1 and 0 not in shape_of(o)


class Kernels(Stages):
    """For operands of these shapes. What does not depend on their values is worked out once."""

    def __init__(self, o: Operands, options: Options) -> None:
        super().__init__(o, options)
        leading, self.batch = self.shape[:-1], self.shape[-1]
        (self.hidden, sources), (frames, observed) = o.hidden_dispersion.shape, o.x.shape[-2:]
        self.steps, self.nodes = frames - 1, self.hidden + observed
        self.networks, self.sequences = math.prod(leading), math.prod(self.shape)

        # Broadcasting may use a network several times. Each use has its own row of sums.
        shapes = o.bias.shape[:-1], o.x.shape[:-3], o.log_dispersion.shape[:-1]
        rows = [row_numbers(shape, leading, o.x.device).numpy() for shape in shapes]
        self.uses = self.networks // math.prod(shapes[0])
        use = rows[0].argsort(kind="stable").argsort() % self.uses
        self.rows = np.stack([*rows, use], 1)

        self.keys = keys_for(None, self.shape, o.x.device) if o.keys is None else None
        self.is_uniform = o.lengths is None and o.times is None
        self.uniform_timing: Timing | None = None
        self.saved = self.saved_shapes(o) if options.save else [(0, 0), (0, 0, 0), (0, 0, 0)]
        self.sum_size = sum_places(o)["activity_square"].stop
        self.regression_work = self.sequences * self.steps * observed * (self.nodes + 40)
        per_step = options.paths * (4 * self.hidden**2 + 30 * self.hidden + 70 * sources)
        self.path_work = self.sequences * self.steps * per_step

    @staticmethod
    def saved_shapes(o: Operands) -> list[Shape]:
        """Each sequence's residuals, the means of z and ε at each step, and their products with z.

        The residuals are flat, with room to write a whole vector at their end.
        """
        (hidden, sources), (frames, observed) = o.hidden_dispersion.shape, o.x.shape[-2:]
        steps, both = frames - 1, hidden + sources
        shapes = (steps * observed + _WIDEST_VECTOR,), (steps, both), (both, hidden)
        return [(math.prod(shape_of(o)), *shape) for shape in shapes]

    def timing(self, data: Sequences) -> Timing:
        if not self.is_uniform:
            return super().timing(data)
        if self.uniform_timing is None:
            self.uniform_timing = super().timing(data)
        return self.uniform_timing

    def estimate_steps(self, o: Operands, data: Sequences, timing: Timing) -> Estimate:
        note_kernel("numba")
        options, new = self.options, o.x.new_empty
        value, weights = new(self.shape), new((self.sequences, options.paths))
        saved = [new(shape) for shape in self.saved]
        first_states = start.states(o, options.paths, data, self.shape)
        keys = keys_for(o.keys, self.shape, o.x.device) if self.keys is None else self.keys
        size, parts = self._parts(_VALUE_STEPS)
        run_in_chunks(
            estimate_parts, self.networks * parts, self.regression_work + self.path_work, size,
            options.ratio, options.lateral, int(o.seed), *self._shared(o, timing),
            *map(_array, (timing.hidden, o.hidden_dispersion, first_states, keys)),
            value.numpy().ravel(), weights.numpy(), *map(Tensor.numpy, saved),
        )  # fmt: skip
        return Estimate(value, weights, saved if options.save else [])

    def differentiate_steps(
        self, o: Operands, data: Sequences, timing: Timing, upstream: Tensor, of_x: bool,
        saved: Sequence[Tensor],
    ) -> StepGradient:  # fmt: skip
        size, parts = self._parts(_GRADIENT_STEPS)
        sums = o.x.new_empty((self.uses * parts, self.sum_size))
        innovations = o.x.new_zeros((self.networks, self.batch * self.steps * of_x, self.nodes))
        activity = o.x.new_zeros((self.sequences, self.steps, self.hidden))
        run_in_chunks(
            differentiate_parts, self.networks * parts, self.regression_work, size,
            self.options.lateral, *self._shared(o, timing),
            *map(_array, (o.hidden_whitening, upstream.reshape(-1), *saved)),
            sums.numpy(), innovations.numpy(), activity.numpy(),
        )  # fmt: skip
        return StepGradient(sums.sum(0) if len(sums) > 1 else sums[0], innovations, activity)

    def _parts(self, steps: int) -> tuple[int, int]:
        """The sequences in a part of about so many steps, and the parts of a network."""
        parts = -(-self.batch // max(1, steps // self.steps))
        size = -(-self.batch // parts)
        return size, -(-self.batch // size)

    def _shared(self, o: Operands, timing: Timing) -> tuple[np.ndarray, ...]:
        """The arguments that both kernels take. Each has one leading dimension."""
        return (
            self.rows,
            _array(o.x).reshape(-1, self.batch, *o.x.shape[-2:]),
            _array(o.bias).reshape(-1, self.nodes),
            _array(o.weight).reshape(-1, self.nodes, self.nodes),
            _array(o.log_dispersion).reshape(-1, o.x.shape[-1]),
            _array(timing.observed),
            _array(timing.counts),
        )


def _array(tensor: Tensor) -> np.ndarray:
    """Contiguous, for any other layout would compile the kernel again."""
    return np.ascontiguousarray(tensor.numpy(force=True))
