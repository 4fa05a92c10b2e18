"""Serving the app to this machine alone."""

import os
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from compress.errors import InputError


def address(port: int) -> str:
    """Browsers allow a service worker here, though it is not HTTPS."""
    return f"http://localhost:{port}/"


@contextmanager
def serving(folder: Path, port: int) -> Iterator[int]:
    """Yield the port, which is a free one for 0."""
    try:
        server = _Server(("127.0.0.1", port), partial(_Handler, directory=str(folder.resolve())))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}; choose another with --port") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name != "nt"  # on Windows it would take a port that is in use
    daemon_threads = True
    request_queue_size = 64


class _Handler(SimpleHTTPRequestHandler):
    # Stated, because Windows' registry often has wrong ones.
    extensions_map = {  # noqa: RUF012 (the base class declares it so)
        ".css": "text/css",
        ".html": "text/html",
        ".js": "text/javascript",
        ".wasm": "application/wasm",
        ".webmanifest": "application/manifest+json",
    }

    def handle(self) -> None:
        with suppress(ConnectionError):  # browsers drop downloads that they no longer need
            super().handle()

    def send_head(self) -> Any:
        # Any site can point a name of its own at 127.0.0.1, and would then read the models.
        if self.headers.get("Host", "").partition(":")[0].lower() not in ("localhost", "127.0.0.1"):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open the app as localhost")
        if "/." in unquote(self.path):
            return self.send_error(HTTPStatus.NOT_FOUND)
        return super().send_head()

    def list_directory(self, path: object) -> None:
        self.send_error(HTTPStatus.NOT_FOUND)

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")  # the service worker is the only cache
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
