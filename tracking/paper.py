"""The tracker of Bregler and Omohundro, and the plain snake that they compare it with."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from manifold import Manifold
from tracking.contours import RIGHT_CORNER, constrain, corners_of, mirror, normalise, resample
from tracking.edges import EdgeTracker
from tracking.measure import height_of


class PaperTracker(EdgeTracker):
    """Section 4.1: after each step up the gradient, the contour is projected onto a manifold.

    The manifold is fitted to unit shapes, (samples, 80), such as `LipModel.outlines`.

    >>> outer = PaperTracker(model.outlines)(frames, corners)  # doctest: +SKIP
    """

    inertia = 0.05

    def __init__(self, manifold: Manifold) -> None:
        super().__init__()
        self.manifold = manifold

    def legal(self, contours: Tensor) -> Tensor:
        return constrain(contours, self.manifold)


class Snake(EdgeTracker):
    """A contour that knows nothing of lips: it seeks edges and resists bending.

    >>> outer = Snake()(frames, corners)  # doctest: +SKIP
    >>> kept = outer[well_placed(outer, corners[:, None])]  # doctest: +SKIP
    """

    rigidity = 0.05

    def legal(self, contours: Tensor) -> Tensor:
        """A step down the sum of squared second differences along each lip."""
        bend = contours.roll(1, dims=-2) - 2 * contours + contours.roll(-1, dims=-2)
        bend[..., ::RIGHT_CORNER, :] = 0  # corners may be sharp
        slope = bend.roll(1, dims=-2) - 2 * bend + bend.roll(-1, dims=-2)
        return resample(contours - self.rigidity * slope)


def well_placed(
    contours: Float[Tensor, "*batch 40 2"], corners: Float[Tensor, "*#batch 2 2"]
) -> Bool[Tensor, "*batch"]:
    """Which snakes to keep, where the paper culls by hand.

    A snake that has caught a nostril, a shadow or the teeth leaves the `corners` at which the mouth
    was found, or turns lopsided, or takes a height that no mouth has.
    """
    strayed = (normalise(corners_of(contours), corners) - normalise(corners, corners)).norm(dim=-1)
    shapes = normalise(contours, corners_of(contours))
    lopsided = torch.linalg.vector_norm(shapes - mirror(shapes), dim=-1).mean(-1)
    height = height_of(shapes)
    return (strayed.amax(-1) < 0.2) & (lopsided < 0.06) & (height > 0.25) & (height < 0.9)
