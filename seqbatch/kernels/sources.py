"""A digest of all the source that a kernel's machine code may have been made from."""

import ast
import hashlib
import sys
from functools import cache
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
    """A loaded module's source, and the modules that its `from` statements name."""
    file = getattr(sys.modules.get(module), "__file__", None)
    source = Path(file).read_bytes() if file else b""
    names = [
        (node.module, f"{node.module}.{alias.name}")
        for node in ast.parse(source).body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    ]
    return source, [inner if inner in sys.modules else outer for outer, inner in names]
