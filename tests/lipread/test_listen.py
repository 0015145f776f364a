"""`lipread listen`, from files, pipes and cameras."""

import json
import subprocess
from itertools import count
from threading import Event

import pytest
from support.camera import LIPREAD, RATE, filmed, video_saying
from support.runs import command, refusal
from support.videos import write_video

from lipread.app.takes import Takes
from lipread.app.trainer import Trainer
from lipread.cli import main
from lipread.errors import InputError
from lipread.media import Frame
from lipread.media.live import freshest

SAID = "three", None, "one", "three"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    takes = Takes(tmp_path_factory.mktemp("takes"))
    for word in "one", "three":
        for take in 0, 1:
            takes.add(word, video_saying(word, take=take))
    with Trainer(takes) as trainer:
        trainer.work.result()
    return takes.folder


def test_a_file_and_an_open_pipe_give_the_words_of_predict(run, tmp_path):
    frames = filmed(*SAID, take=5)
    times = [3 + number / RATE for number in range(len(frames))]
    video = write_video(tmp_path / "talk.nut", frames, times, codec="rawvideo")
    (predicted,) = json.loads(command("predict", run, video, "--json"))
    assert predicted["label"] == "three one three"
    heard = command("listen", run, video, "--json").splitlines()
    assert [*map(json.loads, heard)] == predicted["words"]

    arguments = *LIPREAD, "listen", run, "-", "--json"
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as listening:
        listening.stdin.write(video.read_bytes())
        listening.stdin.flush()
        for word in predicted["words"][:2]:  # before the pipe ends
            piped = json.loads(listening.stdout.readline())
            assert piped.pop("candidates") == pytest.approx(word.pop("candidates"), abs=1e-3)
            assert piped == pytest.approx(word, abs=1e-3)
        assert len(listening.communicate()[0].splitlines()) == 1
    assert listening.returncode == 0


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

    frames = freshest(camera())
    assert next(frames).time == 0
    taken.set(), filmed_all.wait()
    assert [next(frames).time for _ in range(3)] == [9.7, 9.8, 9.9]
    with pytest.raises(InputError, match="unplugged"):
        next(frames)


def test_bad_sources_are_refused(run, tmp_path, monkeypatch):
    assert "no such file" in refusal(command, "listen", run, tmp_path / "gone.mp4")
    for content in b"", b"not a video":
        (tmp_path / "pipe").write_bytes(content)
        with (tmp_path / "pipe").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            assert "the pipe: not a video" in refusal(command, "listen", run, "-")
