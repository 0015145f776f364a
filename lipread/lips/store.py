"""Lip models on disk."""

from pathlib import Path

import torch

from lipread.common.storage import read_tensors, write_tensors
from lipread.errors import InputError
from tracking import LipModel

SHIPPED_MODEL = Path(__file__).with_name("lips.safetensors")
_KIND, _FORMAT = "lip model", 1


def save_lip_model(model: LipModel, path: Path, credit: str = "") -> None:
    write_tensors(path, _KIND, _FORMAT, model.state_dict(), {"credit": credit})


def load_lip_model(path: str | Path = SHIPPED_MODEL) -> LipModel:
    """The model that comes with the package, or one from `lipread train-lips`."""
    tensors, _ = read_tensors(Path(path), _KIND, _FORMAT)
    with torch.random.fork_rng(devices=[]):  # loading must not change what a seed gives
        model = LipModel()
    try:
        model.load_state_dict(tensors)
    except (RuntimeError, ValueError):
        raise InputError(f"{path}: the lip model is damaged") from None
    return model
