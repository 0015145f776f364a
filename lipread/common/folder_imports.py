"""Imports from a user's folder, which is never put on `sys.path`.

Each folder is a package below this module, so its files neither hide nor are hidden by any other
module of their name. The package's name spells the folder's path, so a spawned worker can unpickle
what the files define. That name is no identifier, so no `_target_` can hold it.
"""

import builtins
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

__path__: list[str] = []  # makes this module a package
PREFIX = f"{__name__}.0x"
_HIDDEN = "-py"  # ends the module name of a file that `import` would pass over for a package


def import_from(folder: Path, module: str) -> ModuleType:
    return import_module(f"{_package_of(folder)}.{module}")


def import_file(file: Path) -> ModuleType:
    """This file, even if a package of its name lies beside it."""
    # If the program has imported it already, its classes must stay the same objects.
    if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
        return sys.modules[file.stem]
    spec = PathFinder.find_spec(file.stem, [str(file.parent)])
    hidden = spec is None or spec.origin != str(file)
    return import_from(file.parent, file.stem + _HIDDEN if hidden else file.stem)


def only_in(folder: Path, module: str) -> bool:
    """Whether the folder has this module's top package, and Python would find none elsewhere."""
    name = module.partition(".")[0]
    if not name.isidentifier() or not (local := PathFinder.find_spec(name, [str(folder)])):
        return False
    installed = (
        getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    )
    if installed is None:
        return name not in sys.modules
    return installed.origin is None and local.origin is not None  # a mere folder gives way


def _package_of(folder: Path) -> str:
    return PREFIX + os.fsencode(folder).hex()


def _import_with_siblings(
    folder: Path, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (),
    level: int = 0,
) -> ModuleType:  # fmt: skip
    """The `import` statement of a folder's files: installed modules first, then their siblings."""
    if level or not only_in(folder, name):
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{_package_of(folder)}.{name}", globals, locals, fromlist)
    return module if fromlist else import_from(folder, name.partition(".")[0])


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, folder: Path) -> None:
        super().__init__(name, file)
        self.folder = folder

    def get_code(self, fullname: str) -> CodeType:
        """From the source, for bytecode in `__pycache__` is another file."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        own_import = partial(_import_with_siblings, self.folder)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": own_import}
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(PREFIX):
            return None
        digits, _, module = fullname.removeprefix(PREFIX).partition(".")
        if not module:
            return ModuleSpec(fullname, None, is_package=True)  # runs no `__init__.py`
        folder = Path(os.fsdecode(bytes.fromhex(digits)))
        if module.endswith(_HIDDEN):
            spec = spec_from_file_location(fullname, folder / module.replace(_HIDDEN, ".py"))
        else:
            spec = PathFinder.find_spec(fullname, path if "." in module else [str(folder)])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(fullname, spec.loader.path, folder)
        return spec


sys.meta_path.insert(0, _Finder())
