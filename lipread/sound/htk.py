"""HTK's files of features, in which AVLetters keeps its MFCCs."""

import struct
from pathlib import Path

import numpy as np

from lipread.errors import InputError

HTK_SUFFIXES = frozenset({".htk", ".mfc", ".mfcc"})
_HEADER = struct.Struct(">iihh")  # frames, their period in 100 ns, bytes a frame, and kind
_MAX_BYTES = 2**24


def read_htk(path: Path) -> tuple[np.ndarray, float]:
    """The features, `(frames, values)`, and the seconds from one frame to the next."""
    if not _HEADER.size < path.stat().st_size <= _MAX_BYTES:
        raise InputError(f"{path}: empty, or larger than the limit of {_MAX_BYTES >> 20} MB")
    content = path.read_bytes()
    frames, period, size, _ = _HEADER.unpack_from(content)
    if min(frames, period, size) < 1 or size % 4 or len(content) != _HEADER.size + frames * size:
        raise InputError(f"{path}: not an uncompressed HTK file, or cut short")
    x = np.frombuffer(content, ">f4", offset=_HEADER.size).reshape(frames, -1).astype(np.float32)
    if not np.isfinite(x).all():
        raise InputError(f"{path}: it holds NaN or an infinity")
    return x, period * 1e-7
