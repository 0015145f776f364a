"""The particle filter in plain torch, one step at a time, for any drift and any gaps."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from diffnet.initial import LearnedStart
from diffnet.kernels import START
from diffnet.kernels.plain_filter import resample
from diffnet.noise import Noise, Use, resampling_offsets
from diffnet.particles.timeline import Timeline
from diffnet.process import Process
from diffnet.steps import integrate

# A bridge takes the drift to stay as it is. It will not, so allow this much more spread.
_DOUBT = 2.0


class Swarm:
    """Weighted particles `(..., batch, paths, nodes)` of the whole state.

    The gradient of `log_prob` is eq. 15: the states are constants, and each path's weight carries
    the gradient of its joint density. With `pathwise` it flows through the states instead.
    """

    def __init__(
        self,
        model: Process,
        noise: Noise,
        threshold: float,
        pathwise: bool,
        frame: Tensor,
        known: Tensor,
    ) -> None:
        self.model, self.noise, self.threshold, self.pathwise = model, noise, threshold, pathwise
        self.steps = 0
        self.parents = torch.arange(noise.paths, device=frame.device).expand(*noise.shape, -1)
        first, inner, known = model.observed_start, model.hidden_start, known.unsqueeze(-2)
        drawn = self._drawn(first(noise.normal(Use.OBSERVED, START, first.sources)))
        observed = frame.unsqueeze(-2).where(known, drawn)
        hidden = self._drawn(inner(noise.of_start(inner.sources), observed))
        self.states = torch.cat([hidden, observed], -1)

        self.log_weights = hidden.new_full(hidden.shape[:-1], -math.log(noise.paths))
        self._log_total = hidden.new_zeros(noise.shape, dtype=torch.float64)
        if isinstance(first, LearnedStart):
            density = first.log_prob(observed)
            self.log_weights = self.log_weights + density.where(known, self._score(density)).sum(-1)
        if isinstance(inner, LearnedStart):
            self.log_weights = self.log_weights + self._score(inner.log_prob(hidden, observed)).sum(
                -1
            )

    def log_prob(self) -> Tensor:
        """The log-density of all that has been seen, `(..., batch)`."""
        return self._log_total.to(self.states.dtype) + self.log_weights.logsumexp(-1)

    def advance(self, interval: Tensor, target: Tensor, wait: Tensor, live: Tensor) -> None:
        """Take one step of `interval` `(..., batch, 1)`, in the sequences that are `live`.

        Each observed node will be at `target` a time `wait` after the step: 0 if that is now, and
        infinity if nothing is known. A node that has to wait is drawn from a bridge to its target.
        """
        model, n, noise = self.model, self.model.hidden, self.noise
        interval, target, wait = (t.unsqueeze(-2) for t in (interval, target, wait))
        aimed, known = wait.isfinite(), wait == 0
        own, inner = integrate(interval, model.leak), integrate(interval, model.hidden_leak)
        rest = integrate(wait.where(aimed, 0), model.leak)
        rest = rest._replace(spread=_DOUBT * rest.spread)
        sigma = model.dispersion[..., None, None, :]
        total = (rest.decay * own.spread).hypot(rest.spread)  # the target's deviation, over σ

        def aim(states: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
            """The observed nodes' mean after the step, and how far it would then miss."""
            mean = own.decay * states[..., n:] + own.gain * drift[..., n:]
            return mean, target - rest.decay * mean - rest.gain * drift[..., n:]

        drift = model.activation(self.states.flatten(-3, -2)).view_as(self.states)
        ahead = _log_normal(aim(self.states, drift)[1], total * sigma).where(aimed, 0).sum(-1)
        self._reweigh(self._drawn(ahead), live)
        states, drift = (
            t.take_along_dim(self.parents[..., None], -2) for t in (self.states, drift)
        )

        mean, miss = aim(states, drift)
        pull = (rest.decay * own.spread.square() / total.square()).where(aimed, 0)
        deviation = sigma * own.spread * (rest.spread / total).where(aimed, 1)
        drawn = (
            mean + pull * miss + deviation * noise.normal(Use.OBSERVED, self.steps, model.observed)
        )
        observed = target.where(known, self._drawn(drawn))
        shock = noise.normal(Use.HIDDEN, self.steps, model.hidden_dispersion.shape[1])
        centre = inner.decay * states[..., :n] + inner.gain * drift[..., :n]
        hidden = self._drawn(centre + inner.spread * shock @ model.hidden_dispersion.mT)

        # The weights counted the target early; what is left of that guess comes off again.
        bridged = aimed & ~known
        left = _log_normal(
            miss - rest.decay * (observed - mean), sigma * rest.spread.where(bridged, 1)
        )
        whitened = (hidden - centre) / inner.spread @ model.hidden_whitening.mT
        joint = (
            _log_normal(observed - mean, sigma * own.spread).sum(-1) - whitened.square().sum(-1) / 2
        )
        change = self._score(joint) - self._drawn(left.where(bridged, 0).sum(-1))
        self.log_weights = self.log_weights + change.where(live[..., None], 0)
        self.states = torch.cat([hidden, observed], -1).where(live[..., None, None], self.states)
        self.steps += 1

    def _reweigh(self, gain: Tensor, live: Tensor) -> None:
        """Add to the log-weights, and resample where too few paths count."""
        log_weights = self.log_weights + gain.where(live[..., None], 0)
        log_total = log_weights.detach().logsumexp(-1)
        self._log_total, log_weights = (
            self._log_total + log_total,
            log_weights - log_total[..., None],
        )
        offsets = resampling_offsets(self.noise.seed, self.noise.keys, self.steps, 1)
        threshold = self.threshold * live[..., None]
        self.parents, due = resample(
            log_weights.detach(), offsets.view(self.noise.shape), threshold
        )
        inherited = log_weights.gather(-1, self.parents)
        # A child's weight is the mean, but it keeps the gradient of its parent's.
        even = inherited - inherited.detach() - math.log(self.noise.paths)
        self.log_weights = even.where(due, inherited)

    def _drawn(self, value: Tensor) -> Tensor:
        return value if self.pathwise else value.detach()

    def _score(self, log_density: Tensor) -> Tensor:
        """Zero, with the gradient that eq. 15 takes from what was drawn."""
        return (
            torch.zeros_like(log_density) if self.pathwise else log_density - log_density.detach()
        )


def run_swarm(swarm: Swarm, line: Timeline, guided: bool) -> Iterator[Swarm]:
    """Take a new swarm along a timeline, yielding it at each point, the first included."""
    targets, waits = (part.unbind(-2)[1:] for part in line.targets(beyond_frames=guided))
    yield swarm
    for step in zip(line.intervals.unbind(-2), targets, waits, line.live().unbind(-1), strict=True):
        swarm.advance(*step)
        yield swarm


def _log_normal(offset: Tensor, deviation: Tensor) -> Tensor:
    return -(offset / deviation).square() / 2 - (deviation * math.sqrt(math.tau)).log()
