"""How a fitted manifold lives in a module's buffers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from manifold.coverage import Coverage
from manifold.patches import Patches
from manifold.surface import Surface

FORMAT = 1
ENTRIES = (*Patches._fields, *Coverage._fields, "neighbourhood")


class StoredSurface(nn.Module):
    """Buffers whose shapes come from fitting or loading, and the `Surface` derived from them."""

    centres: Tensor
    frames: Tensor
    curvatures: Tensor
    widths: Tensor
    neighbourhood: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("format", torch.tensor(FORMAT))
        for name in ENTRIES:
            self.register_buffer(name, torch.empty(0))
        self._surface: Surface | None = None

    @property
    def surface(self) -> Surface:
        """What the package's queries work on."""
        if self._surface is None:
            raise ValueError("this manifold is not fitted: call fit or load_state_dict first")
        return self._surface

    @torch.inference_mode(False)  # tensors made in inference mode could never be differentiated
    def _store(self, entries: dict[str, Tensor], device: torch.device) -> None:
        for name, entry in {**entries, "format": torch.tensor(FORMAT)}.items():
            copy = entry.detach().to(device, copy=True, memory_format=torch.contiguous_format)
            setattr(self, name, copy)
        self._derive()

    def _derive(self) -> None:
        patches = Patches(*map(self.get_buffer, Patches._fields))
        coverage = Coverage(*map(self.get_buffer, Coverage._fields))
        self._surface = Surface(patches, coverage) if len(patches.centres) else None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "StoredSurface":
        super()._apply(fn, recurse)
        self._derive()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if (version := int(state_dict.get(prefix + "format", FORMAT))) != FORMAT:
            raise ValueError(f"the manifold has format {version}, but this version reads {FORMAT}")
        if missing := [name for name in ENTRIES if prefix + name not in state_dict]:
            if len(missing) < len(ENTRIES):  # even where not strict: a part is of no use
                raise ValueError(f"the stored manifold lacks {', '.join(missing)}")
        else:
            self._store({name: state_dict[prefix + name] for name in ENTRIES}, self.centres.device)
        super()._load_from_state_dict(state_dict, prefix, *args)  # reports missing and extra keys
