"""The contracts that every extractor and recogniser keeps. Call them in tests of your own.

Each takes the settings as a config file has them, and raises `AssertionError` if one is broken.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.testing import assert_close

from lipread.common.devices import seeded
from lipread.common.targets import allowing, module_of, targets_in
from lipread.corpora import Clip
from lipread.features import ClipBatch, FeatureCache, build_features
from lipread.features.batches import merged
from lipread.recognisers import WordRecogniser, best, build_recogniser, words_in

_WORDS, _WIDTH, _TOLERANCE = ["down", "flat", "up"], 4, 2e-3


def check_features(settings: Mapping[str, Any], clips: Sequence[Clip], device: str = "cpu") -> None:
    """For a few labelled clips, best of unequal lengths, that the features can read."""
    with allowing(map(module_of, targets_in(settings))):
        features, loaded = (build_features(settings).to(device) for _ in range(2))
    cache, words = FeatureCache(), sorted({clip.label for clip in clips})
    alone = [take.batch.to(torch.device(device)) for take in cache.takes(features, clips)]
    segments = [features.source.take(clip.identified())[0] for clip in clips]
    for first, again in zip(alone, map(features.measure, segments), strict=True):
        assert first.views.tolist() == [*range(len(first.x))], "views must count from 0"
        _assert_same(first, again, "measure must give the same every time")

    (together,) = merged(alone, 1 << 62)
    features.fit([together], words)
    loaded.load_state_dict(features.state_dict())
    with torch.no_grad():
        found = features.eval()(together)
        assert found.x.isfinite().all(), "features and their padding must be finite"
        assert found.originals().labels == [clip.label for clip in clips], "labels must be kept"
        assert len(features.embed(together).originals().x) == len(clips)
        _assert_same(found, loaded.eval()(together), "all that is learned must be in state_dict")
        for number, batch in enumerate(alone):
            own = found.rows(found.clips == number)
            _assert_same(own, features(batch), "a clip must not depend on others in its batch")


def check_recogniser(settings: Mapping[str, Any], device: str = "cpu") -> None:
    """On synthetic sequences of three easy words, which it must learn."""
    with allowing(map(module_of, targets_in(settings))), seeded(0, torch.device(device)):
        assert [words_in(settings, word) for word in _WORDS] == [[word] for word in _WORDS]
        recogniser, loaded = (
            build_recogniser(settings, _WIDTH, _WORDS).to(device) for _ in range(2)
        )
        training, test = (_examples(count).to(torch.device(device)) for count in (60, 9))
        curve = recogniser.fit([training], torch.Generator().manual_seed(0))
    assert torch.tensor(curve).isfinite().all(), "fit must return its objective, round by round"
    loaded.load_state_dict(recogniser.state_dict())

    with torch.no_grad():
        scores = recogniser.eval().read(test)
        assert [*map(best, scores)] == test.labels, "it must learn three easy words"
        if isinstance(recogniser, WordRecogniser):
            assert recogniser(test).shape == (len(test.x), len(_WORDS))
        padded = replace(test, x=test.x.where(test.mask[..., None], 100))
        for found, promise in [
            (recogniser.read(test), "a batch must score the same every time"),
            (loaded.eval().read(test), "all that is learned must be in state_dict"),
            (recogniser.read(padded), "padding must not count"),
            ([recogniser.read(test.rows(test.clips == n))[0] for n in range(9)], "nor other clips"),
        ]:
            assert_close(found, scores, rtol=_TOLERANCE, atol=_TOLERANCE, msg=promise)


def _assert_same(first: ClipBatch, second: ClipBatch, promise: str) -> None:
    assert first.lengths.tolist() == second.lengths.tolist(), promise
    ours, theirs = (batch.x[batch.mask].cpu() for batch in (first, second))
    assert_close(ours, theirs, rtol=0, atol=_TOLERANCE * float(ours.abs().max()), msg=promise)


def _examples(count: int) -> ClipBatch:
    """Each word is a slope of its own between two rests, at 100 frames a second."""
    clips = []
    for number in range(count):
        frames, slope = int(torch.randint(20, 30, ())), number % 3 - 1
        ramp = torch.linspace(-1, 1, frames)[:, None]
        word = torch.cat(
            [2 * slope * ramp, 2 - 2 * ramp.abs(), (ramp * 0 + slope).expand(-1, 2)], 1
        )
        x = torch.nn.functional.pad(word + 1, (0, 0, 5, 5)) + 0.1 * torch.randn(frames + 10, _WIDTH)
        batch = ClipBatch.of_views([(x, torch.arange(len(x)) / 100)])
        clips.append(replace(batch, labels=[_WORDS[number % 3]], speakers=["speaker"]))
    return next(merged(clips))
