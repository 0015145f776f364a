"""How a mouth moves while it says a word."""

from typing import NamedTuple

import numpy as np


class Articulation(NamedTuple):
    """Each field is (frames, 1, 1), from 0 to about 1, so that it broadcasts over pixels."""

    opening: np.ndarray
    spread: np.ndarray
    rounding: np.ndarray
    tuck: np.ndarray  # the lower lip drawn under the teeth
    tongue: np.ndarray
    teeth: np.ndarray


_VISEMES = {  # in the order of Articulation's fields
    "rest": (0.0, 0.2, 0.1, 0.0, 0.0, 0.2),
    "w": (0.12, 0.0, 0.9, 0.0, 0.0, 0.1),
    "uh": (0.6, 0.3, 0.15, 0.0, 0.2, 0.5),
    "n": (0.3, 0.35, 0.1, 0.0, 0.5, 0.7),
    "t": (0.28, 0.25, 0.35, 0.0, 0.3, 0.9),
    "oo": (0.2, 0.0, 0.95, 0.0, 0.0, 0.2),
    "th": (0.32, 0.3, 0.15, 0.0, 1.0, 0.7),
    "r": (0.25, 0.1, 0.6, 0.0, 0.1, 0.5),
    "ee": (0.36, 0.9, 0.0, 0.0, 0.2, 1.0),
    "f": (0.1, 0.3, 0.2, 1.0, 0.0, 1.0),
    "aw": (0.5, 0.0, 0.75, 0.0, 0.0, 0.2),
}
_SPELLINGS = {  # visemes, each with its length in seconds
    "one": {"w": 0.11, "uh": 0.13, "n": 0.1},
    "two": {"t": 0.11, "oo": 0.21},
    "three": {"th": 0.1, "r": 0.08, "ee": 0.17},
    "four": {"f": 0.1, "aw": 0.16, "r": 0.08},
}
WORDS = tuple(_SPELLINGS)
_HABIT, _SLIP = 0.1, 0.06  # how far a speaker, and one take, stray from a viseme
_BLEND = 0.035  # seconds over which neighbouring visemes run together


def say(
    word: str, rate: float, speaker: np.random.Generator, take: np.random.Generator
) -> Articulation:
    """One utterance. Pace, effort and habits come from `speaker`, and slips from `take`."""
    pace, effort = speaker.uniform(0.8, 1.3), speaker.uniform(0.6, 1.15)
    own = {name: speaker.normal(target, _HABIT) for name, target in _VISEMES.items()}
    names = ["rest", *_SPELLINGS[word], "rest"]
    targets = take.normal([own[name] for name in names], _SLIP)
    targets = targets[0] + effort * (targets - targets[0])

    lengths = np.array([0.06, *_SPELLINGS[word].values(), 0.06])
    ends = np.cumsum(lengths * take.lognormal(0, 0.22, len(names)) / pace)
    times = np.arange(0, ends[-1], 1 / rate)
    reached = 1 / (1 + np.exp((ends[:-1] - times[:, None]) / (_BLEND / 2)))
    path = targets[0] + reached @ np.diff(targets, axis=0)
    return Articulation(*path.clip(0, 1.1).T.astype(np.float32)[..., None, None])


def grin(frames: int, rng: np.random.Generator) -> Articulation:
    """Smiles, spread wider and with more teeth than speech has."""
    poses = rng.uniform([0, 1, 0, 0, 0, 1], [0.9, 2.2, 0, 0, 0.2, 2.2], (frames, 6))
    return Articulation(*poses.T.astype(np.float32)[..., None, None])


def babble(frames: int, rng: np.random.Generator) -> Articulation:
    """Unrelated poses, some shut and some wider open than any of the words needs."""
    poses = rng.normal(rng.choice(list(_VISEMES.values()), frames), 0.15).clip(0, 1.1)
    poses[:, 0] *= rng.choice([0, 1, 1, 2], frames)
    return Articulation(*poses.T.astype(np.float32)[..., None, None])
