"""Lip models on disk."""

from pathlib import Path

import torch

from lipread.common.storage import read_tensors, write_tensors
from lipread.errors import InputError
from tracking import LipModel

SHIPPED_MODEL = Path(__file__).with_name("lips.safetensors")
# The model that 0.2.0 shipped. Stored recognisers that learned from its contours still need them.
FORMER_MODEL = Path(__file__).with_name("lips-1.safetensors")
_KIND, _FORMAT = "lip model", 2


def save_lip_model(model: LipModel, path: Path, credit: str = "") -> None:
    """The networks' matrices are kept at half precision, which halves the file."""
    tensors = model.state_dict()
    tensors |= {name: tensor.half() for name, tensor in tensors.items() if name.endswith("weight")}
    write_tensors(path, _KIND, _FORMAT, tensors, {"credit": credit})


def load_lip_model(path: str | Path = SHIPPED_MODEL) -> LipModel:
    """The model that comes with the package, or one from `lipread train-lips`."""
    tensors, facts = read_tensors(Path(path), _KIND, _FORMAT)
    if facts["format"] == 1:  # which had no face finder
        tensors |= load_lip_model().finder.state_dict(prefix="finder.")
    with torch.random.fork_rng(devices=[]):  # loading must not change what a seed gives
        model = LipModel()
    try:
        model.load_state_dict(tensors)
    except (RuntimeError, ValueError):
        raise InputError(f"{path}: the lip model is damaged") from None
    return model
