"""Features that users bring themselves."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.projections import Affine, Discriminant, Scatter
from lipread.segments import FileSource, Segment
from seqbatch.ranks import Group

MAX_FRAMES, MAX_FEATURES, MAX_NUMBERS = 100_000, 4096, 20_000_000


class Arrays(Features):
    """`.npy` files of frames × features, in any units. `raw` ones are only standardised."""

    shares_fit = own_generator = True

    def __init__(self, rate: float, components: int, dimensions: int, raw: bool = False) -> None:
        super().__init__()
        at_least(1, rate=rate, components=components, dimensions=dimensions)
        self.rate, self.projection = rate, Discriminant(components, dimensions, standardise=True)
        self.source = FileSource("array", self._load, rate=rate)
        self.recipe, self.scaling = {}, Affine() if raw else None

    def measure(self, segment: Segment) -> ClipBatch:
        return ClipBatch.of_views([(segment.x, segment.times)])

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.projection.fit(batches, words, group)
        if self.scaling:
            scatter = Scatter(next(iter(batches)).x[0], group)
            for batch in batches:
                scatter.add(batch.x[batch.mask])
            scatter.finish()
            variances = scatter.covariance().diagonal()
            self.scaling.mean = scatter.mean()
            self.scaling.matrix = variances.rsqrt().where(variances > 0, 0).diag()

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return replace(batch, x=self.scaling(batch.x)) if self.scaling else self.projection(batch)

    def embed(self, batch: ClipBatch) -> ClipBatch:
        return self.projection.components(batch)

    def _load(self, clip: Clip) -> Segment:
        try:
            array: np.ndarray = np.lib.format.open_memmap(clip.path, mode="r")
        except ValueError:
            raise InputError(f"{clip.path}: not a .npy file of numbers, or cut short") from None
        if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biuf":
            raise InputError(
                f"{clip.path}: needs numbers as frames × features, not {array.dtype} {array.shape}"
            )
        array = array.reshape(len(array), -1)
        if len(array) > MAX_FRAMES or array.shape[1] > MAX_FEATURES or array.size > MAX_NUMBERS:
            raise InputError(
                f"{clip.path}: {array.shape} is past the limits of {MAX_FRAMES:,} frames, "
                f"{MAX_FEATURES:,} features and {MAX_NUMBERS:,} numbers"
            )
        x = torch.from_numpy(np.array(array, np.float64))
        if len(wrong := (~x.isfinite()).nonzero()):
            raise InputError(f"{clip.path}: frame {int(wrong[0, 0])} holds NaN or an infinity")
        if x.abs().max() > torch.finfo(torch.float32).max:
            raise InputError(f"{clip.path}: it holds numbers too large for float32")
        return Segment.of(x, torch.arange(len(x)) / self.rate)
