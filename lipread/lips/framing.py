"""Whether pictures show a face or just a mouth, from what is in them."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from tracking import SURE, LipModel
from tracking.contours import POINTS, width_of
from tracking.search import find_faces, shows_eyes
from tracking.views import blank, grey

_CERTAIN = 0.9  # a confidence that lookalikes seldom reach
_COARSE = 32  # pixels along a picture that are enough for a mouth, but not for a scene
_DETAIL = 0.03  # the share of a tight crop's variance that is finer than that, at most


def mouth_share(images: Sequence[np.ndarray], lips: Tensor, confidence: Tensor) -> float:
    """The mouth's greatest width as a share of the longer side, or 0 if none is seen."""
    shares = width_of(lips[:, :POINTS]) / torch.tensor([max(image.shape) for image in images])
    return float((shares * (confidence >= SURE)).max())


def blurred_crop(images: Sequence[np.ndarray]) -> bool:
    """The tracker misses crops that cut off the lips. They are known by their lack of detail."""
    details = [_detail(grey(image)) for image in images if not blank(image)]
    return bool(details and np.median(details) < _DETAIL)


def shows_face(model: LipModel, image: np.ndarray) -> bool:
    """Whether a face is there beyond doubt, from its eyes to its mouth."""
    return shows_eyes(find_faces(model, image, _CERTAIN), image)


def _detail(image: np.ndarray) -> float:
    picture = image.astype(np.float32)
    size = np.ceil(np.array(image.shape[::-1]) * min(_COARSE / max(image.shape), 1)).astype(int)
    coarse = cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)
    return float(1 - coarse.var() / picture.var())
