"""Just enough of a Kubernetes client: get, watch, and the patches that ingress-gce sends."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from ..compute.wire import Json

# Called with the object before and after; one of them is None when it appears or vanishes.
Handler = Callable[[Json | None, Json | None], None]


class KubeError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def key_of(item: Json) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def annotations(item: Json) -> dict[str, str]:
    return dict(item["metadata"].get("annotations", {}))


def finalizers(item: Json) -> list[str]:
    return list(item["metadata"].get("finalizers", []))


def is_terminating(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


class Kube:
    def __init__(self, server: str, ca_file: str | Path, token: str) -> None:
        self._host = urlsplit(server).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": "ingress-gce-stand-in"}

    def connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._host, context=self._tls, timeout=timeout)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = self.headers | {"Content-Type": "application/strategic-merge-patch+json"}
        with contextlib.closing(self.connect(40)) as connection:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400:
            raise KubeError(response.status, text)
        answer: Json = json.loads(text)
        return answer

    def patch(self, item: Json, patch: Json) -> Json:
        """As upstream does, even for metadata: through the status subresource, with no precondition."""
        group, plural = (
            ("apis/networking.k8s.io", "ingresses") if item["kind"] == "Ingress" else ("api", "services")
        )
        namespace, name = key_of(item).split("/")
        return self.call("PATCH", f"/{group}/v1/namespaces/{namespace}/{plural}/{name}/status", patch)

    def add_finalizer(self, item: Json, finalizer: str) -> Json:
        if finalizer in finalizers(item):
            return item
        return self.patch(item, {"metadata": {"finalizers": [finalizer]}})

    def remove_finalizer(self, item: Json, finalizer: str) -> None:
        if finalizers(item) == [finalizer]:
            # This is what a computed patch says when the list becomes empty.
            self.patch(item, {"metadata": {"finalizers": None}})
        elif finalizer in finalizers(item):
            self.patch(item, {"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer]}})

    def annotate(self, item: Json, wanted: dict[str, str | None]) -> None:
        changes = {key: value for key, value in wanted.items() if annotations(item).get(key) != value}
        if changes:
            self.patch(item, {"metadata": {"annotations": changes}})

    def publish_ip(self, item: Json, ip: str | None) -> None:
        current = item["status"]["loadBalancer"].get("ingress") or [{}]
        if current[0].get("ip") != ip:
            self.patch(item, {"status": {"loadBalancer": {"ingress": [{"ip": ip}] if ip else None}}})


class Informer:
    """A cache of one kind, fed by a watch."""

    def __init__(self, kube: Kube, path: str, kind: str, handler: Handler) -> None:
        self._kube, self._path, self._kind, self._handler = kube, path, kind, handler
        self._items: dict[str, Json] = {}
        self._stopped = threading.Event()
        self._socket: socket.socket | None = None
        version = self._list()
        self._thread = threading.Thread(target=self._run, args=(version,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        while self._thread.is_alive():
            if self._socket:
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(0.1)

    def get(self, key: str) -> Json | None:
        return self._items.get(key)

    def items(self) -> list[Json]:
        return list(self._items.copy().values())

    def _run(self, version: str | None) -> None:
        while not self._stopped.is_set():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException, KubeError):
                self._watch(version or self._list())
            version = None
            self._stopped.wait(0.5)

    def _list(self) -> str:
        listing = self._kube.call("GET", self._path)
        present = {key_of(item): item | {"kind": self._kind} for item in listing["items"]}
        before, self._items = self._items, present
        for key in sorted(before.keys() | present.keys()):
            self._handler(before.get(key), present.get(key))
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        with contextlib.closing(self._kube.connect(None)) as connection:
            connection.connect()
            self._socket = connection.sock
            connection.request(
                "GET", f"{self._path}?watch=1&resourceVersion={version}", None, self._kube.headers
            )
            for line in connection.getresponse():
                event = json.loads(line)
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                item = event["object"]
                before = self._items.get(key_of(item))
                if event["type"] == "DELETED":
                    self._items.pop(key_of(item), None)
                    self._handler(item, None)
                else:
                    self._items[key_of(item)] = item
                    self._handler(before, item)
