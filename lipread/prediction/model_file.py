"""The one file that a finished run gives for use. It needs nothing beside it."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lipread.common.storage import read_tensors, write_tensors
from lipread.errors import InputError
from lipread.prediction.calibration import Calibration
from lipread.prediction.model import Model
from lipread.prediction.pipeline import MODEL_FORMAT, Pipeline

NAME = "model.safetensors"


def write_model(path: Path, folds: Sequence[Path], calibration: Calibration) -> None:
    """Join some folds' files. The first keeps its names, so that `Pipeline.load` reads it too."""
    (tensors, facts), *others = (read_tensors(fold, "model", MODEL_FORMAT) for fold in folds)
    for number, (more, _) in enumerate(others, start=1):
        tensors |= {f"{number}/{name}": tensor for name, tensor in more.items()}

    def packed(lip_model: str) -> str:
        content = np.fromfile(Path(lip_model).expanduser(), np.uint8)
        tensors["lips/file"] = torch.from_numpy(content)
        return lip_model

    _with_lip_model(facts["features"], packed)
    facts |= {"others": [more for _, more in others], "calibration": calibration._asdict()}
    write_tensors(path, "model", MODEL_FORMAT, tensors, facts)


def read_model(path: Path, device: torch.device) -> Model:
    """From a run's folder or its model file. A fold's own file has the default calibration."""
    if path.is_dir():
        path = _file_of(path)
    tensors, facts = read_tensors(path, "model", MODEL_FORMAT)
    with tempfile.TemporaryDirectory() as folder:

        def unpacked(lip_model: str) -> str:
            if "lips/file" not in tensors:
                return lip_model
            tensors["lips/file"].numpy().tofile(file := Path(folder, "lips.safetensors"))
            return str(file)

        readers = []
        for number, own in enumerate([facts, *facts.get("others", [])]):
            own = own | {"features": _with_lip_model(own.get("features"), unpacked)}
            prefix = f"{number}/" if number else ""
            readers.append(Pipeline.restored(path, tensors, own, prefix).to(device))
    try:
        return Model(readers, Calibration(**facts.get("calibration", {})))
    except TypeError:
        raise InputError(f"{path}: the model is damaged") from None


def _file_of(folder: Path) -> Path:
    if not (folder / NAME).exists():
        from lipread.experiment.runs import (
            Run,  # slow to import, and needed only to say what is wrong
        )

        Run.open(folder).check_finished()
        raise InputError(f"{folder}: it has no {NAME}; give the training command again to write it")
    return folder / NAME


def _with_lip_model(settings: Any, change: Callable[[str], str]) -> Any:
    """The settings, with the path of any custom lip model changed."""
    if not isinstance(settings, Mapping):
        return settings
    return {
        key: change(str(value)) if key == "lip_model" and value else _with_lip_model(value, change)
        for key, value in settings.items()
    }
