"""From a clip to its lips, and to small grey pictures of its mouth."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from lipread.common.terminal import note
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.lips import SHIPPED_MODEL, load_lip_model
from lipread.media import Frame, read_frames, read_images
from tracking import LipTracker, NoMouthError, Track, View, features

MAX_SECONDS = 60
REGIONS = ("auto", "frame", "steadied", "contour")
_CROP_SIDE = 100  # pixels; a frame with a shorter side has no room for a face
_CLOSE_UP = 0.45  # of the frame's longer side; around so wide a mouth there is little to cut away
_STEADIED = View(columns=64, rows=48, span=1.7)


class Regions(NamedTuple):
    images: Tensor  # (frames, height, width), from 0 to 1
    aspects: Tensor  # (frames,): log(height / width) before resizing, which tight crops vary
    times: Tensor  # (frames,): seconds from the first frame

    def cut(self, frames: slice | Tensor) -> "Regions":
        return Regions(*(part[frames] for part in self))


def warped(images: Tensor, maps: Tensor) -> Tensor:
    """`(clips, frames, height, width)`, each clip's frames through its own `(2, 3)` affine map."""
    grid = affine_grid(maps, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def frames_of(clip: Clip) -> Iterator[Frame]:
    """The clip's grey frames, timed from the first."""
    frames = read_images(clip.frames, clip.rate) if clip.frames else read_frames(clip.path)
    start = None
    for time, image in frames:
        start = time if start is None else start
        if time - start > MAX_SECONDS:
            raise InputError(f"{clip.path}: longer than the limit for one clip, {MAX_SECONDS} s")
        yield Frame(time - start, image)


class Mouths:
    """Finds the mouth in clips.

    `region` says what a picture of the mouth is:
    - "frame": all of it, for clips that show just a mouth;
    - "steadied": a level region that follows the head;
    - "contour": the second paper's, placed and sized by each frame's contour;
    - "auto": "frame" or "steadied", by what each clip shows.
    """

    def __init__(self, region: str, lip_model: str | None) -> None:
        if region not in REGIONS:
            raise InputError(f"region must be one of {', '.join(REGIONS)}, not {region}")
        self.region = region
        self.path = SHIPPED_MODEL if lip_model is None else Path(str(lip_model)).expanduser()
        self.digest = hashlib.sha256(self.path.read_bytes()).hexdigest()
        # A custom model is read at once, for its file may not last. The shipped one can wait.
        self.tracker = None if lip_model is None else _tracker(self.path, self.digest)

    @property
    def recipe(self) -> dict[str, object]:
        return {"version": 2, "region": self.region, "lip_model": self.digest}

    def track(self, clip: Clip) -> Track:
        try:
            track = (self.tracker or _tracker(self.path, self.digest))(frames_of(clip))
        except NoMouthError as error:
            advice = "; if clips show just a mouth, train with ++features.region=frame"
            raise InputError(f"{clip.path}: {error}{advice * (self.region == 'auto')}") from None
        if track.faces > 1:
            note(f"{clip.path}: found {track.faces} faces, and read the largest")
        return track

    def regions(self, clip: Clip, height: int, width: int) -> Regions:
        """Each frame's mouth, averaged down to one size."""
        return _resized(self._pictures(clip), height, width)

    def _pictures(self, clip: Clip) -> Iterable[Frame]:
        frames = frames_of(clip)
        first = next(frames)
        frames, (rows, columns) = chain([first], frames), first.image.shape
        if self.region == "frame" or (self.region == "auto" and min(rows, columns) < _CROP_SIDE):
            return frames
        track = self.track(clip)
        if self.region == "auto" and features.scales(track).max() > _CLOSE_UP * max(rows, columns):
            return frames
        if self.region == "contour":
            view, places = features.GREY_MATRIX, features.corners(track)
        else:
            view, places = _STEADIED, features.steady_corners(track)
        pairs = zip(frames, places, strict=True)
        return (Frame(time, view.cut(image, corners)) for (time, image), corners in pairs)


@lru_cache(maxsize=1)
def _tracker(path: Path, digest: str) -> LipTracker:
    """Loaded once for all folds, and again if the file changes."""
    return LipTracker(load_lip_model(path))


def _resized(frames: Iterable[Frame], height: int, width: int) -> Regions:
    images, aspects, times = [], [], []
    for time, image in frames:
        times.append(time)
        images.append(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))
        aspects.append(np.log(image.shape[0] / image.shape[1]))
    arrays = np.stack(images) / 255, np.array(aspects), np.array(times)
    return Regions(*(torch.from_numpy(array).float() for array in arrays))
