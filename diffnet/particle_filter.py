"""Likelihoods of long or incomplete sequences, and inference of the states behind them."""

from collections.abc import Iterator

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from diffnet.likelihood import log_density
from diffnet.network import DiffusionNetwork, Keys, Lengths, Observations, Scores, Times
from diffnet.noise import Draw, Resampling, noise_for, resampling_offsets
from diffnet.particles.decoding import best_particles, climb
from diffnet.particles.fused import run_filter
from diffnet.particles.history import Belief, History, belief, drawn_path, smoothed_weights
from diffnet.particles.online import OnlineFilter
from diffnet.particles.particle_set import ParticleSet, check_first_frame, refuse_tangents
from diffnet.particles.timeline import Timeline, checked, extended, timeline_of
from diffnet.process import Process
from seqbatch.checks import check_optional_tensors

Missing = Bool[Tensor, "..."] | None


class ParticleFilter(nn.Module):
    """Draws hidden paths as eq. 8 does, but resamples them before one takes all the weight.

    Args:
        model: A `DiffusionNetwork`, or a `Diffusion` with any drift.
        paths: The number of particles for each sequence.
        threshold: Resample when the effective share of the paths falls below it. 0 never does.
        guided: Steer the paths by the frames that are yet to come.
        max_step: Take several Euler steps between frames that are further apart than this.
        pathwise: Differentiate through the paths, in place of eq. 15.

    The methods take `x`, `lengths` and `times` as `DiffusionNetwork` does, and `missing`, which
    broadcasts to `x` and is true at values that were not observed. States are
    `(..., batch, frames, nodes)`, hidden nodes first, and zero in the padding.

    Example:
        >>> pf = ParticleFilter(DiffusionNetwork(observed=3, hidden=2))
        >>> pf.smooth(torch.randn(4, 100, 3)).mean.shape
        torch.Size([4, 100, 5])
    """

    def __init__(
        self,
        model: Process,
        paths: int = 20,
        *,
        threshold: float = 0.5,
        guided: bool = True,
        max_step: float | None = None,
        pathwise: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= threshold <= 1 or not (max_step is None or max_step > 0):
            raise ValueError("threshold must be from 0 to 1, and max_step must be positive")
        self.model, self.paths, self.threshold = model, paths, float(threshold)
        self.guided, self.max_step, self.pathwise = guided, max_step, pathwise

    def log_prob(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, generator: torch.Generator | None = None, keys: Keys = None,
    ) -> Scores:  # fmt: skip
        """The log of an unbiased estimate of the density of what was observed, with a gradient."""
        check_optional_tensors(keys=keys)
        with self.model.full_precision():
            draw = self._draw(generator, self.guided)._replace(keys=keys)
            if (net := self._fusable(missing)) is not None and not self.pathwise:
                return log_density(net, x, lengths, times, draw)
            data = checked(self.model, x, lengths, times, missing)
            if not (self.pathwise or self.model.learns_hidden_drift):
                refuse_tangents(self.model, x)
                if torch.is_grad_enabled():
                    raise ValueError("this hidden dispersion has low rank: use pathwise=True")
            *_, particles = self._plain(timeline_of(data, missing, self.max_step), draw)
            return particles.log_prob()

    forward = log_prob

    @torch.no_grad()
    def filter(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, generator: torch.Generator | None = None,
    ) -> Belief:  # fmt: skip
        """Each state, given the frames up to it."""
        with self.model.full_precision():
            history, line = self._history(x, lengths, times, missing, self._draw(generator, False))
            return Belief(*map(line.at_frames, belief(history.states, history.log_weights.exp())))

    @torch.no_grad()
    def smooth(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, generator: torch.Generator | None = None,
    ) -> Belief:  # fmt: skip
        """Each state, given the whole sequence. It costs paths² a step."""
        with self.model.full_precision():
            draw = self._draw(generator, self.guided)
            history, line = self._history(x, lengths, times, missing, draw)
            weights = smoothed_weights(self.model, history, line)
            return Belief(*map(line.at_frames, belief(history.states, weights)))

    @torch.no_grad()
    def complete(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, generator: torch.Generator | None = None,
    ) -> Observations:  # fmt: skip
        """`x` with one joint draw of its missing values, given the whole sequence."""
        with self.model.full_precision():
            draw = self._draw(generator, self.guided)
            history, line = self._history(x, lengths, times, missing, draw)
            uniform = noise_for(self.model, draw, line.lengths.shape)
            offsets = resampling_offsets(uniform.seed, uniform.keys, 0, 1).view(uniform.shape)
            return line.at_frames(drawn_path(history, offsets))[..., self.model.hidden :]

    @torch.no_grad()
    def most_likely_path(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, generator: torch.Generator | None = None,
    ) -> Float[Tensor, "... batch frames nodes"]:  # fmt: skip
        """The peak of the joint density that is nearest to the best path through the particles."""
        if not self.model.learns_hidden_drift:
            raise ValueError("this hidden dispersion has low rank, so paths have no density")
        with self.model.full_precision():
            draw = self._draw(generator, self.guided)
            history, line = self._history(x, lengths, times, missing, draw)
            start = best_particles(self.model, history, line)
            return line.at_frames(climb(self.model, start, line))

    @torch.no_grad()
    def forecast(
        self, x: Observations, lengths: Lengths = None, times: Times = None,
        missing: Missing = None, *, ahead: int, interval: float | None = None,
        generator: torch.Generator | None = None,
    ) -> Belief:  # fmt: skip
        """The `ahead` frames after each sequence's last one, `interval` apart, or else `dt`."""
        if ahead < 1 or not (interval is None or interval > 0):
            raise ValueError("ahead and interval must be positive")
        data = checked(self.model, x, lengths, times, missing)
        x, lengths, times, missing = extended(data, missing, ahead, interval or self.model.dt)
        whole = self.filter(x, lengths, times, missing, generator=generator)
        frames = lengths[..., None] + torch.arange(-ahead, 0, device=x.device)
        index = frames.clamp(min=0).expand(*whole.mean.shape[:-2], -1)[..., None]
        return Belief(*(part.take_along_dim(index, -2) for part in whole))

    def stream(self, generator: torch.Generator | None = None) -> OnlineFilter:
        """A filter that takes one frame at a time."""
        return OnlineFilter(self.model, Draw(self.paths, generator), self.threshold, self.max_step)

    def _draw(self, generator: torch.Generator | None, guided: bool) -> Draw:
        return Draw(self.paths, generator, None, Resampling(self.threshold, guided))

    def _fusable(self, missing: Missing) -> DiffusionNetwork | None:
        """The kernels take the paper's drift, with every observed node known at every step."""
        whole = missing is None and self.max_step is None
        return self.model if whole and isinstance(self.model, DiffusionNetwork) else None

    def _history(
        self, x: Tensor, lengths: Lengths, times: Times, missing: Missing, draw: Draw
    ) -> tuple[History, Timeline]:
        assert draw.resampling is not None
        line = timeline_of(checked(self.model, x, lengths, times, missing), missing, self.max_step)
        refuse_tangents(self.model, x)
        net = self._fusable(missing)
        if net is None or not net.hidden or not line.intervals.numel():
            points = [(s.states, s.log_weights, s.parents) for s in self._plain(line, draw)]
            states, log_weights, parents = (
                torch.stack(parts, points[0][1].ndim - 1) for parts in zip(*points, strict=True)
            )
            return History(states, log_weights.log_softmax(-1), parents[..., 1:, :]), line
        recursion, shape = net.recursion(x, lengths, times, draw)
        _, hidden, log_weights, _, parents = (
            part.unflatten(0, shape)
            for part in run_filter(recursion, self.paths, draw.resampling).filtered
        )
        observed = line.x[..., None, :].expand(*hidden.shape[:-1], -1)
        return History(torch.cat([hidden, observed], -1), log_weights, parents), line

    def _plain(self, line: Timeline, draw: Draw) -> Iterator[ParticleSet]:
        first, known = line.x[..., 0, :], line.known[..., 0, :]
        check_first_frame(self.model, known | (line.lengths == 0)[..., None])
        noise = noise_for(self.model, draw, line.lengths.shape)
        particles = ParticleSet(self.model, noise, self.threshold, self.pathwise, first, known)
        return particles.along(line, guided=bool(draw.resampling and draw.resampling.guided))
