"""The accuracy of word recognisers on real speakers, and their paired tests against the first.

    python -m benchmarks.words DIR [SYSTEM]... [--tests avletters miracl take-3] [--adapt]

DIR holds avletters/ and miracl/. A system is some overrides of `lipread train`, such as
"model=diffnet model.jitter=0". Runs are kept under runs/words, so the command can be resumed.
Delete that folder after changing any code.
"""

import argparse
from pathlib import Path

import torch

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval
from lipread.common.places import RUNS, default_cache
from lipread.common.targets import allowing
from lipread.experiment.evaluation import score_held_out
from lipread.experiment.predictions import Prediction, saved_predictions
from lipread.experiment.runs import Run
from lipread.reports.comparison import compare
from lipread.reports.metrics import measure

OWN = Path(__file__).parents[1] / "examples/own"
SYSTEMS = [f"model={name}" for name in ("hmm", "diffnet", "hmm_mlp", "gru", "diffnet_paper")]
TESTS = {
    "avletters": ("avletters", "leave_one_speaker_out"),
    "miracl": ("miracl", "leave_one_speaker_out"),
    "take-3": ("avletters", "holdout"),
}
COLUMNS = "System", "Best word", "Answers", "Explored", "Untouched", "Gain", "p, by speaker"


def figures(run: Run, found: list[Prediction], first: list[Prediction]) -> list[str]:
    """The defaults were chosen on the first half of the speakers: those are explored."""
    metrics, paired = measure(run, found), compare(first, found)
    speakers = sorted(metrics["by_speaker"])
    explored = speakers[: len(speakers) // 2]
    halves = ([p.right for p in found if (p.clip.speaker in explored) == half] for half in (1, 0))
    return [
        with_interval(*(100 * share for share in (metrics["accuracy"], *metrics["interval"]))),
        f"{100 * metrics['answer_accuracy']:.1f}",
        *(f"{100 * sum(half) / len(half):.1f}" for half in halves),
        f"{100 * paired['difference']:+.1f}",
        f"{paired['p_value_by_speaker']:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("systems", nargs="*", default=SYSTEMS)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--adapt", action="store_true", help="as `lipread evaluate --adapt` does")
    options = parser.parse_args()
    for test in options.tests:
        (data, protocol), rows, first = TESTS[test], [], None
        for system in options.systems:
            choices = f"data={data}", f"protocol={protocol}", *system.split(), f"--config-dir={OWN}"
            run = trained(RUNS / "words" / test / system, options.root / data, *choices)
            with allowing([OWN / "gru.py"]):
                found = saved_predictions(run)
                if options.adapt:
                    found = score_held_out(run, default_cache(), torch.device("cpu"), adapt=True)
                first = first or found
                rows.append([system, *figures(run, found, first)])
        print_table(f"{test}, percent", COLUMNS, rows)


if __name__ == "__main__":
    main()
