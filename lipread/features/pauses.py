"""When something is being said, between stillness or silence."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, pad

from lipread.features.batches import ClipBatch

_PAUSE = 0.4  # seconds of rest that part two words
_EDGE = 0.17, 0.3  # seconds: at a clip's ends, rest shorter than half the word stays, within these
_BRIEF = 0.11  # seconds: anything shorter is a twitch or a click
_BLIP = 0.05  # seconds: a lone stir this short does not even break a pause
_REACH = 0.04  # seconds before and after a frame, between which its movement is measured
_CELLS = 9, 12
_SOUND_RATE = 50  # frames a second


class _Burst(NamedTuple):
    start: float
    end: float
    peak: float


def moving_parts(images: Tensor, times: Tensor, longest: float) -> list[slice]:
    """The frames of each word in `(frames, height, width)` pictures of a mouth; see `_parts`."""
    moves = movement(images, times) * ~_near_cuts(images, times)  # a resting mouth has about 0.03
    stirring = float((0.12 * moves.max()).clamp(0.06, 0.11))
    return _parts(moves, stirring, 0.1, times, longest)


def loud_parts(sound: Tensor, rate: int, longest: float) -> list[tuple[float, float]]:
    """The start and end of each word in a waveform, in seconds. A steady noise holds none."""
    step = rate // _SOUND_RATE
    frames = pad(sound, (0, step * (len(sound) < step))).unfold(0, step, step)
    decibels = 10 * (frames.var(1) + 1e-12).log10()
    floor, top = float(decibels.quantile(0.1)), float(decibels.max())
    times = torch.arange(len(frames)) / _SOUND_RATE
    found = _parts(decibels, max(floor + 3, top - 30), max(floor + 6, top - 20), times, longest)
    return [(part.start / _SOUND_RATE, part.stop / _SOUND_RATE) for part in found]


def _parts(
    levels: Tensor, stirring: float, speaking: float, times: Tensor, longest: float
) -> list[slice]:
    """The frames of each word, with a little of the rest on either side.

    A word lasts while its level is above `stirring`, and somewhere it passes `speaking`.
    A pause parts two words, unless together they last at most `longest` seconds, as a phrase with
    a pause in it may.
    """
    frames = zip(times.tolist(), levels.tolist(), strict=True)
    stirs = [_Burst(time, time, level) for time, level in frames if level > stirring]
    bursts = [burst for burst in _joined(stirs, _PAUSE / 2) if burst.end - burst.start > _BLIP]
    words = [burst for burst in _joined(bursts, _PAUSE) if burst.peak > speaking]
    parts = []
    for start, end, _ in _joined(words, _PAUSE, longest):
        if end - start < min(_BRIEF, float(times[-1]) / 2):
            continue
        edge = min(max((end - start) / 2, _EDGE[0]), _EDGE[1])  # a held shape is part of a word
        start = -math.inf if start < edge else start - 1.1 * _REACH
        end = math.inf if times[-1] - end < edge else end + 1.1 * _REACH
        parts.append(slice(*torch.searchsorted(times, torch.tensor([start, end])).tolist()))
    return parts


def _joined(bursts: list[_Burst], gap: float, longest: float = 0) -> list[_Burst]:
    joined = bursts[:1]
    for burst in bursts[1:]:
        last = joined[-1]
        if burst.start - last.end < gap or burst.end - last.start <= longest:
            joined[-1] = _Burst(last.start, burst.end, max(last.peak, burst.peak))
        else:
            joined.append(burst)
    return joined


def _near_cuts(images: Tensor, times: Tensor) -> Tensor:
    """The frames around a lone jump, as where takes are joined. Lips need several frames."""
    if len(times) < 4:
        return torch.zeros(len(times), dtype=torch.bool)
    steps = adaptive_avg_pool2d(images, _CELLS).diff(dim=0).std((1, 2))
    interval = float(times.diff().median())
    around = max(round(_BRIEF / interval), 1)
    largest = pad(steps, (around, around)).unfold(0, 2 * around + 1, 1).topk(2).values
    cuts = (times[1:] - interval / 2)[steps > 4 * largest[:, 1]]
    return ((times[:, None] - cuts).abs() < _REACH + interval).any(1)


def movement(images: Tensor, times: Tensor) -> Tensor:
    """How much a mouth changes shape around each frame, as a share of its contrast."""
    images = images - images.mean((1, 2), keepdim=True)
    images = images / (adaptive_avg_pool2d(images, _CELLS).std((1, 2)).median() + 1 / 255)
    clip = ClipBatch.of_views([(images.flatten(1), times)])
    before, after = (clip.at(clip.times + reach).view_as(images) for reach in (-_REACH, _REACH))
    change, between = after - before, (before + after) / 2

    # A shaking camera and a flickering light are not speech: take out what they would explain.
    # The slopes are taken before the cells are averaged, for the lips' edges are finer than a cell.
    idle = torch.stack([*torch.gradient(between, dim=(1, 2)), between], 1)
    idle, coarse = (adaptive_avg_pool2d(x, _CELLS).flatten(2).mT for x in (idle, change[:, None]))
    amounts = torch.linalg.solve(idle.mT @ idle + 1e-3 * torch.eye(3), idle.mT @ coarse)
    power = (coarse - idle @ amounts).square().mean((1, 2))

    # Nor is the camera's grain, which shows alone in the finest detail of the quieter frames.
    grain = change.diff(dim=1).diff(dim=2).square().mean((1, 2)).quantile(0.25) / 4
    return (power - grain * math.prod(_CELLS) / images[0].numel()).clamp(min=0).sqrt()
