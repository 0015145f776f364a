"""The acoustic stream of a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from lipread.common.buffers import register_fitted
from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.segments import SENTENCES, Segment, SoundSource
from lipread.sound.augmentation import noisy_copy
from lipread.sound.levels import levelled, loud_mean
from lipread.sound.noise import Recordings
from lipread.sound.plp import FRAME_RATE, WINDOW_SECONDS, RastaPLP
from lipread.sound.reading import RATE
from seqbatch.ranks import Group

_STEP = RATE // FRAME_RATE
_HISS = 55  # decibels below the loudest frame


class Acoustic(Features):
    """`values` cepstra of RASTA-PLP or of plain PLP, 100 frames a second.

    What it measures is the waveform itself, 10 ms a row. In training it adds `copies` noisy views
    of each clip, with the batch's other clips as the voices that talk over it.
    """

    noise_digests: Tensor  # of the recordings that it was trained with

    def __init__(self, values: int, rasta: bool, copies: int, recordings: str | None) -> None:
        super().__init__()
        at_least(2, values=values)
        at_least(0, copies=copies)
        self.plp, self.copies = RastaPLP(RATE, values - 1, rasta), copies
        self.source, self.noise_path = SoundSource(SENTENCES), recordings
        self.recordings: Recordings | None = None
        register_fitted(self, noise_digests=torch.int64)
        self.recipe = {}

    def measure(self, segment: Segment) -> ClipBatch:
        rows = pad(segment.x, (0, -len(segment.x) % _STEP)).view(-1, _STEP)
        return ClipBatch.of_views([(rows, torch.arange(len(rows)) / FRAME_RATE)])

    def check(self, clip: Clip) -> None:
        tested = clip.noise and clip.noise.recordings
        if tested and set(_marks(tested)) & set(self.noise_digests.tolist()):
            raise InputError("this model was trained with that noise; test it with other noise")

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        if self.noise_path is not None:
            self.recordings = Recordings(str(self.noise_path))
            self.noise_digests = self.noise_digests.new_tensor(_marks(self.recordings))

    def forward(self, batch: ClipBatch) -> ClipBatch:
        sounds = [
            rows[:length].flatten().numpy(force=True)
            for rows, length in zip(batch.x, batch.lengths, strict=True)
        ]
        views = 1 + self.copies * self.training
        rows = [row for sound in sounds for row in self._cepstra(self._views(sound, sounds))]
        x, device = pad_sequence(rows, batch_first=True), batch.x.device
        return ClipBatch(
            x,
            times=(torch.arange(x.shape[1], device=device) / FRAME_RATE).expand(len(x), -1),
            lengths=torch.tensor([len(row) for row in rows], device=device),
            views=torch.arange(len(x), device=device) % views,
            labels=[label for label in batch.labels for _ in range(views)],
            speakers=[speaker for speaker in batch.speakers for _ in range(views)],
        )

    def _views(self, sound: np.ndarray, others: Sequence[np.ndarray]) -> list[np.ndarray]:
        if not self.training:
            return [sound]
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        copies = [noisy_copy(sound, others, self.recordings, random) for _ in range(self.copies)]
        return [sound, *copies]

    def _cepstra(self, views: list[np.ndarray]) -> Tensor:
        samples = torch.from_numpy(np.stack([levelled(view, _HISS) for view in views]))
        x = self.plp(samples.to(self.noise_digests.device))
        return x if self.plp.rasta else x - loud_mean(x)  # either removes a fixed channel


def lasting(waveforms: ClipBatch, seconds: Tensor) -> ClipBatch:
    """Measured waveforms, with silence after those that end before `seconds`, `(batch,)`."""
    lengths = waveforms.lengths.maximum(((seconds + WINDOW_SECONDS) * FRAME_RATE).long())
    more = max(int(lengths.max()) - waveforms.x.shape[1], 0)
    return replace(waveforms, x=pad(waveforms.x, (0, 0, 0, more)), lengths=lengths)


def _marks(recordings: Recordings) -> list[int]:
    return [int(digest[:15], 16) for digest in recordings.digests]
