"""What `lipread train-lips` does."""

from pathlib import Path

import numpy as np

from lipread.common.devices import choose_device
from lipread.common.terminal import note, shown
from lipread.errors import InputError
from lipread.lips.labelled import read_lip_corpus, rendered_examples
from lipread.lips.store import SHIPPED_MODEL, load_lip_model, save_lip_model
from lipread.lips.tracks import check_output
from tracking.learning import STEPS, Schedule, train_finder, train_lips


def train_to_file(
    folders: list[Path],
    out: Path,
    steps: int | None,
    seed: int,
    start: Path | None,
    finder: bool,
    credit: str,
) -> None:
    check_output(out, "--out", ".safetensors")
    steps = STEPS if steps is None else steps
    if steps < 1 or seed < 0:
        raise InputError("--steps must be at least 1, and --seed at least 0")
    model, rng = load_lip_model(start or SHIPPED_MODEL), np.random.default_rng(seed)
    corpus = read_lip_corpus(folders, rng)
    if finder and not any(photograph.relief for photograph in corpus.photographs):
        raise InputError("--finder needs a folder of photographs whose .npz has a mesh")
    note(
        f"Training on {sum(map(len, corpus.speakers))} labelled frames, "
        f"{len(corpus.photographs)} photographs, {len(corpus.snakes)} snakes and rendered mouths."
    )
    corpus = corpus._replace(rendered=rendered_examples(steps, rng))
    schedule = Schedule(steps, seed, fine_tune=bool(start), progress=shown)
    train_lips(model.to(choose_device()), corpus, schedule)
    if finder:
        train_finder(model, corpus, schedule)
    save_lip_model(model, out, credit)
    print(f"Wrote {out}.")
