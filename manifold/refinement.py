"""Lowering the mean of ‖x − P(x)‖² over the samples, by EM and by gradient descent."""

import torch
from torch import Tensor

from manifold.learner import Learner, Settings
from manifold.local import fit_flat
from manifold.patches import Patches, heights, orthonormalise
from manifold.projector import Projector

STEPS = 60
BATCH = 512
MOMENTUM = 0.8
RATE = 0.15  # the first steps move a patch by this share of the present error


def em_round(learner: Learner, settings: Settings, patches: Patches) -> Patches:
    """One round of EM for a mixture in which each patch explains the samples around it.

    E: a patch is responsible for a sample that is near its centre and close to its surface.
    M: each patch is fitted again, to its samples weighted so.
    """
    near, _, _ = learner.planes(settings)
    samples = learner.points[near]
    offsets = samples - patches.centres[:, None]
    along, across = (offsets @ patches.frames.mT).permute(2, 0, 1).tensor_split([patches.dim])
    height = heights(patches.curvatures, along)
    inside = along.square().sum(0)
    outside = offsets.square().sum(2) - inside + (height * (height - 2 * across)).sum(0)

    spreads = patches.widths[:, None] / settings.width
    noise = outside.mean().clamp_min(1e-14)
    density = (-inside / (2 * spreads**2) - outside / (2 * noise)).clamp(-500, 0).exp()
    totals = density.new_zeros(len(learner.points)).index_add(0, near.flatten(), density.flatten())
    weights = (density / totals[near] + 1e-6)[..., None]  # a patch is never left with nothing
    weights = weights / weights.sum(1, keepdim=True)

    plane = fit_flat(samples, weights, (weights.mT @ samples)[:, 0], patches.dim)
    return learner.finish(settings, samples, weights, *plane)


@torch.enable_grad()
def descend(learner: Learner, settings: Settings, patches: Patches) -> Patches:
    """Stochastic gradient descent on all centres, frames and curvatures together.

    Frames stay orthonormal and widths stay as they are: otherwise the error is least when P is
    the identity. Each patch's step is normalised, so that no rate depends on the data's units.
    """
    points, generator = learner.points, torch.Generator().manual_seed(learner.seed)
    parts = [part.clone().requires_grad_() for part in patches[:3]]
    velocities = [torch.zeros_like(part) for part in parts]

    def assemble() -> Patches:
        return Patches(parts[0], orthonormalise(parts[1]), parts[2], patches.widths)

    lever = patches.widths / settings.width * patches.dim**0.5  # from a centre to its samples
    for step in range(STEPS):
        batch = points[torch.randperm(len(points), generator=generator)[:BATCH]]
        error = (Projector(assemble())(batch) - batch).square().sum(1).mean()
        gradients = torch.autograd.grad(error, parts, materialize_grads=True)
        stride = RATE * (1 - step / STEPS) * error.detach().sqrt()
        for power, (part, velocity) in enumerate(zip(parts, velocities, strict=True)):
            _step(part, velocity.lerp_(gradients[power], 1 - MOMENTUM), stride / lever**power)
    return Patches(*(part.detach() for part in assemble()))


@torch.no_grad()
def _step(part: Tensor, direction: Tensor, lengths: Tensor) -> None:
    """Move each patch against `direction`, by its length at most."""
    norms = direction.flatten(1).norm(dim=1)
    scales = lengths / (norms + norms.mean() + 1e-300)
    part -= direction * scales.view(-1, *[1] * (part.ndim - 1))
