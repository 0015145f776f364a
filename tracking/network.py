"""The learned image term: where the lips are, from a picture taken about where they were."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from tracking.contours import POINTS
from tracking.views import View

VIEW = View(columns=48, rows=48, span=1.6, samples=2)
_LAYERS = [(16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (96, 2)]  # channels and stride
_HIDDEN = 192


class LipNetwork(nn.Module):
    """Maps grey pictures of `VIEW` to lips, and to the log odds that the lips are right.

    The lips are the outer contour and then the inner, in the view's unit coordinates.
    """

    mean_lips: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs, side = 1, VIEW.rows
        for channels, stride in _LAYERS:
            kernel = 4 if inputs == 1 else 3
            layers += [nn.Conv2d(inputs, channels, kernel, stride, 1), nn.ReLU(inplace=True)]
            inputs, side = channels, side // stride
        self.body = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(inputs * side**2, _HIDDEN), nn.SiLU()
        )
        self.head = nn.Linear(_HIDDEN, 4 * POINTS + 1)
        self.register_buffer("mean_lips", torch.zeros(2 * POINTS, 2))
        self.to(memory_format=torch.channels_last)

    def forward(
        self, pictures: Float[Tensor, "batch rows columns"]
    ) -> tuple[Float[Tensor, "batch 80 2"], Float[Tensor, " batch"]]:
        centred = pictures - pictures.mean(dim=(1, 2), keepdim=True)
        contrast = centred.square().mean(dim=(1, 2), keepdim=True).sqrt()
        output = self.head(self.body((centred / (contrast + 1))[:, None])).float()
        return self.mean_lips + 0.1 * output[:, 1:].unflatten(1, (-1, 2)), output[:, 0]
