"""Registers, spills and shared memory of the HMM kernels, compiled with no GPU.

python -m benchmarks.hmm_kernels [--capability 90]
"""

import argparse
from functools import partial
from unittest.mock import patch

import torch

from benchmarks.hmm import GPU_BATCHES, WORKLOADS
from benchmarks.launches import record, resources
from benchmarks.measure import print_table
from hmm import forward_backward, viterbi


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capability", type=int, default=90)
    capability, rows = parser.parse_args().capability, []
    for sizes in (GPU_BATCHES[0], *GPU_BATCHES[2:], WORKLOADS["long"][:3], (4, 2, 1280)):
        given = torch.zeros(sizes[2]), torch.zeros(sizes[2], sizes[2]), torch.zeros(sizes)
        for function in (forward_backward, viterbi):
            with patch("hmm.kernels.kernel_name", return_value="triton"):
                launches = record(partial(function, *given)).kernels
            for launch in launches:
                name = launch.kernel.__name__
                rows.append([sizes, function.__name__, name, *resources(launch, capability)])
    columns = ["sequences, frames, states", "task", "kernel", "registers", "spilled", "shared"]
    print_table(f"sm_{capability}; memory in bytes", columns, rows)


if __name__ == "__main__":
    main()
