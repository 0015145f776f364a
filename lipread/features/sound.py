"""The default features of a single spoken word."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features, Utterance
from lipread.features.batches import ClipBatch
from lipread.features.pauses import loud_parts
from lipread.features.projections import Discriminant
from lipread.sound.augmentation import played
from lipread.sound.htk import HTK_SUFFIXES, read_htk
from lipread.sound.levels import levelled, loud_mean
from lipread.sound.plp import FRAME_RATE, RastaPLP, cepstra
from lipread.sound.reading import RATE
from seqbatch.ranks import Group

_SPEEDS = 1.0, 0.9, 1.1  # of the views, which so have other voices
_HISS, _QUIET = 35, 25  # decibels below the loudest frame: what is masked, and what is trimmed
_MARGIN, _THINNING = 2, 2  # frames kept around the word; one frame in this many is kept
_AROUND = 0.15  # seconds cut out with each word


class Sound(Features):
    """PLP cepstra of the word without the silence around it, projected to tell the words apart.

    They are plain, for a word on its own is over before RASTA has settled.
    Where a clip's sound is an HTK file, its values stand in for the cepstra.
    """

    kind = "sound"
    shares_fit = True

    def __init__(self, values: int, dimensions: int) -> None:
        super().__init__()
        at_least(2, values=values)
        at_least(1, dimensions=dimensions)
        self.values, self.projection = values, Discriminant(64, dimensions, standardise=True)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": "sound", "version": 2, "values": self.values}

    def measure(self, clip: Clip) -> ClipBatch:
        if clip.sound and clip.sound.suffix.lower() in HTK_SUFFIXES:
            if clip.noise:
                raise InputError(f"{clip.sound}: noise can be added only to a waveform")
            x, period = read_htk(clip.sound)
            return ClipBatch.of_views([(torch.from_numpy(x), torch.arange(len(x)) * period)])
        sound = clip.read_sound()
        spans = loud_parts(torch.from_numpy(sound), RATE, longest=math.inf)
        return self._described(_cut(sound, *spans[0]) if spans else sound)

    def utterances(self, clip: Clip, longest: float) -> list[Utterance]:
        sound = clip.read_sound()
        spans = loud_parts(torch.from_numpy(sound), RATE, longest)
        return [Utterance(*span, self._described(_cut(sound, *span))) for span in spans]

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.projection.fit(batches, words, group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return self.projection(batch)

    def _described(self, sound: np.ndarray) -> ClipBatch:
        plp = RastaPLP(RATE, self.values - 1, rasta=False)
        views = [_word(plp, played(sound, speed)) for speed in _SPEEDS]
        return ClipBatch.of_views(
            [(x, torch.arange(len(x)) * _THINNING / FRAME_RATE) for x in views]
        )


def _cut(sound: np.ndarray, start: float, end: float) -> np.ndarray:
    """Without the rest of the recording, where a click would pass for part of the word."""
    return sound[round(max(start - _AROUND, 0) * RATE) : round((end + _AROUND) * RATE)]


def _word(plp: RastaPLP, sound: np.ndarray) -> Tensor:
    bands = plp.bands(plp.power(torch.from_numpy(levelled(sound, _HISS))))
    decibels = 10 * bands[:, 2:].sum(1).log10()  # the lowest bands hold hum
    loud = (decibels > decibels.max() - _QUIET).nonzero()[:, 0].tolist()
    bands = bands[max(loud[0] - _MARGIN, 0) : loud[-1] + 1 + _MARGIN]
    x = cepstra(*plp.predictor(plp.loudness(bands)))
    x[:, 0] -= loud_mean(x)[0, 0]  # the other means of so short a clip are the word's own
    return x[::_THINNING]
