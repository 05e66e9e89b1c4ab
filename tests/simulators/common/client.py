"""A small JSON client that connects directly, whatever proxy the environment names."""

import json
import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from .messages import Json, Response


class CallError(Exception):
    """The server answered with an error."""

    def __init__(self, method: str, url: str, response: Response) -> None:
        super().__init__(f"{method} {url}: {response.status} {response.body}")
        self.response = response


def connect(url: str, tls: ssl.SSLContext | None, timeout: float | None) -> HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme == "https":
        return HTTPSConnection(parts.netloc, context=tls, timeout=timeout)
    return HTTPConnection(parts.netloc, timeout=timeout)


def call(
    method: str,
    url: str,
    body: Json | bytes | None = None,
    headers: dict[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> Response:
    """Makes one request, and raises `CallError` unless it succeeded."""
    parts = urlsplit(url)
    payload = json.dumps(body).encode() if isinstance(body, dict) else body
    connection = connect(url, tls, timeout=10)
    try:
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        connection.request(method, target, payload, {"Content-Type": "application/json", **(headers or {})})
        reply = connection.getresponse()
        response = Response(reply.status, json.loads(reply.read() or "null"), dict(reply.getheaders()))
    finally:
        connection.close()
    if response.status >= 400:
        raise CallError(method, url, response)
    return response
