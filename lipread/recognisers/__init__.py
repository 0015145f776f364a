"""From sequences of features to the scores of words."""

from collections.abc import Mapping
from typing import Any

from lipread.common.settings import build, chosen
from lipread.recognisers.base import Recogniser, Scores, WordRecogniser, best, pooled

__all__ = [
    "Recogniser",
    "Scores",
    "WordRecogniser",
    "best",
    "build_recogniser",
    "pooled",
    "words_in",
]

_CLASSES = {
    "diffnet": "lipread.recognisers.clocked:ClockedNetworks",
    "diffnet_deep": "lipread.recognisers.deep:DeepNetworks",
    "diffnet_paper": "lipread.recognisers.diffusion:PaperNetworks",
    "diffnet_series": "lipread.recognisers.series:SeriesNetworks",
    "hmm": "lipread.recognisers.hmm:GaussianWords",
    "hmm_deep": "lipread.recognisers.deep:DeepHMMs",
    "hmm_mlp": "lipread.recognisers.hmm:HybridWords",
    "sentences": "lipread.recognisers.sentences:Sentences",
}


def build_recogniser(settings: Mapping[str, Any], width: int, words: list[str]) -> Recogniser:
    return build("model", _CLASSES, settings, width, words)


def words_in(settings: Mapping[str, Any], label: str) -> list[str]:
    """The words of a label, as the recogniser of these settings counts them."""
    return chosen("model", _CLASSES, settings).words_in(label)
