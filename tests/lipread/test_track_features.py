"""Training on tracked clips. The faces are synthetic: rendered mouths pasted on one photograph."""

from itertools import product

import cv2
import numpy as np
import pytest
import torch
from support.faces import CAMERAS, FRAMINGS, filmed, talking_head
from support.runs import refusal, train, write_manifest
from support.videos import write_video

from lipread.corpora import Clip
from lipread.experiment.defaults import settings_for
from lipread.features import FeatureCache, build_features
from lipread.lips import load_lip_model, save_lip_model
from lipread.prediction.fitting import fit_model
from lipread.prediction.model_file import read_model
from lipread.synthetic import render_clip

WORDS = ("two", "three")


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """A manifest of full faces: one take is a video and the other a folder of frames."""
    folder, rows = tmp_path_factory.mktemp("faces"), []
    for speaker, word, take in product((0, 4, 5, 11), WORDS, range(2)):
        frames, path = talking_head(speaker, word, take), folder / f"{speaker}-{word}"
        if take:
            path = write_video(path.with_suffix(".mp4"), frames)
        else:
            path.mkdir()
            for index, frame in enumerate(frames):
                cv2.imwrite(str(path / f"{index}.jpg"), frame[..., ::-1])
        rows.append({"path": path.name, "speaker": speaker, "label": word})
    return write_manifest(folder / "clips.csv", rows)


@pytest.mark.parametrize(
    ("features", "width"), [("shape", 22), ("shape_intensity", 62), ("patch", 20)]
)
def test_words_are_read_from_the_contours_of_full_faces(faces, tmp_path, features, width):
    run = tmp_path / "run"
    accuracy = train(faces, run, f"features={features}")["accuracy"]
    assert accuracy >= 13 / 16  # chance does this well once in a hundred times
    pipeline = read_model(run).pipelines[0]
    assert pipeline.recogniser.width == width
    # Without its own copy of the lip model, it would be taken for a model of 0.2.0.
    shipped = build_features(pipeline.facts["features"] | {"lip_model": None})
    assert pipeline.features.source.recipe == shipped.source.recipe


def model_of(folder, framed):
    clips = [
        Clip(
            write_video(folder / f"{word}{take}.mp4", framed(talking_head(0, word, take))),
            label=word,
        )
        for word, take in product(WORDS, range(3))
    ]
    return fit_model(settings_for(clips, ["model=hmm"]), clips, FeatureCache(folder))


def new_take(word):
    frames = talking_head(0, word, 3)
    return frames[:1] * 6 + frames + frames[-1:] * 6


@pytest.fixture(scope="module")
def still_model(tmp_path_factory):
    return model_of(tmp_path_factory.mktemp("still"), list)


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_moving_camera_changes_no_word_and_adds_none(still_model, camera):
    for word in WORDS:
        assert still_model.predict(filmed(new_take(word), camera)[0], rate=30).label == word
    silent = filmed(new_take("two")[:1] * 24, camera)[0]
    assert still_model.predict(silent, rate=30).words == []


@pytest.mark.parametrize("name", ["a face in 96 by 96", "a close-up two mouths wide"])
def test_small_faces_and_close_ups_are_read(tmp_path, name):
    framed = FRAMINGS[name][0]
    model = model_of(tmp_path, framed)
    assert tuple(model.predict(framed(new_take(word)), rate=30).label for word in WORDS) == WORDS


def test_clips_with_no_mouth_and_unknown_regions_are_refused(tmp_path):
    rows = []
    for shade, (speaker, word) in enumerate(product("ab", WORDS)):
        wall = write_video(tmp_path / f"{shade}.mp4", np.full((3, 120, 160), 20 * shade, np.uint8))
        rows.append({"path": wall.name, "speaker": speaker, "label": word})
    manifest = write_manifest(tmp_path / "clips.csv", rows)
    assert "0.mp4: no face or mouth" in refusal(train, manifest, tmp_path / "run")
    wrong = "features=pixels", "features.region=lips"
    assert "region must be one of" in refusal(train, manifest, tmp_path / "run", *wrong)


def test_contour_features_are_the_same_at_twice_the_frame_rate(tmp_path):
    images = render_clip(0, 11, "one", 0).images
    video = write_video(tmp_path / "a.mp4", images, np.arange(len(images)) / 30)
    settings = {"name": "contours", "shape": 10, "intensity": 20, "relative": False}
    features = build_features(settings | {"lip_model": None})
    measured = features.measure(features.source.take(Clip(video))[0])
    features.fit([measured], [])
    slow, fast = features(measured).x, features(measured.resampled(60)).x
    torch.testing.assert_close(fast[:, ::2], slow, atol=1e-2, rtol=0)


def test_measurements_are_not_shared_between_lip_models(tmp_path):
    model = load_lip_model()
    model.network.mean_lips += 0.01
    save_lip_model(model, tmp_path / "own.safetensors")
    settings = {"name": "contours", "shape": 10, "intensity": 0, "relative": True}
    shipped, own = (
        build_features(settings | {"lip_model": path}).source.recipe
        for path in (None, str(tmp_path / "own.safetensors"))
    )
    assert shipped != own
