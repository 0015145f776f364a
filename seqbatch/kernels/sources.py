"""A digest of all the source that a kernel's machine code may have been made from."""

import ast
import hashlib
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


@cache
def source_digest(module: str) -> str:
    """Of `module` and what it imports, however indirectly, from its own package and from ours."""
    packages, found, pending = {module.partition(".")[0], "seqbatch"}, {}, [module]
    while pending:
        name = pending.pop()
        if name not in found and name.partition(".")[0] in packages:
            found[name], imports = _read(name)
            pending += imports
    return hashlib.sha256(b"".join(found[name] for name in sorted(found))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """A loaded module's source, and the modules that it imports."""
    file = getattr(sys.modules.get(module), "__file__", None)
    source = Path(file).read_bytes() if file else b""
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            outer = resolve_name(
                "." * node.level + (node.module or ""), sys.modules[module].__package__
            )
            inner = (f"{outer}.{alias.name}" for alias in node.names)
            names += [name if name in sys.modules else outer for name in inner]
    return source, names
