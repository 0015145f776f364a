"""One fold's answers from many recognisers, which share the work of fitting its features."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lipread.configs import option

from benchmarks.word_baselines import BidirectionalGRU, KernelRidge
from lipread.corpora import Clip
from lipread.features import FeatureCache, Features, build_features
from lipread.features.batches import ClipBatch, Reiterable, merged
from lipread.lips.mouths import Mouths, Regions
from lipread.prediction.adaptation import Adapter
from lipread.recognisers import Recogniser, Scores, build_recogniser

BASELINES = {"gru": BidirectionalGRU, "kernel_ridge": KernelRidge}


def defaults(group: str, name: str) -> dict[str, Any]:
    return option(group, name)


@dataclass
class Dropping:
    """Stands in for `Mouths`, and loses a random half of each clip's frames."""

    mouths: Mouths

    def __getattr__(self, name: str) -> Any:
        return getattr(self.mouths, name)

    def regions(self, clip: Clip, height: int, width: int) -> Regions:
        whole = self.mouths.regions(clip, height, width)
        count, chance = len(whole.times), torch.Generator().manual_seed(int(clip.digest[-8:], 16))
        kept = torch.randperm(count, generator=chance)[: (count + 1) // 2].sort().values
        return whole.cut(kept)


@dataclass
class Trial:
    settings: dict[str, Any]  # of the features
    train: Sequence[Clip]
    test: Sequence[Clip]
    cache: Path
    _made: dict[str, list[ClipBatch]] = field(default_factory=dict)

    @cached_property
    def words(self) -> list[str]:
        return sorted({clip.label for clip in self.train})

    @cached_property
    def fitted(self) -> tuple[Features, list[ClipBatch]]:
        features = build_features(self.settings)
        measured = Reiterable(lambda: FeatureCache(features, self.cache).batches(self.train))
        features.fit(measured, self.words)
        return features.eval(), list(merged(map(features, measured), 1 << 24))

    def recogniser(self, settings: dict[str, Any], seed: int) -> Recogniser:
        torch.manual_seed(seed)
        batches, name = self.fitted[1], settings["name"]
        arguments = batches[0].x.shape[2], self.words
        model = (
            BASELINES[name](*arguments)
            if name in BASELINES
            else build_recogniser(settings, *arguments)
        )
        model.fit(batches, torch.Generator().manual_seed(seed))
        return model.eval()

    @torch.no_grad()
    def scores(self, model: Recogniser, frames: str = "all") -> list[Scores]:
        """`frames` is "all", "dropped" or "adapted"."""
        return [scores for batch in self._tests(frames) for scores in model.read(batch)]

    def _tests(self, frames: str) -> list[ClipBatch]:
        if frames not in self._made:
            self._made[frames] = list(self._test_batches(frames))
        return self._made[frames]

    def _test_batches(self, frames: str) -> Iterable[ClipBatch]:
        features, trained = self.fitted
        if frames == "adapted":
            adapter = Adapter(trained[0].x.shape[2])
            adapter.fit(trained)
            return adapter(self._tests("all"))
        if frames == "dropped":
            features = copy.deepcopy(features)
            features.mouths = Dropping(features.mouths)
        cache = self.cache if frames == "all" else None
        return map(features, FeatureCache(features, cache).batches(self.test))
