"""As much of a Kubernetes client as a stand-in controller needs."""

import json
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

from .client import CallError, call, connect
from .messages import Json

#: Takes the old and the new object. The first is None for an addition, the second for a deletion.
OnChange = Callable[[Json | None, Json | None], None]


def key_of(resource: Json) -> str:
    """`namespace/name`, or the name alone for a cluster-scoped object."""
    metadata = resource["metadata"]
    return "/".join(metadata[part] for part in ("namespace", "name") if part in metadata)


def annotations_of(resource: Json) -> dict[str, str]:
    annotations: dict[str, str] = resource["metadata"].get("annotations", {})
    return annotations


class ApiServer:
    def __init__(self, url: str, ca_file: str | Path, token: str) -> None:
        self.url = url.rstrip("/")
        self.tls = ssl.create_default_context(cafile=ca_file)
        self.headers = {"Authorization": f"Bearer {token}"}

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """A PATCH is sent as a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return call(method, self.url + path, body, self.headers | {"Content-Type": kind}, self.tls).body or {}


class Informer:
    """A copy of one collection, kept current by a watch."""

    def __init__(self, api: ApiServer, path: str, on_change: OnChange) -> None:
        self.objects: dict[str, Json] = {}
        self._api = api
        self._path = path
        self._on_change = on_change
        self._stopping = threading.Event()
        self._socket: socket.socket | None = None
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Returns once the first listing is in, so that a wrong address or token fails the test here."""
        self._thread = threading.Thread(target=self._run, args=(self._list(),), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        while self._thread and self._thread.is_alive():
            if self._socket:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(0.05)

    def _run(self, version: str) -> None:
        while not self._stopping.is_set():
            with suppress(OSError, ValueError, HTTPException, CallError):
                self._watch(version or self._list())
            version = ""
            self._stopping.wait(0.2)

    def _list(self) -> str:
        listing = self._api.call("GET", self._path)
        current = {key_of(item): item for item in listing["items"]}
        for key in sorted(self.objects.keys() | current.keys()):
            self._record(key, current.get(key))
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        connection = connect(self._api.url, self._api.tls, timeout=None)
        try:
            connection.request(
                "GET", f"{self._path}?watch=1&resourceVersion={version}", None, self._api.headers
            )
            self._socket = connection.sock
            for line in connection.getresponse():
                event = json.loads(line)
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                self._record(key_of(event["object"]), None if event["type"] == "DELETED" else event["object"])
        finally:
            connection.close()

    def _record(self, key: str, new: Json | None) -> None:
        old = self.objects.get(key)
        if old and new and old["metadata"]["resourceVersion"] == new["metadata"]["resourceVersion"]:
            return
        if new:
            self.objects[key] = new
        else:
            self.objects.pop(key, None)
        self._on_change(old, new)
