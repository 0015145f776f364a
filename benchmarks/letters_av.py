"""Sound, lips and both on AVLetters, leaving one speaker out.

python -m benchmarks.letters_av AVLETTERS

"Both" adds the two models' log-likelihoods for each frame, with no weight to tune.
"""

import argparse
from pathlib import Path

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval
from lipread.common.places import RUNS, default_cache
from lipread.experiment.evaluation import pooled
from lipread.experiment.predictions import Prediction, saved_predictions
from lipread.experiment.runs import Run
from lipread.prediction.pipeline import Pipeline
from lipread.recognisers import best
from lipread.reports.comparison import compare
from lipread.reports.metrics import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, default=RUNS / "letters", help="for the runs")
    options = parser.parse_args()
    rows = []
    for model in "hmm", "diffnet":
        sound, lips = (
            trained(
                options.out / f"{model}-{features}",
                options.root,
                *("data=avletters", f"model={model}", f"features={features}"),
            )
            for features in ("sound", "appearance")
        )
        heard, seen, both = saved_predictions(sound), saved_predictions(lips), together(sound, lips)
        cells = [percent(measure(sound, found), "accuracy") for found in (heard, seen, both)]
        rows.append([model, *cells, percent(compare(heard, both), "difference")])
    columns = "Model", "Sound", "Lips", "Both", "Both less sound"
    print_table("AVLetters, new speakers: % correct, with 95% intervals", columns, rows)


def together(*runs: Run) -> list[Prediction]:
    predictions = []
    for number, fold in enumerate(runs[0].folds):
        clips = [runs[0].clips[place] for place in fold.test]
        scores = [Pipeline.load(run.model_file(number))(clips, default_cache()) for run in runs]
        for clip, *opinions in zip(clips, *scores, strict=True):
            predictions.append(Prediction.of(runs[0], clip, best(pooled(opinions)), number))
    return predictions


def percent(figures: dict, name: str) -> str:
    return with_interval(*(100 * value for value in (figures[name], *figures["interval"])))


if __name__ == "__main__":
    main()
