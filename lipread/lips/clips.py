"""Track a clip that has a name to refuse it by."""

from collections.abc import Iterable

from lipread.errors import InputError
from lipread.media import Frame
from tracking import LipTracker, NoMouthError, Track


def track_clip(tracker: LipTracker, frames: Iterable[Frame], name: object) -> Track:
    try:
        return tracker(frames)
    except NoMouthError as error:
        raise InputError(f"{name}: {error}") from None
