"""From scores to how sure an answer is, and to whether it is any known word at all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from statistics import fmean
from typing import NamedTuple

import numpy as np

from lipread.recognisers import Scores, best

Norms = Mapping[str, Sequence[float]]  # each word's score on its own training clips, and its lead

_RIVALS = 10  # the words that an opinion keeps; the others have next to no probability
_LOST = 0.05  # the share of known words that may be taken for none
_STRICTEST = 0.5  # the threshold's limit: takes that are nearly copies would set it too high


def norms_of(words: list[str], examples: Sequence[tuple[str, Scores]], doubt: float) -> Norms:
    """From the labels and scores of training clips, with `doubt` clips of an average word added.

    A recogniser of sentences scores only its own answer, and so has no norms.
    """
    rows = defaultdict(list)
    for label, scores in examples:
        if label in words and scores.keys() == set(words):
            rows[label].append((scores[label], scores[label] - fmean(scores.values())))
    if not rows:
        return {}
    average = np.concatenate(list(rows.values())).mean(0)
    own = {w: (np.sum(r, 0) + doubt * average) / (len(r) + doubt) for w, r in rows.items()}
    return {word: own.get(word, average).tolist() for word in words}


class Opinion(NamedTuple):
    """What a model makes of one clip, in units that are alike for all models."""

    margins: Scores  # the best words' scores less the top one, as shares of the usual lead
    familiarity: float | None  # about 1 for a training clip, and less the stranger a clip is

    @classmethod
    def of(cls, scores: Scores, norms: Norms) -> "Opinion":
        """A clip is familiar if its best word scores as well as usual, and leads by as much."""
        word = best(scores)
        if not norms:
            return cls({word: 0.0}, None)
        unit = abs(fmean(lead for _, lead in norms.values())) or 1.0  # a lone word has no lead
        top, (usual, lead) = scores[word], norms[word]
        familiarity = (top - usual + top - fmean(scores.values())) / max(lead, unit / 2)
        rivals = nlargest(_RIVALS, scores, key=scores.__getitem__)
        return cls({rival: (scores[rival] - top) / unit for rival in rivals}, familiarity)


class Calibration(NamedTuple):
    """The defaults suit one take of each word, which leaves no clip to hold out."""

    sharpness: float = 20.0  # log-odds for each unit of margin
    threshold: float = -1.0  # the least familiarity of a known word
    clips: int = 0  # how many held-out clips these were fitted on

    @classmethod
    def fit(cls, held_out: Sequence[tuple[str, Opinion]]) -> "Calibration":
        """From the labels of clips, and the opinions of models that were not trained on them."""
        held_out = [pair for pair in held_out if pair[1].familiarity is not None]
        default, count = cls(), len(held_out)
        if not count:
            return default
        known = np.array([opinion.familiarity for _, opinion in held_out], float)
        # A few clips show too little of the tail: for normal ones, by about 4 / count deviations.
        threshold = min(np.quantile(known, _LOST) - 4 * max(known.std(), 0.1) / count, _STRICTEST)
        return cls(_sharpness(held_out, default.sharpness), float(threshold), count)

    def confidences(self, margins: Scores) -> Scores:
        """Each word's probability, if one of them was said. The likeliest is first."""
        odds = {word: float(np.exp(self.sharpness * margin)) for word, margin in margins.items()}
        ranked = sorted(odds, key=lambda word: -odds[word])
        return {word: odds[word] / sum(odds.values()) for word in ranked}

    def accepts(self, familiarity: float | None) -> bool:
        return familiarity is None or familiarity >= self.threshold


def _sharpness(held_out: Sequence[tuple[str, Opinion]], default: float) -> float:
    """The one that best foretells which answers are right.

    A log-normal prior about the default keeps a few clips, all right, from giving certainty.
    """
    right = np.array([best(opinion.margins) == label for label, opinion in held_out])
    margins = np.full((len(held_out), _RIVALS), -np.inf)
    for row, (_, opinion) in zip(margins, held_out, strict=True):
        row[: len(opinion.margins)] = list(opinion.margins.values())

    def loss(step: float) -> float:
        sure = (1 / np.exp(default * np.exp(step) * margins).sum(1)).clip(max=1 - 1e-4)
        return step**2 - np.log(np.where(right, sure, 1 - sure)).sum()

    return default * float(np.exp(min(np.linspace(-4, 4, 161), key=loss)))
