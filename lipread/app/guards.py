"""What keeps other sites, and this machine's other users, away from the page."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

HOST = "127.0.0.1"
MAX_MESSAGE = 1 << 20  # bytes
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # or the browser would keep copies of replayed takes
}


class Guard:
    """Every address starts with the token. A cookie would also go to the machine's other ports."""

    def __init__(self, port: int) -> None:
        self.origin, self.token = f"http://{HOST}:{port}", secrets.token_urlsafe(16)
        self.hosts = {f"{name}:{port}" for name in (HOST, "localhost")}
        self.ticket: str | None = None

    @property
    def address(self) -> str:
        return f"{self.origin}/{self.token}/"

    def single_use_address(self) -> str:
        """For the browser's command line, which other users can read."""
        self.ticket = secrets.token_urlsafe(16)
        return f"{self.origin}/{self.ticket}/"

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._check], client_max_size=MAX_MESSAGE)
        app.on_response_prepare.append(_add_headers)
        return app

    @web.middleware
    async def _check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, given = request.headers.get("Host"), request.raw_path.removeprefix("/").split("/")[0]
        own = f"http://{host}"
        if host not in self.hosts or request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden(text="lipread answers only its own page.")
        if _same(given, self.ticket):
            self.ticket = None
            raise web.HTTPSeeOther(self.address)
        if not _same(given, self.token):
            raise web.HTTPForbidden(text="Open the link that “lipread app” printed as it started.")
        if request.body_exists:
            raise web.HTTPRequestEntityTooLarge(0, 1, text="A request may have no body.")
        return await handler(request)


def _same(given: str, secret: str | None) -> bool:
    return secret is not None and given.isascii() and secrets.compare_digest(given, secret)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
