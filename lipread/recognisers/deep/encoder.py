"""From pictures of a mouth to the values of the observed nodes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_STRIDES = 2, 2, 1, 2  # of the first convolutions; any others have 1


class MouthEncoder(nn.Module):
    """A `backbone` on each frame, then a convolution over time.

    It takes standardised `(clips, frames, height, width)`. The backbone takes three channels, and
    gives a vector for each picture, or maps whose means are taken.
    """

    def __init__(self, backbone: nn.Module, size: Sequence[int], width: int, observed: int) -> None:
        super().__init__()
        self.backbone = backbone.to(memory_format=torch.channels_last)
        with torch.no_grad():
            channels = backbone.eval()(torch.zeros(2, 3, *size)).shape[1]
        self.entry = nn.Conv1d(channels, width, 1)
        self.context = nn.Sequential(
            nn.BatchNorm1d(width), nn.ReLU(), nn.Conv1d(width, width, 3, padding=1)
        )
        self.exit = nn.Sequential(
            nn.Conv1d(width, observed, 1, bias=False), nn.BatchNorm1d(observed, affine=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        departure = standardised(x - x.mean(1, keepdim=True))
        held = torch.cat([departure[:, :1], departure, departure[:, -1:]], 1)
        images = torch.stack([x, departure, held[:, 2:] - held[:, :-2]], -1).flatten(0, 1)
        quick = self.training and _has_bfloat16(x.device)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=quick, cache_enabled=False):
            maps = self.backbone(images.movedim(-1, 1))
        seen = maps.movedim(1, -1).reshape(*x.shape[:2], -1, maps.shape[1]).to(x).mean(2)
        # What stays the same over a clip, and how much the rest varies, tell mostly who speaks.
        mixed = self.entry(0.3 * standardised(seen - seen.mean(1, keepdim=True)).mT)
        return self.exit(mixed + self.context(mixed)).mT


def convolutions(channels: Sequence[int]) -> nn.Sequential:
    """The usual backbone."""
    layers, before = nn.Sequential(), 3
    for number, after in enumerate(channels):
        side, stride = 3 if number else 5, _STRIDES[number] if number < len(_STRIDES) else 1
        layers.append(nn.Conv2d(before, after, side, stride, side // 2, bias=False))
        layers.extend([nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        before = after
    return layers


def standardised(x: Tensor) -> Tensor:
    """Each clip scaled to a mean square of one."""
    return x * (x.square().mean([*range(1, x.ndim)], keepdim=True) + 1e-5).rsqrt()


def _has_bfloat16(device: torch.device) -> bool:
    """A CPU without such instructions would be many times slower with it."""
    return device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
