"""From segments to sequences of a few numbers a frame."""

from collections.abc import Mapping
from typing import Any

from lipread.common.settings import build
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.cache import FeatureCache
from lipread.features.measuring import Take

__all__ = ["ClipBatch", "FeatureCache", "Features", "Take", "build_features"]

_CLASSES = {
    "acoustic": "lipread.features.acoustic:Acoustic",
    "appearance": "lipread.features.appearance:Appearance",
    "arrays": "lipread.features.arrays:Arrays",
    "audiovisual": "lipread.features.audiovisual:AudioVisual",
    "contours": "lipread.features.contours:Contours",
    "lips": "lipread.features.lips:Lips",
    "mouths": "lipread.features.mouths:AppearanceWithPictures",
    "pixels": "lipread.features.pixels:Pixels",
    "sound": "lipread.features.sound:Sound",
}


def build_features(settings: Mapping[str, Any]) -> Features:
    features: Features = build("features", _CLASSES, settings)
    features.recipe = settings if features.recipe is None else features.recipe
    return features
