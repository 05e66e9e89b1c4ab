"""Breaks one thing for a while, and mends it."""

import signal
import threading
import time

from simulators.gcp import READ_WRITE, Failure, Fault
from soak.rig import CLOUD_LAG, Rig
from soak.script import Outage, Trouble

_CLOUD_FAILURES = {
    Trouble.CLOUD_THROTTLES: (Failure.TOO_MANY_REQUESTS, Failure.RATE_LIMIT),
    Trouble.CLOUD_FAILS: (Failure.SERVER_ERROR,),
    Trouble.CLOUD_HANGS: (Failure.STALL,),
    Trouble.CLOUD_DENIES: (Failure.FORBIDDEN, Failure.API_DISABLED, Failure.HTML_NOT_FOUND),
    Trouble.CLOUD_FAILS_OPERATIONS: (Failure.OPERATION_ERROR,),
    Trouble.CLOUD_LISTS_PARTLY: (Failure.UNREACHABLES, Failure.SCOPE_WARNING, Failure.PARTIAL_SUCCESS),
}
# The others hit cloudhold alone. Each that hits the controllers makes dozens of leaks.
_HIT_EVERYONE = (Trouble.CLOUD_FAILS, Trouble.CLOUD_HANGS)


def victim(outage: Outage) -> str:
    """Outages of one victim come one after another, and overlap with the others'."""
    return outage.trouble.name.partition("_")[0]


class Saboteur:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        # Nothing can start without the API server.
        self._api_server_is_up = threading.Lock()

    def cause(self, outage: Outage) -> None:
        match outage.trouble:
            case Trouble.CLOUDHOLD_KILLED:
                self._kill_cloudhold(outage.seconds)
            case Trouble.CLOUDHOLD_FROZEN:
                self._freeze_cloudhold(outage.seconds * 2)
            case Trouble.API_SERVER_KILLED:
                self._kill_api_server()
            case Trouble.CONTROLLER_KILLED:
                self._kill_controller(outage)
            case Trouble.CLOUD_LAGS:
                self._rig.compute.operation_delay = CLOUD_LAG
                time.sleep(outage.seconds)
                self._rig.compute.operation_delay = 0
            case _:
                self._fail_calls(outage)

    def _kill_cloudhold(self, seconds: float) -> None:
        if guard := self._rig.guard:
            with self._api_server_is_up:
                guard.kill()
            time.sleep(seconds)
            with self._api_server_is_up:
                guard.start()

    def _freeze_cloudhold(self, seconds: float) -> None:
        if process := self._rig.guard and self._rig.guard.process:
            process.send(signal.SIGSTOP)
            time.sleep(seconds)
            process.send(signal.SIGCONT)

    def _kill_api_server(self) -> None:
        """With etcd compacted meanwhile, no watch can go on from where it was."""
        with self._api_server_is_up, self._rig.api_server_away:
            self._rig.plane.api_server.stop()
            self._rig.history.compact()
            self._start_api_server()
            self._rig.controllers.revive()

    def _start_api_server(self, attempts: int = 3) -> None:
        """On a busy machine it can give up on its first check of the Services' addresses."""
        plane = self._rig.plane
        plane.api_server.start()
        try:
            plane.wait_for_api_server(self._rig.admin)
        except AssertionError:
            if attempts == 1 or not plane.api_server.has_ended:
                raise
            self._start_api_server(attempts - 1)

    def _kill_controller(self, outage: Outage) -> None:
        controllers = self._rig.controllers
        controllers.processes[outage.lot % len(controllers.processes)].stop()
        time.sleep(outage.seconds)
        with self._api_server_is_up:
            controllers.revive()

    def _fail_calls(self, outage: Outage) -> None:
        failures = _CLOUD_FAILURES[outage.trouble]
        token = None if outage.trouble in _HIT_EVERYONE else READ_WRITE
        self._rig.compute.inject(Fault(failures[outage.lot % len(failures)], token=token))
        time.sleep(outage.seconds)
        self._rig.compute.clear_faults()
