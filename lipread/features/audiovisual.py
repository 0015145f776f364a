"""Sound and lips side by side, frame for frame."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from lipread.corpora import Clip
from lipread.features import build_features
from lipread.features.acoustic import Acoustic, lasting
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.lips import Lips
from lipread.segments import AudioVisualSource, Segment
from lipread.sound.plp import WINDOW_SECONDS
from seqbatch.ranks import Group


class AudioVisual(Features):
    """The `sound`'s values, then those of the `lips` in the middle of each of its windows.

    In training, the sound's noisy copies take the lips' copies in turn.
    """

    def __init__(self, sound: Mapping[str, Any], lips: Mapping[str, Any]) -> None:
        super().__init__()
        heard, seen = build_features(sound), build_features(lips)
        if not (isinstance(heard, Acoustic) and isinstance(seen, Lips)):
            raise ValueError("its parts must be the features acoustic and lips")
        self.sound, self.lips = heard, seen
        self.source = AudioVisualSource(seen.source)
        self.recipe = {}

    def measure(self, segment: Segment) -> ClipBatch:
        assert segment.sound is not None
        return replace(self.lips.measure(segment), sound=self.sound.measure(segment.sound))

    def check(self, clip: Clip) -> None:
        self.sound.check(clip)

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.sound.fit((batch.sound for batch in batches if batch.sound), words)
        self.lips.fit(batches, words)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        assert batch.sound is not None
        waveforms = lasting(batch.sound, batch.durations[:, 0])
        heard = self.sound(replace(waveforms, labels=batch.labels, speakers=batch.speakers))
        seen = self.lips.views_at(batch, heard.times[heard.views == 0] + WINDOW_SECONDS / 2)
        seen = seen[heard.clips, heard.views % seen.shape[1]]
        return replace(heard, x=torch.cat([heard.x, seen], -1))
