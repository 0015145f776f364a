"""A model straight from clips, with no run around it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import FeatureCache, build_features
from lipread.prediction.model import Model
from lipread.prediction.pipeline import Pipeline


def fit_model(
    settings: Mapping[str, Any],
    clips: Sequence[Clip],
    cache: FeatureCache,
    device: torch.device | str = "cpu",
) -> Model:
    """Learn from all the clips. None is held out, so the calibration is the default."""
    if len({clip.label for clip in clips}) < 2:
        raise InputError("it takes two words to tell apart")
    clips, device = [c if c.digest else c.identified() for c in clips], torch.device(device)
    cache.fill(build_features(settings["features"]), clips)
    return Model([Pipeline.fit(settings, clips, settings.get("seed", 0), cache, device)])
