"""How long `model=diffnet_deep` takes on AVLetters, once the clips are in the cache.

    python -m benchmarks.deep [DIR] [--device cuda] [--targets]

DIR holds avletters/, and is $DIFFNET_DATA by default. A CPU trains and tests one fold of the CPU
size, and a GPU all ten folds of the GPU size. `benchmarks.words` measures the accuracy.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.measure import Target, hardware, print_table, report_targets
from benchmarks.training import trained
from lipread.experiment.predictions import saved_predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=os.environ.get("DIFFNET_DATA", "."))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--targets", action="store_true", help="fail if the target is missed")
    options = parser.parse_args()
    on_gpu = options.device != "cpu"
    model = "model=diffnet_deep_gpu" if on_gpu else "model=diffnet_deep"
    common = options.root / "avletters", "data=avletters", model, f"device={options.device}"
    with TemporaryDirectory() as folder:
        # This fills the cache, and compiles the kernels.
        trained(Path(folder, "first"), *common, "fold=0", "model.steps=5")
        start = time.perf_counter()
        run = trained(Path(folder, "timed"), *common, *([] if on_gpu else ["fold=0"]))
        seconds = time.perf_counter() - start
        name = "Ten folds, seconds" if on_gpu else "One fold, seconds"
        rows = [[name, seconds]]
        if on_gpu:
            rows.append(["Percent correct", 100 * fmean(p.right for p in saved_predictions(run))])
    print_table(f"{model} on AVLetters; {hardware(options.device)}", ["", "measured"], rows)
    if options.targets:
        report_targets([Target(name, seconds, at_most=60 if on_gpu else 45)])


if __name__ == "__main__":
    main()
