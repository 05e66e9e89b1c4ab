"""Operations: a write takes effect, or fails, only when its operation finishes."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from .catalog import LINK, Location, scope_fields
from .store import Store, timestamp
from .wire import ApiError, Json, Request, not_found


@dataclass(frozen=True)
class Change:
    """A write that took effect. The times are those of `time.monotonic`."""

    verb: str
    path: str
    token: str
    accepted_at: float
    done_at: float


@dataclass
class _Pending:
    operation: Json
    token: str
    effect: Callable[[], None]
    started: float


class Operations:
    def __init__(self, store: Store) -> None:
        self.delay = 0.0
        self.changes: list[Change] = []
        self._store = store
        self._known: dict[Location, Json] = {}
        self._by_request_id: dict[tuple[str, str], Json] = {}
        self._pending: list[_Pending] = []

    def start(self, request: Request, target: Location, verb: str, effect: Callable[[], None]) -> Json:
        number = self._store.new_id()
        at = Location(target.project, target.scope, "operations", f"operation-{number}")
        operation: Json = {
            "kind": "compute#operation",
            "id": number,
            "name": at.name,
            "operationType": verb,
            "targetLink": LINK + target.path,
            "status": "PENDING",
            "progress": 0,
            "insertTime": timestamp(),
            "selfLink": LINK + at.path,
            **scope_fields(at),
        }
        if target in self._store.resources:
            operation["targetId"] = self._store.get(target)["id"]
        if request_id := request.query.get("requestId"):
            operation["clientOperationId"] = request_id
            self._by_request_id[request.path, request_id] = operation
        self._known[at] = operation
        self._pending.append(_Pending(operation, request.token, effect, time.monotonic()))
        return dict(operation)

    def repeated(self, request: Request) -> Json | None:
        """The operation that an earlier copy of this request started."""
        operation = self._by_request_id.get((request.path, request.query.get("requestId", "")))
        return dict(operation) if operation else None

    def get(self, at: Location) -> Json:
        if at not in self._known:
            raise not_found(at.path)
        return dict(self._known[at])

    def is_busy(self, target: Location) -> bool:
        return any(pending.operation["targetLink"] == LINK + target.path for pending in self._pending)

    def advance(self) -> None:
        """Finishes what is due. Called before every look at the state, so no timer is needed."""
        now = time.monotonic()
        while self._pending and now - self._pending[0].started >= self.delay:
            due = self._pending.pop(0)
            try:
                due.effect()
            except ApiError as error:
                due.operation |= error.operation_fields()
            else:
                verb, path = due.operation["operationType"], due.operation["targetLink"].removeprefix(LINK)
                self.changes.append(Change(verb, path, due.token, due.started, now))
            due.operation |= {"status": "DONE", "progress": 100, "endTime": timestamp()}
        for pending in self._pending:
            if now - pending.started >= self.delay / 2:
                pending.operation["status"] = "RUNNING"
