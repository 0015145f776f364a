"""Buffers whose shapes are learned."""

from collections.abc import MutableMapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def register_fitted(module: nn.Module, **dtypes: torch.dtype) -> None:
    """Add buffers that `fit` assigns. They take the shapes of any state that is loaded."""
    for name, dtype in dtypes.items():
        module.register_buffer(name, torch.empty(0, dtype=dtype))
    module.register_load_state_dict_pre_hook(partial(_reshape, list(dtypes)))


def _reshape(
    names: list[str], module: nn.Module, state: MutableMapping[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in names:
        if prefix + name in state:
            setattr(module, name, module.get_buffer(name).new_empty(state[prefix + name].shape))
