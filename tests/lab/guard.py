"""cloudhold as a process beside the API server, under the ServiceAccount of the install file."""

import base64
import http.client
import json
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from lab import tools
from lab.kube import CONFIGURATIONS, POLICY_RESOURCES, SYSTEM, Json, Kube, annotations, finalizers, service
from lab.process import Process, eventually, free_port, run

QUICK = {"CLOUDHOLD_GRACE": "4s", "CLOUDHOLD_SETTLE": "1s"}


class Guard:
    def __init__(
        self,
        admin: Kube,
        folder: Path,
        env: Mapping[str, str],
        *flags: str,
        timing: Mapping[str, str] = QUICK,
    ) -> None:
        self.admin = admin
        self.port, self.admin_port = free_port(), free_port()
        self._log = folder / f"cloudhold-{self.port}.log"
        account = admin.as_service_account(SYSTEM, "cloudhold")
        self._env = {**timing, **env, "KUBECONFIG": str(account.kubeconfig)}
        self._flags = flags
        self.process: Process | None = None
        #: A part of the log in which a denial does not mean that the install file lacks a right.
        self.excused_log = ""

    def start(self, webhook_port: int | None = None) -> "Guard":
        process = self.launch(webhook_port).process
        assert process
        process.wait_until(lambda: webhook_answers(self.admin), "the API server to call the webhook")
        return self

    def launch(self, webhook_port: int | None = None) -> "Guard":
        """`webhook_port` is another replica's, where the API server is to send its reviews."""
        addresses = [
            f"--listen=127.0.0.1:{self.port}",
            f"--admin-listen=127.0.0.1:{self.admin_port}",
            f"--webhook-url=https://127.0.0.1:{webhook_port or self.port}",
        ]
        self.process = Process([tools.cloudhold(), "run", *addresses, *self._flags], self._log, self._env)
        self.process.wait_until(lambda: self.fetch("/readyz")[0] == 200, "cloudhold to be ready")
        return self

    def kill(self) -> None:
        """Ends it with no goodbye, and frees the lease as its expiry would."""
        if self.process:
            self.process.stop()
            self.process = None
            self.admin.within(SYSTEM).delete("leases", "cloudhold")

    def log(self) -> str:
        return self._log.read_text()

    def fetch(self, path: str) -> tuple[int, str]:
        return fetch("127.0.0.1", self.admin_port, path)

    def metrics(self) -> dict[str, float]:
        return parse_metrics(self.fetch("/metrics")[1])


def fetch(host: str, port: int, path: str) -> tuple[int, str]:
    connection = http.client.HTTPConnection(host, port, timeout=10)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def parse_metrics(text: str) -> dict[str, float]:
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def webhook_answers(admin: Kube) -> bool:
    """The webhook drops this annotation on every create, whatever its providers' state."""
    probe = service("probe", {"cloudhold.dev/previous": "[]"}, type="ClusterIP")
    return not annotations(admin.within("default").create("services", probe, dry_run=True))


def doctor_failures(kube: Kube) -> dict[str, str]:
    """What each failing check says."""
    checks = json.loads(command(kube, "doctor", "-o", "json", expect=None).stdout)["checks"]
    return {check["name"]: check["detail"] for check in checks if not check["ok"]}


def wait_for_policy(admin: Kube) -> None:
    """Until the guard has stored a policy that claims Services."""

    def is_stored() -> bool:
        stored = [admin.find(resource, "cloudhold") for resource in POLICY_RESOURCES]
        return all(stored) and "LoadBalancer" in str(stored)

    eventually(is_stored, "the admission policy")


def wait_until_configurations_are_held(admin: Kube) -> None:
    eventually(
        lambda: all(finalizers(admin.get(resource, "cloudhold")) for resource in CONFIGURATIONS),
        "our finalizer on the webhook configurations",
    )


def ca_bundle(admin: Kube) -> str:
    webhook = admin.get("mutatingwebhookconfigurations", "cloudhold")["webhooks"][0]
    return base64.b64decode(webhook["clientConfig"].get("caBundle", "")).decode()


def command(
    kube: Kube, *arguments: str, env: Mapping[str, str] | None = None, stdin: str = "", expect: int | None = 0
) -> subprocess.CompletedProcess[str]:
    """Runs a cloudhold command as the user of `kube`."""
    return run(
        [tools.cloudhold(), *arguments], {**(env or {}), "KUBECONFIG": str(kube.kubeconfig)}, stdin, expect
    )


def report(kube: Kube, *arguments: str, expect: int = 0) -> Json:
    answer: Json = json.loads(command(kube, *arguments, "-o", "json", expect=expect).stdout)
    return answer


class HeldLease:
    """Keeps the loop off, for as long as `keep` is called every few seconds."""

    def __init__(self, admin: Kube) -> None:
        self._kube = admin.within(SYSTEM)
        self._kube.create("leases", {"metadata": {"name": "cloudhold"}, "spec": {"holderIdentity": "lab"}})
        self._renewals, self._renewed_at = 0, time.monotonic()

    def keep(self) -> None:
        if time.monotonic() > self._renewed_at + 2:
            self._renewals, self._renewed_at = self._renewals + 1, time.monotonic()
            self._kube.patch("leases", "cloudhold", {"spec": {"leaseTransitions": self._renewals}})


def record(kube: Kube, item: Json) -> Json:
    """The status of the object's Footprint, or nothing."""
    footprint = kube.find("footprints", item["metadata"]["uid"])
    return footprint["status"] if footprint else {}


def wait_for_phase(kube: Kube, item: Json, phase: str) -> Json:
    def in_phase() -> Json | None:
        found = record(kube, item)
        return found if found.get("phase") == phase else None

    try:
        return eventually(in_phase, f"phase {phase}")
    except AssertionError as error:
        raise AssertionError(f"{error}; the record is {record(kube, item)}") from None


def wait_until_recorded(kube: Kube, item: Json) -> None:
    eventually(lambda: record(kube, item).get("resources"), "the resources to be on record")


def wait_until_gone(kube: Kube, item: Json) -> None:
    """The object, and its Footprint too."""
    resource = {"Service": "services", "Ingress": "ingresses", "Gateway": "gateways"}[item["kind"]]
    within = kube.within(item["metadata"]["namespace"])
    try:
        eventually(
            lambda: not within.find(resource, item["metadata"]["name"]) and not record(kube, item), "the end"
        )
    except AssertionError as error:
        raise AssertionError(f"{error}; the record is {record(kube, item)}") from None


def leftovers(found: Json) -> set[tuple[str, str]]:
    return {(leftover["kind"], leftover["id"]) for leftover in found.get("leftovers", [])}


def provision(kube: Kube, body: Json) -> Json:
    """Creates a Service and waits for its controller to give it an address."""
    name = kube.create("services", body)["metadata"]["name"]
    eventually(lambda: kube.get("services", name)["status"]["loadBalancer"], f"{name} to get an address")
    return kube.get("services", name)
