"""What each command and module costs in a new process, imports included, on synthetic inputs.

    python -m benchmarks.startup [--compile] [--only TEXT]

--compile also times a first run after installing, when Numba has nothing in its cache.
"""

import argparse
import sys
import tempfile
from itertools import product
from pathlib import Path

import cv2

from benchmarks.measure import print_table
from benchmarks.processes import python_cost
from lipread.synthetic import WORDS, render_clip

LIPREAD = "-c", "from lipread.cli import main; main()"
SIZES = {"small": (8, 20), "large": (400, 250)}  # sequences and frames
MODULES = {
    "DiffusionNetwork, a gradient": "from diffnet import DiffusionNetwork as Network; "
    "Network(12, 6).log_prob(x).sum().backward()",
    "NetworkBank, fit and classify": "from diffnet import NetworkBank; "
    "NetworkBank(4, 12, 6).fit(x, torch.arange(len(x)) % 4).classify(x)",
    "HMM, fit and score": "import hmm; "
    "hmm.HMM(hmm.GaussianMixture(6, 12), hmm.left_right(6)).fit(x, iterations=10)(x)",
    "Manifold, fit and project": "from manifold import Manifold; "
    "x = (x[..., :2].flatten(0, 1) @ torch.randn(2, 12) / 3).sin(); Manifold().fit(x)(x)",
}


def module_jobs() -> dict[str, tuple[str, ...]]:
    jobs = {}
    for (name, code), (batch, frames) in product(MODULES.items(), SIZES.values()):
        data = f"import torch; torch.manual_seed(0); x = torch.randn({batch}, {frames}, 12)"
        jobs[f"{name}: {batch} × {frames} frames"] = "-c", f"{data}; {code}"
    return jobs


def command_jobs(folder: Path) -> dict[str, tuple[str, ...]]:
    """In order, for the later ones use the run. Each `train` gets a folder of its own."""
    for word, take in product(WORDS, range(5)):
        (clip := folder / f"clips/{word}/{take}").mkdir(parents=True)
        for number, image in enumerate(render_clip(7, 0, word, take).images):
            cv2.imwrite(str(clip / f"{number}.png"), image[..., ::-1])
    train = "train", "data=folders", f"data.root='{folder}/clips'", "protocol=all"
    commands = {
        "--help": ("--help",),
        "train --help": ("train", "--help"),
        "train: 20 clips, six fits": (*train, "run_dir='{run}'"),
        "evaluate: that run": ("evaluate", "{run}"),
        "predict: one clip": ("predict", "{run}", str(clip)),
        "track: one clip": ("track", str(clip), "--out", "{run}.npz"),
    }
    return {f"lipread {name}": (*LIPREAD, *arguments) for name, arguments in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as work:
        jobs = {"import torch": ("-c", "import torch")} | command_jobs(Path(work)) | module_jobs()
        for number, (name, arguments) in enumerate(jobs.items()):
            if options.only not in name:
                continue
            costs = []
            for state in ["first", "later"] if options.compile else ["later"]:
                environment = {"XDG_CACHE_HOME": f"{work}/{state}"}
                if options.compile:
                    environment["NUMBA_CACHE_DIR"] = f"{work}/numba-{number}"
                filled = [text.replace("{run}", f"{work}/{state}/run") for text in arguments]
                costs.append(python_cost(*filled, **environment).cpu_seconds)
            rows.append([name, *costs])
            print(*rows[-1], file=sys.stderr, flush=True)
    print_table("CPU seconds", ["Job", *["First run"] * options.compile, "Later runs"], rows)


if __name__ == "__main__":
    main()
