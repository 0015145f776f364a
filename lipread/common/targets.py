"""Code that settings name with `_target_`. None is imported unless the user has allowed it."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import nn

from lipread.common.storage import content_digest
from lipread.errors import InputError

TARGET = "_target_"

_allowed = ContextVar[tuple[str, ...]]("allowed", default=())


@contextmanager
def allowing(modules: Iterable[str | Path]) -> Iterator[None]:
    """Within it, this thread's settings may name what these modules and their submodules define.

    Each is a module's name, sought in the current folder too, or the path of its `.py` file.
    """
    names = []
    for module in [modules] if isinstance(modules, str | Path) else modules:
        file = Path(module).expanduser()
        is_file = file.suffix == ".py"
        if is_file and not file.is_file():
            raise InputError(f"{module}: no such file")
        search(file.parent if is_file else Path())
        names.append(file.stem if is_file else str(module))
    token = _allowed.set((*_allowed.get(), *names))
    try:
        yield
    finally:
        _allowed.reset(token)


def search(folder: Path) -> None:
    """Look for modules in this folder, after the installed ones."""
    if (entry := str(folder.absolute())) not in sys.path:
        sys.path.append(entry)


def targets_in(settings: Any) -> list[str]:
    """Every `_target_`, however deep.

    >>> targets_in({"_target_": "gru.GRU", "layers": [{"_target_": "torch.nn.ReLU"}]})
    ['gru.GRU', 'torch.nn.ReLU']
    """
    if isinstance(settings, Mapping):
        return [str(settings.get(TARGET))] * (TARGET in settings) + targets_in([*settings.values()])
    return [t for item in settings for t in targets_in(item)] if isinstance(settings, list) else []


def module_of(target: str) -> str:
    return target.rpartition(".")[0]


def code_digest(code: Any) -> str:
    """Of the file that defines a class or function, so that edits show. Empty for lipread's own."""
    file = getattr(inspect.getmodule(code), "__file__", None)
    own = code.__module__.partition(".")[0] == "lipread"
    return "" if own or file is None else content_digest([Path(file)])


def check_allowed(settings: Any) -> None:
    """Name at once all the modules that these settings need and the user has not allowed."""
    targets = [t for t in targets_in(settings) if not (t.startswith("lipread.") or _is_allowed(t))]
    if targets:
        raise _refusal([*dict.fromkeys(targets)])


def resolve_target(target: object) -> Any:
    """The class or function of a dotted name. Only lipread's own torch modules need no allowing."""
    parts = str(target).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise InputError(f"{TARGET} must be a module and a name, such as gru.GRU, not {target!r}")
    target, package = str(target), parts[0]
    check_allowed({TARGET: target})
    try:
        found = getattr(import_module(module_of(target)), parts[-1])
    except (ImportError, AttributeError) as error:
        hint = "; keep its file in --config-dir to train, and give --allow its path to load"
        raise InputError(
            f"cannot import {target}: {error}{hint * (getattr(error, 'name', '') == package)}"
        ) from None
    if not (_is_allowed(target) or (isinstance(found, type) and issubclass(found, nn.Module))):
        raise _refusal([target])
    # An allowed module has imported others, whose functions the user has not allowed.
    home = str(getattr(found, "__module__", None))
    if not callable(found) or home.partition(".")[0] != package:
        raise InputError(f"{target} is not a class or function that {package} defines")
    return found


def _is_allowed(target: str) -> bool:
    return any(target.startswith(f"{name}.") for name in _allowed.get())


def _refusal(targets: list[str]) -> InputError:
    modules = [*dict.fromkeys(map(module_of, targets))]
    return InputError(
        f"it runs {' and '.join(targets)}, which is code from outside the file; if you trust that, "
        f"add --allow {' --allow '.join(modules)} (from Python, allow={modules})"
    )
