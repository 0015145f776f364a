"""From a clip to its lips, and to small grey pictures of its mouth."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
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
from lipread.lips.framing import mouth_share
from lipread.lips.stream import Mouth, MouthStream
from lipread.media import Frame, read_frames, read_images
from tracking import LipModel, LipTracker, NoMouthError, Track, View, features
from tracking.state import TrackerState

__all__ = ["REGIONS", "Mouth", "MouthStream", "Mouths", "choose_region"]

MAX_SECONDS = 60
REGIONS = ("auto", "frame", "whole", "steadied", "contour")
_SAMPLE = 16  # clips, at most, that decide a corpus's region
_TIGHT = 0.55  # of the longer side: a wider mouth leaves no room for the steadied region to move
_CROP_SIDE = 100  # pixels; a frame with a shorter side has no room for a face
_CLOSE_UP = 0.45  # of the frame's longer side; around so wide a mouth there is little to cut away
_STEADIED = View(columns=64, rows=48, span=1.7)


def choose_region(clips: Sequence[Iterable[Frame]], lip_model: str | None = None) -> str:
    """One region for a corpus, from the first frames of a sample of its clips.

    It is "frame" if most of them are so tight that there is nothing to cut away.
    """
    model, shares = Mouths("auto", lip_model).model, []
    for clip in clips[:: len(clips) // _SAMPLE + 1]:
        if frames := list(islice(clip, 0, 12, 3)):
            times, images = zip(*frames, strict=True)
            shares.append(mouth_share(images, *TrackerState(model).follow(times, images)))
    known = [share for share in shares if share]
    return "frame" if known and np.median(known) > _TIGHT else "steadied"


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
    - "frame": all of it, for clips that show just a mouth. A whole face is refused;
    - "whole": all of it, whatever it shows;
    - "steadied": a level region that is held to the face;
    - "contour": the second paper's, placed and sized by each frame's contour;
    - "auto": "frame" or "steadied" for each stream, as models of format 1 expect.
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

    @property
    def model(self) -> LipModel:
        return (self.tracker or _tracker(self.path, self.digest)).model

    def stream(self) -> MouthStream:
        return MouthStream(self.region, self.model)

    def track(self, clip: Clip | Iterable[Frame]) -> Track:
        """Frames with no mouth in them raise `tracking.NoMouthError`."""
        if not isinstance(clip, Clip):
            return LipTracker(self.model)(clip)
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
