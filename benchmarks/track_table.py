"""The first paper's Table 1: words read from shape alone, and from shape with intensity.

python -m benchmarks.track_table data=avletters data.root=DIR

Each cell is one training run under runs/table-1, which leaves one speaker out at a time.
"""

import json
import sys
from pathlib import Path

from benchmarks.measure import print_table
from lipread.cli import main as lipread
from lipread.common.settings import digest_of

MODELS = {
    "hmm": "HMM",
    "diffnet_paper": "Diffusion network, to the letter",
    "diffnet": "Diffusion network, ours",
}
FEATURES = {"shape": "Shape", "shape_intensity": "Shape and intensity"}


def cell(model: str, features: str, overrides: list[str]) -> str:
    run = Path("runs/table-1", digest_of(overrides)[:6], f"{model}-{features}")
    lipread(["train", f"model={model}", f"features={features}", f"run_dir='{run}'", *overrides])
    metrics = json.loads((run / "metrics.json").read_text())
    low, high = (100 * end for end in metrics["interval"])
    return f"{100 * metrics['accuracy']:.1f} ({low:.0f} to {high:.0f})"


def main() -> None:
    rows = [
        [title, *(cell(model, features, sys.argv[1:]) for features in FEATURES)]
        for model, title in MODELS.items()
    ]
    print_table("Percent correct, with 95% intervals", ["Recogniser", *FEATURES.values()], rows)


if __name__ == "__main__":
    main()
