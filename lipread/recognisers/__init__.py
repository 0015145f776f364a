"""From sequences of features to the scores of words."""

from collections.abc import Mapping
from typing import Any

from lipread.recognisers.base import Recogniser
from lipread.settings import build

__all__ = ["Recogniser", "build_recogniser"]

_CLASSES = {
    "diffnet": "lipread.recognisers.diffusion:ClockedNetworks",
    "diffnet_paper": "lipread.recognisers.diffusion:PaperNetworks",
}


def build_recogniser(settings: Mapping[str, Any], width: int, words: list[str]) -> Recogniser:
    return build("model", _CLASSES, settings, width, words)
