"""The second paper's Table 1 on GRID, our best system beside it, and word error against noise.

python -m benchmarks.sentences_grid MANIFEST VOICES

VOICES holds a folder of recordings for each of some other speakers, for the crosstalk.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval, word_error
from lipread.common.places import RUNS, default_cache
from lipread.common.word_alignment import errors_and_words
from lipread.experiment.evaluation import score_held_out
from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.features import FeatureCache
from lipread.prediction.model_file import read_model
from lipread.reports.comparison import compare
from lipread.sound.noise import Noise

PAPER = {
    "Acoustic": "paper_acoustic",
    "AV": "paper_av",
    "Delta-AV": "paper_delta_av",
    "Scores added": "paper_scores",
}
OURS = "Our sound", "Our lips", "Our best"
LEVELS = 20, 15, 10, 5, 0, -5
CLEAN = "clean", None
TABLE_1 = CLEAN, ("car", 20), ("car", 10), ("crosstalk", 15), ("car", 0), ("crosstalk", 0)
TUNING_VOICES = "s26", "s31"  # they talked over held-out training sentences to choose the defaults

Condition = tuple[str, int | None]
Results = dict[Condition, dict[str, list[Prediction]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("voices", type=Path)
    parser.add_argument("--out", type=Path, default=RUNS / "grid", help="for the runs and the plot")
    options = parser.parse_args()
    runs = {
        name: trained(options.out / experiment, options.manifest, f"experiment={experiment}")
        for name, experiment in (PAPER | {"ours": "grid_av"}).items()
    }
    with tempfile.TemporaryDirectory() as voices:
        heard = {clip.speaker for clip in runs["ours"].clips}.union(TUNING_VOICES)
        for file in options.voices.glob("*/*"):
            if file.parent.name not in heard:
                Path(voices, f"{file.parent.name}-{file.name}").symlink_to(file.absolute())
        noises: dict[Condition, Noise | None] = {CLEAN: None}
        for kind, source in ("car", "car"), ("crosstalk", voices):
            noises |= {(kind, level): Noise(source, level) for level in LEVELS}
    results = {condition: tested(runs, noise) for condition, noise in noises.items()}
    print_tables(results)
    draw(results).savefig(options.out / "noise.png", dpi=90)


def tested(runs: dict[str, Run], noise: Noise | None) -> dict[str, list[Prediction]]:
    cache, cpu = default_cache(), torch.device("cpu")
    paper = {name: score_held_out(runs[name], cache, cpu, noise) for name in PAPER}
    return paper | by_stream(runs["ours"], noise)


@torch.no_grad()
def by_stream(run: Run, noise: Noise | None) -> dict[str, list[Prediction]]:
    """Our system, and each of its two MLPs on its own: the same training, with no fusion."""
    pipeline, labels = read_model(run.model_file(0)).pipelines[0], defaultdict(list)
    model, clips = pipeline.recogniser, [run.clips[place] for place in run.folds[0].test]
    noisy = [replace(clip, noise=noise) for clip in clips]
    measured = FeatureCache(default_cache()).batches(pipeline.features, noisy)
    for batch in map(pipeline.features, measured):
        sound, lips = (stream(batch) for stream in model.streams)
        for name, streams in zip(OURS, ([sound], [lips], [sound, lips]), strict=True):
            found = model.decode(model.fused(streams), batch.lengths)
            labels[name] += [" ".join(sentence.words) for sentence in found]
    return {
        name: [Prediction.of(run, *pair, 0) for pair in zip(clips, labels[name], strict=True)]
        for name in OURS
    }


def print_tables(results: Results) -> None:
    def errors(condition: Condition, systems: tuple[str, ...] | dict[str, str]) -> list[str]:
        cells = [with_interval(*word_error(results[condition][system])) for system in systems]
        return [condition[0] if condition == CLEAN else "{1} dB {0}".format(*condition), *cells]

    rows = []
    for condition in TABLE_1:
        found = results[condition]
        share = removed(found["Acoustic"], found["Delta-AV"])
        rows.append(
            [*errors(condition, PAPER), share, gain(found["Delta-AV"], found["Scores added"])]
        )
    columns = "Sound", *PAPER, "Removed by Delta-AV", "Gain from adding scores"
    print_table("The paper's systems: word error, %, with 95% intervals", columns, rows)

    rows = []
    for condition, found in results.items():
        sound, lips, both = (found[system] for system in OURS)
        better = min(sound, lips, key=word_error)
        rows.append([*errors(condition, OURS), removed(sound, both), gain(better, both)])
    columns = "Sound", *OURS, "Removed from our sound", "Gain on the better stream"
    print_table("Our system: word error, %, with 95% intervals", columns, rows)


def removed(before: list[Prediction], after: list[Prediction]) -> str:
    """The percentage of errors removed, with an interval from resampling the sentences."""
    errors = np.array([[errors_and_words(p.pairs)[0] for p in side] for side in (before, after)])
    draws = np.random.default_rng(0).integers(len(before), size=(10_000, len(before)))
    first, second = np.c_[errors.sum(1), errors[:, draws].sum(2)]
    shares = 100 * (first - second) / first.clip(1)
    return with_interval(shares[0], *np.percentile(shares[1:], [2.5, 97.5]), digits=0)


def gain(before: list[Prediction], after: list[Prediction]) -> str:
    """In points, with its paired interval."""
    comparison = compare(before, after)
    return with_interval(*100 * np.r_[comparison["difference"], comparison["interval"]])


def draw(results: Results) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    titles = {"car": "Car-like rumble (synthetic)", "crosstalk": "Crosstalk from another speaker"}
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), titles, strict=True):
        conditions = [CLEAN, *((kind, level) for level in LEVELS)]
        for system in *PAPER, *OURS:
            rate, low, high = np.array([word_error(results[c][system]) for c in conditions]).T
            style = "--" if system in PAPER else "o-"
            (line,) = axes.plot(rate, style, label=system, markersize=4)
            if system in OURS:
                axes.fill_between(range(len(rate)), low, high, color=line.get_color(), alpha=0.12)
        axes.set_xticks(range(len(conditions)), ["clean", *map(str, LEVELS)])
        axes.set_yscale("function", functions=(np.sqrt, np.square))
        axes.set(title=titles[kind], xlabel="signal-to-noise ratio, dB", ylim=(0, 85))
        axes.set_yticks([0, 1, 3, 5, 10, 20, 40, 60, 80])
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("word error, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    main()
