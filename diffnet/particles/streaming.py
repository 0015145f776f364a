"""A particle filter that takes one frame at a time."""

import copy

import torch
from torch import Tensor

from diffnet.noise import Draw, noise_for
from diffnet.particles.history import Belief, belief
from diffnet.particles.swarm import Swarm
from diffnet.particles.timeline import steps_for
from diffnet.process import Process


class Stream:
    """From `ParticleFilter.stream`. Its memory does not grow, and it gives no gradient."""

    def __init__(
        self, model: Process, draw: Draw, threshold: float, max_step: float | None
    ) -> None:
        self._model, self._draw, self._threshold, self._max_step = model, draw, threshold, max_step
        self._swarm: Swarm | None = None
        self._time = -model.dt

    @torch.no_grad()
    def update(
        self, frame: Tensor, time: float | None = None, missing: Tensor | None = None
    ) -> Belief:
        """Take in a frame `(..., batch, observed)`, and return the belief `(..., batch, nodes)`.

        By default it comes `dt` after the last one. A frame that is refused changes nothing.
        """
        model, time = self._model, self._time + self._model.dt if time is None else float(time)
        known = (
            torch.ones_like(frame, dtype=torch.bool)
            if missing is None
            else ~missing.to(frame.device).expand_as(frame)
        )
        frame = model.sequences(frame.where(known, 0).unsqueeze(-2), None, None).x.squeeze(-2)
        with model.full_precision():
            if self._swarm is None:
                check_first_frame(model, known)
                noise = noise_for(model, self._draw, frame.shape[:-1])
                self._swarm = Swarm(model, noise, self._threshold, False, frame, known)
            elif frame.shape[-2] != self._swarm.noise.shape[-1]:
                raise ValueError(f"this stream has {self._swarm.noise.shape[-1]} sequences")
            elif not self._time < time < torch.inf:
                raise ValueError(f"times must increase, and {time} does not follow {self._time}")
            else:
                self._advance(self._swarm, time - self._time, frame, known)
        self._time = time
        return belief(self._swarm.states, self._swarm.log_weights.softmax(-1))

    @property
    def log_prob(self) -> Tensor:
        """The log-density of the frames so far, `(..., batch)`."""
        return self._started().log_prob()

    def forecast(self, frames: int, interval: float | None = None) -> Belief:
        """The next frames `(..., batch, frames, nodes)`, `interval` apart, or else `dt`."""
        if frames < 1:
            raise ValueError(f"frames must be at least 1, not {frames}")
        future, nothing = copy.copy(self), self._started().states[..., 0, self._model.hidden :]
        future._swarm, step = copy.copy(self._swarm), interval or self._model.dt
        missing = torch.ones_like(nothing, dtype=torch.bool)
        beliefs = [future.update(nothing, future._time + step, missing) for _ in range(frames)]
        return Belief(*(torch.stack(parts, -2) for parts in zip(*beliefs, strict=True)))

    def _advance(self, swarm: Swarm, gap: float, frame: Tensor, known: Tensor) -> None:
        count = int(steps_for(torch.tensor([gap], dtype=torch.float64), self._max_step))
        interval, live = frame.new_full((1, 1), gap / count), known.new_ones(1)
        for left in reversed(range(count)):
            swarm.advance(interval, frame, (left * interval).where(known, torch.inf), live)

    def _started(self) -> Swarm:
        if self._swarm is None:
            raise ValueError("the stream has had no frame yet")
        return self._swarm


def check_first_frame(model: Process, known: Tensor) -> None:
    if not model.observed_start.sources and not known.all():
        raise ValueError("a first frame with missing values needs a model with learn_initial=True")
