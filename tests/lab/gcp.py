"""A cluster on the simulated Google Cloud: its two controllers, and what cloudhold's roles allow."""

import base64
import re
from pathlib import Path
from typing import Any

import yaml

from lab.control_plane import service_controller
from lab.kube import Json, Kube, ingress, service
from lab.process import Process, eventually
from lab.released import CURRENT_POLICIES, POLICIES, policy_files
from simulators.gcp import INGRESS_CONTROLLER, READ_ONLY, READ_WRITE, Cluster, Compute, IngressGce, Request

CLASS = "kubernetes.io/ingress.class"
INTERNAL = {"networking.gke.io/load-balancer-type": "Internal"}
# With its namespace, too long for v1 names to keep any of the cluster's id.
LONG_NAME = "an-ingress-with-a-name-that-goes-on-and-on-and-on-and-on"

_ROLES = {READ_ONLY: "read-only", READ_WRITE: "repair"}
_GLOBAL_TWINS = ("addresses", "forwardingRules")
_REGION_TWINS = (
    "backendServices",
    "healthChecks",
    "sslCertificates",
    "targetHttpProxies",
    "targetHttpsProxies",
    "urlMaps",
)


class GcpCluster:
    def __init__(
        self, compute: Compute, kube: Kube, folder: Path, name: str = "c1", *, on_gke: bool = False
    ) -> None:
        """`on_gke` puts it in Kubernetes Engine's list, as `cluster.gke`."""
        self.compute = compute
        self.cluster = Cluster(compute, name, gke=compute.gke.add(name) if on_gke else None)
        self._kube, self._folder = kube, folder
        self._service_controller: Process | None = None
        self._ingress_controller: IngressGce | None = None
        system = kube.within("kube-system")
        system.delete("configmaps", "ingress-uid")
        for item in self.cluster.objects():
            system.create(f"{item['kind'].lower()}s", item)

    def start_service_controller(self, *flags: str) -> None:
        config = self._folder / "gce.conf"
        config.write_text(self.cluster.cloud_config())
        self._service_controller = service_controller(
            self._kube, "gce", config, self.cluster.environment(), *flags
        )

    def ingress_controller(self, cluster: Cluster | None = None, **options: Any) -> IngressGce:
        """Takes the place of the one before, and has not started yet."""
        if self._ingress_controller:
            self._ingress_controller.stop()
        kube = self._kube
        self._ingress_controller = IngressGce(
            cluster or self.cluster, kube.server, kube.ca_file, kube.token, **options
        )
        return self._ingress_controller

    def stop(self) -> None:
        if self._service_controller:
            self._service_controller.stop()
        if self._ingress_controller:
            self._ingress_controller.stop()

    def environment(self, token: str) -> dict[str, str]:
        return {"GCE_METADATA_HOST": self.compute.metadata_host(token)} | self.compute.endpoints()

    def paths(self) -> set[str]:
        return set(self.compute.paths())

    def created_by_ingress_gce(self) -> list[str]:
        """Since the request log was last cleared."""
        return [write.path for write in self.compute.writes(INGRESS_CONTROLLER) if write.method == "POST"]


def provision_ingress(kube: Kube, name: str, annotations: Json | None = None, *, tls: bool = False) -> Json:
    """Creates an Ingress for a Service of its own, and waits until its controller has finished."""
    backend = f"{name[:20]}-app"
    if not kube.find("services", backend):
        kube.create(
            "services", service(backend, {"cloud.google.com/neg": '{"ingress":true}'}, type="ClusterIP")
        )
    if tls and not kube.find("secrets", "tls"):
        data = dict.fromkeys(("tls.crt", "tls.key"), base64.b64encode(b"not checked").decode())
        kube.create("secrets", {"metadata": {"name": "tls"}, "data": data})
    kube.create("ingresses", ingress(name, annotations, backend, tls=[{"secretName": "tls"}] if tls else []))
    eventually(
        lambda: (
            "ingress.kubernetes.io/url-map" in kube.get("ingresses", name)["metadata"].get("annotations", {})
        ),
        f"the load balancer of {name}",
    )
    return kube.get("ingresses", name)


def collections(paths: set[str]) -> list[str]:
    return sorted(path.split("/")[-2] for path in paths)


def role(token: str, policies: Path = POLICIES) -> set[str]:
    """By default the released role, which users keep when they upgrade."""
    return {name for path in policy_files("gcp", _ROLES[token], policies) for name in _permissions_in(path)}


def _permissions_in(path: Path) -> set[str]:
    return set(yaml.safe_load(path.read_text())["includedPermissions"])


def give_roles(compute: Compute, policies: Path = POLICIES) -> None:
    compute.roles.update({token: role(token, policies) for token in _ROLES})


def permissions(request: Request) -> set[str]:
    """What IAM asks of a caller of Compute. Kubernetes Engine is left out, as it refuses by itself."""
    if re.fullmatch(r"projects/[^/]+(/getXpnHost)?", request.path):
        return {"compute.projects.get"}
    match = re.fullmatch(
        r"projects/[^/]+/(global|aggregated|region|zone)(?:s/[^/]+)?/(\w+)(/[^/]+)?", request.path
    )
    if not match:
        assert not request.path.startswith("projects/"), request.path
        return set()
    scope, collection, name = match.groups()
    verb = {"GET": "get" if name else "list", "DELETE": "delete"}[request.method]
    capital = collection[0].upper() + collection[1:]
    kinds = {collection}
    if collection == "operations" or (scope == "global" and collection in _GLOBAL_TWINS):
        kinds = {scope + capital}
    elif scope != "global" and collection in _REGION_TWINS:
        kinds = {f"region{capital}"} | (kinds if scope == "aggregated" else set())
    return {f"compute.{kind}.{verb}" for kind in kinds}


def permissions_used(compute: Compute, token: str) -> set[str]:
    """Leaves out the reads that a command tries, and can do without."""
    optional = _permissions_in(CURRENT_POLICIES / "gcp-also-read-only.yaml")
    return {name for request in compute.requests(token) for name in permissions(request)} - optional
