"""Pictures for the tracker's tests."""

from functools import cache

import cv2
import numpy as np
import torch
from skimage import data

from lipread.lips import load_lip_model
from lipread.synthetic import render_clip
from tracking import LipTracker, contour_error

ASTRONAUT_CORNERS = np.array([[79.0, 98.0], [126.0, 101.0]])  # in `astronaut()`; model-labelled


@cache
def astronaut():
    """The head of scikit-image's public-domain photograph, 200 by 180 pixels."""
    return np.ascontiguousarray(data.astronaut()[40:220, 120:320])


def photograph():
    """The astronaut with rough contours, and a dome for a mesh, as training takes them."""
    angles = np.linspace(np.pi, 3 * np.pi, 40, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    outer, inner = (ASTRONAUT_CORNERS.mean(0) + circle * size for size in ((23, 10), (20, 4)))
    disc = circle[np.arange(468) % 40] * np.linspace(0, 1, 468)[:, None]
    mesh = np.c_[(103, 80) + disc * (48, 62), 40 * (disc**2).sum(1)]
    mesh[[33, 133, 362, 263], :2] = (105, 61)  # between the eyes
    mesh[[61, 291], :2] = outer[::20]
    return astronaut(), outer, inner, mesh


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
    frame = cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(128, 128, 128))
    return frame, points @ matrix[:, :2].T + matrix[:, 2]


@cache
def talking_head(speaker, word, take):
    """Frames of the astronaut with a rendered mouth, 30 a second."""
    fade = cv2.GaussianBlur(np.pad(np.ones((36, 58)), 6), (0, 0), 2.5)[..., None]
    frames = []
    for mouth in render_clip(0, speaker, word, take).images:
        head = astronaut().copy()
        skin, mouth = head[82:130, 67:137], cv2.resize(mouth, (70, 48))
        mouth = (mouth * np.median(skin, (0, 1)) / np.median(mouth, (0, 1))).clip(0, 255)
        skin[:] = fade * mouth + (1 - fade) * skin
        frames.append(moved(head, ASTRONAUT_CORNERS, size=(256, 192))[0])
    return tuple(frames)


def _circle(hertz, time):
    return np.sin(2 * np.pi * hertz * time + np.array([0, 2]))


CAMERAS = {  # the arguments of `moved`, at a time from the clip's middle
    "tremor": lambda t: {"shift": 1.5 * _circle(5, t)},
    "sway": lambda t: {"shift": 5 * _circle(2, t)},
    "roll": lambda t: {"degrees": 6 * _circle(2, t)[0]},
    "resolution": lambda t: {"zoom": 1.5, "size": (480, 360)} if t < 0 else {},
    "jump cut": lambda t: {} if t < 0 else {"shift": (50, -20), "degrees": 5, "zoom": 1.15},
}


def filmed(images, camera, points=ASTRONAUT_CORNERS):
    """The frames that one of `CAMERAS` sees, and where the `points` are in each."""
    times = (np.arange(len(images)) - len(images) // 2) / 30
    shots = [moved(i, points, **CAMERAS[camera](t)) for i, t in zip(images, times, strict=True)]
    return [frame for frame, _ in shots], np.array([seen for _, seen in shots])


def resized(images, zoom):
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return [cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method) for image in images]


FRAMINGS = {
    "a face in 96 by 96": (lambda head: resized([h[:, 32:224] for h in head], 0.5), "steadied"),
    "a close-up two mouths wide": (lambda head: [h[70:154, 88:172] for h in head], "steadied"),
    "a selfie": (lambda head: resized([h[6:186, 76:178] for h in head], 2), "steadied"),
    "a large crop of lips": (lambda head: resized([h[95:130, 104:156] for h in head], 4), "frame"),
}
