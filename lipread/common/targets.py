"""Code that settings name with `_target_`. None is imported unless the user has allowed it."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

from torch import nn

from lipread.common.folder_imports import PREFIX, import_file, import_from, only_in
from lipread.common.storage import content_digest
from lipread.errors import InputError

TARGET = "_target_"


class _Permission(NamedTuple):
    """One `--allow`: a `.py` file or a package in `folder`, or a dotted name to seek there too."""

    kind: Literal["file", "package", "name"]
    name: str
    folder: Path

    @classmethod
    def of(cls, given: str | Path) -> "_Permission":
        path = Path(given).expanduser()
        is_file = path.suffix == ".py"
        if is_file and not path.is_file():
            raise InputError(f"{given}: no such file")
        if not is_file and (path.name == str(given) or not path.is_dir()):
            return cls("name", str(given), Path.cwd())
        name = path.name.removesuffix(".py")
        if not name.isidentifier():
            raise InputError(f"{given}: {name!r} cannot be the name of a module")
        if not is_file and path.with_suffix(".py").exists() and not (path / "__init__.py").exists():
            raise InputError(f"{given}: it has no __init__.py, so {name}.py would run in its place")
        return cls("file" if is_file else "package", name, path.parent.resolve())

    def covers(self, target: str) -> bool:
        if self.kind == "file":
            return module_of(target) == self.name
        return f"{target}.".startswith(f"{self.name}.")

    def load(self, module: str) -> ModuleType:
        if self.kind == "file":
            return import_file(self.folder / f"{self.name}.py")
        if self.kind == "package" or only_in(self.folder, module):
            return import_from(self.folder, module)
        return import_module(module)


_allowed = ContextVar[tuple[_Permission, ...]]("allowed", default=())


@contextmanager
def allowing(modules: Iterable[str | Path]) -> Iterator[None]:
    """Within it, this thread's settings may name what these define.

    Each is the path of a `.py` file or of a package's folder, or else the dotted name of a
    package, module, class or function, which is sought in the current folder too.
    """
    given = [modules] if isinstance(modules, str | Path) else modules
    token = _allowed.set((*_allowed.get(), *map(_Permission.of, given)))
    try:
        yield
    finally:
        _allowed.reset(token)


def path_of(target: str, folders: Sequence[Path]) -> Path | None:
    """The file or package to allow for a target, if one of these folders has it."""
    module, package = module_of(target), target.partition(".")[0]
    for folder in folders:
        if module == package and (folder / f"{module}.py").is_file():
            return folder / f"{module}.py"
        if only_in(folder, module) and (folder / package).is_dir():
            return folder / package
    return None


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
    return "" if _is_lipreads(code) or file is None else content_digest([Path(file)])


def needs_allowing(code: Any) -> bool:
    """All code does but lipread's own torch modules."""
    return not (_is_lipreads(code) and isinstance(code, type) and issubclass(code, nn.Module))


def check_allowed(settings: Any) -> None:
    """Name at once all the code that these settings need and the user has not allowed."""
    targets = [t for t in targets_in(settings) if not (t.startswith("lipread.") or _permissions(t))]
    if targets:
        raise _refusal([*dict.fromkeys(targets)])


def resolve_target(target: object) -> Any:
    """The class or function of a dotted name."""
    parts = str(target).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise InputError(f"{TARGET} must be a module and a name, such as gru.GRU, not {target!r}")
    target, package = str(target), parts[0]
    check_allowed({TARGET: target})
    permissions, name = _permissions(target), module_of(target)
    try:
        modules = [permission.load(name) for permission in permissions] or [import_module(name)]
    except (ImportError, AttributeError) as error:
        reason = re.sub(rf"{PREFIX}\w+\.", "", str(error))
        if getattr(error, "name", "") == package:
            reason += "; keep its file in --config-dir to train, and give --allow its path to load"
        raise InputError(f"cannot import {target}: {reason}") from None
    definers = [module for module in dict.fromkeys(modules) if _defines(module, target)]
    if not definers:
        raise InputError(f"cannot import {target}: {package} defines no such class or function")
    if len(definers) > 1:
        files = " and ".join(str(module.__file__) for module in definers)
        raise InputError(f"{target} is defined in {files}; allow only one of them")
    found = getattr(definers[0], parts[-1])
    if not permissions and needs_allowing(found):
        raise _refusal([target])
    return found


def _permissions(target: str) -> list[_Permission]:
    """Those that cover a target. A path says where its code is, so it comes before a name."""
    covering = [permission for permission in _allowed.get() if permission.covers(target)]
    return [permission for permission in covering if permission.kind != "name"] or covering


def _defines(module: ModuleType, target: str) -> bool:
    """An allowed module has imported others, whose functions the user has not allowed."""
    _, *submodules, name = target.split(".")
    package = module.__name__.rsplit(".", len(submodules))[0]
    found = getattr(module, name, None)
    return callable(found) and f"{getattr(found, '__module__', None)}.".startswith(f"{package}.")


def _is_lipreads(code: Any) -> bool:
    return code.__module__.startswith("lipread.") and not code.__module__.startswith(PREFIX)


def _refusal(targets: list[str]) -> InputError:
    return InputError(
        f"it runs {' and '.join(targets)}, which is code from outside the file; if you trust that, "
        f"add --allow {' --allow '.join(targets)} (from Python, allow={targets}), "
        "or give --allow the path of a file of your own"
    )
