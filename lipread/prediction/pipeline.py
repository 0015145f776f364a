"""Features and a recogniser together: all that is learned, and all that a model file holds."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from lipread.common.ranks import rank_in, share
from lipread.common.storage import read_tensors, write_tensors
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import FeatureCache, Features, build_features
from lipread.features.batches import ClipBatch, Reiterable, merged, spooled
from lipread.prediction.adaptation import Adapter
from lipread.prediction.calibration import Opinion, norms_of
from lipread.recognisers import Recogniser, Scores, build_recogniser, words_in
from seqbatch.ranks import Group

MODEL_FORMAT = 1
_BATCH_NUMBERS = 1 << 22
_NORM_CLIPS = 60


class Pipeline(nn.Module):
    """Scores the labels that a clip may have."""

    def __init__(
        self, features: Features, recogniser: Recogniser, facts: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.features, self.recogniser, self.facts = features, recogniser, dict(facts)
        self.adapter = Adapter(recogniser.width) if recogniser.adapts else None

    @property
    def words(self) -> list[str]:
        return self.recogniser.words

    @classmethod
    def fit(
        cls,
        settings: Mapping[str, Any],
        clips: Sequence[Clip],
        seed: int,
        cache: Path,
        device: torch.device,
        group: Group = None,
    ) -> "Pipeline":
        """Learn the `features` and the `model` of `settings` from these clips, and no others.

        The ranks of a `group` all give the same clips. Each reads a share and gets the whole fit.
        """
        words = sorted({word for clip in clips for word in words_in(settings["model"], clip.label)})
        ordered = _dealt(clips, group)
        features = build_features(settings["features"]).to(device)
        store = FeatureCache(features, cache)
        measured = Reiterable(lambda: (batch.to(device) for batch in store.batches(ordered)))
        with torch.random.fork_rng(), tempfile.TemporaryFile(dir=cache) as file:
            generator = torch.Generator().manual_seed(seed + 2 * rank_in(group))
            torch.manual_seed(seed + 1)
            features.fit(measured, words, group)
            sample = store.measure(clips[0]).to(device)
            width = features(sample).x.shape[2]
            recogniser = build_recogniser(settings["model"], width, words).to(device)
            batches = spooled(merged(map(features, measured), _BATCH_NUMBERS), file)
            curve = recogniser.fit(batches, generator, group)
            facts = {"features": settings["features"], "model": settings["model"], "curve": curve}
            reader = cls(features, recogniser, facts | {"measured": sample.x.shape[2]}).eval()
            if reader.adapter:
                reader.adapter.to(device).fit(batches, group)
        reader._take_norms(clips, cache)
        return reader

    @torch.no_grad()
    def forward(
        self, clips: Sequence[Clip], cache: Path | None = None, adapt: bool = False
    ) -> list[Scores]:
        """The labels that each clip may have, with their log-likelihoods for each frame.

        To `adapt`, it first looks at all of each speaker's clips, but not at their labels.
        """
        store, width = FeatureCache(self.features, cache), self.facts["measured"]
        batches: Iterable[ClipBatch] = Reiterable(
            lambda: map(self._seen, store.batches(clips, width))
        )
        if adapt:
            if self.adapter is None:
                raise InputError("--adapt is for models of single words")
            batches = self.adapter(batches)
        return [scores for batch in batches for scores in self.recogniser.read(batch)]

    @torch.no_grad()
    def scores(self, measured: ClipBatch) -> list[Scores]:
        return self.recogniser.read(self._seen(measured))

    def _seen(self, measured: ClipBatch) -> ClipBatch:
        return self.features(measured.to(next(self.buffers()).device))

    def opinion(self, scores: Scores) -> Opinion:
        return Opinion.of(scores, self.facts.get("norms", {}))

    def _take_norms(self, clips: Sequence[Clip], cache: Path) -> None:
        """Note how some training clips score, and how long the longest word usually lasts."""
        words = set(self.words)
        sample = [clip for clip in _dealt(clips, None) if clip.label in words][:_NORM_CLIPS]
        examples: list[tuple[str, Scores]] = []
        seconds = defaultdict(list)
        for batch in FeatureCache(self.features, cache).batches(sample):
            originals = batch.originals()
            examples += zip(originals.labels, self.scores(batch), strict=True)
            for label, duration in zip(originals.labels, originals.durations, strict=True):
                seconds[label].append(float(duration))
        self.facts["norms"] = norms_of(self.words, examples, doubt=3 * (len(sample) < len(clips)))
        self.facts["longest"] = max(map(median, seconds.values()), default=0.0)

    def save(self, path: Path) -> None:
        facts = self.facts | {"words": self.words, "width": self.recogniser.width}
        facts["feature_versions"] = self.features.versions
        write_tensors(path, "model", MODEL_FORMAT, self.state_dict(), facts)

    @classmethod
    def load(cls, path: Path) -> "Pipeline":
        return cls.restored(path, *read_tensors(path, "model", MODEL_FORMAT))

    @classmethod
    def restored(
        cls, path: Path, stored: Mapping[str, Tensor], facts: Mapping[str, Any], prefix: str = ""
    ) -> "Pipeline":
        """From the tensors of a file whose names are `prefix` and then a name with no slash."""
        names = {name.removeprefix(prefix): name for name in stored if name.startswith(prefix)}
        tensors = {own: stored[name] for own, name in names.items() if "/" not in own}
        try:
            features = build_features(facts["features"])
            if facts.get("feature_versions") != features.versions:
                raise InputError(
                    f"{path}: the model was trained on another version of its features; "
                    "train it again, in a new run_dir"
                )
            recogniser = build_recogniser(facts["model"], facts["width"], facts["words"])
            reader = cls(features, recogniser, facts)
            for name, buffer in reader.named_buffers():
                if not buffer.numel() and name in tensors:  # its size was learned
                    buffer.resize_(tensors[name].shape)
            reader.load_state_dict(tensors)
        except (KeyError, RuntimeError, TypeError):
            raise InputError(f"{path}: the model is damaged") from None
        return reader.eval()


def _dealt(clips: Sequence[Clip], group: Group) -> list[Clip]:
    """One clip of each word in turn, so that any batch, and any rank, holds the words evenly."""
    by_word = defaultdict(list)
    for clip in share(sorted(clips, key=lambda clip: (clip.label, clip.digest)), group):
        by_word[clip.label].append(clip)
    return [clip for clip in chain.from_iterable(zip_longest(*by_word.values())) if clip]
