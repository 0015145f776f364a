"""Refusals of any argument that would take a kernel outside its tensors.

No value can: the kernels clamp lengths and counts, and index by nothing else that they are given.
"""

from typing import Any

import torch
from torch import Tensor

from diffnet.kernels.arguments import Filtering, Shape

_FLOATS = torch.float32, torch.float64
_WHOLE = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
_DTYPES = {
    "seed": _WHOLE[:1], "counts": _WHOLE[:1], "keys": _WHOLE, "lengths": _WHOLE,
    "offsets": _FLOATS, "times": (*_FLOATS, torch.float16, torch.bfloat16, *_WHOLE),
}  # fmt: skip


def require(like: Tensor, **expected: tuple[Any, ...]) -> None:
    """Each `name=(tensor or None, *shapes)` must have one of its shapes, and go with `like`.

    In a shape, None is any size and `...` any leading dimensions.
    """
    floats, device = (like.dtype if like.dtype in _FLOATS else _FLOATS[0],), like.device
    for name, (tensor, *shapes) in expected.items():
        if tensor is None:
            continue
        dtypes, shape = _DTYPES.get(name, floats), tensor.shape
        fits = shape == shapes[0] or any(_fits(shape, pattern) for pattern in shapes)
        if not fits or tensor.dtype not in dtypes or (tensor.device != device and name != "times"):
            raise ValueError(
                f"{name} must be {dtypes[0]} of shape {shapes[0]} on {device}, "
                f"not {tensor.dtype} of shape {tuple(shape)} on {tensor.device}"
            )


def check_paths(paths: int) -> None:
    if paths < 1:
        raise ValueError(f"paths must be at least 1, not {paths}")


def _fits(shape: Shape, pattern: tuple[Any, ...]) -> bool:
    if pattern[:1] == (...,):
        shape, pattern = tuple(shape)[1 - len(pattern) :], pattern[1:]
    pairs = zip(shape, pattern, strict=True)
    return len(shape) == len(pattern) and all(wanted in (None, size) for size, wanted in pairs)


def check_filtering(f: Filtering) -> None:
    require(f.push, push=(f.push, (None,) * 4))
    sequences, steps, paths, hidden = f.push.shape
    require(
        f.push,
        start=(f.start, (sequences, paths, hidden)),
        evidence=(f.evidence, (sequences, steps, hidden)),
        tilt=(f.tilt, (sequences, steps, hidden)),
        recurrent=(f.recurrent, (None, hidden, hidden)),
        curvature=(f.curvature, f.recurrent.shape),
        steps=(f.steps, (sequences, steps, 4)),
        counts=(f.counts, (sequences,)),
        offsets=(f.offsets, (sequences, steps)),
    )
    check_paths(paths)
    if sequences and (not len(f.recurrent) or sequences % len(f.recurrent)):
        raise ValueError(f"{len(f.recurrent)} networks cannot share {sequences} sequences")
