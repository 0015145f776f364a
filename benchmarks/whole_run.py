"""`train.py data=avletters` from start to end, with an empty feature cache.

    python -m benchmarks.whole_run [--device cuda] [--data DIR]

DIR, or else $DIFFNET_DATA, holds avletters/. One fold is trained first, with a cache of its own, so
that the kernels are compiled. On a CPU the target is for two cores: `taskset -c 0,1 python ...`.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks.measure import Target, hardware, print_table, report_targets
from benchmarks.processes import python_cost

TRAIN = Path(__file__).parents[1] / "train.py"
SECONDS = {"cpu": 25, "cuda": 10}
LEAST_ACCURACY = 0.58  # seeds differ by about a point


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SECONDS, default="cpu")
    parser.add_argument("--data", type=Path, default=os.environ.get("DIFFNET_DATA"))
    parser.add_argument("--compiled", action="store_true", help="skip the first fold")
    options = parser.parse_args()
    if options.data is None:
        parser.error("give --data, or set DIFFNET_DATA")
    job = TRAIN, "data=avletters", f"data.root={options.data}/avletters", f"device={options.device}"
    with tempfile.TemporaryDirectory() as work:
        if not options.compiled:
            python_cost(*job, "fold=0", f"run_dir={work}/first", f"cache_dir={work}/first-cache")
        cost = python_cost(*job, f"run_dir={work}/run", f"cache_dir={work}/cache")
        metrics = json.loads(Path(work, "run/metrics.json").read_text())
        folds = [json.loads(file.read_text()) for file in Path(work).glob("run/*/*/result.json")]
    row = [*cost, sum(fold["seconds"] for fold in folds) / len(folds), metrics["right"]]
    columns = "Seconds", "CPU seconds", "Peak MB", "Seconds a fold", "Right of 780"
    print_table(hardware(options.device), columns, [row])
    report_targets(
        [
            Target("AVLetters, seconds", cost.seconds, at_most=SECONDS[options.device]),
            Target("AVLetters, accuracy", metrics["accuracy"], at_least=LEAST_ACCURACY),
        ]
    )


if __name__ == "__main__":
    main()
