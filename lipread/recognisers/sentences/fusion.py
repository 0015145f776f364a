"""One score for each state from the scores of two streams, the sound's and the lips'."""

import math

import torch
from torch import Tensor

from lipread.recognisers.sentences.streams import Evidence

_UNINFORMED = 0.01  # the chance that a stream's frame says nothing about its state


def independent(sound: Evidence, lips: Evidence) -> Tensor:
    """log p(sound, lips | state) if the streams were independent given the state (section 4.4)."""
    return sound.scores + lips.scores


def sound_weight(sound: Evidence, lips: Evidence, odds: float) -> Tensor:
    """w = r / (1 + r) for each clip, `(batch,)`, where r = odds · √(H lips / H sound).

    H is a stream's mean entropy while either takes a word to be said. An MLP that was trained on
    noise is unsure in noise, so its weight falls though nobody tells it the level.
    """
    speech = sound.speech.maximum(lips.speech)
    heard, seen = ((stream.entropy * speech).sum(1) + 1e-6 for stream in (sound, lips))
    ratio = odds * (seen / heard).sqrt()
    return ratio / (1 + ratio)


def weighed(sound: Evidence, lips: Evidence, odds: float) -> Tensor:
    """w · sound + (1 − w) · lips, with each score floored so that neither stream has a veto."""
    floor = sound.scores.new_tensor(math.log(_UNINFORMED))
    heard, seen = (torch.logaddexp(stream.scores, floor) for stream in (sound, lips))
    return seen.lerp(heard, sound_weight(sound, lips, odds)[:, None, None])
