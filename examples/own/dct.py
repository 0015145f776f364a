import torch
from scipy.fft import dctn

from lipread.features import ClipBatch, Features
from lipread.features.projections import Discriminant
from lipread.segments import MouthSource


class DCT(Features):
    """The lowest spatial frequencies of the mouth, less their mean over the clip."""

    def __init__(self, order: int, dimensions: int, region: str):
        super().__init__()
        self.source = MouthSource(region)
        self.order, self.projection = order, Discriminant(order**2, dimensions)

    def measure(self, segment):
        spectrum = torch.from_numpy(dctn(segment.x.numpy(), axes=(1, 2), norm="ortho"))
        x = spectrum[:, : self.order, : self.order].flatten(1)
        return ClipBatch.of_views([(x - x.mean(0), segment.times)])

    def fit(self, batches, words, group=None):
        self.projection.fit(batches, words)

    def forward(self, batch):
        return self.projection(batch)
