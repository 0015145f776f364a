"""Measure every target for a GPU, then run the CUDA tests.

python -m benchmarks.gpu

The peers are JAX for CUDA and dynamax. The whole runs read AVLetters from $DIFFNET_DATA/avletters.
"""

import os
import subprocess
import sys
import time

import torch

from benchmarks.measure import print_table

COMMANDS = [
    "benchmarks.diffusion --device cuda --targets",
    "benchmarks.clock --device cuda",
    "benchmarks.hmm --device cuda --targets",
    "benchmarks.manifold_speed --device cuda --targets",
    "benchmarks.whole_run --device cuda --turns 1",
    "benchmarks.deep --device cuda --targets",
    # Most of their time goes to compiling kernels, which many cores can share.
    "pytest -q -m cuda --numprocesses=auto --maxprocesses=8",
]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device on this machine")
    print(torch.cuda.get_device_name(), flush=True)
    # By default JAX takes most of the card's memory for itself.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    rows = []
    for command in COMMANDS:
        start = time.perf_counter()
        status = subprocess.run([sys.executable, "-m", *command.split()], env=environment)
        outcome = "FAILED" if status.returncode else "passed"
        rows.append([command, time.perf_counter() - start, outcome])
    print_table("In all", ["python -m", "seconds", ""], rows)
    sys.exit(any(outcome == "FAILED" for *_, outcome in rows))


if __name__ == "__main__":
    main()
