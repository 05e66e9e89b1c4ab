"""The simulator as a test sees it."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from . import gke
from .api import Api
from .auth import NARROW_SCOPE, Auth
from .catalog import LINK, Location, locate
from .faults import Failure, Fault
from .listener import Listener
from .operations import Change
from .projects import number
from .store import Store
from .wire import HTML_404, ApiError, Json, Request, Response

_GIVEN = ("instances", "networks", "subnetworks")


class Compute:
    """Compute Engine for one project, or for a service project and its Shared VPC host.

    Resources are named by path: `projects/P/regions/R/targetPools/NAME`. Where a path is an argument,
    `projects/P/` may be left out for the main project.
    """

    def __init__(self, project: str = "test-project", host_project: str | None = None) -> None:
        self.project = project
        self.project_number = number(project)
        self.network_project = host_project or project
        self.page_size = 500
        # Whether deleting something in use is refused at once, or accepted and failed later.
        self.in_use_in_operation = False
        # Seconds after which `wait` returns an unfinished operation.
        self.wait_limit = 120.0
        self._api = Api()
        self._api.projects.hosts = {self.network_project: None, project: host_project}
        self._auth = Auth(project, self.project_number)
        # The limit per project for each metric, such as TARGET_POOLS. One that is missing is unlimited.
        self.quotas = self._api.store.quotas
        self.gke = gke.Gke(self._api.projects, project)
        # The permissions of each token's role. Only Kubernetes Engine asks, and refuses a token without one.
        self.roles: dict[str, set[str]] = {}
        self._lock = threading.Condition()
        self._log: list[Request] = []
        self._faults: list[Fault] = []
        self._listener: Listener | None = None
        self._metadata: dict[str, Listener] = {}

    def start(self) -> Self:
        self._listener = Listener(self._answer)
        return self

    def stop(self) -> None:
        with self._lock:
            listeners = [self._listener, *self._metadata.values()]
            self._listener, self._metadata = None, {}
            self.clear_faults()
        for listener in filter(None, listeners):
            listener.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        """Scheme, host and port. The API is under `/compute/v1/`."""
        if self._listener is None:
            raise RuntimeError("the simulator is not running")
        return f"http://{self._listener.host}"

    def endpoints(self) -> dict[str, str]:
        """The variables that send a client's calls to both APIs here."""
        return {
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{self.url}/compute/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER": self.url + gke.PREFIX,
        }

    @property
    def operation_delay(self) -> float:
        """Seconds from accepting a write to finishing it. A change also applies to those under way."""
        return self._api.operations.delay

    @operation_delay.setter
    def operation_delay(self, seconds: float) -> None:
        with self._state():
            self._api.operations.delay = seconds

    # State

    def paths(self, collection: str | None = None) -> list[str]:
        """One collection, or everything but the instances and networks that a cluster starts with."""
        with self._state() as store:
            return sorted(
                at.path
                for at in store.resources
                if (at.collection == collection if collection else at.collection not in _GIVEN)
            )

    def get(self, path: str) -> Json | None:
        at = self._locate(path)
        with self._state() as store:
            return store.view(at) if at in store.resources else None

    def add(self, path: str, body: Json | None = None) -> str:
        """Creates or overwrites a resource, unchecked and unlogged. Returns its link."""
        at = self._locate(path)
        with self._state() as store:
            store.create(at, body or {})
        return LINK + at.path

    def update(self, path: str, fields: Json) -> None:
        """Changes fields of a resource, which keeps its id."""
        at = self._locate(path)
        with self._state() as store:
            store.replace(at, store.get(at) | fields)

    def set_members(self, path: str, members: list[Json]) -> None:
        """The instances of a group, or the endpoints of a NEG."""
        with self._state() as store:
            store.members[self._locate(path)] = members

    def remove(self, path: str) -> None:
        """Deletes a resource, unlogged. Like the cloud, it refuses one that is in use."""
        at = self._locate(path)
        with self._state() as store:
            store.check_unused(at)
            store.remove(at)

    def discard(self, path: str) -> None:
        """`remove` without the search for users, which is too slow for thousands."""
        at = self._locate(path)
        with self._state() as store:
            store.remove(at)

    def add_project(self, project: str, host: str | None = None) -> None:
        """An empty project, which may have a Shared VPC host."""
        with self._lock:
            self._api.projects.hosts.setdefault(project, host)

    def requests(self, token: str | None = None, method: str | None = None) -> list[Request]:
        with self._lock:
            return [r for r in self._log if token in (None, r.token) and method in (None, r.method)]

    def writes(self, token: str | None = None) -> list[Request]:
        """Every attempt to change something, refused ones included."""
        return [request for request in self.requests(token) if request.is_write]

    def changes(self) -> list[Change]:
        """Every write through the API that took effect, in order. Nothing clears it."""
        with self._state():
            return list(self._api.operations.changes)

    def clear_requests(self) -> None:
        with self._lock:
            self._log.clear()

    # Faults

    def inject(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults.append(fault)
        return fault

    def clear_faults(self) -> None:
        with self._lock:
            self._faults.clear()
            self._lock.notify_all()

    # Credentials

    def grant(self, token: str, *, read_only: bool = False) -> None:
        self._auth.may_write[token] = not read_only

    def revoke(self, token: str) -> None:
        del self._auth.may_write[token]

    def limit_to_readonly_scope(self, token: str) -> None:
        """Whatever its role, `compute.readonly` allows no write, no `getXpnHost` and no other API."""
        self._auth.readonly_scope.add(token)

    def metadata_host(self, token: str) -> str:
        """A value for GCE_METADATA_HOST. Each token has its own server, as each workload would."""
        with self._lock:
            if token not in self._metadata:
                self._metadata[token] = Listener(lambda request: self._answer(request, token))
            return self._metadata[token].host

    def key_file(self, directory: Path, token: str) -> Path:
        """Writes a service account key for GOOGLE_APPLICATION_CREDENTIALS. Needs `openssl`."""
        return self._auth.key_file(directory, token, self.url)

    def external_account_file(self, directory: Path, token: str) -> Path:
        """Writes a token exchange configuration for GOOGLE_APPLICATION_CREDENTIALS."""
        return self._auth.external_account_file(directory, token, self.url)

    @contextlib.contextmanager
    def _state(self) -> Iterator[Store]:
        with self._lock:
            self._api.operations.advance()
            yield self._api.store

    def _locate(self, path: str) -> Location:
        path = path.removeprefix(LINK)
        at = locate(path if path.startswith("projects/") else f"projects/{self.project}/{path}")
        if at is None or not at.name or at.verb:
            raise ValueError(f"not the path of a resource: {path}")
        return at

    def _answer(self, request: Request, metadata_for: str | None = None) -> Response | None:
        with self._lock:
            request.token = metadata_for or request.token
            self._log.append(request)
            fault = next((fault for fault in self._faults if fault.matches(request)), None)
            if fault:
                fault.hits += 1
                if fault.failure is Failure.STALL:
                    self._lock.wait_for(lambda: fault not in self._faults, fault.seconds)
                    return None
                if response := fault.response(request):
                    return response
            if metadata_for:
                return self._auth.metadata(request, metadata_for)
            if request.method == "POST" and request.path in ("/token", "/v1/token"):
                return self._auth.exchange(request)
            if request.path.startswith(gke.PREFIX):
                return self._serve_gke(request)
            if not request.path.startswith("projects/"):
                return HTML_404
            try:
                self._auth.check(request)
                return self._serve(request, fault.failure if fault else None)
            except ApiError as error:
                return error.response()

    def _serve_gke(self, request: Request) -> Response:
        if request.token not in self._auth.may_write:
            return gke.refusal(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
        if request.token in self._auth.readonly_scope:
            return gke.refusal(403, "PERMISSION_DENIED", NARROW_SCOPE, "ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        return self.gke.serve(request, self.roles.get(request.token, set()))

    def _serve(self, request: Request, failure: Failure | None) -> Response:
        deadline = time.monotonic() + self.wait_limit
        while True:
            self._api.operations.advance()
            body = self._api.serve(
                request, failure, page_size=self.page_size, in_use_in_operation=self.in_use_in_operation
            )
            if body is None:
                return HTML_404
            unfinished = request.path.endswith("/wait") and body.get("status") in ("PENDING", "RUNNING")
            if not unfinished or self._listener is None or time.monotonic() >= deadline:
                return Response(body)
            self._lock.wait(0.02)
