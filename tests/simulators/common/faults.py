"""Failures, delays and races that a test can put in front of chosen requests."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypedDict, Unpack

from .messages import ApiError, Request


class Match(TypedDict, total=False):
    """Which requests a fault applies to. A key that is left out matches everything."""

    method: str
    #: A regular expression, searched for in the path without regard to case.
    path: str
    credential: str
    #: Only requests that continue a listing.
    later_page: bool
    #: The fault ends after this many requests.
    times: int


@dataclass(eq=False)
class Fault:
    match: Match
    action: Callable[[Request], object]
    hits: int = 0
    removed: threading.Event = field(default_factory=threading.Event)

    def remove(self) -> None:
        """Ends the fault, and lets the requests that it stalled go on."""
        self.removed.set()

    def applies(self, request: Request, later_page: bool) -> bool:
        return (
            not self.removed.is_set()
            and ("times" not in self.match or self.hits < self.match["times"])
            and self.match.get("method", request.method) == request.method
            and self.match.get("credential", request.credential) == request.credential
            and self.match.get("later_page", later_page) == later_page
            and re.search(self.match.get("path", ""), request.path, re.IGNORECASE) is not None
        )


class Faults:
    """Faults act in the order they were added, before the cloud sees the request."""

    def __init__(self, error_codes: dict[int, str]) -> None:
        self._error_codes = error_codes
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def before(self, hook: Callable[[Request], object], **match: Unpack[Match]) -> Fault:
        """Runs `hook` first. No lock is held, so it may change the cloud or wait for another client."""
        fault = Fault(match, hook)
        with self._lock:
            self._faults.append(fault)
        return fault

    def fail(self, status: int, *, code: str = "", retry_after: int = 1, **match: Unpack[Match]) -> Fault:
        """Answers with an error. `code` defaults to the cloud's usual one; a 429 carries Retry-After."""
        code = code or self._error_codes.get(status, self._error_codes[500])

        def refuse(_: Request) -> None:
            wait = retry_after if status == 429 else None
            raise ApiError(status, code, "Injected fault.", retry_after=wait)

        return self.before(refuse, **match)

    def fail_second_page(self, status: int = 500, **match: Unpack[Match]) -> Fault:
        match["later_page"] = True
        return self.fail(status, **match)

    def stall(self, seconds: float | None = None, **match: Unpack[Match]) -> Fault:
        """Holds requests for `seconds` or until the fault is removed, then serves them."""
        removed = threading.Event()
        fault = Fault(match, lambda _: removed.wait(seconds), removed=removed)
        with self._lock:
            self._faults.append(fault)
        return fault

    def clear(self) -> None:
        with self._lock:
            faults, self._faults = self._faults, []
        for fault in faults:
            fault.remove()

    def apply(self, request: Request, later_page: bool) -> None:
        for fault in list(self._faults):
            with self._lock:
                if not fault.applies(request, later_page):
                    continue
                fault.hits += 1
            fault.action(request)
