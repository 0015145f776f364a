"""From scores to the chance of each word, if a known word was said."""

from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from lipread.recognisers import Scores, best

_RIVALS = 10  # the words whose margins are kept; the others have next to no chance


def margins_of(scores: Scores, lead: float) -> Scores:
    """The best words' scores less the top one, as shares of a model's usual `lead`."""
    rivals = nlargest(_RIVALS, scores, key=scores.__getitem__)
    return {word: (scores[word] - scores[rivals[0]]) / lead for word in rivals}


class Calibration(NamedTuple):
    """Temperature scaling. The default suits one take a word, which leaves none to hold out."""

    sharpness: float = 20.0  # log-odds for each unit of margin
    clips: int = 0  # how many held-out clips it was fitted on

    @classmethod
    def fit(cls, held_out: Sequence[tuple[str, Scores]]) -> "Calibration":
        """From labels, and the margins of models that were not trained on those clips.

        It takes the sharpness that best foretells which answers are right. A log-normal prior
        about the default keeps a few clips, all right, from giving certainty.
        """
        held_out = [(label, margins) for label, margins in held_out if len(margins) > 1]
        right = np.array([best(margins) == label for label, margins in held_out])
        table, default = np.full((len(held_out), _RIVALS), -np.inf), cls().sharpness
        for row, (_, margins) in zip(table, held_out, strict=True):
            row[: len(margins)] = list(margins.values())

        def loss(step: float) -> float:
            sure = (1 / np.exp(default * np.exp(step) * table).sum(1)).clip(max=1 - 1e-4)
            return step**2 - np.log(np.where(right, sure, 1 - sure)).sum()

        return cls(default * float(np.exp(min(np.linspace(-4, 4, 161), key=loss))), len(held_out))

    def chances(self, margins: Scores) -> Scores:
        """The likeliest word is first."""
        top = max(margins.values())
        odds = {word: float(np.exp(self.sharpness * (m - top))) for word, m in margins.items()}
        ranked = sorted(odds, key=lambda word: -odds[word])
        return {word: odds[word] / sum(odds.values()) for word in ranked}
