"""Sound, lips and both on AVLetters, leaving one speaker out.

    python -m benchmarks.letters_av AVLETTERS [MODEL]...

Raw scores cannot be added: their scale depends on the model, the features and the frame rate.
"Both" adds margins, whose unit each fold measures on its own training clips. Nothing is tuned.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval
from lipread.common.places import RUNS
from lipread.common.storage import read_json
from lipread.experiment.predictions import Prediction, saved_predictions
from lipread.experiment.runs import Run
from lipread.recognisers import Scores, best
from lipread.reports.comparison import compare
from lipread.reports.metrics import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("models", nargs="*", default=["hmm", "diffnet"])
    parser.add_argument("--out", type=Path, default=RUNS / "letters", help="for the runs")
    options = parser.parse_args()
    rows = []
    for model in options.models:
        sound, lips = (
            trained(
                options.out / f"{model}-{features}",
                options.root,
                *("data=avletters", f"model={model}", f"features={features}"),
            )
            for features in ("sound", "appearance")
        )
        heard, seen = saved_predictions(sound), saved_predictions(lips)
        both = [
            Prediction.of(sound, alone.clip, best(added(*streams)), alone.fold)
            for alone, *streams in zip(heard, margins(sound), margins(lips), strict=True)
        ]
        cells = [percent(measure(sound, found), "accuracy") for found in (heard, seen, both)]
        rows.append([model, *cells, percent(compare(heard, both), "difference")])
    columns = "Model", "Sound", "Lips", "Both", "Both less sound"
    print_table("AVLetters, new speakers: % correct, with 95% intervals", columns, rows)


def margins(run: Run) -> Iterator[Scores]:
    for number in range(len(run.folds)):
        yield from read_json(run.result_file(number))["margins"]


def added(*streams: Scores) -> Scores:
    """A run keeps only its best words' margins. The others count as the last of those."""
    words = sorted({word for stream in streams for word in stream})
    return {word: sum(s.get(word, min(s.values())) for s in streams) for word in words}


def percent(figures: dict, name: str) -> str:
    return with_interval(*(100 * value for value in (figures[name], *figures["interval"])))


if __name__ == "__main__":
    main()
