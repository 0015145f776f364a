"""Files that appear whole or not at all, and that carry the version of their format."""

import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lipread.errors import InputError

_BLOCK = 4096  # bytes that a disk keeps or loses together


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")  # jobs may write one file at the same time
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, sync: bool = True) -> None:
    """Without `sync` it does not wait for the disk, so a power cut may damage the file."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path}: the file is damaged or cut short") from None


def write_tensors(
    path: Path,
    kind: str,
    version: int,
    tensors: Mapping[str, Tensor],
    facts: Mapping[str, Any],
    sync: bool = True,
) -> None:
    """Tensors, their checksum and JSON in one safetensors file. Reading it can run no code."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header = json.dumps({"kind": kind, "format": version, **facts, "crc32": _checksum(plain)})
    write_bytes(path, save(plain, {"diffnet": header}), sync)


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get("diffnet", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError):
        raise InputError(f"{path}: the {kind} is cut short or damaged") from None
    if facts.get("kind") != kind:
        raise InputError(f"{path}: the file holds no {kind}")
    check_format(path, kind, facts["format"], version)
    stated = facts.pop("crc32", None)  # version 0.1.0 wrote none
    if _lost_blocks(path, tensors) if stated is None else stated != _checksum(tensors):
        raise InputError(f"{path}: the {kind} is damaged")
    return tensors, facts


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _lost_blocks(path: Path, tensors: Mapping[str, Tensor]) -> bool:
    """Whether zeros start and end where blocks do, give or take a number's own zero bytes."""
    blank = {tensor.nbytes // _BLOCK for tensor in tensors.values() if not tensor.any()}
    return any(
        -run.start() % _BLOCK < 4 and run.end() % _BLOCK < 4 and len(run[0]) // _BLOCK not in blank
        for run in re.finditer(bytes(_BLOCK) + b"+", path.read_bytes())
    )


def content_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def check_format(path: Path, kind: str, found: int, known: int) -> None:
    if found > known:
        raise InputError(f"{path}: the {kind} has a newer format ({found}); upgrade diffnet")
