"""From a folder of takes to answers. The clips are synthetic: this tests code, not accuracy."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.kernels import run_python
from support.runs import WORDS, array_corpus, array_manifest, command, refusal, train
from support.sounds import RATE, utterance, write_sound
from support.videos import write_video

import lipread
from lipread.cli import main
from lipread.corpora import Clip
from lipread.features import FeatureCache
from lipread.lips import SHIPPED_MODEL
from lipread.media import read_frames
from lipread.synthetic import render_clip

TAUGHT = "one", "two", "three"


def said(word, take=8):
    return render_clip(0, 1, word, take).images


def resting(image, frames, grain=4):
    noise = np.random.default_rng(0).normal(0, grain, (frames, *image.shape[:2], 1))
    return (image + noise).clip(0, 255).astype(np.uint8)


def padded(images, frames=20):
    return np.concatenate([resting(images[0], frames), images, resting(images[-1], frames)])


def film(path, images, rate=30):
    """From pictures that are 1/30 s apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    places = np.arange(0, len(images) - 0.9, 30 / rate)
    blends = [images[[int(p), int(np.ceil(p))]].mean(0).astype(np.uint8) for p in places]
    return write_video(path, blends, places / 30)


def train_folders(root, run, *overrides):
    places = f"data.root='{root}'", f"run_dir='{run}'"
    return command("train", "data=folders", "protocol=all", *places, *overrides)


def predict(run, *clips):
    return json.loads(command("predict", run, *clips, "--json"))


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    for word, take in product(TAUGHT, range(5)):
        film(folder / word / f"{take}.mp4", padded(said(word, take), frames=5 * take))
    return folder


@pytest.fixture(scope="module")
def run(takes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert str(folder / "model.safetensors") in train_folders(takes, folder)
    return folder


@pytest.fixture(scope="module")
def model(run):
    return lipread.load(run)


def test_the_model_file_alone_answers_as_the_run_does(run, model, tmp_path):
    clips = [film(tmp_path / f"José {word} (1).mp4", said(word)) for word in TAUGHT]
    answers = predict(shutil.copy(run / "model.safetensors", tmp_path / "copy"), *clips)
    assert answers == predict(run, *clips)
    assert [(a["path"], a["label"]) for a in answers] == [
        *zip(map(str, clips), TAUGHT, strict=True)
    ]
    assert answers[0]["confidence"] == model.predict(clips[0]).confidence > 0.5
    assert f"{clips[1]}: two (" in command("predict", run, clips[1])
    assert (model.words, model.calibration.clips) == (sorted(TAUGHT), 15)


@pytest.mark.parametrize("rate", [15, 30, 60])
def test_a_word_is_found_between_stillness_at_any_rate(model, tmp_path, rate):
    for word in TAUGHT:
        images = said(word)
        answer = model.predict(film(tmp_path / "clip.mp4", padded(images, frames=30), rate))
        (found,) = answer.words
        assert found.candidates[word] > found.known / 2
        assert answer.label == word or rate == 15  # half the training rate makes a word less alike
        assert 0.9 < found.start < found.end < 1.1 + len(images) / 30


def test_each_word_of_a_recording_is_found(model, tmp_path):
    words = ["two", "one", "one", "three"]
    images = np.concatenate([padded(said(word), 9) for word in words])
    answer = model.predict(film(tmp_path / "long.mp4", images))
    assert [word.label for word in answer.words] == words
    assert answer.label == " ".join(words)


def test_frames_from_python_give_the_answer_of_their_file(model, tmp_path):
    images = np.concatenate([padded(said(word, 7), 25) for word in ("two", "four", "one")])
    clip = film(tmp_path / "clip.mp4", images)
    answer, frames = model.predict(clip), list(read_frames(clip))
    assert answer.label == "two ? one"
    assert answer.confidence < 0.5 < answer.words[0].confidence
    assert model.predict(frames).words == answer.words
    assert model.predict(images, rate=30).label == answer.label
    assert "?" not in model.predict(frames, strictness=0).label
    with pytest.raises(ValueError, match="or give their rate"):
        model.predict(images)


def test_a_camera_may_reuse_its_buffer():
    listener = lipread.load(Path(__file__).parents[1] / "stored/1/hmm").listen()
    listener.push(0.0, buffer := np.zeros((120, 160), np.uint8))
    buffer += 1
    assert not listener.segmenter.stream.held[0].image.any()


def test_a_recording_may_be_longer_than_a_take(model):
    first, last = (padded(said(word), 30) for word in ("two", "one"))
    times = np.r_[np.arange(len(first)) / 30, 3:70:0.5, 70 + np.arange(len(last)) / 30]
    answer = model.predict(zip(times, [*first, *[first[-1]] * 134, *last], strict=True))
    assert answer.label == "two one"
    assert answer.words[1].start > 68


def test_evaluation_gives_the_answers_of_predict(model, tmp_path):
    pause = np.concatenate([padded(said(word), 12) for word in ("two", "one")])
    kinds = said("one"), said("four"), pause, resting(said("one")[0], 9)
    clips = [Clip(film(tmp_path / f"{n}.mp4", x)).identified() for n, x in enumerate(kinds)]
    for (_, found), clip in zip(model.evaluate(clips, FeatureCache()), clips, strict=True):
        wanted = model.predict(clip.path)
        assert (found.label, len(found.words)) == (wanted.label, len(wanted.words))
        assert found.confidence == pytest.approx(wanted.confidence, abs=1e-3)


def test_one_long_phrase_does_not_join_short_words(takes, tmp_path):
    shutil.copytree(takes, tmp_path / "takes", ignore=shutil.ignore_patterns("[34].mp4"))

    def phrase(words, take, rest):
        return np.concatenate([padded(said(word, take), rest) for word in words.split()])

    for take in range(3):
        film(tmp_path / f"takes/help me/{take}.mp4", phrase("four three four one", take, 2))
    train_folders(tmp_path / "takes", tmp_path / "run", "protocol.folds=0")
    model = lipread.load(tmp_path / "run")
    assert model.predict(phrase("one two", 8, 9), rate=30).label == "one two"
    assert model.predict(phrase("four three four one", 8, 2), rate=30).label == "help me"


def test_a_bad_clip_is_named_and_the_others_are_answered(run, takes, tmp_path, capsys):
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(SystemExit, match=r"bad.mp4: not a video"):
        main(["predict", str(run), str(tmp_path / "bad.mp4"), str(takes / "two/0.mp4"), "--json"])
    bad, good = json.loads(capsys.readouterr().out)
    assert ("not a video" in bad["error"], bad["label"], good["label"]) == (True, None, "two")


def test_a_still_face_is_none_of_these(run, tmp_path):
    face = said("one")[0]
    swaying = [np.roll(face, round(2 * np.sin(frame / 5)), 1) for frame in range(60)]
    kinds = resting(face, 60), resting(face, 60, grain=15), np.array(swaying), face[None]
    clips = [film(tmp_path / f"{number}.mp4", images) for number, images in enumerate(kinds)]
    assert [answer["label"] for answer in predict(run, *clips)] == [None] * 4
    assert "none of these (nothing was said)" in command("predict", run, clips[0])


def test_a_word_never_learned_is_none_of_these(model, tmp_path):
    answer = model.predict(film(tmp_path / "clip.mp4", said("four")))
    assert (answer.label, answer.confidence) == (None, None)
    assert set(answer.words[0].candidates) == set(TAUGHT)


def test_one_take_of_each_word_is_enough_and_a_lip_model_goes_along(takes, tmp_path):
    shutil.copytree(takes, tmp_path / "takes", ignore=shutil.ignore_patterns("[1-4].mp4"))
    lips = shutil.copy(SHIPPED_MODEL, tmp_path / "lips")
    train_folders(
        tmp_path / "takes", tmp_path / "run", f"+features.lip_model={lips}", "model.leak=3"
    )
    lips.unlink()
    model = lipread.load(tmp_path / "run")
    assert model.calibration.clips == 0
    assert [model.predict(takes / word / "1.mp4").label for word in TAUGHT] == list(TAUGHT)
    settings = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
    assert settings["features"]["looks"] > 0
    assert (settings["model"]["prior"], settings["model"]["leak"]) == (0.5, 3)


@pytest.mark.parametrize("protocol", ["leave_one_speaker_out", "holdout"])
def test_any_protocol_gives_a_model_of_arrays(tmp_path, protocol):
    run = tmp_path / "run"
    train(array_manifest(tmp_path / "old", speakers="abcdefgh"), run, f"protocol={protocol}")
    assert yaml.safe_load((run / "config.yaml").read_text())["model"]["prior"] == 5
    rows = array_corpus(tmp_path, speakers="z", words=(*WORDS, None), noise=0.4, seed=1)
    answers = predict(run, *(tmp_path / row["path"] for row in rows))
    assert sum(a["label"] == row["label"] for a, row in zip(answers, rows, strict=True)) >= 14

    np.save(tmp_path / "still.npy", np.ones((20, 4)))
    np.save(tmp_path / "wide.npy", np.eye(5))
    assert predict(run, tmp_path / "still.npy")[0]["words"] == []
    assert "5 features a frame, not 4" in refusal(predict, run, tmp_path / "wide.npy")


def test_spoken_words_are_found_between_silences(tmp_path):
    random = np.random.default_rng(0)
    for word, take in product(("bin", "red", "soon"), range(4)):
        (tmp_path / "takes" / word).mkdir(parents=True, exist_ok=True)
        write_sound(tmp_path / "takes" / word / f"{take}.wav", utterance([word], random)[0])
    train_folders(tmp_path / "takes", tmp_path / "run")
    hiss = 1e-3 * random.normal(size=RATE // 2)
    pieces = [np.r_[utterance([word], random)[0], hiss] for word in ("soon", "bin")]
    click = 200 * hiss[:200]  # of the button that ends a recording
    sounds = np.concatenate(pieces), np.r_[pieces[1], hiss, click], hiss, 0 * hiss
    clips = [write_sound(tmp_path / f"{n}.wav", sound) for n, sound in enumerate(sounds)]
    labels = [answer["label"] for answer in predict(tmp_path / "run", *clips)]
    assert labels == ["soon bin", "bin", None, None]


def test_a_real_speakers_words_are_read_and_others_rejected(corpora, tmp_path):
    words = sorted((corpora / "miracl/F01/words").iterdir())
    for word, take in product(words[:7], range(1, 6)):
        shutil.copytree(word / f"{take:02}", tmp_path / "takes" / word.name / str(take))
    train_folders(tmp_path / "takes", tmp_path / "run")
    clips = [word / f"{take:02}" for word, take in product(words, range(6, 11))]
    labels = [answer["label"] for answer in predict(tmp_path / "run", *clips)]
    assert sum(label == clip.parent.name for label, clip in zip(labels, clips, strict=True)) >= 28
    assert labels[35:].count(None) >= 9


def test_bad_input_is_refused_by_name(run, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    np.save(tmp_path / "x.npy", np.eye(3))
    (tmp_path / "cut").write_bytes((run / "model.safetensors").read_bytes()[:-9])
    assert "a.mp4: no such file or folder; b.mp4: no such" in refusal(
        predict, run, "a.mp4", "b.mp4"
    )
    assert "text.mp4: not a video" in refusal(predict, run, tmp_path / "text.mp4")
    assert "x.npy: these features are made from" in refusal(predict, run, tmp_path / "x.npy")
    assert "cut: the model is cut short" in refusal(predict, tmp_path / "cut", tmp_path / "x.npy")
    assert "no run.json" in refusal(predict, tmp_path, tmp_path / "x.npy")
    train(array_manifest(tmp_path / "clips"), tmp_path / "half", "fold=0")
    assert "not trained yet" in refusal(predict, tmp_path / "half", tmp_path / "x.npy")


def test_importing_lipread_loads_no_torch():
    assert run_python("-c", "import lipread, sys; print('torch' in sys.modules)") == "False\n"
