"""Time eq. 8 and its gradient beside torchsde, torch and JAX, on synthetic sequences.

python -m benchmarks.diffusion [--device cuda] [--workloads paper long one]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks import diffusion_peers as peers
from benchmarks.diffusion_peers import Job, Problem
from benchmarks.measure import hardware, median_seconds, peak_tensor_bytes, print_table
from diffnet import DiffusionNetwork

# Networks, sequences, frames, observed nodes, hidden nodes.
WORKLOADS = {"paper": (48, 22, 10, 62, 5), "long": (1, 256, 75, 32, 16), "one": (4, 1, 10, 62, 5)}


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
    "torchsde": peers.torchsde_literal,
    "torch, literal": peers.torch_literal,
    "torch, literal, compiled": peers.torch_compiled,
    "JAX, literal": peers.jax_literal,
    "JAX, factored": peers.jax_factored,
}


def make_problem(sizes: tuple[int, ...], paths: int, device: str) -> Problem:
    networks, batch, frames, observed, hidden = sizes
    torch.manual_seed(0)
    net = DiffusionNetwork(observed, hidden, (networks,))
    tensors = net.bias, net.weight, net.sample(batch, frames).observed
    bias, weight, x = (tensor.detach().contiguous().to(device) for tensor in tensors)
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
            print(f"Skipping {name}: {error}")
            continue
        for theirs, wanted in zip(job(), expected, strict=True):
            theirs = theirs.numpy(force=True) if torch.is_tensor(theirs) else theirs
            np.testing.assert_allclose(theirs, wanted.numpy(force=True), atol=0.015, err_msg=name)
        found.append(name)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--skip", nargs="+", choices=list(CONTENDERS)[1:], default=[])
    options = parser.parse_args()
    names = agreeing([name for name in CONTENDERS if name not in options.skip], options.device)
    for workload in options.workloads:
        problem = make_problem(WORKLOADS[workload], 20, options.device)
        jobs = {name: CONTENDERS[name](problem) for name in names}
        seconds = median_seconds(jobs)
        megabytes = {
            name: peak_tensor_bytes(job, options.device) / 1e6
            for name, job in jobs.items()
            if "JAX" not in name
        }
        print_table(
            f"{workload}: value and gradient, 20 paths, float32; {hardware(options.device)}",
            ["", "ms", "× diffnet", "peak MB"],
            [
                [n, 1e3 * s, s / seconds["diffnet"], megabytes.get(n, "")]
                for n, s in seconds.items()
            ],
        )


if __name__ == "__main__":
    main()
