"""What `lipread train-lips` does."""

from functools import partial
from pathlib import Path

import numpy as np

from lipread.common.devices import choose_device
from lipread.common.terminal import note, shown
from lipread.errors import InputError
from lipread.lips.labelled import find_clips, read_lip_corpus, rendered_examples
from lipread.lips.store import load_lip_model, save_lip_model
from lipread.lips.tracks import check_output
from tracking.learning import STEPS, train_lip_model


def train_to_file(
    root: Path, out: Path, steps: int | None, seed: int, credit: str, start: Path | None
) -> None:
    clips = find_clips(root)
    check_output(out, "--out", ".safetensors")
    steps = STEPS if steps is None else steps
    if steps < 1 or seed < 0:
        raise InputError("--steps must be at least 1, and --seed at least 0")
    first = load_lip_model(start) if start else None
    rng = np.random.default_rng(seed)
    speakers, snakes = read_lip_corpus(clips, rng)
    frames = sum(len(examples.lips) for examples in speakers.values())
    note(f"Training on {frames} labelled frames, {len(snakes)} snakes and rendered mouths.")
    rendered = rendered_examples(steps, rng)
    progress = partial(shown, description="Training")
    sources = list(speakers.values())
    model = train_lip_model(
        sources, rendered, snakes, steps, seed, choose_device(), progress, first
    )
    save_lip_model(model, out, credit)
    print(f"Wrote {out}.")
