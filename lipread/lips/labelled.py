"""Gather what a lip model is trained on."""

import zipfile
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lipread.common.terminal import note, shown
from lipread.errors import InputError
from lipread.lips.store import load_lip_model
from lipread.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, read_frames
from lipread.synthetic import render_stranger
from tracking import SURE, Snake, find_mouths, well_placed
from tracking.contours import width_of
from tracking.learning import Examples, collect_examples
from tracking.learning.examples import PATCH

_MOST_FRAMES = 30_000  # that are kept in memory, at about 50 kB each
_SNAKE_FRAMES = 50  # of a clip; a snake wanders off in the end


class LipCorpus(NamedTuple):
    speakers: dict[str, Examples]
    snakes: Tensor  # (n, 40, 2), from the clips that had no contours


def find_clips(root: Path) -> list[Path]:
    """Videos, folders of frames and photographs, as `root/speaker/clip`."""
    clips = [
        path
        for path in sorted(root.glob("[!.]*/[!.]*"))
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES
    ]
    if not clips:
        raise InputError(f"{root}: no clips; expected SPEAKER/CLIP.mp4, with CLIP.npz beside it")
    return clips


def read_lip_corpus(clips: list[Path], rng: np.random.Generator) -> LipCorpus:
    """Clips with contours beside them become examples, and the snake labels the others."""
    labelled: dict[str, list[Examples]] = {}
    snakes = [torch.empty(0, 40, 2)]
    for clip in shown(clips, "Reading clips"):
        if not contour_file(clip).exists():
            snakes.append(label_with_snake(clip))
            continue
        outer, inner, usable = read_contours(contour_file(clip))
        if (count := sum(1 for _ in read_frames(clip))) != len(outer):
            raise InputError(f"{clip}: {count} frames, but contours for {len(outer)}")
        usable[rng.permutation(np.flatnonzero(usable))[_MOST_FRAMES // len(clips) + 1 :]] = False
        images = compress((frame.image for frame in read_frames(clip, colour=True)), usable)
        examples = collect_examples(images, outer[usable], inner[usable], rng)
        labelled.setdefault(clip.parent.name, []).append(examples)
    speakers = {speaker: Examples.join(parts) for speaker, parts in labelled.items()}
    return LipCorpus(speakers, torch.cat(snakes))


def contour_file(clip: Path) -> Path:
    return clip.with_name(f"{clip.name if clip.is_dir() else clip.stem}.npz")


def read_contours(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`outer`, `inner`, and which frames have both. NaN or a low `confidence` rules a frame out."""
    try:
        with np.load(path) as arrays:
            outer, inner = (arrays[name].astype(np.float32) for name in ("outer", "inner"))
            sure = arrays.get("confidence", 1) >= SURE
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a .npz file with the arrays outer and inner") from None
    for points in (outer, inner):
        shape = points.shape
        if len(shape) != 3 or shape[::2] != (len(outer), 2) or shape[1] % 2 or shape[1] < 4:
            raise InputError(f"{path}: contours must be (frames, an even number, 2), not {shape}")
    finite = np.isfinite(np.concatenate([outer, inner], axis=1)).all(axis=(1, 2))
    usable = sure & finite & (width_of(torch.from_numpy(outer)).numpy() > 1)
    if not usable.any():
        raise InputError(f"{path}: no frame has usable contours")
    return outer, inner, usable


def label_with_snake(clip: Path) -> Tensor:
    """The plain snake's contours at the start of a clip, without the bad fits."""
    mouths = find_mouths(load_lip_model(), next(read_frames(clip)).image)
    if not len(mouths):
        note(f"{clip}: left out, for it has no contours and no mouth in its first frame")
        return torch.empty(0, 40, 2)
    frames = islice(read_frames(clip), _SNAKE_FRAMES)
    patches = np.array([PATCH.cut(frame.image, mouths[0].numpy()) for frame in frames])
    corners = torch.from_numpy(PATCH.pixels(np.array([[[0, 0], [1, 0]]]))).float()
    contours = Snake()(torch.from_numpy(patches)[None], corners)[0]
    return contours[well_placed(contours, corners)]


def rendered_examples(steps: int, rng: np.random.Generator) -> Examples:
    """Two poses each of as many rendered strangers as that many steps of training can use."""
    strangers = range(min(steps // 2 + 1, 3000))
    clips = (render_stranger(2, rng) for _ in shown(strangers, "Rendering"))
    return Examples.join(collect_examples(c.images, c.outer, c.inner, rng) for c in clips)
