"""From a clip to small grey pictures of its mouth."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.media import Frame, read_frames, read_images
from lipread.media.matlab import read_matlab

MAX_SECONDS = 60


class Regions(NamedTuple):
    images: Tensor  # (frames, height, width), from 0 to 1
    aspects: Tensor  # (frames,): log(height / width) before resizing, which tight crops vary
    times: Tensor  # (frames,): seconds from the first frame


def frames_of(clip: Clip) -> Iterator[Frame]:
    if clip.frames:
        return read_images(clip.frames, clip.rate)
    return read_matlab(clip.path) if clip.path.suffix == ".mat" else read_frames(clip.path)


def mouth_regions(clip: Clip, height: int, width: int) -> Regions:
    """Each frame of a clip that shows just a mouth, averaged down to one size."""
    images, aspects, times = [], [], []
    for time, image in frames_of(clip):
        times.append(time)
        if time - times[0] > MAX_SECONDS:
            raise InputError(f"{clip.path}: longer than the limit for one clip, {MAX_SECONDS} s")
        images.append(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))
        aspects.append(np.log(image.shape[0] / image.shape[1]))
    arrays = np.stack(images) / 255, np.array(aspects), np.array(times) - times[0]
    return Regions(*(torch.from_numpy(array).float() for array in arrays))
