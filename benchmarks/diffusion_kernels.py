"""Compile the diffusion kernels with no GPU, and print what each needs of one.

python -m benchmarks.diffusion_kernels [--capability 90] [--workloads paper big]
"""

import argparse
from unittest.mock import patch

import torch

from benchmarks.diffusion import WORKLOADS, every_option, ours
from benchmarks.diffusion_peers import Job, Problem
from benchmarks.launches import record, resources
from benchmarks.measure import print_table


def job_for(workload: str) -> Job:
    if workload not in WORKLOADS:
        return every_option("cpu")
    networks, batch, frames, observed, hidden = WORKLOADS[workload]
    bias = torch.zeros(networks, observed + hidden)
    x = torch.zeros(networks, batch, frames, observed)
    return ours(Problem(bias, bias.diag_embed(), x, paths=20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*WORKLOADS, "every option"]
    parser.add_argument("--capability", type=int, default=90)
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    capability, cores = options.capability, "diffnet.likelihood.cuda.sizes._has_tensor_cores"
    for workload in options.workloads:
        with (
            patch("diffnet.kernels.operators.kernel_name", return_value="triton"),
            patch(cores, return_value=capability >= 80),
        ):
            found = record(job_for(workload))
        counts = f"launches {len(found.launches)}, waits {len(found.waits)}"
        print_table(
            f"{workload}, sm_{capability}: {counts}",
            ["", "registers", "bytes spilled", "bytes shared"],
            [[k.kernel.__name__, *resources(k, capability)] for k in found.kernels],
        )


if __name__ == "__main__":
    main()
