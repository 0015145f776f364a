"""Time eq. 8 and its gradient beside torchsde, torch and JAX, on synthetic sequences.

python -m benchmarks.diffusion [--device cuda] [--workloads paper long one corpus big] [--targets]

`python -m benchmarks.avx2 benchmarks.diffusion` holds all the contenders to AVX2.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks import diffusion_peers as peers
from benchmarks.diffusion_peers import Job, Problem
from benchmarks.measure import (
    Target,
    count_launches,
    graphed,
    hardware,
    median_seconds,
    peak_tensor_bytes,
    print_table,
    report_targets,
)
from diffnet import DiffusionNetwork

# Networks, sequences, frames, observed nodes, hidden nodes.
WORKLOADS = {
    "paper": (48, 22, 10, 62, 5),
    "long": (1, 256, 75, 32, 16),
    "one": (4, 1, 10, 62, 5),
    "corpus": (260, 189, 24, 20, 14),
    "big": (1, 4096, 200, 64, 32),
}
# The lead over factored JAX that is wanted: on a GPU, in a graph.
LEADS = {
    "cpu": {"paper": 5.0, "long": 5.0},
    "cuda": {"paper": 4.0, "long": 4.0, "corpus": 4.0, "big": 2.5},
}
GRAPH = "diffnet, in a CUDA graph"


def ours(problem: Problem) -> Job:
    net = DiffusionNetwork(problem.x.shape[-1], problem.hidden, problem.bias.shape[:1])
    net.bias.data, net.weight.data = problem.bias, problem.weight
    net.to(problem.x.device)

    def job() -> tuple[Any, Any, Any]:
        value = net.log_likelihood(problem.x, paths=problem.paths)
        bias, weight = torch.autograd.grad(value.sum(), [net.bias, net.weight])
        return value, bias, weight

    return job


CONTENDERS: dict[str, Callable[[Problem], Job]] = {
    "diffnet": ours,
    GRAPH: lambda problem: graphed(ours(problem)),
    "torchsde": peers.torchsde_literal,
    "torch, literal": peers.torch_literal,
    "torch, literal, compiled": peers.torch_compiled,
    "JAX, literal": peers.jax_literal,
    "JAX, factored": peers.jax_factored,
}


def make_problem(sizes: tuple[int, ...], paths: int, device: str) -> Problem:
    networks, batch, frames, observed, hidden = sizes
    torch.manual_seed(0)
    net = DiffusionNetwork(observed, hidden, (networks,)).to(device)
    tensors = net.bias, net.weight, net.sample(batch, frames).observed
    bias, weight, x = (tensor.detach().contiguous() for tensor in tensors)
    return Problem(bias, weight, x, paths)


def agreeing(names: list[str], device: str) -> list[str]:
    """The contenders that are installed. With many paths, each must give diffnet's numbers."""
    problem = make_problem((2, 2, 5, 3, 2), 50_000, device)
    problem.weight.mul_(5)  # so that the hidden nodes matter
    expected, found = ours(problem)(), []
    for name in names:
        try:
            job = CONTENDERS[name](problem)
        except (ImportError, RuntimeError) as error:  # JAX raises the second with no such device
            if name.startswith("diffnet"):
                raise
            print(f"Skipping {name}: {error}")
            continue
        for theirs, wanted in zip(job(), expected, strict=True):
            theirs = theirs.numpy(force=True) if torch.is_tensor(theirs) else theirs
            np.testing.assert_allclose(theirs, wanted.numpy(force=True), atol=0.015, err_msg=name)
        found.append(name)
    return found


def every_option(device: str) -> Job:
    options = {"leak": 2.0, "share_dispersion": True, "couple_initial": True}
    net = DiffusionNetwork(100, 14, (26,), hidden_dispersion=torch.randn(14, 15), **options)
    x = torch.randn(32, 20, 100, device=device, requires_grad=True)
    lengths, times = torch.randint(21, (32,), device=device), torch.rand(32, 20).cumsum(1)
    inputs, times = [x, *net.to(device).parameters()], times.to(device)
    return lambda: torch.autograd.grad(net(x, lengths, times, paths=100).sum(), inputs)


def measure(workload: str, names: list[str], device: str) -> dict[str, float]:
    problem = make_problem(WORKLOADS[workload], 20, device)
    jobs = {name: CONTENDERS[name](problem) for name in names}
    seconds = median_seconds(jobs)
    megabytes = {
        name: peak_tensor_bytes(job, device) / 1e6
        for name, job in jobs.items()
        if "JAX" not in name and name != GRAPH
    }
    print_table(
        f"{workload}: value and gradient, 20 paths, float32; {hardware(device)}",
        ["", "ms", "× diffnet", "peak MB"],
        [[n, 1e3 * s, s / seconds["diffnet"], megabytes.get(n, "")] for n, s in seconds.items()],
    )
    return seconds


def targets(device: str) -> list[Target]:
    """A peer that is not installed counts as a miss."""
    found, on_gpu = [], device == "cuda"
    names = agreeing(["diffnet", "JAX, factored", "JAX, literal", *[GRAPH] * on_gpu], device)
    for workload, lead in LEADS[device].items():
        seconds = defaultdict(lambda: math.nan, measure(workload, names, device))
        ratio = seconds["JAX, factored"] / seconds[GRAPH if on_gpu else "diffnet"]
        found.append(Target(f"{workload}{' in a graph' * on_gpu}: × factored JAX", ratio, lead))
        if on_gpu:
            ratio = seconds["JAX, literal"] / seconds["diffnet"]
            found.append(Target(f"{workload}, eager: × literal JAX", ratio, at_least=1))
    if on_gpu:
        launches = count_launches(every_option(device))
        found.append(Target("launches, with every option", launches, at_most=12))
    else:
        seconds = defaultdict(lambda: math.nan, measure("one", names, device))
        found.append(Target("one: × literal JAX", seconds["JAX, literal"] / seconds["diffnet"], 1))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=LEADS, default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--skip", nargs="+", choices=list(CONTENDERS)[1:], default=[])
    parser.add_argument("--targets", action="store_true", help="only these; fail on a miss")
    options = parser.parse_args()
    if options.targets:
        return report_targets(targets(options.device))
    on_gpu = options.device == "cuda"
    skipped = options.skip + [GRAPH] * (not on_gpu)
    names = agreeing([name for name in CONTENDERS if name not in skipped], options.device)
    # For the last two, the peers need many gigabytes.
    for workload in options.workloads or list(WORKLOADS)[: None if on_gpu else 3]:
        measure(workload, names, options.device)


if __name__ == "__main__":
    main()
