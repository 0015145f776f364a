"""Features, a recogniser and a verifier together: all that one fold learns."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice, zip_longest
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lipread.common.devices import seeded
from lipread.common.ranks import rank_in, share
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import ClipBatch, FeatureCache, Features, Take, build_features
from lipread.features.batches import kept, merged, spooled
from lipread.prediction.adaptation import Adapter
from lipread.prediction.timing import Timing
from lipread.prediction.verifier import Verifier, exemplars_of, shuffled
from lipread.recognisers import (
    Recogniser,
    Scores,
    WordRecogniser,
    best,
    build_recogniser,
    words_in,
)
from seqbatch import Reiterable
from seqbatch.ranks import Group

_LEAD_CLIPS = 30


class Reading(NamedTuple):
    """What a pipeline makes of one take."""

    scores: Scores
    known: float | None  # the log-odds that it is of a known word; None for sentences


class Pipeline(nn.Module):
    """Scores the labels that a clip may have, and tells whether it has any of them.

    Its `facts` are what it keeps beside tensors: the settings of `features` and `model`, the
    learning `curve`, the `measured` width, the `timing`, and the `lead` by which a training clip's
    word usually beats the mean score, which is the unit of margins.
    """

    def __init__(
        self, features: Features, recogniser: Recogniser, facts: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.features, self.recogniser, self.facts = features, recogniser, dict(facts)
        self.adapter = Adapter(recogniser.width) if recogniser.adapts else None
        words = isinstance(recogniser, WordRecogniser)
        self.verifier = Verifier(features.thresholds) if words else None
        self.place = nn.Buffer(torch.zeros(()), persistent=False)

    @property
    def words(self) -> list[str]:
        return self.recogniser.words

    @property
    def device(self) -> torch.device:
        return self.place.device

    @classmethod
    def fit(
        cls,
        settings: Mapping[str, Any],
        clips: Sequence[Clip],
        seed: int,
        cache: FeatureCache,
        device: torch.device,
        group: Group = None,
        measured: Iterable[ClipBatch] | None = None,
    ) -> "Pipeline":
        """Learn the `features` and the `model` of `settings` from these clips, and no others.

        The ranks of a `group` all give the same clips. Each reads a share and gets the whole fit.
        A caller who holds the clips' batches on the device already may give them as `measured`.
        """
        words = sorted({word for clip in clips for word in words_in(settings["model"], clip.label)})
        ordered = _dealt(clips, group)

        def drawing(module: Features | Recogniser, seed: int) -> AbstractContextManager[None]:
            """The global generators are held no longer than need be, so that folds can overlap."""
            return nullcontext() if module.own_generator else seeded(seed, device)

        with seeded(seed + 1, device):
            features = build_features(settings["features"]).to(device)
        with tempfile.TemporaryFile(dir=cache.scratch()) as file:
            read = Reiterable(lambda: (b.to(device) for b in cache.batches(features, ordered)))
            measured = measured or kept(read)
            with drawing(features, seed + 3):
                features.fit(measured, words, group)
                sample = next(cache.batches(features, clips[:1])).to(device)
                width = features(sample).x.shape[2]
                batches = kept(spooled(merged(map(features, measured)), file))
            with seeded(seed + 5, device):
                recogniser = build_recogniser(settings["model"], width, words).to(device)
            with drawing(recogniser, seed + 7):
                generator = torch.Generator().manual_seed(seed + 2 * rank_in(group))
                curve = recogniser.fit(batches, generator, group)
            facts = {"features": settings["features"], "model": settings["model"], "curve": curve}
            facts |= {"measured": sample.x.shape[2], "lead": 1.0, "timing": Timing()._asdict()}
            pipeline = cls(features, recogniser, facts).to(device).eval()
            if pipeline.adapter:
                pipeline.adapter.fit(batches, group)
        if pipeline.verifier:
            pipeline._fit_verifier(pipeline.verifier, exemplars_of(clips), cache)
        return pipeline

    def forward(
        self, clips: Sequence[Clip], cache: FeatureCache | None = None, adapt: bool = False
    ) -> list[Scores]:
        """The scores of clips that each have one label."""
        return [reading.scores for reading in self.readings(clips, cache or FeatureCache(), adapt)]

    @torch.no_grad()
    def readings(
        self, clips: Sequence[Clip], cache: FeatureCache, adapt: bool = False
    ) -> list[Reading]:
        """To `adapt`, it first looks at all of each speaker's clips, but not at their labels."""
        cache.fill(self.features, clips, self.facts["measured"])
        measured = self._measured(clips, cache)
        pairs: Iterable[tuple[ClipBatch, ClipBatch]] = ((b, self.features(b)) for b in measured)
        if adapt:
            if self.adapter is None:
                raise InputError("--adapt is for models of single words")
            adapted = self.adapter(Reiterable(lambda: map(self.features, measured)))
            pairs = zip(measured, adapted, strict=True)
        signatures = [take.signature for take in cache.takes(self.features, clips)]
        readings: list[Reading] = []
        for batch, x in pairs:
            scores = self.recogniser.read(x)
            readings += self.verified(scores, batch, signatures[len(readings) :][: len(scores)])
        return readings

    @torch.no_grad()
    def reading(self, take: Take) -> Reading:
        if (width := take.batch.x.shape[2]) != self.facts["measured"]:
            raise InputError(f"{width} features a frame, not {self.facts['measured']}")
        batch = take.batch.to(self.device)
        return self.verified(self.recogniser.read(self.features(batch)), batch, [take.signature])[0]

    def verified(
        self, scores: list[Scores], measured: ClipBatch, signatures: list[Tensor]
    ) -> list[Reading]:
        if self.verifier is None:
            return [Reading(own, None) for own in scores]
        embedded = self.features.embed(measured)
        odds, likeness = self.verifier(embedded, torch.stack(signatures).to(self.device))
        readings, added = [], self.facts.get("template_scale", 0) * likeness
        for own, known, more in zip(scores, odds.tolist(), added.tolist(), strict=True):
            own = {word: own[word] + x for word, x in zip(self.words, more, strict=True)}
            readings.append(Reading(own, known[self.words.index(best(own))]))
        return readings

    def _measured(self, clips: Sequence[Clip], cache: FeatureCache) -> Iterable[ClipBatch]:
        return Reiterable(lambda: (b.to(self.device) for b in cache.batches(self.features, clips)))

    @torch.no_grad()
    def _fit_verifier(self, verifier: Verifier, clips: list[Clip], cache: FeatureCache) -> None:
        features, takes = self.features, Reiterable(lambda: cache.takes(self.features, clips))
        signatures = torch.stack([take.signature for take in takes]).to(self.device)
        verifier.fit(map(features.embed, self._measured(clips, cache)), signatures, self.words)
        self.facts["timing"] = Timing.fit((t.batch.labels[0], t.spans) for t in takes)._asdict()
        sample = _dealt(clips, None)[:_LEAD_CLIPS]
        batches = self._measured(sample, cache)
        scores = [self.recogniser.read(features(batch)) for batch in batches]
        self.facts["lead"] = _lead(sample, [*chain(*scores)])
        self.facts["template_scale"] = features.template_weight * self.facts["lead"]
        if not features.template_weight:  # the verifier then leaves the scores as they are
            return
        own, readings = (take.signature for take in cache.takes(features, sample)), []
        for some, batch in zip(scores, batches, strict=True):
            readings += self.verified(some, batch, [*islice(own, len(some))])
        self.facts["lead"] = _lead(sample, [reading.scores for reading in readings])


def _lead(clips: list[Clip], scores: list[Scores]) -> float:
    pairs = zip(clips, scores, strict=True)
    lead = fmean(own[clip.label] - fmean(own.values()) for clip, own in pairs)
    return abs(lead) or 1.0  # a lone word has none


def _dealt(clips: Sequence[Clip], group: Group) -> list[Clip]:
    """One clip of each word in turn, so that any batch, and any rank, holds the words evenly."""
    by_word = defaultdict(list)
    for clip in share(sorted(shuffled(clips), key=lambda clip: clip.label), group):
        by_word[clip.label].append(clip)
    return [clip for clip in chain.from_iterable(zip_longest(*by_word.values())) if clip]
