"""The frame of a stand-in controller: watches feed a queue, and one worker drains it."""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import Self

from .kubernetes import ApiServer, Informer, OnChange


class Controller(ABC):
    """Runs once. To model a restart, make a new one: it remembers nothing, like the real thing."""

    def __init__(self, api_server: str, ca_file: str | Path, token: str, retry_delay: float) -> None:
        #: Why each failed sync failed, oldest first.
        self.errors: list[str] = []
        self._api = ApiServer(api_server, ca_file, token)
        self._retry_delay = retry_delay
        self._informers: list[Informer] = []
        self._due: dict[str, float] = {}
        self._failures: Counter[str] = Counter()
        self._queue = threading.Condition()
        self._stopping = threading.Event()
        self._worker = threading.Thread(target=self._work, daemon=True)

    def start(self) -> Self:
        for informer in self._informers:
            informer.start()
        self._worker.start()
        return self

    def stop(self) -> None:
        """Returns once the sync in progress, if any, has ended."""
        self._stopping.set()
        with self._queue:
            self._queue.notify()
        for informer in self._informers:
            informer.stop()
        if self._worker.is_alive():
            self._worker.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def _sync(self, key: str) -> None: ...

    def _backoff(self, failures: int) -> float | None:
        """Seconds until a failed sync is tried again, or None to wait for the next event."""
        return self._retry_delay * min(1 << (failures - 1), 60)

    def _watch(self, path: str, on_change: OnChange = lambda _old, _new: None) -> Informer:
        informer = Informer(self._api, path, on_change)
        self._informers.append(informer)
        return informer

    def _enqueue(self, key: str, delay: float = 0) -> None:
        with self._queue:
            due = time.monotonic() + delay
            self._due[key] = min(due, self._due.get(key, due))
            self._queue.notify()

    def _next(self) -> str | None:
        with self._queue:
            while not self._stopping.is_set():
                key = min(self._due, key=self._due.__getitem__, default=None)
                if key is None:
                    self._queue.wait()
                elif (wait := self._due[key] - time.monotonic()) > 0:
                    self._queue.wait(wait)
                else:
                    del self._due[key]
                    return key
        return None

    def _work(self) -> None:
        while (key := self._next()) is not None:
            try:
                self._sync(key)
            except Exception as error:  # noqa: BLE001 - a controller outlives any one failure
                self.errors.append(f"{key}: {type(error).__name__}: {error}")
                self._failures[key] += 1
                if (delay := self._backoff(self._failures[key])) is not None:
                    self._enqueue(key, delay)
            else:
                del self._failures[key]
