"""The life of a simulated cloud, and of each request to it."""

import threading
from abc import ABC, abstractmethod
from typing import ClassVar, Self

from .faults import Faults
from .listener import Listener
from .messages import ApiError, Json, Request, Response


class Simulator(ABC):
    #: The error code of an injected fault, by HTTP status. 500 stands in for any other.
    error_codes: ClassVar[dict[int, str]]
    #: The query parameter that continues a listing.
    page_parameter: ClassVar[str]

    def __init__(self) -> None:
        #: Every request, in order of arrival.
        self.requests: list[Request] = []
        self.faults = Faults(self.error_codes)
        self.page_size = 1000
        #: Held while a request is served. Hold it to make several changes appear at once.
        self.lock = threading.RLock()
        self._listeners: list[Listener] = []

    def start(self) -> Self:
        self._listeners.append(Listener(self._answer))
        return self

    def stop(self) -> None:
        while self._listeners:
            self._listeners.pop().stop()
        self.faults.clear()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return self._listeners[0].url

    def writes(self, credential: str) -> list[Request]:
        """Every attempt by `credential` to change something, refused ones included."""
        return [r for r in self.requests if r.credential == credential and r.method != "GET"]

    def _answer(self, request: Request) -> Response:
        self.requests.append(request)
        try:
            request.credential = self._authenticate(request)
            self.faults.apply(request, later_page=bool(request.query.get(self.page_parameter)))
            with self.lock:
                response = self._serve(request)
        except ApiError as error:
            headers = {} if error.retry_after is None else {"Retry-After": str(error.retry_after)}
            response = Response(error.status, self._error_body(request, error), headers)
        request.status = response.status
        return response

    @abstractmethod
    def _authenticate(self, request: Request) -> str | None:
        """Names the caller's credential, or raises `ApiError`."""

    @abstractmethod
    def _serve(self, request: Request) -> Response:
        """Answers with a body that shares nothing with the state, as it is sent after the lock is gone."""

    @abstractmethod
    def _error_body(self, request: Request, error: ApiError) -> Json: ...
