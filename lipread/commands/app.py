"""Open a page where you teach phrases at the camera, and it speaks the ones that you mouth."""

import argparse
import socket
import webbrowser
from pathlib import Path
from threading import Thread

from lipread.errors import InputError

FOLDER, PORT = "~/lipread-phrases", 8641


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread app", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", default=FOLDER, metavar="FOLDER", help=f"of takes (default: {FOLDER})")
    # A browser remembers its permission to use the camera by port, so the port stays the same.
    add("--port", type=int, default=PORT, help=f"0 picks a free one (default: {PORT})")
    add("--no-browser", action="store_true", help="only print the page's address")
    options = parser.parse_args(arguments)

    import torch  # after the help, which need not wait
    from aiohttp import web

    from lipread.app.guards import HOST, Guard
    from lipread.app.server import Server
    from lipread.app.takes import Takes
    from lipread.app.trainer import Trainer

    try:
        listening = socket.create_server((HOST, options.port))
    except (OSError, OverflowError):
        raise InputError(
            f"port {options.port} is not free; use the app that is running, or give another --port"
        ) from None
    torch.set_num_threads(1)  # listening, learning and the browser share the cores
    folder, guard = Path(options.folder).expanduser().absolute(), Guard(listening.getsockname()[1])
    with listening, Trainer(Takes(folder)) as trainer:
        print(f"Your takes are in {folder}\nOpen {guard.address}\nCtrl-C stops.", flush=True)
        if not options.no_browser:
            Thread(target=webbrowser.open, args=[guard.single_use_address()], daemon=True).start()
        web.run_app(Server(trainer, guard).app, sock=listening, print=None, shutdown_timeout=2)
