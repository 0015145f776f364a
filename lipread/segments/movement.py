"""How much a mouth changes shape, apart from the camera's shake, flicker, grain and cuts."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import avg_pool2d

from seqbatch import interpolate

SIZE, _CELL = (36, 48), 4  # of the pictures that movement is measured in, and of their cells
REACH = 0.04  # seconds before and after a frame, between which its movement is measured
_LONE = 0.11  # seconds around a cut in which nothing else is nearly as sudden


def cells(images: Tensor) -> Tensor:
    return avg_pool2d(images, _CELL)


def changes(images: Tensor, times: Tensor, wanted: slice) -> Tensor:
    """For each `wanted` frame: contrast, change of shape, grain, and step from the one before."""
    images = images - images.mean((1, 2), keepdim=True)
    coarse = cells(images)
    contrast = coarse[wanted].std((1, 2)) + 1 / 255
    step = coarse.diff(dim=0, prepend=coarse[:1])[wanted].std((1, 2))
    around = torch.cat([times[wanted] - REACH, times[wanted] + REACH])
    before, after = interpolate(images, times, around).chunk(2)
    change, between = after - before, (before + after) / 2

    # A shaking camera and a flickering light are not speech: take out what they would explain.
    # The slopes are taken before the cells are averaged, for the lips' edges are finer than a cell.
    idle = torch.stack([*torch.gradient(between, dim=(1, 2)), between], 1)
    idle, moved = (cells(x).flatten(2).mT for x in (idle, change[:, None]))
    ridge = 1e-3 * contrast.square()[:, None, None] * torch.eye(3)
    amounts = torch.linalg.solve(idle.mT @ idle + ridge, idle.mT @ moved)
    power = (moved - idle @ amounts).square().mean((1, 2))
    grain = change.diff(dim=1).diff(dim=2).square().mean((1, 2)) / 4
    return torch.stack([contrast, power, grain, step], 1)


def movement(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From rows of `changes`, as a share of the mouth's contrast. At rest it is about 0.03."""
    contrast, power, grain, steps = rows.T
    # The camera's grain shows alone in the finest detail of the quieter frames.
    power = power - np.quantile(grain, 0.25) / _CELL**2
    return np.sqrt(power.clip(0)) / np.median(contrast) * ~_near_cuts(steps[1:], times)


def _near_cuts(steps: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The frames around a lone jump, as where takes are joined. Lips need several frames."""
    if len(times) < 4:
        return np.zeros(len(times), bool)
    interval = np.median(np.diff(times))
    around = min(max(round(_LONE / interval), 3), len(steps))
    second = np.sort(sliding_window_view(np.pad(steps, around), 2 * around + 1))[:, -2]
    cuts = (times[1:] - interval / 2)[steps > 4 * second]
    return (abs(times[:, None] - cuts) < REACH + interval).any(1)
