"""The application: corpora, media, features, recognisers, protocols, reports and commands."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lipread.prediction.model import Model

__all__ = ["load"]


def load(path: str | Path, device: str = "auto") -> "Model":
    """The model of a finished run, from the run's folder or from its `model.safetensors`.

    >>> model = lipread.load("runs/mine")
    >>> model.predict("take.mp4").label
    """
    from lipread.common.devices import (
        choose_device,  # here, so that `import lipread` loads no torch
    )
    from lipread.prediction.model_file import read_model

    return read_model(Path(path).expanduser(), choose_device(device))
