"""Pictures for the tracker's tests."""

from functools import cache

import cv2
import numpy as np
import torch
from skimage import data

from lipread.lips import load_lip_model
from tracking import LipTracker, contour_error

ASTRONAUT_CORNERS = np.array([[79.0, 98.0], [126.0, 101.0]])  # in `astronaut()`; model-labelled


@cache
def astronaut():
    """The head of scikit-image's public-domain photograph, 200 by 180 pixels."""
    return np.ascontiguousarray(data.astronaut()[40:220, 120:320])


@cache
def shipped_model():
    return load_lip_model()


def track(images, rate=25):
    return LipTracker(shipped_model())((index / rate, image) for index, image in enumerate(images))


def errors(found, truth):
    return contour_error(torch.as_tensor(found).float(), torch.as_tensor(truth).float()).numpy()


def moved(image, points, degrees=0, zoom=1, shift=(0, 0), size=(320, 240)):
    """The image turned and scaled into the middle of a frame, and where its `points` go."""
    centre = np.array(image.shape[1::-1]) / 2
    matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
    matrix[:, 2] += np.array(size) / 2 - centre + shift
    frame = cv2.warpAffine(image, matrix, size, borderValue=(128, 128, 128))
    return frame, points @ matrix[:, :2].T + matrix[:, 2]
