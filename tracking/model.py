"""Everything that is learned about lips."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from manifold import Manifold
from tracking.contours import POINTS, constrain, corners_of, place, width_of
from tracking.faces import FaceFinder
from tracking.network import VIEW, LipNetwork
from tracking.views import grey

Lips = Float[Tensor, "batch 80 2"]
_STILL = 0.08  # mouth widths; the network is as accurate from this far off as from dead on


class LipModel(nn.Module):
    """Two networks and two manifolds. `tracking.learning` fits them.

    - `finder` says where faces are.
    - `network` says where the lips are in a picture.
    - `lips` is the manifold of the outer and inner contours together, for `LipTracker`.
    - `outlines` is the paper's 5-dimensional manifold of outer contours, for `PaperTracker`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.finder = FaceFinder()
        self.network = LipNetwork()
        self.lips = Manifold(dim=14, patches=16, curved=False)
        self.outlines = Manifold(dim=5, patches=16, curved=False)

    @torch.no_grad()
    def step(
        self, images: Sequence[np.ndarray], corners: Float[Tensor, "batch 2 2"]
    ) -> tuple[Lips, Float[Tensor, " batch"]]:
        """Look at each image about its `corners`, and answer with legal lips and a confidence.

        Arguments and results are on the CPU, wherever the model is.
        """
        views = [grey(VIEW.cut(*pair)) for pair in zip(images, corners.numpy(), strict=True)]
        shapes, log_odds = self.network(
            torch.from_numpy(np.array(views)).to(self.network.mean_lips)
        )
        lips = place(constrain(shapes, self.lips).to(corners), corners)
        return lips, log_odds.sigmoid().to(corners)

    def settle(
        self, images: Sequence[np.ndarray], corners: Float[Tensor, "batch 2 2"], steps: int = 4
    ) -> tuple[Lips, Float[Tensor, " batch"]]:
        """Step from a rough start, each time from the corners just found, until they keep still."""
        lips, confidence = self.step(images, corners)
        found = corners_of(lips[:, :POINTS])
        moved = (found - corners).norm(dim=-1).amax(-1) / width_of(corners)
        again = (moved > _STILL).nonzero()[:, 0]
        if steps > 1 and len(again):
            unsettled = [images[index] for index in again.tolist()]
            lips[again], confidence[again] = self.settle(unsettled, found[again], steps - 1)
        return lips, confidence
