"""Put a speaker in front of a camera."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lipread.synthetic.lips import contours
from lipread.synthetic.looks import Looks, random_looks
from lipread.synthetic.painting import paint
from lipread.synthetic.speech import WORDS, Articulation, babble, grin, say

# The shape of the Tulips1 corpus
SPEAKERS, TAKES = 12, 2
WIDTH, HEIGHT, RATE = 100, 75, 30


class RenderedClip(NamedTuple):
    """Contours are x then y, in pixels, with pixel centres at whole numbers.

    Point 0 is the corner on the left, 1 to 19 the upper lip, 20 the other corner and 21 to 39 the
    lower lip.
    """

    images: np.ndarray  # (frames, 75, 100, 3), uint8 RGB
    times: np.ndarray  # (frames,), seconds
    outer: np.ndarray  # (frames, 40, 2)
    inner: np.ndarray  # (frames, 40, 2)


def render_clip(seed: int, speaker: int, word: str, take: int) -> RenderedClip:
    """One speaker saying one of `WORDS`. The same arguments give the same clip.

    The built-in corpus is `SPEAKERS` speakers and `TAKES` takes, but any number from 0 up is one.

    >>> clip = render_clip(seed=0, speaker=3, word="two", take=0)
    """
    if word not in WORDS:
        raise ValueError(f"word must be one of {', '.join(WORDS)}, not {word!r}")
    appearance, manner, seating = np.random.default_rng([seed, speaker]).spawn(3)
    chance = np.random.default_rng([seed, speaker, 1 + WORDS.index(word), take])
    return _film(random_looks(appearance), say(word, RATE, manner, chance), seating, chance)


def render_stranger(frames: int, rng: np.random.Generator) -> RenderedClip:
    """A new face in unrelated poses, for training a tracker."""
    looks = random_looks(rng)
    if rng.uniform() < 0.4:  # where lips are faint, the edge of a beard is easily taken for theirs
        looks = replace(
            looks,
            skin=(darker := rng.uniform(0.45, 1)) * looks.skin,
            lips=darker * looks.lips,
            hair=darker * looks.hair,
            moustache=rng.uniform(0.3, 1.1),
            beard=rng.uniform(0.5, 1),
        )
    if rng.uniform() < 0.75:
        return _film(looks, babble(frames, rng), rng, rng)
    beaming = replace(
        looks,
        smile=rng.uniform(-0.3, 0),
        folds=rng.uniform(0.15, 0.6),
        top_light=rng.uniform(0.05, 0.5),
        inside_light=rng.uniform(0.7, 1.5),
    )
    return _film(beaming, grin(frames, rng), rng, rng)


def _film(
    looks: Looks, pose: Articulation, seating: np.random.Generator, chance: np.random.Generator
) -> RenderedClip:
    frames = len(pose.opening)
    # Points are complex numbers, so the camera is pixel = centre + zoom * (u + iv).
    offset = seating.normal(0, 1.5, 2) + chance.normal(0, 1, 2)
    sway = chance.normal(0, 0.2, (frames, 2)).cumsum(axis=0)
    centre = ((offset + sway) @ [1, 1j] + complex(WIDTH / 2, 0.42 * HEIGHT))[:, None]
    zoom = seating.uniform(25, 32) * np.exp(
        chance.normal(0, 0.02) + 1j * (seating.normal(0, 0.04) + chance.normal(0, 0.02))
    )
    pixels = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    face = (pixels - centre[..., None]) / zoom

    colours = paint(face.real.astype(np.float32), face.imag.astype(np.float32), looks, pose)
    grain = seating.uniform(1, 4) * chance.standard_normal(face.shape, dtype=np.float32)
    images = (255 * seating.uniform(0.8, 1.05) * colours + grain).clip(0, 255).astype(np.uint8)
    points = centre + zoom * contours(looks, pose)
    outer, inner = np.stack([points.real, points.imag], axis=-1).astype(np.float32)
    times = np.arange(frames) / RATE
    return RenderedClip(np.stack(list(images), axis=-1), times, outer, inner)
