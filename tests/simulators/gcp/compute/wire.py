"""Requests, responses and Google's error envelope."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Request:
    """One call. For the Compute API, `path` starts at `projects/`, like a resource's."""

    method: str
    path: str
    query: dict[str, str] = field(default_factory=dict)
    token: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    status: int | None = None  # None until it is answered.

    @property
    def is_write(self) -> bool:
        reading_verbs = ("/wait", "/listInstances", "/listNetworkEndpoints", "/getHealth")
        is_compute = self.path.startswith("projects/")
        return is_compute and self.method != "GET" and not self.path.endswith(reading_verbs)

    def json(self) -> Json:
        try:
            parsed = json.loads(self.body or b"{}")
        except ValueError:
            parsed = None
        if not isinstance(parsed, dict):
            raise ApiError(400, "parseError", "Invalid JSON payload received.")
        return parsed


@dataclass(frozen=True)
class Response:
    body: Json | str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


# Google's front end answers a malformed URL before the API sees it.
HTML_404 = Response(
    "<!DOCTYPE html><title>Error 404 (Not Found)</title><p>The requested URL was not found.",
    404,
    {"Content-Type": "text/html; charset=UTF-8"},
)


class ApiError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(f"{status} {reason}: {message}")
        self.status, self.reason, self.message = status, reason, message

    def response(self, headers: dict[str, str] | None = None) -> Response:
        domain = "usageLimits" if self.reason in ("rateLimitExceeded", "accessNotConfigured") else "global"
        detail = {"message": self.message, "domain": domain, "reason": self.reason}
        envelope = {"error": {"code": self.status, "message": self.message, "errors": [detail]}}
        return Response(envelope, self.status, headers or {})

    def operation_fields(self) -> Json:
        """The same error, as a finished operation spells it."""
        code = re.sub("([A-Z])", r"_\1", self.reason).upper()
        if self.reason in ("notFound", "alreadyExists"):
            code = f"RESOURCE_{code}"
        return {
            "error": {"errors": [{"code": code, "message": self.message}]},
            "httpErrorStatusCode": self.status,
        }


def not_found(path: str) -> ApiError:
    return ApiError(404, "notFound", f"The resource '{path}' was not found")


def invalid(name: str, value: object, why: str) -> ApiError:
    return ApiError(400, "invalid", f"Invalid value for field '{name}': '{value}'. {why}")
