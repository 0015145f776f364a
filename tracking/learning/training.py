"""The recipe for a lip model."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from tracking.contours import POINTS, corners_of, mirror, normalise
from tracking.learning.augmentation import augment
from tracking.learning.camera import Camera
from tracking.learning.descent import MOUTHS, fit_network
from tracking.learning.examples import Examples
from tracking.learning.negatives import negative
from tracking.model import LipModel

STEPS = 6000
_RENDERED_SHARE = 0.28
_SHOWINGS = 14  # of each patch: making one costs more than filming it again
_MOST_PATCHES = 40_000
_SHAPES = 4000  # that a manifold is fitted to


def train_lip_model(
    speakers: Sequence[Examples],
    rendered: Examples,
    snakes: Tensor | None = None,
    steps: int = STEPS,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: Callable[[range], Iterable[int]] = iter,
    start: LipModel | None = None,
) -> LipModel:
    """Fit a model. Each speaker counts equally, and `progress` may wrap the steps in a bar.

    `snakes`, (n, 40, 2), are outer contours too rough to teach the network. As in the paper, they
    are good enough for its manifold, which learns from them beside the speakers' own.
    With `start`, a copy of that model's network is fine-tuned.
    """
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = LipModel()
    if start:
        model.network.load_state_dict(start.network.state_dict())
    count = min(max(steps * MOUTHS // _SHOWINGS, 200), _MOST_PATCHES)
    sources = [
        speakers[rng.choice(len(speakers))] if speakers and share > _RENDERED_SHARE else rendered
        for share in rng.uniform(size=count)
    ]
    picks = [(source, rng.integers(len(source.lips))) for source in sources]
    augmented = [augment(source.mouths[i], source.lips[i], rng) for source, i in picks]
    mouths, lips = (np.array(part) for part in zip(*augmented, strict=True))
    negatives = np.array([negative(source, rng) for source in sources[::2]])

    # The camera's warps widen the manifold to mouths of other shapes.
    camera = Camera(torch.Generator().manual_seed(seed))
    _, warped = camera(torch.from_numpy(mouths[:_SHAPES]), torch.from_numpy(lips[:_SHAPES]))
    model.lips.fit(_unit_shapes(warped))
    outlines = [torch.from_numpy(source.lips[:, :POINTS]) for source in speakers]
    outlines += [] if snakes is None else [snakes]
    shapes = _unit_shapes(torch.cat(outlines or [warped[:, :POINTS]]))
    model.outlines.fit(shapes[rng.permutation(len(shapes))[:_SHAPES]])

    fit_network(
        model.network.to(device), mouths, lips, negatives, steps, rng, progress, bool(start)
    )
    return model.to(device)


def _unit_shapes(lips: Tensor) -> Tensor:
    """Anchored at the left corner, level and of unit width; each with its mirror image."""
    shapes = normalise(lips, corners_of(lips[:, :POINTS]))
    return torch.cat([shapes, mirror(shapes)]).flatten(1)
