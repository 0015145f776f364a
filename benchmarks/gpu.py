"""Run every CUDA test and benchmark. Peers that are not installed are skipped.

python -m benchmarks.gpu
"""

import os
import subprocess
import sys

import torch

COMMANDS = [
    ["pytest", "-q", "-m", "cuda"],
    ["benchmarks.diffusion", "--device", "cuda"],
    ["benchmarks.hmm", "--device", "cuda"],
    ["benchmarks.manifold_speed", "--device", "cuda"],
]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device on this machine")
    print(torch.cuda.get_device_name(), flush=True)
    # By default JAX takes most of the card's memory for itself.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    failed = [
        command[0]
        for command in COMMANDS
        if subprocess.run([sys.executable, "-m", *command], env=environment).returncode
    ]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
