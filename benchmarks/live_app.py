"""The app on a real face: its answers, and how soon its model follows a change while it listens.

python -m benchmarks.live_app GRID_FOLDER FOLDER [--only answers|updates]

An empty FOLDER is first taught 20 phrases, with 5 takes of each.
"""

import argparse
import base64
import json
import statistics
import time
from collections import Counter
from itertools import count, cycle
from pathlib import Path

import torch

from benchmarks.live_footage import RATE, filmed, grid_phrases
from benchmarks.measure import hardware, print_table
from lipread.app.footage import Jpeg, video_of
from lipread.app.session import Message, Session
from lipread.app.takes import Takes
from lipread.app.trainer import Trainer

PHRASES, TAKES, TRIES, SIZE = 20, 5, 3, (640, 480)
OUTCOMES = "right", "wrong", "asked, with it among the three", "asked", "not understood"


class Tab:
    def __init__(self, trainer: Trainer) -> None:
        self.session, self.frames = Session(trainer), count()
        self.send("talk", strictness=0.5)

    def send(self, type: str, **fields: object) -> list[Message]:
        return self.session.handle(json.dumps({"type": type, **fields}))

    def show(self, jpeg: bytes) -> list[Message]:
        frame = {"time": next(self.frames) / RATE, "jpeg": base64.b64encode(jpeg).decode()}
        return [reply for reply in self.send("frame", **frame) if reply["type"] == "answer"]

    def mouth(self, sentence: Path) -> list[Message]:
        frames = filmed(sentence, SIZE)
        return [answer for jpeg in frames + frames[-1:] * RATE for answer in self.show(jpeg)]


def outcome(phrase: str, answers: list[Message]) -> str:
    if said := [answer["phrase"] for answer in answers if answer["phrase"]]:
        return OUTCOMES[said != [phrase]]
    choices = [choice for answer in answers for choice in answer["choices"]]
    return OUTCOMES[2 if phrase in choices else 3 if choices else 4]


def answers(tab: Tab, phrases: dict[str, list[Path]]) -> None:
    tab.session.trainer.work.result()
    names, rows = list(phrases), []
    taught = [(name, path) for name in names[:PHRASES] for path in phrases[name][TAKES:][:TRIES]]
    untaught = [(name, phrases[name][0]) for name in names[PHRASES : 2 * PHRASES]]
    for kind, tries in ("taught", taught), ("never taught", untaught):
        counts = Counter(outcome(name, tab.mouth(path)) for name, path in tries)
        rows.append([kind, *(counts[name] for name in OUTCOMES)])
    expected = tab.session.trainer.library["expected"]
    print_table(f"Answers; it expected {expected:.0%} right", ["phrases", *OUTCOMES], rows)


def updates(tab: Tab, phrases: dict[str, list[Path]]) -> None:
    trainer, (name, sentences) = tab.session.trainer, next(iter(phrases.items()))
    camera = cycle(filmed(sentences[-1], SIZE))

    def timed(type: str, **fields: object) -> tuple[float, ...]:
        """Seconds until there is a new model, all threads' CPU seconds, and a frame's worst lag."""
        start, cpu, lag = time.perf_counter(), time.process_time(), 0.0
        tab.send(type, **fields)
        old = trainer.model
        for frame in count():
            if trainer.model is not old:
                break
            time.sleep(max(start + frame / RATE - time.perf_counter(), 0))
            tab.show(next(camera))
            lag = max(lag, time.perf_counter() - start - frame / RATE)
        return time.perf_counter() - start, time.process_time() - cpu, lag

    timed("refresh")  # the first fit also loads kernels and features
    times: dict[str, list[tuple[float, ...]]] = {"add": [], "delete": [], "rename": []}
    for sentence in sentences[-4:-1]:
        before, answer = set(trainer.takes.kept()), tab.mouth(sentence)[-1]["id"]
        times["add"].append(timed("correct", answer=answer, phrase=name))
        times["delete"].append(timed("delete", takes=[*trainer.takes.kept().keys() - before]))
    times["rename"] = [timed("rename", phrase=a, to=b) for a, b in [(name, "x"), ("x", name)]]
    rows = []
    for change, pairs in times.items():
        seconds, cpu, lags = zip(*pairs, strict=True)
        rows.append([change, statistics.median(seconds), max(seconds), max(cpu), max(lags)])
    columns = "change", "median s", "most s", "most CPU s", "frame lag s"
    print_table(f"Updates, {hardware()}", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["answers", "updates"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    phrases, takes = grid_phrases(options.grid), Takes(options.folder)
    for name in [] if takes.kept() else list(phrases)[:PHRASES]:
        for sentence in phrases[name][:TAKES]:
            frames = enumerate(filmed(sentence, SIZE))
            takes.add(name, video_of([Jpeg(number / RATE, jpeg) for number, jpeg in frames]))
    with Trainer(takes) as trainer:
        tab = Tab(trainer)
        for part in answers, updates:
            if options.only in (None, part.__name__):
                part(tab, phrases)


if __name__ == "__main__":
    main()
