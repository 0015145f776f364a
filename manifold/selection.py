"""Choosing settings, and how far to refine, by the distance of held-out points."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from manifold.learner import Learner, Settings
from manifold.patches import Patches
from manifold.projector import Projector
from manifold.refinement import descend, em_round

GAIN = 0.98  # of the error, for a larger model to be worth its cost
SMALL_GAIN = 0.99  # for a change that costs queries nothing
EXACT = 1e-4  # of the data's size: errors below this are all as good
FOLDS = 5
ALWAYS_TRIED = 32  # patches: a few may do no better than one, where more would
MAX_PATCHES = 256
MAX_CURVED_DIM = 12  # beyond it the dim² terms of curvature are tried only on request
MAX_EM_ROUNDS = 4
NORMALS = (1, 2, 4, 8)
CHOICES = {
    "overlap": (1.25, 1.5, 2, 3, 5, 8),
    "ridge": (1e-4, 1e-2, 0.3, 3),
    "width": (0.35, 0.5, 0.7, 1),
}


def held_out_masks(count: int, groups: Tensor | None) -> list[Tensor]:
    """Folds of shuffled points: one fifth of many points, every fifth of few, or whole groups."""
    if groups is None:
        fold = torch.arange(count) % FOLDS
        return [fold == index for index in range(min(FOLDS, count, math.ceil(1000 / count)))]
    fold = groups.unique(return_inverse=True)[1] % 3
    return [fold == index for index in fold.unique()]


class Score(NamedTuple):
    """How a model does on held-out points."""

    error: float  # their typical distance
    log_volume: float  # of the surface, up to a constant
    codimension: float  # how many directions their residuals really take

    def beats(self, other: "Score", gain: float) -> bool:
        """Whether this error is below `gain` times the other, once a larger surface is paid for.

        Error alone would favour a surface that crumples to fill the noise. But that only trades
        error for volume: the points' density, 1 / (volume × error^codimension), does not rise.
        At the same error, a far smaller surface wins: it has stopped bridging empty space.
        """
        worsening, growth = math.log(self.error / other.error), self.log_volume - other.log_volume
        if growth < -1 and worsening < -math.log(gain):
            return True
        return worsening + max(0.0, growth) / self.codimension < math.log(gain)


class Selection:
    """Learners on part of the points, and the rest to judge them by."""

    def __init__(self, learners: list[Learner], held_out: list[Tensor]) -> None:
        self.learners, self.held_out = learners, held_out
        self.dim, self.features = learners[0].dim, held_out[0].shape[1]
        self._scores: dict[Settings, Score] = {}

    def settings(self, patches: int | None, curved: bool | None) -> Settings:
        """Double the patches until that twice fails to help, then tune the rest one by one."""
        normals = self._normals(curved)
        most = min(MAX_PATCHES, len(self.learners[0].points) // 2)
        best = Settings(patches or 1, normals[0])
        count = best.patches
        while count <= (patches or min(most, max(ALWAYS_TRIED, 4 * best.patches))):
            for shape in (normals[0], min(normals[-1], 4)):
                best = self._better(Settings(count, shape), best, GAIN)
            count *= 2
        for name, choices in CHOICES.items():
            best = self._climb(best, name, choices)
        # Every normal slows every query, so start again from the fewest.
        best = best._replace(normals=normals[0])
        for count in normals[1:]:
            best = self._better(best._replace(normals=count), best, GAIN)
        return best

    def refinement(self, settings: Settings) -> tuple[int, bool]:
        """How many rounds of EM help, and whether gradient descent then does."""
        models, rounds = [learner.build(settings) for learner in self.learners], 0

        def attempt(refine: Callable[[Learner, Settings, Patches], Patches]) -> bool:
            refined = [refine(a, settings, b) for a, b in zip(self.learners, models, strict=True)]
            if helps := self._score(refined).beats(self._score(models), SMALL_GAIN):
                models[:] = refined
            return helps

        while rounds < MAX_EM_ROUNDS and attempt(em_round):
            rounds += 1
        return rounds, attempt(descend)

    def _score(self, models: list[Patches]) -> Score:
        residuals, offsets = [], []
        for patches, points in zip(models, self.held_out, strict=True):
            projector = Projector(patches)
            closest = projector(points)
            residuals.append(points - closest)
            offsets.append(closest - patches.centres[projector.nearest(points)])
        residual, cell_radius = torch.cat(residuals), _typical_length(torch.cat(offsets))
        directions = normalize(residual[:256], dim=1)
        alikeness = float((directions @ directions.T).square().mean())
        return Score(
            error=_typical_length(residual),
            log_volume=math.log(len(models[0].centres)) + self.dim * math.log(cell_radius),
            codimension=max(1, 1 / (alikeness + 1e-9) - self.dim),
        )

    def _better(self, challenger: Settings, holder: Settings, gain: float) -> Settings:
        for settings in {challenger, holder} - self._scores.keys():
            self._scores[settings] = self._score([each.build(settings) for each in self.learners])
        return challenger if self._scores[challenger].beats(self._scores[holder], gain) else holder

    def _climb(self, best: Settings, name: str, choices: tuple[Any, ...]) -> Settings:
        """Step through one setting's choices, up and then down, for as long as that helps."""
        start = choices.index(getattr(best, name))
        for direction in (choices[start + 1 :], choices[:start][::-1]):
            for value in direction:
                previous, best = (
                    best,
                    self._better(best._replace(**{name: value}), best, SMALL_GAIN),
                )
                if best == previous:
                    break
        return best

    def _normals(self, curved: bool | None) -> list[int]:
        if curved is False or (curved is None and self.dim > MAX_CURVED_DIM):
            return [0]
        most = min(self.features - self.dim, self.dim * (self.dim + 1) // 2)
        counts = sorted({min(count, most) for count in NORMALS})
        return counts if curved else [0, *counts]


def _typical_length(vectors: Tensor) -> float:
    """The mean length, with the longest hundredth cut short so that no stray point rules it."""
    lengths = vectors.norm(dim=1)
    longest = lengths.quantile(0.99, interpolation="lower").maximum(10 * lengths.median())
    return float(lengths.minimum(longest).mean()) + EXACT
