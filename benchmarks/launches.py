"""What a job would ask of a GPU, found with no GPU: its launches, waits and compiled kernels."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from seqbatch.kernels import verdicts

_READS = "item", "tolist", "numpy", "cpu"  # on the CPU, these need not reach the dispatcher
_WAITS = "_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2"


class Launch(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]


class Resources(NamedTuple):
    registers: int  # a thread
    spilled: int  # bytes a thread
    shared: int  # bytes a program


class Record(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.launches: list[str] = []  # torch's and Triton's, by name
        self.waits: list[str] = []
        self.kernels: list[Launch] = []  # Triton's

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if op.namespace != "aten":  # one of our operators: look inside it
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        result = op(*args, **kwargs)
        if "empty" in name:
            result.zero_()
        elif name in _WAITS:
            self.waits.append(name)
        elif not (op.is_view or name == "_unsafe_view"):
            self.launches.append(name)
        return result


@contextmanager
def unchecked() -> Iterator[None]:
    """Every Triton variant passes meanwhile, and no verdict is kept."""
    with patch.multiple(verdicts, _failure_of=lambda _: None, _verdicts={}):
        yield


def record(job: Callable[[], object]) -> Record:
    """Run a job that takes the CUDA path on CPU tensors. Its Triton kernels leave only zeros.

    So they are taken on trust, as they would be once their first use had checked them.
    """
    from triton.runtime.jit import KernelInterface

    found = Record()

    def launcher(kernel: Any, grid: Any) -> Callable[..., None]:
        def launch(*arguments: Any, **options: Any) -> None:
            found.launches.append(kernel.__name__)
            found.kernels.append(Launch(kernel, arguments, options))

        return launch

    def reader(name: str, read: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any, **options: Any) -> Any:
            waits, result = len(found.waits), read(*arguments, **options)
            found.waits[waits:] = [name]
            return result

        return counted

    with ExitStack() as stack:
        stack.enter_context(patch.object(KernelInterface, "__getitem__", launcher))
        stack.enter_context(unchecked())
        for name in _READS:
            stack.enter_context(patch.object(Tensor, name, reader(name, getattr(Tensor, name))))
        with found:
            job()
    return found


def resources(launch: Launch, capability: int) -> Resources:
    """Compile a launch for sm_`capability`, specialised just as it would be on that GPU."""
    import triton
    from triton.backends.compiler import GPUTarget

    target = GPUTarget("cuda", capability, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: target,
    )
    with patch("triton.runtime.jit.driver", SimpleNamespace(active=driver)):
        compiled = launch.kernel.warmup(*launch.arguments, grid=(1,), **launch.options)
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = re.search(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))
    assert usage is not None
    return Resources(int(usage[1]), int(usage[2]), compiled.metadata.shared)
