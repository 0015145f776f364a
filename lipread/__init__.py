"""The application, in the stages that data passes through. docs/architecture.md is the map."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lipread.prediction.model import Model

__all__ = ["load"]


def load(path: str | Path, device: str = "auto", allow: Iterable[str | Path] = ()) -> "Model":
    """The model of a finished run, from the run's folder or from its `model.safetensors`.

    A model of your own classes loads only if you `allow` them, by name or by file.
    """
    # Imported here, so that `import lipread` loads no torch.
    from lipread.common.devices import choose_device
    from lipread.common.targets import allowing
    from lipread.prediction.model_file import read_model

    with allowing(allow):
        return read_model(Path(path).expanduser(), choose_device(device))
