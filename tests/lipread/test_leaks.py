"""Copies of a clip on both sides of a split, however they are disguised."""

import shutil

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy.io import savemat
from support.runs import write_manifest
from support.sounds import RATE, utterance, write_sound
from support.videos import remux, write_video

from lipread.corpora import load_corpus
from lipread.errors import InputError

SOUND, IMAGES = utterance(["red"], np.random.default_rng(0))
OTHER_SOUND, OTHER_IMAGES = utterance(["red"], np.random.default_rng(1))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["speaker", "split"])
def load(request, tmp_path):
    """Two clips that differ in their speaker, or in their split."""

    def load(*paths, sounds=("", "")):
        rows = [
            {"path": path, "label": "red", "sound_path": sound, request.param: value}
            for path, sound, value in zip(paths, sounds, ["train", "test"], strict=True)
        ]
        manifest = write_manifest(tmp_path / "clips.csv", rows)
        return load_corpus({"name": "manifest", "root": manifest}, cache=None)

    return load


def leaks(what):
    return pytest.raises(InputError, match=f"a.* and .*b.* have the same {what} under two .* leak")


@pytest.mark.parametrize("copy", ["b.mp4", "b.mkv", "b.mov"])
def test_a_video_with_another_tag_or_container(load, copy):
    with leaks("clip"):
        load(write_video("a.mp4", IMAGES), remux("a.mp4", copy, title="take 2"))


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "libmp3lame")])
def test_a_sound_with_another_tag(load, name, codec):
    with leaks("clip"):
        load(write_sound(name, SOUND, codec=codec), remux(name, "b" + name[1:], title="take 2"))


def test_a_lossless_copy_of_a_sound(load):
    with leaks("clip"):
        load(write_sound("a.wav", SOUND), write_sound("b.flac", SOUND, codec="flac"))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_frames_with_other_tags(load, tmp_path, suffix):
    for name in "ab":
        (tmp_path / name).mkdir()
        exif, text = Image.Exif(), PngInfo()
        exif[0x010E] = name
        text.add_text("title", name)
        for number, image in enumerate(IMAGES[:3]):
            Image.fromarray(image).save(f"{name}/{number}{suffix}", exif=exif, pnginfo=text)
    with leaks("clip"):
        load("a", "b")


def test_arrays_saved_again(load, tmp_path):
    np.save("a.npy", IMAGES[0].astype(np.float32))
    np.save("b.npy", np.asfortranarray(IMAGES[0], np.float64))
    savemat("a.mat", {"vid": IMAGES})
    (tmp_path / "b.mat").write_bytes(
        (tmp_path / "a.mat").read_bytes().replace(b"Created", b"Copied ")
    )
    (tmp_path / "a.own").write_text("a format of the user's own")
    shutil.copy("a.own", "b.own")
    for suffix in ".npy", ".mat", ".own":
        with leaks("clip"):
            load("a" + suffix, "b" + suffix)


def test_one_sound_file_for_two_videos(load):
    videos = write_video("a.mp4", IMAGES), write_video("b.mp4", OTHER_IMAGES)
    sound = write_sound("a.wav", SOUND)
    for copy in sound, remux(sound, "b.wav", title="take 2"):
        with leaks("sound"):
            load(*videos, sounds=(sound, copy))
    assert len(load(*videos, sounds=(sound, write_sound("b.wav", OTHER_SOUND)))) == 2


def test_a_copy_with_one_track_changed(load):
    original = write_sound("a.mkv", SOUND, images=IMAGES)
    with leaks("pictures"):
        load(original, write_sound("b.mkv", SOUND, codec="aac", images=IMAGES))
    with leaks("sound"):
        load(original, write_sound("b.mkv", SOUND, images=IMAGES[:, ::2]))


def test_a_track_that_only_fills_a_video_is_no_copy(load):
    still = [IMAGES[0]] * 5
    first = write_sound("a.mkv", SOUND, images=still)
    assert len(load(first, write_sound("b.mkv", OTHER_SOUND, images=still))) == 2
    for filler in np.zeros(RATE), np.sin(np.arange(RATE) / 5) / 2:
        first = write_sound("a.mkv", filler, images=IMAGES)
        assert len(load(first, write_sound("b.mkv", filler, images=OTHER_IMAGES))) == 2


@pytest.mark.parametrize("content", ["", "404 Not Found"])
@pytest.mark.parametrize("suffix", [".mp4", ".wav", ".npy", ".mat"])
def test_two_broken_files_are_left_for_reading_to_name(load, tmp_path, suffix, content):
    for name in "ab":
        (tmp_path / f"{name}{suffix}").write_text(content)
    assert len(load("a" + suffix, "b" + suffix)) == 2
