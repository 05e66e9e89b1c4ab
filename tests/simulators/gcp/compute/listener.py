"""HTTP on a free loopback port."""

import contextlib
import json
import re
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .auth import holder
from .wire import Request, Response


class Listener(ThreadingHTTPServer):
    """Serves from the moment it is made. When `answer` returns None, it hangs up."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[Request], Response | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        # Otherwise a client that keeps its connection alive would still be served.
        for connection in self.connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            # Tests kill clients in mid-request.
            with contextlib.suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        url = urlsplit(self.path)
        request = Request(
            method=self.command,
            path=re.sub("^/compute/(v1|beta|alpha)/(?=projects/)", "", url.path),
            query=dict(parse_qsl(url.query)),
            token=holder(self.headers.get("Authorization", "").removeprefix("Bearer ")),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        response = self.server.answer(request)
        if response is None:
            self.close_connection = True
            return
        request.status = response.status
        if isinstance(response.body, str):
            content_type, body = "text/plain", response.body.encode()
        else:
            content_type, body = "application/json; charset=UTF-8", json.dumps(response.body).encode()
        self.send_response(response.status)
        headers = {"Content-Type": content_type, "Content-Length": str(len(body))} | response.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, format: str, *args: object) -> None:
        """Silent: the simulator keeps its own log."""
