"""Gather what a lip model is trained on."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from pathlib import Path

import numpy as np
import torch
from numpy.lib.npyio import NpzFile
from torch import Tensor

from lipread.common.terminal import note, shown
from lipread.errors import InputError
from lipread.lips.store import load_lip_model
from lipread.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, read_frames
from lipread.synthetic import render_stranger
from tracking import SURE, Snake, find_mouths, well_placed
from tracking.contours import POINTS, width_of
from tracking.learning import Example, LipCorpus, make_example
from tracking.learning.examples import LIP_PATCH, MESH_CORNERS, MESH_SIZES

_MOST_FRAMES = 15_000  # that are kept in memory, at about 125 kB each
_SNAKE_FRAMES = 50  # of a clip; a snake wanders off in the end


def read_lip_corpus(folders: Sequence[Path], rng: np.random.Generator) -> LipCorpus:
    """A folder holds photographs if it has a .npz beside it and images directly in it."""
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"{missing[0]}: no such folder")
    albums = [folder for folder in folders if _labels_of(folder).exists() and _images_in(folder)]
    clips = [clip for folder in folders if folder not in albums for clip in find_clips(folder)]
    photographs = [example for album in albums for example in read_photographs(album, rng)]
    return read_clips(clips, rng)._replace(photographs=photographs)


def find_clips(root: Path) -> list[Path]:
    """Videos, folders of frames and photographs, as `root/speaker/clip`."""
    clips = [
        path
        for path in sorted(root.glob("[!.]*/[!.]*"))
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES
    ]
    if not clips:
        raise InputError(
            f"{root}: no clips; expected SPEAKER/CLIP.mp4 with CLIP.npz beside it, "
            f"or photographs with {root.name}.npz beside their folder"
        )
    return clips


def read_clips(clips: list[Path], rng: np.random.Generator) -> LipCorpus:
    """Clips with contours beside them become examples, and the snake labels the others."""
    speakers: dict[Path, list[Example]] = defaultdict(list)
    snakes = [torch.empty(0, POINTS, 2)]
    for clip in shown(clips, "Reading clips"):
        if not contour_file(clip).exists():
            snakes.append(label_with_snake(clip))
            continue
        outer, inner, usable = read_contours(contour_file(clip))
        if (count := sum(1 for _ in read_frames(clip))) != len(outer):
            raise InputError(f"{clip}: {count} frames, but contours for {len(outer)}")
        usable[rng.permutation(np.flatnonzero(usable))[_MOST_FRAMES // len(clips) + 1 :]] = False
        frames = compress(zip(read_frames(clip, colour=True), outer, inner, strict=True), usable)
        speakers[clip.parent] += [
            make_example(f.image, out, inside, rng) for f, out, inside in frames
        ]
    return LipCorpus(speakers=list(speakers.values()), snakes=torch.cat(snakes))


def read_photographs(folder: Path, rng: np.random.Generator) -> list[Example]:
    """The .npz beside the folder has a row for each of its `names`, and perhaps a `mesh`."""
    path = _labels_of(folder)
    outer, inner, usable = read_contours(path)
    with _arrays(path, "an array of strings called names") as arrays:
        names, meshes = arrays["names"].astype(str), arrays.get("mesh")
    if names.shape != (len(outer),):
        raise InputError(f"{path}: {names.size} names, but contours for {len(outer)}")
    if meshes is not None:
        _check_meshes(path, meshes, outer, usable)
    files = {name: file for file in _images_in(folder) for name in (file.stem, file.name)}
    examples, rows = [], np.sort(rng.permutation(np.flatnonzero(usable))[:_MOST_FRAMES])
    for row in shown(rows, "Reading photographs"):
        if names[row] not in files:
            raise InputError(f"{folder}: no photograph is named {names[row]}")
        image = next(read_frames(files[names[row]], colour=True)).image
        if not ((outer[row] >= 0) & (outer[row] < image.shape[1::-1])).all(axis=1).any():
            raise InputError(f"{path}: the contour of {names[row]} lies outside its photograph")
        mesh = meshes[row] if meshes is not None and np.isfinite(meshes[row]).all() else None
        examples.append(make_example(image, outer[row], inner[row], rng, mesh))
    return examples


def contour_file(clip: Path) -> Path:
    return clip.with_name(f"{clip.name if clip.is_dir() else clip.stem}.npz")


def read_contours(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`outer`, `inner`, and which frames have both. NaN or a low `confidence` rules a frame out."""
    with _arrays(path, "the arrays outer and inner") as arrays:
        outer, inner = (arrays[name].astype(np.float32) for name in ("outer", "inner"))
        sure = arrays.get("confidence", np.ones(outer.shape[:1])) >= SURE
    if sure.shape not in ((), outer.shape[:1]):
        raise InputError(f"{path}: confidence must be (frames,), not {sure.shape}")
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
        return torch.empty(0, POINTS, 2)
    frames = islice(read_frames(clip), _SNAKE_FRAMES)
    patches = np.array([LIP_PATCH.cut(frame.image, mouths[0].numpy()) for frame in frames])
    corners = torch.from_numpy(LIP_PATCH.pixels(np.array([[[0, 0], [1, 0]]]))).float()
    contours = Snake()(torch.from_numpy(patches)[None], corners)[0]
    return contours[well_placed(contours, corners)]


def rendered_examples(steps: int, rng: np.random.Generator) -> list[Example]:
    """As many rendered strangers as that many steps of training can use."""
    strangers = range(min(steps // 2 + 1, 6000))
    clips = (render_stranger(1, rng) for _ in shown(strangers, "Rendering"))
    examples = (make_example(clip.images[0], clip.outer[0], clip.inner[0], rng) for clip in clips)
    return [example._replace(rendered=True) for example in examples]


def _labels_of(folder: Path) -> Path:
    return Path(f"{folder.absolute()}.npz")


def _images_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in IMAGE_SUFFIXES]


def _check_meshes(path: Path, meshes: np.ndarray, outer: np.ndarray, usable: np.ndarray) -> None:
    if meshes.shape not in [(len(outer), points, 3) for points in MESH_SIZES]:
        raise InputError(f"{path}: mesh must be (photographs, 468 or 478, 3), not {meshes.shape}")
    corners = outer[:, :: outer.shape[1] // 2]
    apart = np.linalg.norm(meshes[:, MESH_CORNERS, :2] - corners, axis=-1).max(axis=1)
    if (usable & (apart > width_of(torch.from_numpy(outer)).numpy() / 3)).any():
        raise InputError(f"{path}: a mesh's lips are not at its contour; both must be in pixels")


@contextmanager
def _arrays(path: Path, expected: str) -> Iterator[NpzFile]:
    try:
        with np.load(path) as arrays:
            yield arrays
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a .npz file with {expected}") from None
