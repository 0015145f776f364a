"""When something is being said, between stillness or silence."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, pad

from lipread.batches import Batch

_PAUSE = 0.4  # seconds of rest that part two words
_LULL, _TWITCH = 0.17, 0.1  # seconds: a twitch is this brief, with such a lull on either side
_REACH = 0.04  # seconds before and after a frame, between which its movement is measured
_CELLS = 9, 12
# Movement, as a share of the picture's contrast. A resting mouth has about 0.04.
_STIRRING, _SPEAKING = (0.06, 0.15), 0.11
_ABOVE_NOISE, _QUIET, _FAINT = 6, 20, 30  # decibels: over the floor, and under the loudest frame


def moving_parts(images: Tensor, times: Tensor, longest: float) -> list[slice]:
    """The frames of each word in `(frames, height, width)` pictures of a mouth; see `_parts`."""
    moves = movement(images, times)
    stirring = moves > (0.15 * moves.max()).clamp(*_STIRRING)
    return _parts(stirring, moves > _SPEAKING, times, longest)


def loud_parts(sound: Tensor, rate: int, longest: float) -> list[tuple[float, float]]:
    """The start and end of each word in a waveform, in seconds. A steady noise holds none."""
    step = rate // 50
    frames = pad(sound, (0, step * (len(sound) < step))).unfold(0, step, step)
    decibels, times = 10 * (frames.var(1) + 1e-12).log10(), torch.arange(len(frames)) / 50
    floor, top = decibels.quantile(0.1), decibels.max()
    stirring = decibels > max(floor + _ABOVE_NOISE / 2, top - _FAINT)
    speaking = decibels > max(floor + _ABOVE_NOISE, top - _QUIET)
    found = _parts(stirring, speaking, times, longest)
    return [(part.start / 50, part.stop / 50) for part in found]


def _parts(stirring: Tensor, speaking: Tensor, times: Tensor, longest: float) -> list[slice]:
    """Stretches of `stirring` frames that hold a `speaking` one, with a little rest either side.

    A pause parts two of them, unless together they last at most `longest` seconds, as a phrase
    with a pause in it may.
    """
    seconds = times.tolist()
    bursts: list[list[int]] = []
    for frame in stirring.nonzero()[:, 0].tolist():
        if bursts and seconds[frame] - seconds[bursts[-1][1] + 1] < _LULL:
            bursts[-1][1] = frame
        else:
            bursts.append([frame, frame])
    words: list[list[float]] = []
    for first, last in bursts:
        start, end = seconds[first], seconds[last]
        if end - start < min(_TWITCH, seconds[-1] / 2) or not speaking[first : last + 1].any():
            continue
        if words and (start - words[-1][1] < _PAUSE or end - words[-1][0] <= longest):
            words[-1][1] = end
        else:
            words.append([start, end])
    margins = 1.1 * _REACH * torch.tensor([-1, 1])
    return [slice(*torch.searchsorted(times, torch.tensor(w) + margins).tolist()) for w in words]


def movement(images: Tensor, times: Tensor) -> Tensor:
    """How much a mouth changes shape around each frame, as a share of its contrast."""
    images = images - images.mean((1, 2), keepdim=True)
    images = images / (adaptive_avg_pool2d(images, _CELLS).std((1, 2)).median() + 1 / 255)
    clip = Batch.of_views([(images.flatten(1), times)])
    change = (clip.at(clip.times + _REACH) - clip.at(clip.times - _REACH)).view_as(images)

    # A swaying head and a flickering light are not speech: take out what they would explain.
    cells, coarse = (adaptive_avg_pool2d(x, _CELLS) for x in (images, change))
    idle = torch.stack([*torch.gradient(cells, dim=(1, 2)), cells], -1).flatten(1, 2)
    coarse = coarse.flatten(1)[..., None]
    amounts = torch.linalg.solve(idle.mT @ idle + 1e-3 * torch.eye(3), idle.mT @ coarse)
    power = (coarse - idle @ amounts).square().mean((1, 2))

    # Nor is the camera's grain, which shows alone in the finest detail of the quieter frames.
    grain = change.diff(dim=1).diff(dim=2).square().mean((1, 2)).quantile(0.25) / 4
    return (power - grain * cells[0].numel() / images[0].numel()).clamp(min=0).sqrt()
