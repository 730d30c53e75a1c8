"""Serve the page on loopback, to whoever has the token."""

import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from rich.console import Console

from alzray.dashboard.page import Page
from alzray.errors import InputError
from alzray.runs.folder import RunFolder

LOOPBACK = "127.0.0.1"
POLICY = "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:"
# The report and what it links to, which hold no subject's data. The token leads the path, so that those links carry it.
SHARED_FILE = re.compile(r"/([^/]+)/(report\.html|(?:tables|figures)/\w[^/\\\0]*\.(?:csv|tex|md|pdf|png))")
CONTENT_TYPES = {"html": "text/html; charset=utf-8", "pdf": "application/pdf", "png": "image/png"}


def serve(run: RunFolder, port: int, console: Console) -> None:
    with Dashboard(run, port) as server:
        tunnel = f"ssh -N -L {server.port}:{LOOPBACK}:{server.port} THIS_HOST"
        console.print(f"Open {server.url}\nFrom another machine, first: {tunnel}", soft_wrap=True)
        if not run.has_manifest():
            console.print(f"{run} holds no run yet, so the page waits. If no sweep is starting, check the path.")
        console.print("Ctrl-C ends the dashboard, and leaves the sweep alone.")
        server.serve_forever()


class Dashboard(ThreadingTCPServer):
    """Not `ThreadingHTTPServer`, which looks its own name up when it binds."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, run: RunFolder, port: int = 0) -> None:
        if run.has_manifest():
            run.manifest()
        self.page = Page(run)
        self.token = secrets.token_urlsafe(24)
        try:
            super().__init__((LOOPBACK, port), Handler)
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}. Choose another, or leave the option out.") from None
        self.port = self.server_address[1]
        # Not a cookie, which a browser would also send to other users' ports on this host.
        self.url = f"http://{LOOPBACK}:{self.port}/?token={self.token}"


class Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        asked = dict(parse_qsl(query))
        file = SHARED_FILE.fullmatch(unquote(path))
        token = file[1] if file else asked.get("token", "")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return self._reply(HTTPStatus.UNAUTHORIZED, b"Open the address that `alzray dashboard` printed.")
        page = self.server.page
        try:
            if file and (page.run.store / file[2]).exists():
                self._reply(HTTPStatus.OK, (page.run.store / file[2]).read(), file[2].rpartition(".")[2])
            elif path == "/":
                nonce = secrets.token_urlsafe(16)
                text = page.render(token, nonce, asked.get("variant"))
                self._reply(HTTPStatus.OK, text.encode(errors="replace"), "html", nonce)
            else:
                self._reply(HTTPStatus.NOT_FOUND, b"Only the dashboard and the files that a report wrote are served.")
        except (InputError, OSError, ValueError) as error:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"The run folder cannot be read: {error}".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would hold the token."""

    def _reply(self, status: HTTPStatus, body: bytes, suffix: str = "", nonce: str = "") -> None:
        headers = {
            "Content-Type": CONTENT_TYPES.get(suffix, "text/plain; charset=utf-8"),
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        if nonce:  # the report brings its own policy
            headers["Content-Security-Policy"] = POLICY.format(nonce)
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
