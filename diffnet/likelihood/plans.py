"""The checks and the choice of implementation, made once for operands of the same shapes."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from torch import Tensor

from diffnet.kernels import operators
from diffnet.likelihood.operands import (
    Estimate,
    Gradient,
    Operands,
    Options,
    check_operands,
    sum_places,
)
from diffnet.likelihood.stages import Stages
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
        plan = _plans[key] = Plan(o, options)
    return plan


def implementation_for(o: Operands, options: Options) -> Any:
    check_operands(o, options)
    if operators.kernel_name(o.x.device) == "triton":
        cuda = import_module("diffnet.likelihood.cuda")
        if cuda.supports(o, options):
            return cuda.Kernels
    if operators.kernel_name(o.x.device) == "numba":
        cpu = import_module("diffnet.likelihood.cpu")
        if cpu.supports(o, options):
            return cpu.Kernels
    return Stages


def _contiguous(o: Operands) -> Operands:
    return Operands._make([t if t is None else t.contiguous() for t in o])
