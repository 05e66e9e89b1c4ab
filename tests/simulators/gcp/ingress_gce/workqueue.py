"""Work that is waiting, each piece at most once."""

import threading
import time
from typing import Literal

Task = tuple[Literal["ingress", "firewall", "neg", "neg-gc", "l4", "resync"], str]


class WorkQueue:
    def __init__(self) -> None:
        self._due: dict[Task, float] = {}
        self._lock = threading.Lock()

    def add(self, task: Task, delay: float = 0.0) -> None:
        due = time.monotonic() + delay
        with self._lock:
            self._due[task] = min(due, self._due.get(task, due))

    def take(self) -> Task | None:
        with self._lock:
            task = min(self._due, key=self._due.__getitem__, default=None)
            if task is None or self._due[task] > time.monotonic():
                return None
            del self._due[task]
            return task
