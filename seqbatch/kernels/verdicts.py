"""No Triton variant runs on a card until it has matched the plain definition there.

A probe runs both on a small input of its own. The caller's could be too large to check, or too
degenerate to tell a wrong kernel from a right one.
"""

import threading
import warnings
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import TypeVar

import torch
from torch import Tensor

Variant = TypeVar("Variant", bound=Hashable)

_verdicts: dict[Hashable, bool] = {}
_warned: dict[Hashable, object] = {}
_one_probe = threading.Lock()


class KernelWarning(UserWarning):
    """Plain torch runs in place of a Triton kernel. The results are right, but slower."""


class Mismatch(Exception):
    """A kernel's result is not its definition's."""


class _ProbeThread(threading.Thread):
    """A new thread has none of the caller's autograd, autocast, dispatch modes or streams."""


def passes(
    name: str, probe: Callable[[Variant, torch.device], None], variant: Variant,
    device: torch.device,
) -> bool:  # fmt: skip
    """Whether a variant may run on a card. Its first use calls `probe`, which raises if it may not.

    `variant` must hold all that makes Triton compile anew. Running out of memory is no verdict,
    and is raised.
    """
    if in_probe():  # a definition must not lean on another kernel
        return False
    key = name, variant, device
    if (verdict := _verdicts.get(key)) is not None:
        return verdict
    if is_capturing(device):
        message = (
            f"The Triton kernel for {name} cannot be checked while a CUDA graph is captured, so "
            "the graph holds plain torch. Run the same step once before the capture."
        )
        warn_once((device, "capture"), message)
        return False
    with _one_probe:
        if key not in _verdicts:
            failure = _failure_of(lambda: probe(variant, device))
            _verdicts[key] = failure is None
            if failure is not None:
                message = (
                    f"The Triton kernel for {name} failed its check on {device}: {failure}. "
                    "Plain torch runs instead of it, and of any other that fails."
                )
                warn_once(device, message)
        return _verdicts[key]


def compare(name: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    """For probes. `tolerance` is a share of the largest finite number that is expected."""
    found, expected = found.cpu().double(), expected.double()
    if found.shape != expected.shape:
        raise Mismatch(f"the shape of its {name} is not the definition's")
    size = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    wrong = ~found.isclose(expected, rtol=0, atol=tolerance * size, equal_nan=True)
    if wrong.any():
        one, other = found[wrong][0], expected[wrong][0]
        raise Mismatch(f"its {name} has {one:.6g} where the definition has {other:.6g}")


def in_probe() -> bool:
    return isinstance(threading.current_thread(), _ProbeThread)


def is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def warn_once(topic: Hashable, message: str) -> None:
    mine = object()
    if _warned.setdefault(topic, mine) is mine:  # one step, so that two threads cannot both warn
        warnings.warn(message, KernelWarning, stacklevel=2)


def summary_of(error: BaseException) -> str:
    """One line. A compiler's message quotes the source first, and gives the reason last."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")]
    reason = lines[-1:] if hasattr(error, "src") else lines[:1]
    return ": ".join([type(error).__name__, *reason])[:200].rstrip(".")


def _failure_of(probe: Callable[[], None]) -> str | None:
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            with torch.no_grad():
                probe()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    _ProbeThread(target=run, daemon=True).start()  # a daemon, so that Ctrl-C need not wait for it
    error = outcome.exception()
    if error is None:
        return None
    if not isinstance(error, Exception) or _is_out_of_memory(error):
        raise error
    if isinstance(error, Mismatch):
        return str(error)
    return f"it did not compile or launch ({summary_of(error)})"


def _is_out_of_memory(error: Exception) -> bool:
    """The driver, Triton and torch's allocator for the CPU say so only in words."""
    words = "out of memory", "allocate memory"
    said = any(phrase in str(error).lower() for phrase in words)
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)
