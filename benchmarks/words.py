"""Measure the word recognisers on real speakers, and write the tables of docs/results.md.

python -m benchmarks.words DIR [--part 0/2]

DIR holds avletters/ and miracl/. Answers are kept under runs/words, so the command can be stopped
and resumed, or shared among processes with --part. Delete that folder after changing any code.
"""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.word_trials import Trial, defaults
from lipread.common.places import RUNS, default_cache
from lipread.common.settings import digest_of
from lipread.common.storage import read_json, write_json
from lipread.corpora import Clip, load_corpus
from lipread.experiment.protocols import by_speaker, holdout
from lipread.recognisers import best
from lipread.reports.statistics import interval, sign_flips

PAGE = Path(__file__).parents[1] / "docs/results.md"
SEEDS = (0, 1, 2)


class System(NamedTuple):
    title: str
    model: dict[str, Any]
    features: dict[str, Any] = defaults("features", "appearance")
    seeds: tuple[int, ...] = (0,)
    frames: tuple[str, ...] = ("all",)


TESTS = ("all", "dropped", "adapted")
OURS = System("`diffnet`", defaults("model", "diffnet"), seeds=SEEDS, frames=TESTS)
HMM = System("`hmm`", defaults("model", "hmm"), seeds=(0,), frames=TESTS)  # it draws no numbers
SYSTEMS = [
    OURS,
    HMM,
    System("`diffnet` with `model.speakers=0`", OURS.model | {"speakers": 0}),
    System("`hmm_mlp`", defaults("model", "hmm_mlp")),
    System("Bidirectional GRU", {"name": "gru"}),
    System("Kernel ridge regression", {"name": "kernel_ridge"}),
    System("`diffnet_paper`", defaults("model", "diffnet_paper"), defaults("features", "pixels")),
]
ABLATIONS = [
    System("The defaults", OURS.model),
    System("A clock with no noise", OURS.model | {"jitter": 0, "offset": 0}),
    System("Almost no leak", OURS.model | {"leak": 0.05, "prior": 0.05}),
    System("Time in seconds alone", OURS.model | {"motion": 0}),
    System("Noise that does not swell", OURS.model | {"stages": 1}),
    System("No altered copies", OURS.model, OURS.features | {"copies": 0}),
    *(
        System(f"No {part}", OURS.model, OURS.features | {"parts": [p for p in parts if p != part]})
        for parts in [OURS.features["parts"]]
        for part in parts
    ),
]


class Task(NamedTuple):
    test: str
    explored: bool  # whether the defaults were chosen with this fold in view
    train: list[Clip]
    held_out: list[Clip]

    def file(self, system: System, seed: int, frames: str) -> Path:
        key = system.model, system.features, seed, frames, [clip.digest for clip in self.held_out]
        return RUNS / "words" / f"{digest_of(key)}.json"

    def answer(self, systems: list[System]) -> None:
        trials: dict[str, Trial] = {}
        for system in systems:
            trial = Trial(system.features, self.train, self.held_out, default_cache())
            trial = trials.setdefault(digest_of(system.features), trial)
            for seed in system.seeds:
                if not all(self.file(system, seed, frames).exists() for frames in system.frames):
                    model = trial.recogniser(system.model, seed)
                    for frames in system.frames:
                        labels = list(map(best, trial.scores(model, frames)))
                        write_json(self.file(system, seed, frames), labels)


def tasks_of(root: Path) -> list[Task]:
    tasks = []
    for name, title in ("avletters", "AVLetters"), ("miracl", "MIRACL"):
        clips = load_corpus({"name": name, "root": root / name}, default_cache())
        folds = by_speaker(clips)
        named = [(title, number < len(folds) // 2, fold) for number, fold in enumerate(folds)]
        named += [("AVLetters, take 3", False, holdout(clips)[0])] if name == "avletters" else []
        for test, explored, fold in named:
            tasks.append(Task(test, explored, fold.train(clips), [clips[i] for i in fold.test]))
    return tasks


def tally(tasks: list[Task], system: System, frames: str = "all") -> np.ndarray:
    """Each speaker's clips right, as the mean over the seeds, and their clips in all."""
    right, clips = defaultdict(float), Counter()
    for task in tasks:
        clips.update(clip.speaker for clip in task.held_out)
        for seed in system.seeds:
            for clip, label in zip(
                task.held_out, read_json(task.file(system, seed, frames)), strict=True
            ):
                right[clip.speaker] += (label == clip.label) / len(system.seeds)
    return np.array([(right[speaker], clips[speaker]) for speaker in clips])


def percent(counts: np.ndarray) -> float:
    return 100 * counts[:, 0].sum() / counts[:, 1].sum()


def with_interval(counts: np.ndarray) -> str:
    low, high = interval(counts.tolist())
    return f"{percent(counts):.1f} ({100 * low:.0f} to {100 * high:.0f})"


def tables(tasks: list[Task]) -> dict[str, list[list[str]]]:
    tests = {
        name: [task for task in tasks if task.test == name]
        for name in ("AVLetters", "MIRACL", "AVLetters, take 3")
    }
    corpora = dict(list(tests.items())[:2])
    halves = {
        f"{name}, {'explored' if explored else 'untouched'}": [
            t for t in group if t.explored == explored
        ]
        for name, group in corpora.items()
        for explored in (True, False)
    }

    def against_hmm(group: list[Task]) -> list[str]:
        ours, theirs = tally(group, OURS), tally(group, HMM)
        fewer = 100 * (1 - (100 - percent(ours)) / (100 - percent(theirs)))
        gains = np.round(len(SEEDS) * (ours - theirs)[:, 0]).astype(int).tolist()
        return [f"{fewer:.1f}%", f"{sign_flips(gains):.2f}"]

    def loss(system: System, frames: str) -> list[str]:
        return [
            f"{percent(tally(g, system)) - percent(tally(g, system, frames)):.1f}"
            for g in corpora.values()
        ]

    explored = {name: [task for task in group if task.explored] for name, group in corpora.items()}
    return {
        "accuracy": [
            ["Recogniser", *tests],
            *([s.title, *(with_interval(tally(g, s)) for g in tests.values())] for s in SYSTEMS),
        ],
        "halves": [
            ["Recogniser", *halves],
            *(
                [s.title, *(f"{percent(tally(g, s)):.1f}" for g in halves.values())]
                for s in SYSTEMS
            ),
        ],
        "paired": [
            ["Test", "Fewer errors than `hmm`", "p, by speaker"],
            *([name, *against_hmm(group)] for name, group in tests.items()),
        ],
        "dropped": [
            ["Recogniser", *corpora],
            *([system.title, *loss(system, "dropped")] for system in (OURS, HMM)),
        ],
        "adapted": [
            ["Recogniser", *tests],
            *(
                [s.title, *(with_interval(tally(g, s, "adapted")) for g in tests.values())]
                for s in (OURS, HMM)
            ),
        ],
        "ablation": [
            ["Change", *explored],
            *(
                [s.title, *(f"{percent(tally(g, s)):.1f}" for g in explored.values())]
                for s in ABLATIONS
            ),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument(
        "--part", help="I/N: measure every Nth fold from the Ith, and write no page"
    )
    options = parser.parse_args()
    tasks, (first, step) = tasks_of(options.root), map(int, (options.part or "0/1").split("/"))
    for systems, wanted in (SYSTEMS, tasks), (ABLATIONS, [task for task in tasks if task.explored]):
        for task in wanted[first::step]:
            print(f"{task.test}: {task.held_out[0].speaker}", flush=True)
            task.answer(systems)
    if not options.part:
        page = PAGE.read_text()
        for name, (header, *rows) in tables(tasks).items():
            lines = "".join(
                f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]
            )
            page = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\1{lines}", page)
        PAGE.write_text(page)


if __name__ == "__main__":
    main()
