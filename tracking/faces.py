"""A small network that finds faces, whichever way they lean or turn.

A face is three points: the mouth's two corners, and the point between the eyes. Its size is the
distance from the eyes to the mouth, which neither talking nor turning changes much.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from tracking.contours import place
from tracking.views import View, grey
from tracking.warping import pixel_grid

Faces = Float[Tensor, "*batch 3 2"]

WINDOW = View(columns=48, rows=48, span=4.0, drop=0, samples=2)  # what one output sees
STRIDE = 8  # pixels between windows
SIZES = (8.0, 19.0)  # of the faces that the network knows, in its own pixels
# Channels, kernel and stride. With no padding, they see exactly a window.
_LAYERS = [(16, 4, 2), (32, 3, 2), (48, 3, 1), (80, 3, 2), (96, 3, 1), (128, 2, 1)]
_LEVELS = 1.7  # the ratio between the sizes of the pictures that are searched
_MARGIN = 20  # pixels that are added around them, for faces at the edge


class FaceFinder(nn.Module):
    """For every window of a grey picture, a face and the log odds that it is one."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 1
        for channels, kernel, stride in _LAYERS:
            layers += [nn.Conv2d(inputs, channels, kernel, stride), nn.ReLU(inplace=True)]
            inputs = channels
        self.body = nn.Sequential(*layers)
        self.head = nn.Linear(inputs, 7)
        self.to(memory_format=torch.channels_last)

    def forward(
        self, pictures: Float[Tensor, "batch rows columns"]
    ) -> tuple[Float[Tensor, "batch down across 3 2"], Float[Tensor, "batch down across"]]:
        """Faces are in pixels from the centre of their own window."""
        # In logarithms, an edge looks the same in dim light and on dark skin.
        features = self.body((pictures.clamp(min=0) / 96 + 0.08).log()[:, None])
        output = self.head(features.movedim(1, -1)).float()
        return 4 * output[..., 1:].unflatten(-1, (3, 2)), output[..., 0]

    @torch.no_grad()
    def scan(self, image: np.ndarray, smallest: float) -> tuple[Faces, Float[Tensor, " batch"]]:
        """The face that each window at each scale may hold, and the confidence in it.

        Faces are in the image's pixels, as is the `smallest` size to look for.
        """
        faces, confidence = [torch.empty(0, 3, 2)], [torch.empty(0)]
        for level in _pyramid(image, smallest):
            padded = np.pad(level, _MARGIN, "edge")
            offsets, log_odds = (output[0] for output in self._run([padded]))
            windows = torch.tensor(log_odds.shape[::-1])
            corners = STRIDE * ((pixel_grid(*log_odds.shape) + 1) * windows - 1) / 2
            points = (corners + WINDOW.rows / 2 - _MARGIN)[:, :, None] + offsets
            zoom = torch.tensor(image.shape[1::-1]) / torch.tensor(level.shape[::-1])
            faces.append((points * zoom - 0.5).flatten(0, 1))
            confidence.append(log_odds.sigmoid().flatten())
        return torch.cat(faces), torch.cat(confidence)

    @torch.no_grad()
    def refine(
        self, images: Sequence[np.ndarray], faces: Float[Tensor, "batch 3 2"]
    ) -> tuple[Float[Tensor, "batch 3 2"], Float[Tensor, " batch"]]:
        """Look at each image through one level window about its face."""
        corners = face_corners(faces)
        windows = [grey(WINDOW.cut(*pair)) for pair in zip(images, corners.numpy(), strict=True)]
        offsets, log_odds = self._run(windows)
        shapes = offsets[:, 0, 0] / WINDOW.scale + torch.tensor([0.5, 0])
        return place(shapes, corners), log_odds[:, 0, 0].sigmoid()

    def _run(self, pictures: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        offsets, log_odds = self(torch.from_numpy(np.array(pictures)).to(self.head.weight))
        return offsets.cpu(), log_odds.cpu()


def mouth_of(faces: Faces) -> Float[Tensor, "*batch 2"]:
    return faces[..., :2, :].mean(-2)


def centre_of(faces: Faces) -> Float[Tensor, "*batch 2"]:
    return (mouth_of(faces) + faces[..., 2, :]) / 2


def size_of(faces: Faces) -> Float[Tensor, "*batch"]:
    return (mouth_of(faces) - faces[..., 2, :]).norm(dim=-1)


def face_corners(faces: Faces) -> Float[Tensor, "*batch 2 2"]:
    """The ends of a line across the face's centre, as long as its size, to tie a `View` to."""
    x, y = (mouth_of(faces) - faces[..., 2, :]).unbind(-1)
    half = torch.stack([y, -x], dim=-1) / 2
    return centre_of(faces)[..., None, :] + torch.stack([-half, half], dim=-2)


def _pyramid(image: np.ndarray, smallest: float) -> Iterator[np.ndarray]:
    """Ever smaller grey copies, so that any face from `smallest` up is within `SIZES` in one."""
    size = np.array(image.shape[1::-1]) * SIZES[0] / smallest
    while size.min() > 2 * SIZES[0]:
        # Averaging is many times faster by a whole factor, so the image is first sampled for that.
        columns, rows = size.round().astype(int).tolist()
        sampled = grey(cv2.resize(image, (2 * columns, 2 * rows)))
        yield (image := cv2.resize(sampled, (columns, rows), interpolation=cv2.INTER_AREA))
        size /= _LEVELS
