"""A rendered face at a camera, which says words with pauses between them."""

import io
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from PIL import Image

from lipread.app.footage import Jpeg, video_of
from lipread.synthetic.looks import random_looks
from lipread.synthetic.painting import paint
from lipread.synthetic.speech import Articulation, say

RATE = 15
PAUSE = 0.55  # seconds before and after each word
_SLOWER = 2.2  # than the built-in corpus, as people are when they mouth with care
_LOOKS = replace(
    random_looks(np.random.default_rng(11)),
    face_width=2.15,
    folds=0.03,
    smile=-0.1,
    inside_light=0.95,
    top_light=0.45,
)


def _poses(word, take):
    spoken = say(word, _SLOWER * RATE, np.random.default_rng(4), np.random.default_rng(take))
    poses, rest = np.hstack(spoken)[..., 0], np.array([0, 0.2, 0.1, 0, 0, 0.2], np.float32)
    ease = np.linspace(0, 1, len(poses), dtype=np.float32)[:, None]
    return np.vstack([rest, rest + (poses - rest) * (8 * np.minimum(ease, 1 - ease)).clip(max=1)])


@cache
def word_frames(word, take=0, height=120):
    """RGB pictures of one word. The first, and the last, is the face at rest."""
    v, u = (np.mgrid[:height, : height * 4 // 3] / height).astype(np.float32)[:, :, None]
    frames = []
    for pose in _poses(word, take):  # a row of the picture stands for a frame of `paint`
        colours = paint(
            4.6 * (u - 2 / 3), 4.6 * v - 1.7, _LOOKS, Articulation(*pose[:, None, None, None])
        )
        frames.append((255 * colours[:, :, 0].transpose(1, 2, 0)).clip(0, 255).astype(np.uint8))
    return frames


def filmed(*words, take=0, size=(160, 120), height=120):
    """The frames of some words, with a camera's grain. None stands for a second with no face."""
    grain = np.random.default_rng(take).normal(0, 1.5, (7, size[1], size[0], 1)).astype(np.int16)
    frames = []
    for number, word in enumerate(words):
        if word is None:
            frames += [np.full((height, height, 3), 110, np.uint8)] * RATE
        else:
            spoken = word_frames(word, take + number, height)
            rest = [spoken[0]] * round(PAUSE * RATE)
            frames += rest + spoken + rest
    return [
        (cv2.resize(frame, size) + grain[number % len(grain)]).clip(0, 255).astype(np.uint8)
        for number, frame in enumerate(frames)
    ]


def jpeg_of(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def video_saying(*words, take=0):
    """The bytes of a file like the app's takes."""
    frames = enumerate(filmed(*words, take=take))
    return video_of([Jpeg(number / RATE, jpeg_of(image)) for number, image in frames])
