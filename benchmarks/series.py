"""`DiffusionClassifier` beside aeon's MiniRocket and DTW, on sets of the UCR and UEA archives.

    python -m benchmarks.series FOLDER [SET ...] [--gaps] [--peers PYTHON]

aeon pins its own Numba, so `--peers` names the Python of another environment that has it.
"""

import argparse
import json
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import hardware, print_table
from diffnet.deep import clock_bank
from diffnet.estimators import DiffusionClassifier
from seqbatch import pad


def read_ts(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """The series, each `(frames, features)`, and their labels."""
    rows = [line.split(":") for line in path.read_text().split("@data")[1].strip().splitlines()]
    series = [[part.replace("?", "nan").split(",") for part in row[:-1]] for row in rows]
    return [np.array(parts, float).T for parts in series], np.array([row[-1] for row in rows])


def damaged(series: list[np.ndarray], kind: str, random: np.random.Generator) -> tuple[list, list]:
    """The series and their times."""
    times = [np.arange(len(x)) for x in series]
    if kind == "a third missing":
        series = [np.where(random.random(x.shape) < 1 / 3, np.nan, x) for x in series]
    if kind == "half dropped":
        times = [np.sort(random.choice(own, len(own) // 2, replace=False)) for own in times]
        series = [x[kept] for x, kept in zip(series, times, strict=True)]
    return series, times


def ours(train: tuple, test: tuple, seed: int) -> list[float]:
    start, wall = time.process_time(), time.perf_counter()
    model = DiffusionClassifier(random_state=seed).fit(*train)
    fitted, wall = time.process_time(), time.perf_counter() - wall
    probabilities = model.predict_proba(test[0], test[2])
    right = model.classes_[probabilities.argmax(1)] == test[1]
    seconds = fitted - start, time.process_time() - fitted
    return [100 * right.mean(), 100 * probabilities.max(1).mean(), wall, *seconds]


def bank_alone(train: tuple, test: tuple) -> float:
    """The percentage that docs/diffusion-networks.md's bank gets right, with no encoder."""
    (x, lengths), unseen = (pad([*map(torch.tensor, split[0])]) for split in (train, test))
    classes, labels = np.unique(train[1], return_inverse=True)
    torch.manual_seed(0)
    clock = {"duration": float(lengths.median()) - 1, "jitter": 0.02, "offset": 0.02}
    bank = clock_bank(len(classes), x.shape[2], 30, lateral=False, learn_dispersion=True, **clock)
    bank.fit(x, torch.tensor(labels), lengths, prior=0.1, rounds=3)
    return 100 * float(np.mean(classes[bank.classify(*unseen)] == test[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds SET_TRAIN.ts and SET_TEST.ts, at any depth"
    )
    parser.add_argument("sets", nargs="*", help="by default, all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--gaps", action="store_true", help="damage both splits")
    parser.add_argument("--peers", metavar="PYTHON")
    arguments = parser.parse_args()
    paths = {path.stem[:-6]: path for path in sorted(arguments.folder.rglob("*_TRAIN.ts"))}
    DiffusionClassifier(steps=1).fit(np.eye(4), [0, 0, 1, 1])  # compiles

    rows, jobs = [], []
    for name in arguments.sets or paths:
        splits = read_ts(paths[name]), read_ts(paths[name].with_name(f"{name}_TEST.ts"))
        for kind in ("a third missing", "half dropped") if arguments.gaps else ("whole",):
            jobs.append([])
            for seed in range(arguments.seeds):
                random, parts = np.random.default_rng(seed), []
                for series, labels in splits:
                    series, times = damaged(series, kind, random)
                    parts.append((series, labels, times))
                jobs[-1].append((*parts, seed))
            results = np.array([ours(*job) for job in jobs[-1]])
            each = " ".join(f"{accuracy:.1f}" for accuracy in results[:, 0])
            rows.append([name, kind, each, *results.mean(0).tolist()])
            rows[-1].append("" if arguments.gaps else bank_alone(*jobs[-1][0][:2]))
            print(*rows[-1], file=sys.stderr)
    columns = ["Set", "Input", "Seeds", "%", "Confidence", "Fit s", "Fit CPU s", "Predict CPU s"]
    print_table(hardware(), [*columns, "Bank alone"], rows)
    if arguments.peers:
        command = [arguments.peers, str(Path(__file__).with_name("series_peers.py"))]
        command += ["MiniRocket"] + ["DTW"] * (not arguments.gaps)
        output = subprocess.check_output(command, input=pickle.dumps(jobs))
        found = [rows[row][:2] + rest for row, *rest in map(json.loads, output.splitlines())]
        print_table("aeon", [*columns[:2], "Peer", "%", *columns[-2:]], found)


if __name__ == "__main__":
    main()
