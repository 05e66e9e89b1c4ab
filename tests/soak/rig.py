"""Starts everything that a soak runs on."""

import contextlib
import threading
from dataclasses import dataclass
from pathlib import Path

from lab.control_plane import ControlPlane, install
from lab.gcp import GcpCluster
from lab.guard import Guard
from lab.kube import Kube
from simulators.gcp import READ_WRITE, Compute
from soak import audit
from soak.controllers import Controllers
from soak.history import STORE_JSON, History
from soak.script import Life, Outage

#: How long a write takes while the cloud lags. `--settle` must be longer.
CLOUD_LAG = 2.0
# The defaults, shrunk to the pace of a cloud that builds a load balancer in five seconds.
_GUARD_FLAGS = ("--repair", "--settle=5s", "--refresh=20s", "--cloud-timeout=3s", "--repair-limit=300")
# The processor limits the run. etcd is never killed, so it need not wait for the disk.
_THRIFT = {"GOGC": "400", "ETCD_UNSAFE_NO_FSYNC": "true"}


@dataclass(frozen=True)
class Setup:
    lives: list[Life]
    outages: list[Outage]
    controllers: int
    with_cloudhold: bool
    #: cloudhold's `--grace`, in seconds.
    grace: int = 20


@dataclass(frozen=True)
class Rig:
    plane: ControlPlane
    admin: Kube
    history: History
    compute: Compute
    controllers: Controllers
    guard: Guard | None
    #: Held from killing the API server until the next is ready.
    api_server_away: threading.Lock


def start(cleanup: contextlib.ExitStack, folder: Path, setup: Setup) -> Rig:
    plane = ControlPlane(folder, _THRIFT)
    cleanup.callback(plane.stop)
    admin = plane.start(STORE_JSON, "--enable-priority-and-fairness=false", *audit.api_server_flags(folder))
    history = History(plane.etcd_url)

    compute = cleanup.enter_context(Compute())
    compute.quotas.clear()
    # A hundred waits that block would keep the simulator busy with nothing else.
    compute.wait_limit = 0
    gcp = GcpCluster(compute, admin, folder)
    copies = Controllers(admin, gcp.cluster, folder, _THRIFT)
    cleanup.callback(copies.stop)
    for _ in range(setup.controllers):
        copies.add()

    guard = None
    if setup.with_cloudhold:
        install(admin)
        guard = Guard(admin, folder, gcp.environment(READ_WRITE), *_GUARD_FLAGS, f"--grace={setup.grace}s")
        cleanup.callback(lambda: guard.process and guard.process.stop())
    return Rig(plane, admin, history, compute, copies, guard, threading.Lock())
