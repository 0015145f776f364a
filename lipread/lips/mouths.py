"""From a clip to its lips, and to small grey pictures of its mouth."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from lipread.common.terminal import note
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.lips.framing import blurred_crop, mouth_share
from lipread.lips.store import SHIPPED_MODEL, load_lip_model
from lipread.lips.stream import Mouth, MouthStream
from lipread.media import Frame
from tracking import LipModel, LipTracker, NoMouthError, Track
from tracking.state import TrackerState

__all__ = ["REGIONS", "Mouth", "MouthStream", "Mouths", "choose_region"]

REGIONS = ("auto", "frame", "whole", "steadied", "contour")
_SAMPLE = 16  # clips, at most, that decide a corpus's region
_TIGHT = 0.55  # of the longer side: a wider mouth leaves no room for the steadied region to move


def choose_region(clips: Sequence[Iterable[Frame]], lip_model: str | None = None) -> str:
    """One region for a corpus, from the first frames of a sample of its clips.

    It is "frame" if most of them are so tight that there is nothing to cut away.
    """
    model, shares = Mouths("auto", lip_model).model, []
    for clip in clips[:: len(clips) // _SAMPLE + 1]:
        if frames := list(islice(clip, 0, 12, 3)):
            times, images = zip(*frames, strict=True)
            share = mouth_share(images, *TrackerState(model).follow(times, images))
            shares.append(share or float(blurred_crop(images)))
    known = [share for share in shares if share]
    return "frame" if known and np.median(known) > _TIGHT else "steadied"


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
        path = SHIPPED_MODEL if lip_model is None else Path(str(lip_model)).expanduser()
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.model = _loaded(path, digest)
        self.recipe = {"version": 4, "region": region, "lip_model": digest}

    def stream(self) -> MouthStream:
        return MouthStream(self.region, self.model)

    def track(self, clip: Clip) -> Track:
        try:
            track = LipTracker(self.model)(clip.read_frames())
        except NoMouthError as error:
            raise InputError(f"{clip.path}: {error}") from None
        if track.faces > 1:
            note(f"{clip.path}: found {track.faces} faces, and read the largest")
        return track


@lru_cache(maxsize=1)
def _loaded(path: Path, digest: str) -> LipModel:
    """Once for all folds, and again if the file changes."""
    return load_lip_model(path)
