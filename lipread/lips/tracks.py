"""What `lipread track` does."""

from pathlib import Path

import numpy as np

from lipread.common.devices import choose_device
from lipread.common.storage import replacing
from lipread.common.terminal import shown
from lipread.errors import InputError
from lipread.lips.overlay import draw_track, write_mp4, write_png
from lipread.lips.store import SHIPPED_MODEL, load_lip_model
from lipread.media import expected_frames, read_frames
from tracking import SURE, LipTracker, NoMouthError

TRACK_FORMAT = 1


def track_to_files(video: Path, out: Path, overlay: Path | None, model: Path | None) -> None:
    frames = read_frames(video)
    check_output(out, "--out", ".npz")
    if overlay:
        check_output(overlay, "--overlay", ".mp4", ".png")
        if overlay.exists() and (video.samefile(overlay) or video.samefile(overlay.parent)):
            raise InputError(f"--overlay {overlay}: that would overwrite the input")
    tracker = LipTracker(load_lip_model(model or SHIPPED_MODEL)).to(choose_device())

    try:
        track = tracker(shown(frames, "Tracking", expected_frames(video)))
    except NoMouthError as error:
        raise InputError(f"{video}: {error}") from None
    with replacing(out) as draft, draft.open("wb") as file:
        np.savez(file, format=TRACK_FORMAT, **track._asdict())
    if track.faces > 1:
        print(f"Found {track.faces} faces, and tracked the largest.")
    count, doubtful = len(track.times), np.sum(track.confidence < SURE)
    print(f"Wrote {out}: {count} frame{'s' * (count > 1)}, {doubtful} with low confidence.")

    if overlay:
        drawings = draw_track(read_frames(video, colour=True), track)
        with replacing(overlay) as draft:
            if overlay.suffix.lower() == ".png":
                write_png(draft, drawings)
            else:
                write_mp4(draft, shown(drawings, "Drawing", count))
        print(f"Wrote {overlay}.")


def check_output(path: Path, option: str, *suffixes: str) -> None:
    """Refuse before the work, not after it."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{option} {path}: must be a file that ends in {' or '.join(suffixes)}")
    path.parent.mkdir(parents=True, exist_ok=True)
