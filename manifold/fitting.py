"""From raw points to patches and their coverage."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from manifold.checks import check_count, check_points
from manifold.coverage import measure_coverage
from manifold.dimension import estimate_dimension
from manifold.learner import Learner
from manifold.local import principal_axes
from manifold.patches import Patches
from manifold.refinement import descend, em_round
from manifold.repeats import merge_repeats
from manifold.selection import Selection, held_out_masks

SAMPLE = 16384  # points that are learned from, unless the patches asked for need more
SAMPLE_NUMBERS = 2**22  # down to a quarter as many where they have many features
PER_PATCH = 64
SUBSPACE = 384  # features, beyond which local components would be slow and mostly noise
MAX_PATCHES = 4096  # links between patches take their square


class Options(NamedTuple):
    """What the caller fixes; `None` is left to the data."""

    dim: int | None
    patches: int | None
    neighbours: int | None
    curved: bool | None
    refine: bool
    seed: int

    def check(self) -> None:
        for name, least in (("dim", 1), ("patches", 1), ("neighbours", 2)):
            if (value := getattr(self, name)) is not None:
                check_count(value, name, least)
        if self.patches and self.patches > MAX_PATCHES:
            raise ValueError(f"patches must be at most {MAX_PATCHES}, not {self.patches}")
        if self.neighbours and self.dim and self.neighbours <= self.dim:
            raise ValueError(f"dimension {self.dim} needs at least {self.dim + 1} neighbours")


@torch.inference_mode(False)  # refinement takes gradients, whatever the caller is doing
@torch.no_grad()
def learn(points: Tensor, groups: Tensor | None, options: Options) -> dict[str, Tensor]:
    """A manifold's stored entries, in the units and dtype of `points`."""
    _check(points, groups, options.dim or 1)
    rows = points.reshape(-1, points.shape[-1])
    sample, kept = _distinct_sample(rows, options)
    origin = sample.mean(0)
    size = (sample - origin).square().sum(1).mean().sqrt()
    sample = (sample - origin) / size
    axes = _leading_subspace(sample, options.dim or 1)
    sample = sample @ axes.T

    options = options._replace(dim=options.dim or estimate_dimension(sample))
    options.check()
    masks = held_out_masks(
        len(sample), None if groups is None else torch.as_tensor(groups).flatten().cpu()[kept]
    )
    (centres, frames, curvatures, widths), neighbours = _learn_patches(sample, masks, options)

    patches = Patches(centres * size, frames, curvatures / size, widths * size)
    entries = {**patches._asdict(), **measure_coverage(patches, sample * size)._asdict()}
    entries |= {
        "centres": patches.centres @ axes + origin,
        "frames": frames @ axes,
        "neighbourhood": torch.tensor(neighbours),
    }
    dtype = torch.promote_types(points.dtype, torch.float32)
    return {key: x.to(dtype) if x.is_floating_point() else x for key, x in entries.items()}


def _learn_patches(sample: Tensor, masks: list[Tensor], options: Options) -> tuple[Patches, int]:
    """Choose the settings with points held out, then fit all of them."""
    dim = options.dim or 1
    if any((~mask).sum() <= dim for mask in masks):
        raise ValueError(f"holding out a group must leave at least {dim + 1} distinct points")
    learners = [Learner(sample[~mask], dim, options.neighbours, options.seed) for mask in masks]
    selection = Selection(learners, [sample[mask] for mask in masks])
    settings = selection.settings(options.patches, options.curved)
    rounds, by_gradient = selection.refinement(settings) if options.refine else (0, False)

    learner = Learner(sample, dim, options.neighbours, options.seed)
    patches = learner.build(settings)
    for _ in range(rounds):
        patches = em_round(learner, settings, patches)
    if by_gradient:
        patches = descend(learner, settings, patches)
    return patches, learner.neighbours(settings)


def _leading_subspace(sample: Tensor, dim: int) -> Tensor:
    """Axes to learn in: all the features, or as in section 4.2 their principal components."""
    count = max(SUBSPACE, 2 * dim)
    if sample.shape[1] <= count:
        return torch.eye(sample.shape[1], dtype=sample.dtype)
    rows = sample[: 4 * count]
    return principal_axes(rows, min(count, len(rows)))


def _check(points: Tensor, groups: Tensor | None, dim: int) -> None:
    check_points(points, "points")
    if not points.is_floating_point() or points.ndim < 2 or points.shape[-1] <= dim:
        raise ValueError(
            f"expected floating-point points of shape (..., features) with more features than "
            f"the dimension, {dim}, not {points.dtype} of shape {tuple(points.shape)}"
        )
    if groups is not None and torch.as_tensor(groups).shape != points.shape[:-1]:
        shapes = f"{tuple(points.shape[:-1])}, not {tuple(groups.shape)}"
        raise ValueError(f"groups must have one number a point, so shape {shapes}")


def _distinct_sample(points: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    """A shuffled sample, and its indices, in float64 on the CPU: that suits small eigenproblems.

    Repeats count once, with or without jitter: they would give patches no width, and held-out
    points a twin.
    """
    generator = torch.Generator().manual_seed(options.seed)
    affordable = min(SAMPLE, SAMPLE_NUMBERS // points.shape[1])
    wanted = max(affordable, SAMPLE // 4, PER_PATCH * (options.patches or 0))
    kept = torch.empty(0, dtype=torch.long)
    for draw in torch.randperm(len(points), generator=generator).split(wanted):
        kept = torch.cat([kept, draw])
        rows = (points[kept].cpu().double().contiguous() + 0.0).numpy()  # −0 becomes 0
        _, first = np.unique(rows.view(f"V{8 * rows.shape[1]}"), return_index=True)
        kept = kept[torch.from_numpy(np.sort(first))]
        if len(kept) > wanted // 2:
            break
    sample = points[kept].cpu().double()
    if len(kept) < (needed := 2 * (options.dim or 1) + 2):
        raise ValueError(f"fitting needs at least {needed} distinct points, not {len(kept)}")
    merged, firsts = merge_repeats(sample)
    return (merged, kept[firsts]) if len(merged) >= needed else (sample, kept)
