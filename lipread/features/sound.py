"""The default features of a single spoken word."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from lipread.common.settings import at_least
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.projections import Discriminant
from lipread.segments import Segment, SoundSource
from lipread.sound.augmentation import played
from lipread.sound.levels import levelled, loud_mean
from lipread.sound.plp import FRAME_RATE, RastaPLP, cepstra
from lipread.sound.reading import RATE
from seqbatch.ranks import Group

_SPEEDS = 1.0, 0.9, 1.1  # of the views, which so have other voices
_QUIET = 5 / 7  # of the depth of the floor: what is trimmed from the ends
_MARGIN, _THINNING = 2, 2  # frames kept around the word; one frame in this many is kept


class Sound(Features):
    """PLP cepstra of the word without the silence around it, projected to tell the words apart.

    They are plain, for a word on its own is over before RASTA has settled.
    Where a clip's sound is an HTK file, its values stand in for the cepstra.
    """

    thresholds = 0.15, -0.2  # a voice changes much from one sitting to the next
    shares_fit = own_generator = True

    def __init__(self, values: int, dimensions: int, floor: float = 35, padding: float = 0) -> None:
        super().__init__()
        at_least(2, values=values)
        at_least(1, dimensions=dimensions, floor=floor)
        at_least(0, padding=padding)
        self.floor, self.padding = floor, round(padding * RATE)
        self.values, self.projection = values, Discriminant(64, dimensions, standardise=True)
        self.source, self.recipe = SoundSource(htk=True), {"settings": [values, floor, padding]}

    def measure(self, segment: Segment) -> ClipBatch:
        if segment.x.ndim == 2:  # an HTK file's
            return ClipBatch.of_views([(segment.x, segment.times)])
        plp = RastaPLP(RATE, self.values - 1, rasta=False)
        sound = np.pad(segment.x.numpy(), self.padding)
        views = [_word(plp, played(sound, speed), self.floor) for speed in _SPEEDS]
        return ClipBatch.of_views(
            [(x, torch.arange(len(x)) * _THINNING / FRAME_RATE) for x in views]
        )

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.projection.fit(batches, words, group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return self.projection(batch)

    def embed(self, batch: ClipBatch) -> ClipBatch:
        return self.projection.components(batch)


def _word(plp: RastaPLP, sound: np.ndarray, floor: float) -> Tensor:
    bands = plp.bands(plp.power(torch.from_numpy(levelled(sound, floor))))
    decibels = 10 * bands[:, 2:].sum(1).log10()  # the lowest bands hold hum
    loud = (decibels > decibels.max() - _QUIET * floor).nonzero()[:, 0].tolist()
    bands = bands[max(loud[0] - _MARGIN, 0) : loud[-1] + 1 + _MARGIN]
    x = cepstra(*plp.predictor(plp.loudness(bands)))
    x[:, 0] -= loud_mean(x)[0, 0]  # the other means of so short a clip are the word's own
    return x[::_THINNING]
