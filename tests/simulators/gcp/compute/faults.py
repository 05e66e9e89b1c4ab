"""Failures that a test can inject."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from .wire import HTML_404, ApiError, Request, Response


class Failure(Enum):
    FORBIDDEN = auto()  # 403 forbidden
    RATE_LIMIT = auto()  # 403 rateLimitExceeded
    API_DISABLED = auto()  # 403 accessNotConfigured
    TOO_MANY_REQUESTS = auto()  # 429, with Retry-After of `seconds`
    SERVER_ERROR = auto()  # `status`
    NOT_READY = auto()  # 400 resourceNotReady
    HTML_NOT_FOUND = auto()
    STALL = auto()  # Silent for `seconds` or until faults are cleared, then hangs up having done nothing.
    SECOND_PAGE = auto()  # `status`, for every page but the first
    OPERATION_ERROR = auto()  # A write is accepted, and its operation fails.
    # Three ways for an aggregated list to say that regions and zones are missing from it.
    UNREACHABLES = auto()
    SCOPE_WARNING = auto()
    PARTIAL_SUCCESS = auto()


PARTIAL = (Failure.UNREACHABLES, Failure.SCOPE_WARNING, Failure.PARTIAL_SUCCESS)


@dataclass(eq=False)
class Fault:
    """Hits matching requests, `times` times or until cleared. `path` is a regex, searched for."""

    failure: Failure
    method: str | None = None
    path: str = "^projects/"
    token: str | None = None
    times: int | None = None
    status: int = 503
    seconds: float | None = None
    hits: int = 0

    def matches(self, request: Request) -> bool:
        if self.failure is Failure.SECOND_PAGE and not request.query.get("pageToken"):
            return False
        if self.failure is Failure.OPERATION_ERROR and not request.is_write:
            return False
        if self.failure in PARTIAL and "/aggregated/" not in request.path:
            return False
        return (
            (self.times is None or self.hits < self.times)
            and self.method in (None, request.method)
            and self.token in (None, request.token)
            and re.search(self.path, request.path) is not None
        )

    def response(self, request: Request) -> Response | None:
        """The answer, for a failure that keeps the request from being served."""
        match self.failure:
            case Failure.FORBIDDEN:
                return forbidden(request).response()
            case Failure.RATE_LIMIT:
                return ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded").response()
            case Failure.API_DISABLED:
                return ApiError(403, "accessNotConfigured", "Compute Engine API is disabled.").response()
            case Failure.TOO_MANY_REQUESTS:
                wait = {"Retry-After": str(1 if self.seconds is None else round(self.seconds))}
                return ApiError(429, "rateLimitExceeded", "Too many requests").response(wait)
            case Failure.SERVER_ERROR | Failure.SECOND_PAGE:
                return ApiError(self.status, "backendError", "Internal error. Please try again.").response()
            case Failure.NOT_READY:
                return not_ready(request.path).response()
            case Failure.HTML_NOT_FOUND:
                return HTML_404
            case _:
                return None


def not_ready(path: str) -> ApiError:
    return ApiError(400, "resourceNotReady", f"The resource '{path}' is not ready")


def forbidden(request: Request) -> ApiError:
    match = re.search(r"/(?:global|aggregated|(?:regions|zones)/[^/]+)/([^/]+)(/.+)?", request.path)
    collection, named = match.groups() if match else ("projects", True)
    verbs = {"GET": "get" if named else "list", "POST": "update" if named else "create", "DELETE": "delete"}
    permission = f"compute.{collection}.{verbs.get(request.method, 'update')}"
    return ApiError(403, "forbidden", f"Required '{permission}' permission for '{request.path}'")
