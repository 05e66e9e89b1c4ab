"""Writes that are accepted now and finish later."""

import time
import uuid
from dataclasses import dataclass

from ..common.messages import ApiError, Json
from .store import Store


@dataclass
class Operation:
    id: str
    resource: str
    deletes: bool
    due: float
    #: The error code that it will end with, or ended with.
    error: str
    status: str = "InProgress"

    def render(self) -> Json:
        if self.status in ("Failed", "Canceled"):
            return {"status": self.status, "error": {"code": self.error, "message": "It did not complete."}}
        return {"status": self.status}


class Operations:
    def __init__(self, store: Store) -> None:
        #: How long a write stays `Updating` or `Deleting`. With 0, the next read sees it done.
        self.seconds = 0.0
        self._store = store
        self._all: dict[str, Operation] = {}
        self._running: dict[str, Operation] = {}
        self._failures: dict[str, str] = {}

    def fail_next(self, resource: str, code: str = "InternalServerError") -> None:
        """The next write to `resource` is accepted, but leaves it in the state `Failed`."""
        self._failures[resource.lower()] = code

    def find(self, operation: str) -> Operation:
        if operation not in self._all:
            raise ApiError(404, "NotFound", f"There is no operation {operation}.")
        return self._all[operation]

    def check_writable(self, resource: str) -> None:
        running = self._running.get(resource.lower())
        if running and running.deletes:
            code = "RetryableErrorDueToAnotherOperation"
            raise ApiError(429, code, f"{resource} is being deleted.", retry_after=1)

    def begin(self, resource: str, *, deletes: bool) -> Operation:
        key = resource.lower()
        self.cancel(key)
        due = time.monotonic() + self.seconds
        operation = Operation(str(uuid.uuid4()), key, deletes, due, self._failures.pop(key, ""))
        self._all[operation.id] = self._running[key] = operation
        return operation

    def cancel(self, resource: str) -> None:
        if running := self._running.pop(resource.lower(), None):
            running.status, running.error = "Canceled", "CanceledAndSupersededDueToAnotherOperation"

    def advance(self, *, finish: bool = False) -> None:
        """Ends the operations that are due. It runs before every read, so that no timer is needed."""
        for operation in list(self._running.values()):
            if finish or operation.due <= time.monotonic():
                del self._running[operation.resource]
                operation.status = "Failed" if operation.error else "Succeeded"
                if operation.deletes and not operation.error:
                    self._store.remove(operation.resource)
                else:
                    self._store.set_state(operation.resource, operation.status)
