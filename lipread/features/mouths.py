"""The default features of a mouth, with its pictures beside them for a learned encoder."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import interpolate as resized

from lipread.features.appearance import Appearance
from lipread.features.batches import ClipBatch
from lipread.segments import Segment
from seqbatch import interpolate
from tracking.warping import warped

_FRAMES, _SIZE = 24, (30, 40)


class AppearanceWithPictures(Appearance):
    """Every clip's pictures have one shape, which lets a training step be one CUDA graph."""

    def measure(self, segment: Segment) -> ClipBatch:
        return replace(super().measure(segment), pictures=_pictures(segment)[None])


def _pictures(segment: Segment) -> Tensor:
    """Evenly spaced frames. Tight crops, all resized alike, get their changes of height back."""
    assert segment.aspects is not None
    images = resized(segment.x[:, None], _SIZE, mode="bilinear", antialias=True)
    maps = torch.eye(2, 3).repeat(len(images), 1, 1)
    maps[:, 1, 1] = (segment.aspects.mean() - segment.aspects).exp()
    times = torch.linspace(0, float(segment.times[-1]), _FRAMES)
    return interpolate(warped(images, maps)[:, 0], segment.times, times).mul(255).round().byte()
