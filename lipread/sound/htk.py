"""HTK's files of features, in which AVLetters keeps its MFCCs."""

import struct
from pathlib import Path

import numpy as np

from lipread.errors import InputError

HTK_SUFFIXES = frozenset({".htk", ".mfc", ".mfcc"})
_HEADER = struct.Struct(">iihH")  # frames, their period in 100 ns, bytes a frame, and kind
_COMPRESSED, _CHECKSUM = 0o2000, 0o10000  # the kind's qualifiers _C and _K
_MAX_BYTES = 2**24


def read_htk(path: Path) -> tuple[np.ndarray, float]:
    """The features, `(frames, values)`, and the seconds from one frame to the next."""
    if not _HEADER.size < path.stat().st_size <= _MAX_BYTES:
        raise InputError(f"{path}: empty, or larger than the limit of {_MAX_BYTES >> 20} MB")
    content = path.read_bytes()
    frames, period, size, kind = _HEADER.unpack_from(content)
    body = content[_HEADER.size : _HEADER.size + frames * size]
    number, first = (np.dtype(">i2"), 4) if kind & _COMPRESSED else (np.dtype(">f4"), 0)
    spare = len(content) - _HEADER.size - frames * size
    whole = spare == 0 or (spare == 2 and kind & _CHECKSUM)
    if min(frames - first, period, size) < 1 or size % number.itemsize or not whole:
        raise InputError(f"{path}: not an HTK file of features, or cut short")
    x = np.frombuffer(body, number).reshape(frames, -1)[first:].astype(np.float32)
    if first:  # what look like four frames are each value's scale and offset
        scale, offset = np.frombuffer(body, ">f4", size).reshape(2, -1)
        x = (x + offset) / scale
    if not np.isfinite(x).all():
        raise InputError(f"{path}: it holds NaN or an infinity")
    return x, period * 1e-7
