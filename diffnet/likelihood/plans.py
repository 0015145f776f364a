"""The checks and the choice of implementation, made once for operands of the same shapes."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from torch import Tensor

from diffnet.kernels import operators
from diffnet.kernels.arguments import Shape
from diffnet.likelihood.operands import (
    Estimate,
    Gradient,
    Operands,
    Options,
    check_operands,
    sum_places,
)
from diffnet.likelihood.stages import Stages
from seqbatch.kernels import triton_module
from seqbatch.kernels.verdicts import is_capturing
from seqbatch.precision import without_autocast

_plans: dict[Any, "Plan"] = {}


class Plan:
    def __init__(self, o: Operands, options: Options) -> None:
        self.implementation, self.places = implementation_for(o, options)(o, options), sum_places(o)

    def estimate(self, o: Operands) -> Estimate:
        with without_autocast(o.x.device):
            return self.implementation.estimate(_contiguous(o))

    def gradient(
        self, o: Operands, upstream: Tensor, of_x: bool, weights: Tensor, saved: Sequence[Tensor]
    ) -> Gradient:
        """Eq. 15 for Σ upstream · value, from what `estimate` gave."""
        with without_autocast(o.x.device):
            return self.implementation.gradient(_contiguous(o), upstream, of_x, weights, saved)


def plan_for(o: Operands, options: Options) -> Plan:
    specs = [t if t is None else (t.shape, t.dtype, t.device) for t in o]
    key = operators.kernel_name(o.x.device), options, *specs
    if (plan := _plans.get(key)) is None:
        if len(_plans) > 1000:
            _plans.clear()
        plan = Plan(o, options)
        if not is_capturing(o.x.device):  # where a kernel may only be waiting for its check
            _plans[key] = plan
    return plan


def implementation_for(o: Operands, options: Options) -> Any:
    """The first use of a Triton variant runs its check."""
    check_operands(o, options)
    if (cuda := _fused("triton", o, options)) and cuda.verified(o, options):
        return cuda.Kernels
    cpu = _fused("numba", o, options)
    return cpu.Kernels if cpu else Stages


def possible_saved_shapes(o: Operands, options: Options) -> list[list[Shape]]:
    """What each implementation that could be chosen would save. Nothing runs."""
    modules = [_fused(kernel, o, options) for kernel in ("triton", "numba")]
    return [kind.saved_shapes(o) for kind in (Stages, *(m.Kernels for m in modules if m))]


def _fused(kernel: str, o: Operands, options: Options) -> Any:
    """The package of these kernels, if the device has them and they take the operands."""
    if operators.kernel_name(o.x.device) != kernel:
        return None
    if kernel == "numba":
        module = import_module("diffnet.likelihood.cpu")  # only now, because Numba loads slowly
    else:
        module = triton_module("diffnet.likelihood.cuda", o.x.device)
    return module if module and module.supports(o, options) else None


def _contiguous(o: Operands) -> Operands:
    return Operands._make([t if t is None else t.contiguous() for t in o])
