"""The particle filter in plain torch, one step at a time, for any drift and any gaps."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from diffnet.initial import LearnedStart
from diffnet.kernels import START
from diffnet.kernels.plain_filter import resample
from diffnet.noise import Noise, Use, resampling_offsets
from diffnet.particles.timeline import Timeline
from diffnet.process import Process
from diffnet.steps import integrate
from seqbatch.checks import unmapped

# A bridge takes the drift to stay as it is. It will not, so allow this much more spread.
_BRIDGE_INFLATION = 2.0


class ParticleSet:
    """Weighted particles `(..., batch, paths, nodes)` of the whole state.

    The gradient of `log_prob` is eq. 15: the states are constants, and each path's weight carries
    the gradient of its joint density. With `pathwise` it flows through the states instead. Either
    way the weights are importance weights as functions of the parameters, so second and
    forward-mode derivatives are consistent too.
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
        drawn = self._stop_gradient(first(noise.normal(Use.OBSERVED, START, first.sources)))
        observed = frame.unsqueeze(-2).where(known, drawn)
        hidden = self._stop_gradient(inner(noise.of_start(inner.sources), observed))
        self.states = torch.cat([hidden, observed], -1)

        self.log_weights = hidden.new_full(hidden.shape[:-1], -math.log(noise.paths))
        self._log_total = hidden.new_zeros(noise.shape, dtype=torch.float64)
        if isinstance(first, LearnedStart):
            density = first.log_prob(observed)
            self.log_weights = self.log_weights + density.where(known, self._score(density)).sum(-1)
        if isinstance(inner, LearnedStart):
            density = inner.log_prob(hidden, observed)
            self.log_weights = self.log_weights + self._score(density).sum(-1)

    def log_prob(self) -> Tensor:
        """The log-density of all that has been seen, `(..., batch)`."""
        return self._log_total.to(self.states.dtype) + self.log_weights.logsumexp(-1)

    def along(self, line: Timeline, guided: bool) -> Iterator["ParticleSet"]:
        """Go along a timeline from its start, yielding at each point, the first included."""
        targets, waits = (part.unbind(-2)[1:] for part in line.targets(beyond_frames=guided))
        steps = line.intervals.unbind(-2), targets, waits, line.live().unbind(-1)
        yield self
        for step in zip(*steps, strict=True):
            self.advance(*step)
            yield self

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
        rest = rest._replace(spread=_BRIDGE_INFLATION * rest.spread)
        sigma = model.dispersion[..., None, None, :]
        total = (rest.decay * own.spread).hypot(rest.spread)  # the target's deviation, over σ

        def aim(states: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
            """The observed nodes' mean after the step, and how far it would then miss."""
            mean = own.decay * states[..., n:] + own.gain * drift[..., n:]
            return mean, target - rest.decay * mean - rest.gain * drift[..., n:]

        drift = model.activation(self.states.flatten(-3, -2)).view_as(self.states)
        ahead = _log_normal(aim(self.states, drift)[1], total * sigma).where(aimed, 0).sum(-1)
        self._reweight(self._stop_gradient(ahead), live)
        states, drift = (
            t.take_along_dim(self.parents[..., None], -2) for t in (self.states, drift)
        )

        mean, miss = aim(states, drift)
        kalman_gain = (rest.decay * own.spread.square() / total.square()).where(aimed, 0)
        deviation = sigma * own.spread * (rest.spread / total).where(aimed, 1)
        drawn = (
            mean
            + kalman_gain * miss
            + deviation * noise.normal(Use.OBSERVED, self.steps, model.observed)
        )
        observed = target.where(known, self._stop_gradient(drawn))
        shock = noise.normal(Use.HIDDEN, self.steps, model.hidden_dispersion.shape[1])
        centre = inner.decay * states[..., :n] + inner.gain * drift[..., :n]
        hidden = self._stop_gradient(centre + inner.spread * shock @ model.hidden_dispersion.mT)

        # The weights counted the target early; what is left of that guess comes off again.
        bridged = aimed & ~known
        left = _log_normal(
            miss - rest.decay * (observed - mean), sigma * rest.spread.where(bridged, 1)
        )
        whitened = (hidden - centre) / inner.spread @ model.hidden_whitening.mT
        joint = (
            _log_normal(observed - mean, sigma * own.spread).sum(-1) - whitened.square().sum(-1) / 2
        )
        change = self._score(joint) - self._stop_gradient(left.where(bridged, 0).sum(-1))
        self.log_weights = self.log_weights + change.where(live[..., None], 0)
        self.states = torch.cat([hidden, observed], -1).where(live[..., None, None], self.states)
        self.steps += 1

    def _reweight(self, gain: Tensor, live: Tensor) -> None:
        """Add to the log-weights, and resample where too few paths count."""
        log_weights = self.log_weights + gain.where(live[..., None], 0)
        log_total = log_weights.detach().logsumexp(-1)
        self._log_total = self._log_total + log_total
        log_weights = log_weights - log_total[..., None]
        offsets = resampling_offsets(self.noise.seed, self.noise.keys, self.steps, 1)
        threshold = self.threshold * live[..., None]
        self.parents, due = resample(
            log_weights.detach(), offsets.view(self.noise.shape), threshold
        )
        inherited = log_weights.gather(-1, self.parents)
        # A child's weight is the mean, but it keeps the gradient of its parent's.
        even = inherited - inherited.detach() - math.log(self.noise.paths)
        self.log_weights = even.where(due, inherited)

    def _stop_gradient(self, value: Tensor) -> Tensor:
        return value if self.pathwise else value.detach()

    def _score(self, density: Tensor) -> Tensor:
        """Zero, with the gradient that eq. 15 takes from the log-density of what was drawn."""
        return torch.zeros_like(density) if self.pathwise else density - density.detach()


def check_first_frame(model: Process, known: Tensor) -> None:
    if not model.observed_start.sources and not unmapped(known).all():
        raise ValueError("a first frame with missing values needs a model with learn_initial=True")


def refuse_tangents(model: Process, x: Tensor) -> None:
    """`no_grad` does not stop forward mode, which would miss whatever is drawn or fused."""
    if any(unpack_dual(tensor).tangent is not None for tensor in (x, *model.parameters())):
        raise ValueError("this result of a particle filter has no forward-mode derivative")


def _log_normal(offset: Tensor, deviation: Tensor) -> Tensor:
    return -(offset / deviation).square() / 2 - (deviation * math.sqrt(math.tau)).log()
