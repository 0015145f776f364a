"""Missing values in fitting and classifying. Inside this file they are NaN."""

import torch
from torch import Tensor

from diffnet.network import DiffusionNetwork
from diffnet.particle_filter import ParticleFilter
from diffnet.particles.timeline import checked
from diffnet.statistics import Batch


def marked(net: DiffusionNetwork, batch: Batch, missing: Tensor | None) -> Batch:
    """Check a batch, and put NaN where it is `missing`.

    A network with no learned start is given its first frame, so a feature that is missing there
    takes its first known value.
    """
    data = checked(net, *batch, missing)
    if missing is None or not batch.x.numel():
        return batch._replace(lengths=data.lengths)
    x = data.x.masked_fill(missing.to(data.x.device), torch.nan)
    if not net.observed_start.sources:
        first = x.gather(-2, x.isnan().byte().argmin(-2, keepdim=True)).nan_to_num()
        x = torch.cat([first, x[..., 1:, :]], -2)
    return Batch(x, data.lengths, batch.times)


def completed(
    net: DiffusionNetwork, batch: Batch, paths: int, generator: torch.Generator | None
) -> Batch:
    """The E step of stochastic EM: each network draws what is missing, given the rest."""
    if not (gaps := batch.x.isnan()).any():
        return batch
    return batch._replace(x=ParticleFilter(net, paths).complete(*batch, gaps, generator=generator))
