"""Noise, and the corpora and features of spoken words."""

from collections import Counter

import numpy as np
import pytest
import scipy.io
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from support.runs import command, evaluate, refusal, train, write_manifest
from support.sounds import RATE, click, utterance, write_sound
from support.videos import write_video

import lipread
from lipread.corpora import load_corpus
from lipread.errors import InputError
from lipread.sound.noise import Noise
from lipread.sound.reading import read_sound

IMAGES = np.zeros((25, 16, 16), np.uint8)


def load(name, root):
    return load_corpus({"name": name, "root": root}, cache=None)


@given(st.floats(-20, 40), st.integers(2, 3 * RATE))
def test_noise_is_added_at_the_stated_ratio(snr, samples):
    sound = np.sin(np.arange(samples, dtype=np.float32))
    noise = Noise("car", snr).added(sound, "clip") - sound
    assert 10 * np.log10(sound.var() / noise.var()) == pytest.approx(snr, abs=0.01)


def test_noise_depends_on_the_seed_and_the_clip_and_not_on_the_level():
    sound = click(RATE).astype(np.float32)

    def noise(snr=0, seed=0, clip="a"):
        return Noise("car", snr, seed).added(sound, clip) - sound

    np.testing.assert_allclose(noise(snr=-20), 10 * noise(), atol=1e-5)
    assert abs(np.corrcoef([noise(), noise(seed=1), noise(clip="b")])[0, 1:]).max() < 0.3
    hertz, power = scipy.signal.welch(noise(), RATE)
    assert power[hertz < 500].sum() > 0.7 * power.sum()  # a rumble


def test_a_recording_is_looped_and_its_silence_is_never_all_that_is_added(tmp_path):
    path = write_sound(tmp_path / "noise.wav", click(RATE))
    for samples in 400, 3 * RATE:
        sound = np.sin(np.arange(samples, dtype=np.float32))
        for clip in "abc":
            noise = Noise(str(path), 0).added(sound, clip) - sound
            assert noise.var() == pytest.approx(sound.var(), rel=1e-3)
    with pytest.raises(InputError, match="silent"):
        Noise(str(write_sound(path, np.zeros(99))), 0)
    with pytest.raises(InputError, match="within"):
        Noise("car", float("nan"))


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """`<speaker>/<word>/<take>.wav`."""
    folder, random = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    for number in range(18):
        word = ("bin", "red", "now")[number % 3]
        path = folder / "ab"[number % 2] / word / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_sound(path, utterance([word], random)[0])
    return folder


@pytest.mark.parametrize("model", ["hmm", "diffnet"])
def test_sound_files_train_with_no_features_named_and_can_be_tested_in_noise(
    words, tmp_path, model
):
    run = tmp_path / "run"
    command("train", "data=folders", f"data.root={words}", f"model={model}", f"run_dir={run}")
    assert evaluate(run)["accuracy"] == 1
    noisy = evaluate(run, "--noise", "car", "--snr", "-40")
    assert noisy["accuracy"] < 0.8
    assert noisy["noise"] == {"source": "car", "snr": -40, "seed": 0, "synthetic": True}
    assert evaluate(run)["accuracy"] == 1  # nothing noisy was cached
    assert "other noise" in refusal(evaluate, run, "--noise", words, "--snr", "0")


def test_a_clips_own_sound_file_is_read_and_watched(words, tmp_path):
    rows = []
    for number, clip in enumerate(load("folders", words)):
        path = write_video(tmp_path / f"{number}.mp4", IMAGES[:2] + 9 * number)
        path.with_suffix(".wav").write_bytes(clip.path.read_bytes())
        sound = {"sound_path": f"{number}.wav"}
        rows.append({"path": path.name, "speaker": clip.speaker, "label": clip.label} | sound)
    manifest = write_manifest(tmp_path / "clips.csv", rows)
    assert train(manifest, tmp_path / "run", "features=sound")["accuracy"] == 1
    model = lipread.load(tmp_path / "run")
    assert model.predict(tmp_path / "3.mp4").label == rows[3]["label"]
    write_sound(tmp_path / "3.wav", click(RATE))
    assert "has changed" in refusal(evaluate, tmp_path / "run")
    (tmp_path / "3.wav").unlink()
    assert "missing" in refusal(train, manifest, tmp_path / "other", "features=sound")


def test_in_folders_a_sound_file_goes_with_the_video_of_its_name(tmp_path):
    for name in "yes/1.mp4", "yes/1.wav", "yes/2.mp4":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert [clip.sound for clip in load("folders", tmp_path)] == [tmp_path / "yes/1.wav", None]


def test_grid_is_read_from_its_names(tmp_path):
    for name in [
        "s1/video/mpg_6000/bbaf2n.mpg",
        "s1/video/mpg_6000/._bbaf2n.mpg",
        "s1/align/bbaf2n.align",
        "audio_25k/s1/bbaf2n.wav",
        "s12/swwpzs.mpg",
        "s12/Thumbs.db",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assert [(clip.speaker, clip.label, clip.kind) for clip in load("grid", tmp_path)] == [
        ("s1", "bin blue at f two now", "pictures"),
        ("s12", "set white with p zero soon", "pictures"),
    ]
    assert [clip.kind for clip in load("grid", tmp_path / "audio_25k")] == ["sound"]


def test_fsdd_keeps_its_makers_split(tmp_path):
    for name in "7_jo_4.wav", "7_jo_5.wav", "._7_jo_5.wav":
        (tmp_path / name).write_text(name)
    found = [(clip.speaker, clip.label, clip.split) for clip in load("fsdd", tmp_path)]
    assert found == [("jo", "7", "test"), ("jo", "7", "train")]


def test_avletters_mfccs_go_with_their_lips(tmp_path):
    (path := tmp_path / "Audio/mfcc/Clean/A1_Jo.mfcc").parent.mkdir(parents=True)
    path.touch()
    scipy.io.savemat(tmp_path / "A1_Jo-lips.mat", {})
    assert [clip.sound for clip in load("avletters", tmp_path)] == [path]


def test_the_real_corpora_are_whole(corpora):
    assert Counter(clip.speaker for clip in load("fsdd", corpora / "fsdd")).total() == 900
    assert all(clip.sound for clip in load("avletters", corpora / "avletters"))
    assert load("grid", corpora / "grid") == load("manifest", corpora / "grid/manifest.csv")


def test_real_digits_are_heard_as_well_as_the_docs_promise(corpora, tmp_path):
    root = f"data.root='{corpora / 'fsdd'}'"
    command("train", "data=fsdd", root, f"run_dir='{tmp_path}'")
    assert evaluate(tmp_path)["accuracy"] >= 0.85


def test_real_digits_are_the_same_words_however_they_are_wired(corpora, tmp_path):
    takes = sorted(corpora.glob("fsdd/?_george_[0-5].wav"))
    rows = [{"path": path, "label": path.name[0]} for path in takes if path.stem[-1] != "5"]
    train(write_manifest(tmp_path / "clips.csv", rows), tmp_path / "run", "protocol=all")
    model, right = lipread.load(tmp_path / "run"), Counter()
    for path in takes[5::6]:
        word = read_sound(path)
        quiet = np.pad(word, RATE) + np.random.default_rng(0).normal(0, 1e-3, len(word) + 2 * RATE)
        hum = 0.45 * word.std() * np.sin(2 * np.pi * 50 * np.arange(len(quiet)) / RATE)
        for name, sound in {
            "opposite phase": [word, -word],
            "eight channels": [word] * 8,
            "quiet": quiet,
            "hum": word + hum[: len(word)],
            "quiet and hum": quiet + hum,
        }.items():
            answer = model.predict(write_sound(tmp_path / "take.wav", sound))
            right[name] += answer.label == path.name[0]
    assert min(right.values()) >= 9, right
