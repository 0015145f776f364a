"""`train.py data=avletters` from start to end, with an empty feature cache.

    python -m benchmarks.whole_run [--device cuda] [--data DIR] [--beside COMMIT] [--turns 3]

DIR, or else $DIFFNET_DATA, holds avletters/. `--beside` times another commit of this repository in
turns with the working tree; the release 0.2.0 is d255931. Each first trains one fold, so that its
kernels are compiled. The figures are medians.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import Target, hardware, print_table, report_targets
from benchmarks.processes import python_cost

ROOT = Path(__file__).parents[1]
GPU_SECONDS, LEAD = 10, 2.5
LEAST_ACCURACY = 0.58  # seeds differ by about a point


def checked_out(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "--quiet", "--detach", commit], check=True)
    (folder / "lipread/configs").symlink_to(folder / "configs")  # where an install puts them
    return folder


def measured(source: Path, *overrides: str) -> list[float]:
    """The seconds, CPU seconds and megabytes of a run, and its two accuracies if it is whole."""
    with tempfile.TemporaryDirectory() as work:
        folders = f"run_dir={work}/run", f"cache_dir={work}/cache"
        cost = python_cost(source / "train.py", "data=avletters", *overrides, *folders)
        if not (file := Path(work, "run/metrics.json")).exists():
            return [*cost]
        metrics = json.loads(file.read_text())
        return [*cost, 100 * metrics["accuracy"], 100 * metrics["answer_accuracy"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--data", type=Path, default=os.environ.get("DIFFNET_DATA"))
    parser.add_argument("--beside", metavar="COMMIT")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if options.data is None:
        parser.error("give --data, or set DIFFNET_DATA")
    job = f"data.root={options.data.absolute()}/avletters", f"device={options.device}"
    with tempfile.TemporaryDirectory() as folder:
        sources = {"This tree": ROOT}
        if options.beside:
            sources[options.beside] = checked_out(options.beside, Path(folder))
        for source in sources.values():
            measured(source, *job, "fold=0")
        turns = [[measured(s, *job) for s in sources.values()] for _ in range(options.turns)]
    medians, each = np.median(turns, 0).tolist(), np.array(turns)[..., 0].T.round(1).tolist()
    columns = "", "Seconds", "CPU seconds", "Peak MB", "Best word, %", "Answers, %", "Each turn"
    rows = [[name, *row, own] for name, row, own in zip(sources, medians, each, strict=True)]
    print_table(hardware(options.device), columns, rows)

    seconds, *_, accuracy, _ = medians[0]
    targets = [Target("AVLetters, accuracy", accuracy / 100, at_least=LEAST_ACCURACY)]
    if options.beside:
        targets.append(Target(f"× {options.beside}", medians[1][0] / seconds, at_least=LEAD))
    if options.device == "cuda":
        targets.append(Target("AVLetters, seconds", seconds, at_most=GPU_SECONDS))
    report_targets(targets)


if __name__ == "__main__":
    main()
