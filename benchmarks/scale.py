"""Time and peak memory of one fold of `train.py`, as the corpus and its vocabulary grow.

    python -m benchmarks.scale AVLETTERS WORK [--cases 1x 10x 500-words] [--models diffnet hmm]

Only 1x is real. 10x adds nine noisy copies of each speaker, and 500-words gives those clips made-up
labels: both are synthetic, and say nothing of accuracy. WORK gets about 3 GB of clips and features.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.io

from benchmarks.measure import print_table
from benchmarks.processes import python_cost
from benchmarks.training import write_manifest
from lipread.corpora import Clip
from lipread.corpora.public import read_avletters

CASES = {"1x": (1, None), "10x": (10, None), "500-words": (10, 500)}
TRAIN = Path(__file__).parents[1] / "train.py"


def noisy_copy(clip: Clip, number: int, folder: Path) -> Clip:
    path = folder / f"{number}-{clip.path.name}"
    if not path.exists():
        content = scipy.io.loadmat(clip.path)
        noise = np.random.default_rng(number).integers(-2, 3, content["vid"].shape)
        pixels = (content["vid"] + noise).clip(0, 255).astype(np.uint8)
        scipy.io.savemat(path, {"vid": pixels, "siz": content["siz"]})
    return replace(clip, path=path, speaker=f"{clip.speaker} {number}")


def corpus(
    real: list[Clip], copies: int, words: int | None, folder: Path
) -> list[tuple[Clip, bool]]:
    """Each clip, and whether it is among the tenth that is tested."""
    folder.mkdir(parents=True, exist_ok=True)
    clips = real + [noisy_copy(clip, n, folder) for n in range(1, copies) for clip in real]
    clips.sort(key=lambda clip: clip.speaker)
    if words:
        clips = [replace(clip, label=f"w{place % words}") for place, clip in enumerate(clips)]
    return [(clip, place < len(clips) // 10) for place, clip in enumerate(clips)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avletters", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--models", nargs="+", default=["diffnet", "hmm"])
    options = parser.parse_args()
    work, real, rows = options.work.absolute(), read_avletters(options.avletters.absolute()), []
    for case in options.cases:
        copies, words = CASES[case]
        clips = corpus(real, copies, words, work / "copies")
        manifest, cache = write_manifest(work / f"{case}.csv", clips), work / f"cache-{copies}x"
        for model in [*options.models[: not cache.exists()], *options.models]:
            state = "cached" if cache.exists() else "measured"
            with tempfile.TemporaryDirectory() as run:
                cost = python_cost(
                    TRAIN, "data=manifest", f"data.root='{manifest}'", "protocol=holdout",
                    f"model={model}", f"run_dir='{run}'", f"cache_dir='{cache}'", "device=cpu",
                )  # fmt: skip
            rows.append([case, len(clips), model, state, cost.cpu_seconds, cost.megabytes])
            print(*rows[-1], file=sys.stderr, flush=True)
    print_table("One fold", ["Corpus", "Clips", "Model", "Features", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
