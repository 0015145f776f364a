"""The recipe for a lip model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Generator, Tensor

from tracking.contours import POINTS, corners_of, mirror, normalise
from tracking.learning.camera import FaceCamera, LipCamera
from tracking.learning.descent import BATCH, Network, Schedule, Task, fit_network
from tracking.learning.examples import HEAD, Example
from tracking.learning.losses import face_loss, lip_loss
from tracking.learning.patches import face_patches, lip_patches, make_patches
from tracking.measure import height_of
from tracking.model import LipModel

_SHARES = (0.54, 0.26, 0.2)  # of photographs, of frames of video and of rendered mouths
_SHOWINGS = 25  # of each patch: making one costs more than filming it again
_MOST_PATCHES = 60_000
_SHAPES, _FEWEST_SHAPES = 4000, 16  # that a manifold is fitted to


class LipCorpus(NamedTuple):
    photographs: Sequence[Example] = ()
    speakers: Sequence[Sequence[Example]] = ()
    """The frames of each speaker's videos."""
    rendered: Sequence[Example] = ()
    snakes: Tensor = torch.empty(0, POINTS, 2)
    """Outer contours too rough to teach a network. As in the paper, they serve its manifold."""


def train_lips(model: LipModel, corpus: LipCorpus, schedule: Schedule) -> None:
    """Fit the model's lip network and both its manifolds, in place and on its device."""
    rng, generator = _started(model.network, schedule)
    examples = _drawn(corpus, _patch_count(schedule), rng)
    patches = make_patches(examples, lip_patches, rng, schedule.progress)

    # The camera's warps widen the manifold to mouths of other shapes.
    camera = LipCamera(generator)
    _, warped = camera(*(torch.from_numpy(part[:_SHAPES]) for part in patches[:2]))
    filmed = [torch.from_numpy(frame.lips[None, :POINTS]) for s in corpus.speakers for frame in s]
    outlines = torch.cat([*filmed, corpus.snakes])
    shapes = _unit_shapes(outlines if len(outlines) >= _FEWEST_SHAPES else warped[:, :POINTS])
    mean_lips = model.network.mean_lips
    model.lips.fit(_unit_shapes(warped).to(mean_lips))
    model.outlines.fit(shapes[rng.permutation(len(shapes))[:_SHAPES]].to(mean_lips))

    if not schedule.fine_tune:
        mean_lips.copy_(warped.mean(dim=0))
    fit_network(model.network, Task(patches, camera, lip_loss, negatives=13), schedule, rng)


def train_finder(model: LipModel, corpus: LipCorpus, schedule: Schedule) -> None:
    """Fit the model's face finder in place, to the photographs that have a mesh."""
    rng, generator = _started(model.finder, schedule)
    meshed = LipCorpus([photograph for photograph in corpus.photographs if photograph.relief])
    examples = _drawn(meshed, _patch_count(schedule) * 2 // 3, rng)
    patches = make_patches(examples, face_patches, rng, schedule.progress)
    task = Task(patches, FaceCamera(generator), face_loss, negatives=22)
    fit_network(model.finder, task, schedule, rng)


def _started(network: Network, schedule: Schedule) -> tuple[np.random.Generator, Generator]:
    """Seed a training. Unless it fine-tunes, that includes the network's weights."""
    if not schedule.fine_tune:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(schedule.seed)
            network.load_state_dict(type(network)().state_dict())
    return np.random.default_rng(schedule.seed), Generator().manual_seed(schedule.seed)


def _patch_count(schedule: Schedule) -> int:
    return min(max(schedule.steps * BATCH // _SHOWINGS, 200), _MOST_PATCHES)


def _drawn(corpus: LipCorpus, count: int, rng: np.random.Generator) -> list[Example]:
    """Examples at random. Speakers count equally, and photographs by how unusual they are."""
    frames = [frame for speaker in corpus.speakers for frame in speaker]
    weights = [
        _rarity(corpus.photographs),
        np.array([1 / len(speaker) for speaker in corpus.speakers for _ in speaker]),
        np.ones(len(corpus.rendered)),
    ]
    # A few photographs must not outweigh whole videos.
    shares = np.minimum(_SHARES, [len(each) / 200 for each in weights])
    odds = np.concatenate([s * w / w.sum() for s, w in zip(shares, weights, strict=True)])
    examples = [*corpus.photographs, *frames, *corpus.rendered]
    return [examples[index] for index in rng.choice(len(odds), count, p=odds / odds.sum())]


def _rarity(examples: Sequence[Example]) -> np.ndarray:
    """High for those whose skin, lips and opening are unlike the others'."""
    if len(examples) < 2:
        return np.ones(len(examples))
    lips = torch.from_numpy(np.array([example.lips for example in examples]))
    outer, inner = height_of(lips.unflatten(1, (2, POINTS))).numpy().T
    x, y = HEAD.pixels(np.array([0.5, -0.6])).astype(int)
    skin = [np.median(example.head[y - 10 : y + 10, x - 40 : x + 40]) for example in examples]
    traits = np.transpose([skin, outer - inner, inner])
    traits /= traits.std(axis=0) + 1e-6
    density = np.exp(-cdist(traits, traits[:2000], "sqeuclidean") / 2).mean(axis=1)
    return (density + 0.01) ** -0.9


def _unit_shapes(lips: Tensor) -> Tensor:
    """Anchored at the left corner, level and of unit width; each with its mirror image."""
    shapes = normalise(lips, corners_of(lips[:, :POINTS]))
    return torch.cat([shapes, mirror(shapes)]).flatten(1)
