"""A particle filter that takes one frame at a time."""

import copy

import torch
from torch import Tensor

from diffnet.noise import Draw, noise_for
from diffnet.particles.history import Belief, belief
from diffnet.particles.particle_set import ParticleSet, check_first_frame, refuse_tangents
from diffnet.particles.timeline import steps_for
from diffnet.process import Process
from seqbatch.checks import check_optional_tensors


class OnlineFilter:
    """From `ParticleFilter.stream`. Its memory does not grow, and it gives no gradient."""

    def __init__(
        self, model: Process, draw: Draw, threshold: float, max_step: float | None
    ) -> None:
        self._model, self._draw, self._threshold, self._max_step = model, draw, threshold, max_step
        self._particles: ParticleSet | None = None
        self._time = -model.dt

    @torch.no_grad()
    def update(
        self, frame: Tensor, time: float | None = None, missing: Tensor | None = None
    ) -> Belief:
        """Take in a frame `(..., batch, observed)`, and return the belief `(..., batch, nodes)`.

        By default it comes `dt` after the last one. A frame that is refused changes nothing.
        """
        check_optional_tensors(frame=frame, missing=missing)
        model, time = self._model, self._time + self._model.dt if time is None else float(time)
        refuse_tangents(model, frame)
        known = torch.ones_like(frame, dtype=torch.bool)
        known = known if missing is None else known & ~missing.to(frame.device)
        frame = model.sequences(frame.where(known, 0).unsqueeze(-2), None, None).x.squeeze(-2)
        with model.full_precision():
            if self._particles is None:
                check_first_frame(model, known)
                noise = noise_for(model, self._draw, frame.shape[:-1])
                self._particles = ParticleSet(model, noise, self._threshold, False, frame, known)
            elif frame.shape[-2] != self._particles.noise.shape[-1]:
                raise ValueError(f"this stream has {self._particles.noise.shape[-1]} sequences")
            elif not self._time < time < torch.inf:
                raise ValueError(f"times must increase, and {time} does not follow {self._time}")
            else:
                self._advance(self._particles, time - self._time, frame, known)
        self._time = time
        return belief(self._particles.states, self._particles.log_weights.softmax(-1))

    @property
    def log_prob(self) -> Tensor:
        """The log-density of the frames so far, `(..., batch)`."""
        return self._started().log_prob()

    def forecast(self, frames: int, interval: float | None = None) -> Belief:
        """The next frames `(..., batch, frames, nodes)`, `interval` apart, or else `dt`."""
        if frames < 1:
            raise ValueError(f"frames must be at least 1, not {frames}")
        future, nothing = copy.copy(self), self._started().states[..., 0, self._model.hidden :]
        future._particles, step = copy.copy(self._particles), interval or self._model.dt
        missing = torch.ones_like(nothing, dtype=torch.bool)
        beliefs = [future.update(nothing, future._time + step, missing) for _ in range(frames)]
        return Belief(*(torch.stack(parts, -2) for parts in zip(*beliefs, strict=True)))

    def _advance(self, particles: ParticleSet, gap: float, frame: Tensor, known: Tensor) -> None:
        count = int(steps_for(torch.tensor([gap], dtype=torch.float64), self._max_step))
        interval, live = frame.new_full((1, 1), gap / count), known.new_ones(1)
        for left in reversed(range(count)):
            particles.advance(interval, frame, (left * interval).where(known, torch.inf), live)

    def _started(self) -> ParticleSet:
        if self._particles is None:
            raise ValueError("the stream has had no frame yet")
        return self._particles
