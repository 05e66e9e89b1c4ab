"""The tests' own way into OpenStack."""

import json
import os
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from lab.kube import Json

FOLDER_VARIABLE = "CLOUDHOLD_TEST_OPENSTACK"
PASSWORD, REGION = "lab", "RegionOne"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class RefusalError(OSError):
    pass


@dataclass(frozen=True)
class Servers:
    folder: Path
    ports: dict[str, int]

    @classmethod
    def running(cls) -> "Servers":
        if FOLDER_VARIABLE not in os.environ:
            raise RuntimeError("OpenStack is not running; use `make test-openstack`")
        folder = Path(os.environ[FOLDER_VARIABLE])
        return cls(folder, json.loads((folder / "ports.json").read_text()))

    def root(self, service: str) -> str:
        return f"http://127.0.0.1:{self.ports[service]}"

    def url(self, service: str) -> str:
        return self.root(service) + {"keystone": "/v3", "neutron": "/v2.0", "octavia": "/v2/lbaas"}[service]


class Client:
    def __init__(self, servers: Servers, user: str, project: str) -> None:
        self.servers, self._token = servers, ""
        domain = {"domain": {"id": "default"}}
        identity = {
            "methods": ["password"],
            "password": {"user": {"name": user, "password": PASSWORD} | domain},
        }
        auth = {"identity": identity, "scope": {"project": {"name": project} | domain}}
        self.user = self.call("POST", "keystone", "auth/tokens", {"auth": auth})["token"]["user"]["id"]

    def call(self, method: str, service: str, path: str, body: Json | None = None) -> Json:
        headers = {"X-Auth-Token": self._token, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.servers.url(service)}/{path}", data, headers, method=method)
        try:
            with _DIRECT.open(request, timeout=120) as response:
                self._token = response.headers.get("X-Subject-Token", self._token)
                return dict(json.loads(response.read() or "null") or {})
        except urllib.error.HTTPError as error:
            raise RefusalError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def create(self, service: str, path: str, **fields: object) -> Json:
        key = path.rpartition("/")[2].replace("-", "_").removesuffix("s")
        return dict(self.call("POST", service, path, {key: fields})[key])

    def items(self, service: str, path: str) -> list[Json]:
        return list(self.call("GET", service, path)[path.partition("?")[0].replace("-", "_")])
