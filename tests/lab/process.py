"""Child processes that see none of the user's credentials and never outlive their parent."""

import functools
import itertools
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Arguments = Sequence[str | Path]

_PORTS_PER_PROCESS = 200
_LONGEST_PAUSE = 0.35


@functools.cache
def _own_ports() -> tuple[socket.socket, Iterator[int]]:
    """Ports below the kernel's range for outgoing connections. The socket's name reserves them."""
    claim = socket.socket(socket.AF_UNIX)
    for first in range(10000, 30000, _PORTS_PER_PROCESS):
        try:
            claim.bind(f"\0cloudhold-test-ports-{first}")
        except OSError:
            continue
        return claim, itertools.cycle(range(first, first + _PORTS_PER_PROCESS))
    raise RuntimeError("other test runs have reserved every port")


def free_port() -> int:
    _, ports = _own_ports()
    for port in itertools.islice(ports, _PORTS_PER_PROCESS):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port")


@functools.cache
def _home() -> tempfile.TemporaryDirectory[str]:
    """Some tools write to their home, and as root would create any folder that is named there."""
    return tempfile.TemporaryDirectory(prefix="cloudhold-home-")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """No proxy, no profile, and no falling back to a cloud's metadata address."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": _home().name,
        "AWS_EC2_METADATA_DISABLED": "true",
        "GCE_METADATA_HOST": "127.0.0.1:1",
        # No test needs a public authority, and reading the system's is a third of a short command's work.
        "SSL_CERT_FILE": str(Path(__file__).with_name("nobody.crt")),
        **(extra or {}),
    }


def run(
    arguments: Arguments,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    expect: int | None = 0,
    timeout: float = 150,
) -> subprocess.CompletedProcess[str]:
    """Runs to the end. `expect` is the exit code, or None for any."""
    done = subprocess.run(
        arguments,
        env=environment(env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    if expect is not None and done.returncode != expect:
        command = " ".join(map(str, arguments))
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def eventually(check: Callable[[], T | None], what: str = "", seconds: float = 60) -> T:
    """Returns the first true result. It asks less often as the wait grows, to spare the processor."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out after {seconds} s waiting for {what or check}")
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return result


def steadily(check: Callable[[], object], what: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if not check():
            raise AssertionError(f"no longer true: {what}")
        time.sleep(_LONGEST_PAUSE)


class Process:
    def __init__(self, arguments: Arguments, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        self._arguments, self._env = arguments, env
        self.start()

    def start(self) -> None:
        """Also starts it again once it has ended. It dies with the calling thread."""
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self._arguments],
                env=environment(self._env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, check: Callable[[], object], what: str, seconds: float = 120) -> None:
        def alive_and_true() -> object:
            if self.has_ended:
                raise AssertionError(f"it ended while waiting for {what}:\n{self.output()[-3000:]}")
            try:
                return check()
            except OSError:
                return False

        eventually(alive_and_true, what, seconds)

    def send(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self, number: int = signal.SIGKILL) -> int:
        self.send(number)
        return self._child.wait(timeout=30)
