"""What the controller reads from an Ingress: whether it is its own, and where it sends traffic."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ..compute.wire import Json
from ..names import Names
from .kube import Informer, annotations, finalizers, is_terminating

FINALIZER_V1 = "networking.gke.io/ingress-finalizer"
FINALIZER_V2 = "networking.gke.io/ingress-finalizer-V2"

_SCHEMES = {
    "gce": "EXTERNAL",
    "gce-internal": "INTERNAL_MANAGED",
    "gce-regional-external": "EXTERNAL_MANAGED",
}


class InvalidIngressError(Exception):
    pass


def _class(ingress: Json) -> str:
    return annotations(ingress).get("kubernetes.io/ingress.class", "")


def is_gce(ingress: Json) -> bool:
    return _class(ingress) in _SCHEMES if _class(ingress) else "ingressClassName" not in ingress["spec"]


def scheme(ingress: Json) -> str:
    """A foreign class reads as global, whatever the load balancer was."""
    return _SCHEMES.get(_class(ingress), "EXTERNAL")


def is_regional(ingress: Json) -> bool:
    return scheme(ingress) != "EXTERNAL"


def has_finalizer(ingress: Json) -> bool:
    return FINALIZER_V1 in finalizers(ingress) or FINALIZER_V2 in finalizers(ingress)


def is_v2(ingress: Json) -> bool:
    """Only the finalizer records the naming scheme, so an Ingress that has lost it is v1."""
    return FINALIZER_V2 in finalizers(ingress)


def needs_cleanup(ingress: Json) -> bool:
    """False for a terminating Ingress that only another's finalizer keeps: that one is built again."""
    return (is_terminating(ingress) and has_finalizer(ingress)) or not is_gce(ingress)


def neg_annotation(service: Json) -> Json:
    parsed: Json = json.loads(annotations(service).get("cloud.google.com/neg", "{}"))
    return parsed


@dataclass(frozen=True)
class Target:
    """A Service port as an Ingress names it. With no host, it is the default backend."""

    service: str
    port: int | str
    host: str | None = None
    path: str = ""

    def port_of(self, service: Json) -> Json | None:
        ports = service["spec"].get("ports", [])
        return next((port for port in ports if self.port in (port["port"], port.get("name"))), None)


SYSTEM_DEFAULT = Target("kube-system/default-http-backend", "http")


def targets(ingress: Json) -> Iterator[Target]:
    def target(backend: Json, host: str | None = None, path: str = "") -> Target:
        service = backend.get("service", {"name": "", "port": {"name": ""}})
        port = service["port"].get("number") or service["port"]["name"]
        return Target(f"{ingress['metadata']['namespace']}/{service['name']}", port, host, path)

    for rule in ingress["spec"].get("rules", []):
        for entry in rule.get("http", {}).get("paths", []):
            yield target(entry["backend"], rule.get("host", "*"), entry.get("path") or "/*")
    default = ingress["spec"].get("defaultBackend")
    yield target(default) if default else SYSTEM_DEFAULT


@dataclass(frozen=True)
class Backend:
    target: Target
    name: str
    scheme: str
    neg: str | None
    port: int  # On the pods behind a NEG, otherwise on the nodes.


def backend_for(ingress: Json, target: Target, services: Informer, names: Names) -> Backend | None:
    service = services.get(target.service)
    port = target.port_of(service) if service else None
    if not service or not port:
        return None
    wants_neg = neg_annotation(service).get("ingress", False)
    if not wants_neg and "nodePort" not in port:
        return None
    if not wants_neg and not is_regional(ingress):
        node_port = port["nodePort"]
        return Backend(target, names.node_port_backend(node_port), scheme(ingress), None, node_port)
    namespace, service_name = target.service.split("/")
    name = neg = names.neg(namespace, service_name, port["port"])
    if scheme(ingress) == "EXTERNAL_MANAGED":
        name = names.regional_external_backend(namespace, service_name, port["port"])
    pod_port = port["targetPort"] if isinstance(port["targetPort"], int) else port["port"]
    return Backend(target, name, scheme(ingress), neg, pod_port)


def known_backends(ingresses: list[Json], services: Informer, names: Names) -> list[Backend]:
    """Skips what does not resolve, so the backend of a deleted Service counts as garbage."""
    found = (backend_for(item, target, services, names) for item in ingresses for target in targets(item))
    return [backend for backend in found if backend]
