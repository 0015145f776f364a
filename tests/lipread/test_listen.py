"""`lipread listen`, from files, pipes and cameras."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from itertools import count
from threading import Event

import pytest
from support.camera import RATE, filmed, video_saying
from support.runs import command, refusal
from support.videos import write_video

import lipread
from lipread.app.takes import Takes
from lipread.cli import main
from lipread.errors import InputError
from lipread.media import Frame
from lipread.media.live import read_ahead
from lipread.segments import WORDS

SAID = "three", None, "one", "three"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The app's takes are a corpus like any other."""
    takes = Takes(tmp_path_factory.mktemp("takes"))
    for word in "one", "three":
        for take in 0, 1:
            takes.add(word, video_saying(word, take=take))
    run = tmp_path_factory.mktemp("run")
    command(
        "train", "data=folders", f"data.root='{takes.folder}'", "protocol=all", f"run_dir='{run}'"
    )
    return run


def pipe():
    return [*map(os.fdopen, os.pipe(), "rw")]


def test_a_file_and_an_open_pipe_give_the_words_of_predict(run, tmp_path, monkeypatch, threads):
    threads(1)  # as `listen` has, for another number would change the rounding
    frames = filmed(*SAID, take=5)
    times = [3 + number / RATE for number in range(len(frames))]
    video = write_video(tmp_path / "talk.nut", frames, times, codec="rawvideo")
    (predicted,) = json.loads(command("predict", run, video, "--json"))
    assert predicted["label"] == "three one three"
    heard = command("listen", run, video, "--json").splitlines()
    assert [*map(json.loads, heard)] == predicted["words"]

    (stdin, feed), (printed, stdout) = pipe(), pipe()
    with stdin, printed, stdout, redirect_stdout(stdout), ThreadPoolExecutor() as thread, feed:
        monkeypatch.setattr("sys.stdin", stdin)
        listening = thread.submit(main, ["listen", str(run), "-", "--json"])
        listening.add_done_callback(lambda _: (stdin.close(), stdout.close()))
        feed.buffer.write(video.read_bytes()), feed.flush()
        lines = [printed.readline(), printed.readline()]  # before the pipe ends
        feed.close(), listening.result()
        lines += printed.readlines()
    for piped, word in zip(map(json.loads, lines), predicted["words"], strict=True):
        assert piped.pop("candidates") == pytest.approx(word.pop("candidates"), abs=1e-3)
        assert piped == pytest.approx(word, abs=1e-3)


def test_a_word_is_read_during_its_pause(run):
    listener, read, answered = lipread.load(run).listen(), [], []
    hypotheses = listener.model.hypotheses
    listener.model.hypotheses = lambda take: read.append(listener.speaking) or hypotheses(take)
    for number, image in enumerate(filmed(None, "one", "three", take=5)):
        answered += [(word, number / RATE) for word in listener.push(number / RATE, image)]
    assert read == [True, True]
    assert [word.label for word, _ in answered] == ["one", "three"]
    assert all(time - word.end < WORDS.pause + 0.1 for word, time in answered)


def test_a_camera_is_heard_until_it_is_unplugged(run, monkeypatch, capsys):
    class Camera:
        def __init__(self, device):
            self.isOpened, self.frames = lambda: device == 0, iter(filmed(*SAID, None, take=5))

        def read(self):
            image = next(self.frames, None)
            return image is not None, None if image is None else image[..., ::-1]

        def release(self):
            released.append(self)

    released = []
    monkeypatch.setattr("cv2.VideoCapture", Camera)
    monkeypatch.setattr("lipread.media.live.perf_counter", count(70, 1 / RATE).__next__)
    monkeypatch.setattr("lipread.media.live.MAX_LAG", 100)
    assert "unplugged" in refusal(main, ["listen", str(run)])
    assert [line.split()[4] for line in capsys.readouterr().out.splitlines()] == [
        *filter(None, SAID)
    ]
    assert "camera 1: it is missing" in refusal(command, "listen", run, 1)
    assert len(released) == 2


def test_a_slow_reader_gets_only_the_newest_frames():
    taken, filmed_all = Event(), Event()

    def camera():
        yield Frame(0, None)
        taken.wait()
        yield from (Frame(tenth / 10, None) for tenth in range(1, 100))
        filmed_all.set()
        raise InputError("unplugged")

    frames = read_ahead(camera(), drop=True)
    assert next(frames).time == 0
    taken.set(), filmed_all.wait()
    assert [next(frames).time for _ in range(3)] == [9.7, 9.8, 9.9]
    with pytest.raises(InputError, match="unplugged"):
        next(frames)


def test_a_pipe_loses_no_frame_and_is_read_only_a_little_ahead():
    seconds = count()
    frames = read_ahead((Frame(second, None) for second in seconds), drop=False)
    assert [next(frames).time for _ in range(50)] == [*range(50)]
    frames.close()
    assert next(seconds) <= 53


def test_bad_sources_are_refused(run, tmp_path, monkeypatch):
    assert "no such file" in refusal(command, "listen", run, tmp_path / "gone.mp4")
    for content in b"", b"not a video":
        (tmp_path / "pipe").write_bytes(content)
        with (tmp_path / "pipe").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            assert "the pipe: not a video" in refusal(command, "listen", run, "-")
