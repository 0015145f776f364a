"""The one file that holds a model. It needs nothing beside it, and reading it runs none of it."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipread.common.storage import read_tensors, write_tensors
from lipread.common.targets import check_allowed
from lipread.errors import InputError
from lipread.features import build_features
from lipread.lips.store import FORMER_MODEL, SHIPPED_MODEL
from lipread.prediction.calibration import Calibration
from lipread.prediction.migration import FamiliarityPipeline, migrated_facts, migrated_tensors
from lipread.prediction.model import Model
from lipread.prediction.pipeline import Pipeline
from lipread.recognisers import build_recogniser

MODEL_FORMAT = 3
NAME = "model.safetensors"
_LIPS = "lips/file"  # the bytes of a lip model that is custom, or whose contours the model reads


def write_model(path: Path, model: Model) -> None:
    """Each pipeline's tensors after the first are named `1/...`, `2/...` and so on."""
    tensors: dict[str, Tensor] = {}
    pipelines = []
    for number, pipeline in enumerate(model.pipelines):
        tensors |= pipeline.state_dict(prefix=_prefix(number))
        pipelines.append(
            pipeline.facts | {"words": pipeline.words, "width": pipeline.recogniser.width}
        )

    def packed(lip_model: str | None) -> str | None:
        file = Path(lip_model or SHIPPED_MODEL).expanduser()
        tensors[_LIPS] = torch.from_numpy(np.fromfile(file, np.uint8))
        return lip_model

    _with_lip_model(pipelines[0]["features"], packed)
    facts = {"pipelines": pipelines, "calibration": model.calibration._asdict()}
    write_tensors(path, "model", MODEL_FORMAT, tensors, facts)


def read_model(path: Path, device: torch.device | str = "cpu") -> Model:
    """From a run's folder, its model file, or a fold's."""
    if path.is_dir():
        path = _file_of(path)
    tensors, facts = read_tensors(path, "model", MODEL_FORMAT)
    with tempfile.TemporaryDirectory() as folder:
        if _LIPS in tensors:
            tensors[_LIPS].numpy().tofile(Path(folder, NAME))
        lip_model = (lambda _: str(Path(folder, NAME))) if _LIPS in tensors else str
        try:
            if facts["format"] == 1:
                tensors, facts = migrated_tensors(tensors), migrated_facts(facts)
            check_allowed(facts["pipelines"])
            if _LIPS not in tensors:  # 0.2.0 packed only custom ones
                for own in facts["pipelines"]:
                    own["features"] = _with_lip_model(own["features"], _or_former)
            pipelines = [
                _restored(own, _with_lip_model(own["features"], lip_model), tensors, _prefix(n))
                for n, own in enumerate(facts["pipelines"])
            ]
            calibration = Calibration(**facts["calibration"])
            return Model([pipeline.to(device) for pipeline in pipelines], calibration)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (KeyError, IndexError, TypeError):
            raise InputError(f"{path}: the model is damaged") from None


def _restored(
    facts: Mapping[str, Any], features: Mapping[str, Any], stored: dict[str, Tensor], prefix: str
) -> Pipeline:
    recogniser = build_recogniser(facts["model"], facts["width"], facts["words"])
    kind = FamiliarityPipeline if "familiarity" in facts else Pipeline
    pipeline = kind(build_features(features), recogniser, facts)
    tensors = {
        name.removeprefix(prefix): t for name, t in stored.items() if name.startswith(prefix)
    }
    try:
        pipeline.load_state_dict({name: t for name, t in tensors.items() if "/" not in name})
    except RuntimeError:
        raise InputError("the model is damaged, or its own code has changed since") from None
    return pipeline.eval()


def _prefix(number: int) -> str:
    return f"{number}/" if number else ""


def _file_of(folder: Path) -> Path:
    if (folder / NAME).exists():
        return folder / NAME
    if not (folder / "run.json").exists():
        raise InputError(f"{folder}: not a run's folder, for it has no run.json")
    raise InputError(f"{folder}: it is not trained yet; give the training command again to resume")


def _or_former(lip_model: str | None) -> str:
    return lip_model or str(FORMER_MODEL)


def _with_lip_model(settings: Any, change: Callable[[str | None], str | None]) -> Any:
    """The settings, with the path changed of any lip model that no other can stand in for.

    A steadied crop is much the same with any lip model, but each draws contours its own way.
    """
    if not isinstance(settings, Mapping):
        return settings
    changed = {key: _with_lip_model(value, change) for key, value in settings.items()}
    path = settings.get("lip_model")
    by_contour = settings.get("name") == "contours" or settings.get("region") == "contour"
    if path or (by_contour and "_target_" not in settings):
        changed["lip_model"] = change(path and str(path))
    return changed
