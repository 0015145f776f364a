"""The particle filter of a diffusion network whose observed nodes are all known, on the kernels."""

from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import Filtered, Filtering, Recursion, Rollout, particle_filter, plain
from diffnet.kernels.arguments import by_sequence
from diffnet.noise import Resampling, Use, resampling_offsets
from diffnet.particles.guide import slopes
from seqbatch import frame_mask


class Run(NamedTuple):
    log_mean_weight: Tensor  # (M,)
    filtered: Filtered  # its log-weights are those of p(H[t] | O[0], …, O[t])
    noise: Tensor  # (M, S, P, K): the ε that led to each particle


def run_filter(r: Recursion, paths: int, resampling: Resampling) -> Run:
    """Guided, it draws from the dynamics tilted by exp(λ[t]·H[t]), and weighs to undo the tilt.

    A tilted Gaussian step is the same Gaussian moved along, so the estimate stays unbiased.
    """
    f, noise = _bootstrap(r, paths, antithetic=resampling.guided)
    if not resampling.guided:
        result = particle_filter(f, resampling.threshold)
        return Run(result.log_gains.sum(1), result, noise)

    pilot, _ = _bootstrap(r._replace(seed=r.seed + int(Use.PILOT)), paths, antithetic=True)
    guide = slopes(pilot, particle_filter(pilot, max(resampling.threshold, 0.5)))
    (decay, gain, spread, _), ahead = f.steps[..., None].unbind(2), guide[:, 1:]
    shift = spread * ahead @ r.dispersion
    tilted = f._replace(
        push=f.push + (spread * shift @ r.dispersion.mT)[:, :, None],
        evidence=f.evidence + gain * ahead @ by_sequence(r.recurrent, len(ahead)),
        tilt=decay * ahead - guide[:, :-1],
    )
    result = particle_filter(tilted, resampling.threshold)
    constants = (gain * ahead * r.drive).sum(2) + shift.square().sum(2) / 2
    untilted = result.log_weights - (result.states * guide[:, :, None]).sum(-1)
    result = result._replace(log_weights=untilted.log_softmax(-1))
    return Run((result.log_gains + constants).sum(1), result, noise + shift[:, :, None])


def filtered_rollout(r: Recursion, paths: int, resampling: Resampling, moments: bool) -> Rollout:
    """What `rollout` gives, over the lines of descent of the last particles."""
    value, (_, states, _, shares, parents), noise = run_filter(r, paths, resampling)
    if not moments:
        return Rollout(value, shares[:, 0], *[value.new_empty(0)] * 4)
    _, gain, spread, reach = r.each(r.steps)[..., None, None].unbind(2)
    counts, steps = r.each(r.counts), noise.shape[1]
    z = states[:, :-1].sigmoid() * frame_mask(counts, steps)[..., None, None]
    weighted = shares[:, :-1, :, None] * z
    pushed = noise * shares[:, 1:, :, None] * (gain / spread)
    pushed *= frame_mask(counts - 1, steps)[..., None, None]
    return Rollout(
        value,
        shares[:, 0],
        weighted.sum(2),
        (reach**2 * weighted).flatten(1, 2).mT @ z.flatten(1, 2),
        pushed.sum(2),
        pushed.flatten(1, 2).mT @ z.take_along_dim(parents[..., None], 2).flatten(1, 2),
    )


def _bootstrap(r: Recursion, paths: int, antithetic: bool) -> tuple[Filtering, Tensor]:
    """Eq. 7 as the proposal, and its noise.

    If `antithetic`, neighbouring paths get opposite noise. Resampling makes them siblings.
    """
    noise, table = plain.draw_noise(r, paths), r.each(r.steps)
    if antithetic:
        noise[:, :, 1::2] = -noise[:, :, :-1:2]
    _, gain, spread, reach = table[..., None].unbind(2)
    filtering = Filtering(
        r.each(r.start).expand(-1, paths, -1),
        torch.addcmul((gain * r.drive)[:, :, None], spread[..., None], noise @ r.dispersion.mT),
        reach * r.evidence,
        torch.zeros_like(r.evidence),
        r.recurrent,
        r.curvature,
        table,
        r.each(r.counts),
        resampling_offsets(r.seed, r.keys, 0, noise.shape[1]),
    )
    return filtering, noise
