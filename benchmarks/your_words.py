"""One MIRACL speaker at a time, as a user would: train on a folder of takes, then predict.

python -m benchmarks.your_words MIRACL_FOLDER [OVERRIDE...]
"""

import argparse
import contextlib
import io
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import product, zip_longest
from pathlib import Path

import cv2
import numpy as np

import lipread
from benchmarks.measure import print_table
from lipread.cli import main as command
from lipread.corpora import Clip
from lipread.corpora.public import read_miracl
from lipread.media import read_frames
from lipread.prediction.model import Answer, Model

TUNED = 7  # the defaults were chosen on this many speakers, the first by name
TRIALS = (5, 0), (1, 0), (5, 3), (1, 3)  # the takes trained on, and the words left out
RATES, SIZE = (15, 30, 60), (80, 48)  # of the videos that are made from takes
COLUMNS = "best word", "answer", "confidence", "known kept", "unknown rejected"


def trained(clips: list[Clip], folder: Path, overrides: list[str]) -> Path:
    for clip in clips:
        take = folder / "clips" / clip.label / clip.path.name
        take.parent.mkdir(parents=True, exist_ok=True)
        take.symlink_to(clip.path)
    places = f"data.root='{folder / 'clips'}'", f"run_dir='{folder / 'run'}'"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        command(["train", "data=folders", "protocol=all", *places, *overrides])
    return folder / "run"


def outcome(answer: Answer, label: str, known: bool) -> list[float]:
    """A row of COLUMNS, with NaN where one does not apply."""
    if not known:
        return [np.nan] * 4 + [answer.label is None]
    candidates = [pair for word in answer.words for pair in word.candidates.items()]
    first, confidence = candidates[0] if candidates else (None, 0)
    return [first == label, answer.label == label, confidence, answer.label is not None, np.nan]


def filmed(clips: list[Clip], rate: int, path: Path) -> Path:
    """The takes as one video, each between half seconds of its first and last frame, with grain."""
    frames = []
    for clip in clips:
        images = [cv2.resize(frame.image, SIZE) for frame in read_frames(clip.path)]
        frames += [images[0]] * 12 + images + [images[-1]] * 12
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, SIZE, isColor=False)
    random = np.random.default_rng(0)
    for place in np.arange(0, len(frames) - 1, 25 / rate):
        before, share = int(place), place % 1
        image = (1 - share) * frames[before] + share * frames[before + 1]
        video.write(random.normal(image, 3).clip(0, 255).astype(np.uint8))
    video.release()
    return path


def as_videos(model: Model, clips: list[Clip], path: Path) -> list[list[float]]:
    """Whether each best word is right: from frames, at each rate, and in one long recording."""
    alone = [
        [model.predict(clip.path), *(model.predict(filmed([clip], r, path)) for r in RATES)]
        for clip in clips
    ]
    found = model.predict(filmed(clips, 30, path)).words
    in_turn = [next(iter(word.candidates)) for word in found] if len(found) == len(clips) else []
    return [
        [*(outcome(answer, clip.label, True)[0] for answer in answers), word == clip.label]
        for clip, answers, word in zip_longest(clips, alone, in_turn)
    ]


def print_groups(title: str, columns: Sequence[str], results: dict[str, list]) -> None:
    rows = []
    for name, speakers in results.items():
        groups = {"development": speakers[:TUNED], "untouched": speakers[TUNED:], "all": speakers}
        for kind, group in groups.items():
            if group:
                means = np.concatenate(group).T
                cells = ["" if np.isnan(c).all() else f"{np.nanmean(c):.1%}" for c in means]
                rows.append([name, f"{len(group)} {kind}", *cells])
    print_table(title, ["trained on", "speakers", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--speakers", type=int, help="only the first so many")
    options = parser.parse_intermixed_args()
    corpus = read_miracl(options.root.absolute())
    speakers = sorted({clip.speaker for clip in corpus})[: options.speakers]
    words = sorted({clip.label for clip in corpus})
    results, videos = defaultdict(list), defaultdict(list)
    for (takes, left_out), (number, speaker) in product(TRIALS, enumerate(speakers)):
        name = f"{takes} take{'s' * (takes > 1)}" + f", {left_out} words unknown" * bool(left_out)
        known = set(np.random.default_rng(number).permutation(words)[left_out:])
        clips = [(int(clip.path.name), clip) for clip in corpus if clip.speaker == speaker]
        with tempfile.TemporaryDirectory() as folder:
            taught = [clip for take, clip in clips if take <= takes and clip.label in known]
            model = lipread.load(trained(taught, Path(folder), options.overrides))
            tests = [clip for take, clip in clips if take > 5]
            outcomes = [outcome(model.predict(c.path), c.label, c.label in known) for c in tests]
            results[name].append(outcomes)
            if (takes, left_out) == TRIALS[0]:
                sixth = [clip for take, clip in clips if take == 6]
                videos[name].append(as_videos(model, sixth, Path(folder, "take.mkv")))
    print_groups("Takes 6 to 10", COLUMNS, results)
    columns = "frames", *(f"{rate} a second" for rate in RATES), "ten in one recording"
    print_groups("Take 6 as videos with stillness: best word", columns, videos)


if __name__ == "__main__":
    main()
