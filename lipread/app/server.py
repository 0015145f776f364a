"""The page's files, its socket and its replays, served to this machine alone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aiohttp import WSCloseCode, WSMsgType, web

from lipread.app.footage import playable
from lipread.app.guards import MAX_MESSAGE, Guard
from lipread.app.session import Session
from lipread.app.trainer import Trainer
from lipread.errors import InputError

ELSEWHERE = 4001  # the code that closes a tab's socket because another tab has the camera
_PAGE = Path(__file__).with_name("page")
# Windows takes these from its registry, which often says that a script is plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".svg": "image/svg+xml"}


class Server:
    """Serves one tab at a time. Each of its messages gets one list of replies, in order."""

    def __init__(self, trainer: Trainer, guard: Guard) -> None:
        self.trainer = trainer
        self.socket: web.WebSocketResponse | None = None
        self.turn, self.thread = asyncio.Lock(), ThreadPoolExecutor(1)
        self.files = {file.name: file for file in _PAGE.iterdir()}
        self.app = guard.application()
        self.app.router.add_get(f"/{guard.token}/socket", self._connect)
        self.app.router.add_get(f"/{guard.token}/takes/{{id}}", self._replay)
        self.app.router.add_get(f"/{guard.token}/{{name:[^/]*}}", self._file)
        self.app.on_shutdown.append(lambda _: self._close(WSCloseCode.GOING_AWAY))

    async def _file(self, request: web.Request) -> web.Response:
        if not (file := self.files.get(request.match_info["name"] or "index.html")):
            raise web.HTTPNotFound
        return web.Response(body=file.read_bytes(), content_type=_TYPES[file.suffix])

    async def _replay(self, request: web.Request) -> web.Response:
        takes = self.trainer.takes
        try:
            clip = (takes.deleted() | takes.kept())[request.match_info["id"]]
            video = await asyncio.to_thread(playable, clip.path)
        except (KeyError, InputError, OSError):
            raise web.HTTPNotFound from None
        return web.Response(body=video, content_type="video/mp4")

    async def _connect(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE, compress=False, timeout=1)
        await socket.prepare(request)
        if taking_over := "take_over" in request.query:
            await self._close(ELSEWHERE)
        try:  # a page that is reloaded may arrive just before its former self has left
            await asyncio.wait_for(self.turn.acquire(), None if taking_over else 1.5)
        except TimeoutError:
            await socket.close(code=ELSEWHERE)
            return socket
        try:
            self.socket = socket
            with suppress(ConnectionError):
                await self._converse(socket)
        finally:
            self.socket = None
            self.turn.release()
        return socket

    async def _converse(self, socket: web.WebSocketResponse) -> None:
        loop, session = asyncio.get_running_loop(), Session(self.trainer)
        shown = None
        while True:
            if shown is not (library := self.trainer.library):
                await socket.send_json({"type": "library", **(shown := library)})
            try:
                message = await socket.receive(timeout=0.1)  # then the trainer may have news
            except TimeoutError:
                continue
            if message.type != WSMsgType.TEXT:
                return
            replies = await loop.run_in_executor(self.thread, session.handle, message.data)
            await socket.send_json(replies)

    async def _close(self, code: int) -> None:
        if self.socket is not None:
            await self.socket.close(code=code)
