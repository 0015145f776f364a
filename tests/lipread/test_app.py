"""The app behind its page: teaching, talking, correcting, and who may ask."""

import asyncio
import base64
import json
import shutil
import socket

import aiohttp
import numpy as np
import pytest
from aiohttp import web
from support.camera import RATE, filmed, jpeg_of, video_saying
from support.runs import command, refusal

import lipread
from lipread.app.guards import HOST, MAX_MESSAGE, Guard
from lipread.app.hints import hint
from lipread.app.server import ELSEWHERE, Server
from lipread.app.session import Session
from lipread.app.takes import Takes
from lipread.app.trainer import Trainer
from lipread.lips.mouths import Mouth


class Tab:
    def __init__(self, trainer):
        self.session, self.frames = Session(trainer), 0

    def send(self, type, **fields):
        return self.session.handle(json.dumps({"type": type, **fields}))

    def mouth(self, *words, take=10):
        """The replies that say more than where the lips are."""
        replies = []
        for image in filmed(*words, take=take):
            self.frames += 1
            jpeg = base64.b64encode(jpeg_of(image)).decode()
            replies += self.send("frame", time=self.frames / RATE, jpeg=jpeg)
        return [reply for reply in replies if reply["type"] != "seen"]


def settled(trainer):
    trainer.work.result()
    return trainer.library


def counts(trainer):
    return {phrase["name"]: len(phrase["takes"]) for phrase in trainer.library["phrases"]}


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    with Trainer(Takes(folder)) as trainer, pytest.MonkeyPatch.context() as patch:
        patch.setattr("lipread.app.session.TAKES_AT_ONCE", 2)
        tab = Tab(trainer)
        tab.mouth("two")  # before recording begins
        for word in "one", "three":
            tab.send("record", phrase=word)
            progress = [(reply["phrase"], reply["count"]) for reply in tab.mouth(word, word)]
            assert progress == [(word, 1), (None, 2)]
        assert tab.mouth("two") == []  # it has stopped by itself
        assert (settled(trainer)["expected"], trainer.library["alike"]) == (1, [])
    assert len(list(folder.rglob("*.mov"))) == 4
    return folder


@pytest.fixture
def trainer(taught, tmp_path):
    with Trainer(Takes(shutil.copytree(taught, tmp_path / "takes"))) as trainer:
        yield trainer


def test_it_talks_and_learns_corrections(trainer):
    tab = Tab(trainer)
    tab.send("talk", strictness=0.5)
    answers = tab.mouth("three", None, "one", "four", None)
    assert [answer["phrase"] for answer in answers] == ["three", "one", None]
    for phrase in "one", "four":  # a slip of the finger, and then what was meant
        tab.send("correct", answer=answers[-1]["id"], phrase=phrase)
    assert counts(trainer) == {"four": 1, "one": 2, "three": 2}
    settled(trainer)
    assert [answer["phrase"] for answer in tab.mouth("four", take=12)] == ["four"]
    assert lipread.load(trainer.takes.folder).words == ["four", "one", "three"]

    tab.send("talk", strictness=1)
    (answer,) = tab.mouth("one", None)
    assert (answer["phrase"], answer["choices"][0], len(answer["choices"])) == (None, "one", 3)


def test_it_names_phrases_that_look_alike_and_takes_that_it_cannot_use(trainer):
    for take in 10, 11:
        trainer.takes.add("won", video_saying("one", take=take))
    trainer.takes.add("three", b"cut short"), trainer.takes.add("three", video_saying(None))
    trainer.update()
    assert settled(trainer)["alike"] == [("one", "won")]
    notes = [take["note"] for take in trainer.library["phrases"][1]["takes"]]
    assert ["not used" in (note or "") for note in notes] == [False, False, True, True]


def test_a_removed_phrase_leaves_no_trace_in_the_model_or_the_cache(trainer):
    tab, folder = Tab(trainer), trainer.takes.folder
    ids = [take["id"] for take in trainer.library["phrases"][0]["takes"]]
    tab.send("delete", takes=ids)
    assert not settled(trainer)["ready"]
    assert len(list(folder.rglob("*.safetensors"))) == 2  # the features of the other's takes
    tab.send("restore", takes=ids), tab.send("rename", phrase="one", to="<b>はい</b>")
    settled(trainer)
    assert lipread.load(folder).words == ["<b>はい</b>", "three"]


def test_many_takes_get_a_quick_model_and_then_the_full_one(trainer, monkeypatch):
    def fit(settings, clips, cache):
        views.append(len(next(cache.takes(trainer.model.features, clips)).batch.x))
        return trainer.model

    settled(trainer)
    views = []
    for name, value in {"_FEW": 3, "_QUICK_VIEWS": 8, "fit_model": fit}.items():
        monkeypatch.setattr(f"lipread.app.trainer.{name}", value)
    trainer.update(), settled(trainer)
    assert views == [2, 1 + trainer.model.features.copies]


def test_a_full_disk_is_told_and_leaves_a_model(trainer, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    tab = Tab(trainer)
    tab.send("refresh"), tab.send("record", phrase="four")
    stopped, problem = tab.mouth("four", "four")
    assert stopped["phrase"] is None
    assert "No space" in problem["text"]
    assert "No space" in settled(trainer)["problem"]
    assert lipread.load(trainer.takes.folder).words == ["one", "three"]


def test_bad_messages_are_answered_and_change_nothing(trainer):
    tab = Tab(trainer)
    for message in [
        {"type": "unknown"},
        {"type": "record", "phrase": " "},
        {"type": "record", "phrase": "long" * 100},
        {"type": "talk", "strictness": 2},
        {"type": "frame", "time": 1, "jpeg": "AAAA"},
        {"type": "correct", "answer": 7, "phrase": "one"},
        {"type": "rename", "phrase": "one", "to": "three"},
        {"type": "delete", "takes": [[]]},
    ]:
        assert tab.send(**message)[-1]["type"] == "problem"
    assert counts(trainer) == {"one": 2, "three": 2}


def test_it_replaces_no_model_but_its_own_and_needs_a_free_port(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"someone's")
    assert "move it" in refusal(command, "app", tmp_path, "--port", 0)
    with socket.create_server((HOST, 0)) as busy:
        assert "not free" in refusal(command, "app", tmp_path, "--port", busy.getsockname()[1])
    assert (tmp_path / "model.safetensors").read_bytes() == b"someone's"


@pytest.mark.parametrize(
    ("grey", "width", "expected"),
    [(120, 60, "good"), (120, 20, "far"), (20, 60, "dark"), (120, 0, "absent"), (20, 0, "dark")],
)
def test_hints(grey, width, expected):
    image, lips = np.full((48, 64), grey, np.uint8), np.array([[0, 0], [width, 5]])
    assert hint(image, Mouth(0, image, 1, lips if width else None)) == expected


def served(trainer, visit):
    async def run():
        with socket.create_server((HOST, 0)) as listening:
            guard = Guard(listening.getsockname()[1])
            await (runner := web.AppRunner(Server(trainer, guard).app)).setup()
            await web.SockSite(runner, listening).start()
            try:
                async with aiohttp.ClientSession() as client:
                    await visit(client, guard)
            finally:
                await runner.cleanup()

    asyncio.run(run())


def test_it_answers_only_its_own_page(trainer):
    async def visit(client, guard):
        async def status(address, **options):
            async with client.get(address, **options) as response:
                assert "default-src 'self'" in response.headers["Content-Security-Policy"]
                return response.status

        take = f"takes/{next(iter(trainer.takes.kept()))}"
        for path in "", "main.js", take:
            assert await status(guard.address + path) == 200
        for path in "", "main.js", take, "socket":
            assert await status(f"{guard.origin}/{path}") == 403
            assert await status(f"{guard.origin}/{guard.token[:-1]}é/{path}") == 403
            for name, value in ("Host", "other.test"), ("Origin", f"http://{HOST}:1"):
                assert await status(guard.address + path, headers={name: value}) == 403
        for path in "..%2Fserver.py", "takes/..%2Fmodel.safetensors":
            assert await status(guard.address + path) == 404
        assert await status(guard.address, data=b"body") == 413
        once = guard.single_use_address()
        assert [await status(once), await status(once)] == [200, 403]

    served(trainer, visit)


def test_one_tab_has_the_camera_and_its_messages_are_limited(trainer):
    async def closing(tab):
        async for _ in tab:
            pass
        return tab.close_code

    async def visit(client, guard):
        first = await client.ws_connect(guard.address + "socket")
        assert (await first.receive_json())["type"] == "library"
        assert await closing(await client.ws_connect(guard.address + "socket")) == ELSEWHERE
        third = await client.ws_connect(guard.address + "socket?take_over")
        assert await closing(first) == ELSEWHERE
        await third.receive_json()
        await third.send_json({"type": "teach", "more": "x" * MAX_MESSAGE})
        assert await closing(third) in (1006, 1009)  # cut off, with or without "too big"

    served(trainer, visit)
