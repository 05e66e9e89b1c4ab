"""Signed calls to the simulator."""

from datetime import UTC, datetime
from urllib.parse import quote, urlencode, urlsplit

from ..common.client import call
from ..common.messages import Json, Request
from . import signature
from .simulator import Credential


class Client:
    def __init__(self, url: str, credential: Credential) -> None:
        self._url = url
        self._credential = credential

    def call(self, method: str, path: str, body: Json | None = None, /, **query: str) -> Json:
        now, credential = datetime.now(UTC), self._credential
        headers = {"host": urlsplit(self._url).netloc, "x-bce-date": signature.timestamp(now)}
        if credential.security_token:
            headers["x-bce-security-token"] = credential.security_token
        request = Request(method, self._url, path, query, headers, b"")
        signed = signature.authorization(request, credential.access_key, credential.secret_key, now)
        url = f"{self._url}{path}?{urlencode(query, quote_via=quote)}"
        return call(method, url, body, headers | {"authorization": signed}).body or {}

    def list_all(self, path: str, name: str, /, **query: str) -> list[Json]:
        """The items under `name` on every page."""
        items: list[Json] = []
        while True:
            page = self.call("GET", path, **query)
            items += page[name]
            if not page["nextMarker"]:
                return items
            query["marker"] = page["nextMarker"]
