"""Manifolds of real lips, on speakers that they have not seen.

CORPORA holds `avletters/Lips/*.mat` and `grid_lips/<speaker>/*.npz`.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from scipy.io import loadmat
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from benchmarks.measure import print_table
from manifold import Manifold
from tracking.contours import corners_of, normalise, resample

GAPS = (2, 4, 8)  # one frame is kept in every so many
METHODS = ("free_fall", "walk", "snake")
FOLDS = 5


def grouped(speakers: list[Tensor]) -> tuple[Tensor, Tensor]:
    """All the points, and the number of each one's speaker."""
    return torch.cat(speakers), torch.repeat_interleave(torch.tensor([len(x) for x in speakers]))


def avletters(folder: Path) -> list[list[Tensor]]:
    """Each speaker's clips, as frames of 24 × 16 grey levels."""
    speakers = defaultdict(list)
    for path in sorted(folder.glob("Lips/*.mat")):
        video = torch.tensor(loadmat(path)["vid"].T, dtype=torch.float32).reshape(-1, 80, 60)
        speakers[path.stem.split("_")[1]].append(adaptive_avg_pool2d(video, (24, 16)).flatten(1))
    return list(speakers.values())


def restoration_errors(m: Manifold, clips: list[Tensor], gap: int) -> dict[str, float]:
    """Each method's mean squared error on the dropped frames."""
    clips = [clip[: (len(clip) - 1) // gap * gap + 1] for clip in clips if len(clip) > gap]
    first = torch.cat([clip[:-1:gap] for clip in clips])
    last = torch.cat([clip[gap::gap] for clip in clips])
    fractions = torch.arange(1, gap) / gap

    def dropped(sequences: list[Tensor]) -> Tensor:
        return torch.cat([frames[:-1].unflatten(0, (-1, gap))[:, 1:] for frames in sequences])

    def spline(clip: Tensor) -> Tensor:
        times = np.arange(len(clip))
        return torch.tensor(CubicSpline(times[::gap], clip[::gap], bc_type="natural")(times))

    answers = {
        "linear": first[:, None].lerp(last[:, None], fractions[:, None]),
        "cubic": dropped([spline(clip) for clip in clips]),
    }
    for method in METHODS:
        answers[method] = m.interpolate(first, last, fractions, method=method, strict=False)
    return {name: float((x - dropped(clips)).square().mean()) for name, x in answers.items()}


def restore_frames(folder: Path) -> None:
    """Section 4.2: an 8-dimensional manifold of 16 patches, in 32 principal components."""
    speakers, errors = avletters(folder), defaultdict(list)
    for fold in range(FOLDS):
        seen = [torch.cat(clips) for i, clips in enumerate(speakers) if i % FOLDS != fold]
        frames, groups = grouped(seen)
        axes = torch.linalg.eigh(frames.T.cov()).eigenvectors[:, -32:]
        m = Manifold(dim=8, patches=16).fit(frames @ axes, groups)
        for clips in speakers[fold::FOLDS]:
            for gap in GAPS:
                errors[gap].append(restoration_errors(m, [clip @ axes for clip in clips], gap))
    names = list(errors[GAPS[0]][0])
    rows = [
        [gap, *(f"{np.mean([each[name] for each in errors[gap]]):.1f}" for name in names)]
        for gap in GAPS
    ]
    title = f"AVLetters, {len(speakers)} speakers: squared error of a component, in grey levels"
    print_table(title, ["One frame kept in", *names], rows)


def describe_contours(folder: Path) -> None:
    """Section 4.1: 40 points of the outer contour, in 5 dimensions, leaving one speaker out."""
    speakers = []
    for speaker in sorted(path for path in folder.iterdir() if path.is_dir()):
        outer = np.concatenate([np.load(path)["outer"] for path in sorted(speaker.glob("*.npz"))])
        contours = resample(torch.tensor(outer, dtype=torch.float32))
        speakers.append(normalise(contours, corners_of(contours)).flatten(1))

    errors = defaultdict(list)
    for i, unseen in enumerate(speakers):
        shapes, groups = grouped(speakers[:i] + speakers[i + 1 :])
        mean, axes = shapes.mean(0), torch.linalg.eigh(shapes.T.cov()).eigenvectors[:, -5:]
        models = {
            "5 principal components": lambda x, m=mean, a=axes: m + (x - m) @ a @ a.T,
            "Manifold(dim=5), with groups": Manifold(5).fit(shapes, groups),
            "Manifold(dim=5, patches=16), with groups": Manifold(5, 16).fit(shapes, groups),
            "Manifold(dim=5), without groups": Manifold(5).fit(shapes),
        }
        for name, model in models.items():
            new, old = ((model(x) - x).view(-1, 2).norm(dim=1) for x in (unseen, shapes))
            figures = [new.mean(), new.square().mean().sqrt(), old.mean()]
            errors[name].append(100 * torch.stack(figures))
    rows = [[name, *torch.stack(each).mean(0).tolist()] for name, each in errors.items()]
    title = f"GRID, {len(speakers)} speakers: distance of a point, in percent of mouth width"
    print_table(title, ["Model", "Unseen, mean", "Unseen, RMS", "Training, mean"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, metavar="CORPORA")
    corpora = parser.parse_args().corpora
    restore_frames(corpora / "avletters")
    describe_contours(corpora / "grid_lips")


if __name__ == "__main__":
    main()
