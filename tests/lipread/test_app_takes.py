"""The app's folder of takes, and the videos in it."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.camera import jpeg_of

from lipread.app.footage import MAX_SECONDS, Footage, Jpeg, playable, video_of
from lipread.app.takes import Takes
from lipread.corpora.folders import read_folders
from lipread.corpora.labels import tidy
from lipread.errors import InputError
from lipread.media import read_frames

GRAIN = np.random.default_rng(0).integers(0, 256, (9, 48, 64, 3), np.uint8)


def contents(clips):
    return sorted((clip.label, clip.path.read_bytes()) for clip in clips.values())


@given(st.sampled_from(["../up", "a/b", "CON", ".", "<b>", "model.safetensors"]) | st.text())
def test_any_phrase_is_refused_or_stays_itself_inside_the_folder(tmp_path_factory, text):
    takes = Takes((root := tmp_path_factory.mktemp("app")) / "takes")
    try:
        takes.add(takes.phrase_for(text), b"video")
    except InputError:
        assume(False)
    (file,) = (path for path in root.rglob("*") if path.is_file() and path.name != ".label")
    assert file.parent.parent == takes.folder
    assert [clip.label for clip in read_folders(takes.folder)] == [tidy(text)]


def test_deleted_takes_come_back_until_they_are_erased(tmp_path):
    takes = Takes(tmp_path)
    first, second = takes.add("yes", b"1"), takes.add("水", b"2")
    takes.delete([first, second])
    assert read_folders(tmp_path) == []
    takes.restore([second, "no such take"])
    assert contents(takes.kept()) == [("水", b"2")]
    assert contents(Takes(tmp_path).deleted()) == [("yes", b"1")]
    takes.erase()
    assert [path.read_bytes() for path in tmp_path.rglob("*.mov")] == [b"2"]


def test_renaming_takes_the_deleted_takes_along_and_never_merges_phrases(tmp_path):
    takes = Takes(tmp_path)
    takes.add("no", b"1"), takes.add("yes", b"2")
    takes.delete([takes.add("yes", b"3")])
    with pytest.raises(InputError, match="already"):
        takes.rename("yes", "No")
    takes.rename("yes", "Yes, please.")
    assert contents(takes.kept()) == [("Yes, please.", b"2"), ("no", b"1")]
    assert contents(takes.deleted()) == [("Yes, please.", b"3")]
    assert takes.phrase_for(" NO ") == "no"


def test_a_take_never_replaces_its_namesake(tmp_path):
    takes = Takes(tmp_path)
    for content in b"old", b"new":
        (tmp_path / "yes").mkdir()
        (tmp_path / "yes/1.mp4").write_bytes(content)
        takes.delete(list(takes.kept()))
    takes.restore(list(takes.deleted()))
    assert contents(takes.kept()) == [("yes", b"new"), ("yes", b"old")]


def test_a_take_that_was_killed_while_being_written_leaves_no_video(tmp_path, monkeypatch):
    Takes(tmp_path).add("yes", b"1")
    with monkeypatch.context() as kill:  # neither the rename nor the tidying happens
        kill.setattr("pathlib.Path.replace", lambda *_: None)
        kill.setattr("pathlib.Path.unlink", lambda *_, **__: None)
        Takes(tmp_path).add("yes", b"2")
    assert len(list(tmp_path.glob("yes/*"))) == 2
    assert contents(Takes(tmp_path).kept()) == [("yes", b"1")]
    assert len(list(tmp_path.glob("yes/*"))) == 1


@pytest.mark.parametrize("file", ["run.json", "ann/yes/1.mp4", "yes/1.wav"])
def test_a_folder_that_holds_something_else_is_refused(tmp_path, file):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(b"{}")
    with pytest.raises(InputError, match=str(tmp_path)):
        Takes(tmp_path)


def test_a_take_holds_the_pictures_and_times_that_were_heard(tmp_path):
    footage, times = Footage(), 900 + np.cumsum(np.random.default_rng(0).uniform(0.02, 0.1, 9))
    heard = [footage.add(Jpeg(t, jpeg_of(image))) for t, image in zip(times, GRAIN, strict=True)]
    (path := tmp_path / "take.mov").write_bytes(video_of(footage.between(times[2], times[-1])))
    for saved, frame in zip(read_frames(path), heard[2:], strict=True):
        assert saved.time == pytest.approx(frame.time - times[2], abs=1e-3)
        assert np.abs(saved.image.astype(int) - frame.image).max() <= 1
    (path := tmp_path / "replay.mp4").write_bytes(playable(tmp_path / "take.mov"))
    assert len(list(read_frames(path))) == 7


def test_footage_is_short_in_order_and_of_limited_size():
    footage, jpeg = Footage(), jpeg_of(GRAIN[0])
    for second in range(100):
        footage.add(Jpeg(second, jpeg))
    assert len(footage.between(0, 99)) == MAX_SECONDS + 1
    assert [footage.add(Jpeg(time, jpeg)) for time in (99, 5, np.nan, np.inf)] == [None] * 4
    with pytest.raises(InputError, match="at most"):
        footage.add(Jpeg(100, jpeg_of(np.zeros((8, 4000), np.uint8))))
