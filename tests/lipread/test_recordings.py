"""However a word was filmed and stored, it is read the same. The mouths are synthetic."""

import errno
import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.runs import (
    array_manifest,
    command,
    evaluate,
    predictions_of,
    refusal,
    train,
    write_manifest,
)
from support.videos import write_video

from lipread.synthetic import RATE, WORDS, render_clip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One speaker's words, in folders whose names a glob or Hydra could misread."""
    root = tmp_path_factory.mktemp("recordings") / "José [1] (old), 2*"
    for word, take in product(WORDS, range(3)):
        clip = render_clip(0, 0, word, take)
        (root / word).mkdir(parents=True, exist_ok=True)
        write_video(root / word / f"take [{take}].mp4", clip.images, clip.times)
    run = root.with_name("run [a], é")
    settings = "protocol=once", "features=appearance", "features.region=frame"
    command("train", "data=folders", f"data.root='{root}'", f"run_dir='{run}'", *settings)
    return run


def at_times(clip, times):
    """Frames blended from their neighbours."""
    places = np.minimum(times * RATE, len(clip.times) - 1)
    shares = (places % 1)[:, None, None, None]
    before, after = clip.images[places.astype(int)], clip.images[np.ceil(places).astype(int)]
    return {"images": ((1 - shares) * before + shares * after).astype(np.uint8), "times": times}


def resized(clip, *size):
    return [cv2.resize(image, size) for image in clip.images]


def uneven(clip):
    """Sixty frames a second in the first half, and fifteen from there to the very end."""
    end = clip.times[-1]
    slow = np.arange(end, end / 2, -1 / 15)[::-1]
    return np.r_[np.arange(0, slow[0] - 0.01, 1 / 60), slow]


WAYS = {
    "15 a second": lambda clip: at_times(clip, np.arange(0, clip.times[-1] + 0.01, 1 / 15)),
    "60 a second": lambda clip: at_times(clip, np.arange(0, clip.times[-1] + 0.01, 1 / 60)),
    "variable rate": lambda clip: at_times(clip, uneven(clip)),
    "late start": lambda clip: {"times": clip.times + 100},
    "on its side": lambda clip: {"images": np.rot90(clip.images, -1, (1, 2)), "rotation": 90},
    "upside down": lambda clip: {"images": np.rot90(clip.images, 2, (1, 2)), "rotation": 180},
    "ten bits": lambda clip: {"images": resized(clip, 100, 76), "pixels": "yuv420p10le"},
    "odd width": lambda clip: {"images": resized(clip, 101, 75)},
    "4K": lambda clip: {"images": resized(clip, 3840, 2160), "pixels": "yuv420p"},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_new_take_is_read_right_however_it_was_filmed(run, tmp_path, way):
    rows = []
    for word in WORDS[: 1 if way == "4K" else None]:
        clip = render_clip(0, 0, word, take=5)
        film = {"images": clip.images, "times": clip.times} | WAYS[way](clip)
        path = write_video(tmp_path / f"{word}.mp4", **film)
        rows.append({"path": path, "speaker": "a", "label": word})
    assert evaluate(run, "--manifest", write_manifest(tmp_path / "new.csv", rows))["accuracy"] == 1


@pytest.mark.parametrize("spoil", [lambda _: b"", lambda b: b[: len(b) // 2], lambda _: b"notes"])
def test_training_names_a_broken_video_and_writes_nothing(run, tmp_path, spoil):
    root = shutil.copytree(next(run.parent.glob("José*")), tmp_path / "clips")
    broken = root / "two/take [1].mp4"
    broken.write_bytes(spoil(broken.read_bytes()))
    arguments = f"data.root='{root}'", f"run_dir='{tmp_path}/run'", "protocol=once"
    settings = "data=folders", "features=appearance", "features.region=frame"
    assert str(broken) in refusal(command, "train", *settings, *arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", ["diffnet_paper", "hmm", "hmm_mlp"])
def test_units_change_no_answer_of_the_other_models(tmp_path, model):
    answers = []
    for scale, offset in (1, 0), (1e-4, 0), (1e4, 0), (1, 1e4):
        folder, change = tmp_path / str(len(answers)), np.float32([scale, offset])
        manifest = array_manifest(folder, noise=2, change=lambda x, c=change: x * c[0] + c[1])
        train(manifest, folder / "run", f"model={model}", "protocol=holdout")
        answers.append([row["prediction"] for row in predictions_of(folder / "run")])
    assert len(set(answers[0])) > 1
    assert answers == [answers[0]] * 4


def test_a_full_or_damaged_cache_changes_no_result(tmp_path, monkeypatch):
    manifest, cache = array_manifest(tmp_path / "data", noise=2), tmp_path / "cache"
    settings = f"cache_dir='{cache}'", "protocol=holdout"

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        stop = refusal(train, manifest, tmp_path / "run", *settings)
    assert str(cache) in stop
    assert not [path for path in cache.rglob("*") if path.is_file()]

    expected = train(manifest, tmp_path / "run", *settings)
    for path in cache.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-9])
    assert train(manifest, tmp_path / "again", *settings) == expected
