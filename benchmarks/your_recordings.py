"""Recordings of six words, some of them never taught, from lips and from sound.

python -m benchmarks.your_recordings MIRACL_FOLDER FSDD_FOLDER

Each speaker's model learns the first five takes. The recordings are made of later takes.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.io import wavfile

import lipread
from benchmarks.measure import print_table
from benchmarks.your_words import shares, sureness, trained
from lipread.corpora import Clip
from lipread.corpora.public import read_miracl
from lipread.corpora.spoken import read_fsdd
from lipread.prediction.answers import GAP
from lipread.sound.reading import RATE

SIZE, RATES = (80, 48), (15, 30, 60)  # of the videos, which take these frame rates in turn
COLUMNS = "six found", "best words", "words right", "all right", "sure answers", "of those, right"


def filmed(clips: Sequence[Clip], folder: Path, number: int) -> Path:
    """Each take between 0.3 s of its first and of its last frame, with grain."""
    rate, path = RATES[number % len(RATES)], folder / "recording.mkv"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, SIZE, isColor=False)
    random = np.random.default_rng(number)
    for clip in clips:
        images = [cv2.resize(frame.image, SIZE) for frame in clip.read_frames()]
        frames = [images[0]] * 8 + images + [images[-1]] * 8
        for place in np.arange(0, len(frames) - 1, 25 / rate):
            before, share = int(place), place % 1
            image = (1 - share) * frames[before] + share * frames[before + 1]
            video.write(random.normal(image, 3).clip(0, 255).astype(np.uint8))
    video.release()
    return path


def recorded(clips: Sequence[Clip], folder: Path, number: int) -> Path:
    """With 0.1 to 0.4 s of rest on each side of a take, over a hiss 45 dB below the peak."""
    random, path = np.random.default_rng(number), folder / "recording.wav"
    takes = [np.pad(c.read_sound(), random.integers(RATE // 10, RATE * 0.4, 2)) for c in clips]
    sound = np.concatenate(takes)
    wavfile.write(path, RATE, random.normal(sound, abs(sound).max() / 178).astype(np.float32))
    return path


def outcomes(
    clips: Sequence[Clip], unknown: int, count: int, join: Callable[..., Path], seed: int
) -> list[list[float]]:
    random, takes, rows = np.random.default_rng(seed), defaultdict(list), []
    for clip in sorted(clips, key=lambda clip: (len(clip.path.name), clip.path)):
        takes[clip.label].append(clip)
    known = random.permutation(sorted(takes))[unknown:].tolist()
    later = [clip for own in takes.values() for clip in own[5:]]
    with tempfile.TemporaryDirectory() as folder:
        model = lipread.load(trained([c for w in known for c in takes[w][:5]], Path(folder)))
        for number in range(count):
            said = [later[place] for place in random.choice(len(later), 6, replace=False)]
            answer = model.predict(join(said, Path(folder), number))
            wanted = [clip.label if clip.label in known else GAP for clip in said]
            found = [word.label or GAP for word in answer.words]
            right = np.mean(np.array(found) == wanted) if len(found) == 6 else np.nan
            pairs = zip(answer.words, wanted, strict=False)
            best = [next(iter(word.candidates)) == label for word, label in pairs if label != GAP]
            sure = sureness(answer, " ".join(clip.label for clip in said))
            rows.append(
                [
                    len(found) == 6,
                    np.mean(best) if len(found) == 6 else np.nan,
                    right,
                    found == wanted,
                    *sure,
                ]
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("miracl", type=Path)
    parser.add_argument("fsdd", type=Path)
    options, table = parser.parse_args(), []
    for name, corpus, count, join, unknowns in [
        ("FSDD", read_fsdd(options.fsdd.absolute()), 15, recorded, (0, 2)),
        ("MIRACL", read_miracl(options.miracl.absolute()), 6, filmed, (0,)),
    ]:
        for unknown in unknowns:
            rows = []
            for seed, speaker in enumerate(sorted({clip.speaker for clip in corpus})):
                own = [clip for clip in corpus if clip.speaker == speaker]
                rows += outcomes(own, unknown, count, join, seed)
            table.append([name, unknown, len(rows), *shares(rows)])
    print_table("Six words a recording", ["corpus", "unknown words", "recordings", *COLUMNS], table)


if __name__ == "__main__":
    main()
