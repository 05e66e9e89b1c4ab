"""The L4 controllers: internal load balancers with subsetting, and external ones with backend services."""

import json

from ..compute.wire import Json
from ..names import from_service_uid, suffixed
from .cloud import HEALTH_CHECK_RANGES
from .context import Context
from .kube import annotations, finalizers, is_terminating, key_of

INTERNAL = "gke.networking.io/l4-ilb-v2"
EXTERNAL_GROUPS = "gke.networking.io/l4-netlb-v2"
EXTERNAL_NEGS = "gke.networking.io/l4-netlb-v3"

_INTERNAL_CLASS = "networking.gke.io/l4-regional-internal"
_EXTERNAL_CLASS = "networking.gke.io/l4-regional-external"
_STATUS = "service.kubernetes.io/"
_STATUS_KEYS = (
    "tcp-forwarding-rule",
    "udp-forwarding-rule",
    "backend-service",
    "healthcheck",
    "firewall-rule",
    "firewall-rule-for-hc",
)


def _wants(service: Json, *, internal: bool) -> bool:
    if service["spec"]["type"] != "LoadBalancer":
        return False
    if class_name := service["spec"].get("loadBalancerClass"):
        return bool(class_name == (_INTERNAL_CLASS if internal else _EXTERNAL_CLASS))
    notes = annotations(service)
    asked = notes.get("networking.gke.io/load-balancer-type") or notes.get(
        "cloud.google.com/load-balancer-type"
    )
    return (asked in ("Internal", "internal")) == internal


def wants_neg(service: Json) -> bool:
    if _wants(service, internal=True):
        return INTERNAL in finalizers(service)
    by_class = service["spec"].get("loadBalancerClass") == _EXTERNAL_CLASS
    return _wants(service, internal=False) and (by_class or EXTERNAL_NEGS in finalizers(service))


class L4:
    def __init__(self, context: Context) -> None:
        self._services = context.services
        self._kube, self._cloud, self._names = context.kube, context.cloud, context.names

    def sync(self, key: str) -> None:
        service = self._services.get(key)
        if service is None:
            return
        for finalizer in (INTERNAL, EXTERNAL_GROUPS, EXTERNAL_NEGS):
            if finalizer in finalizers(service):
                if is_terminating(service) or not _wants(service, internal=finalizer == INTERNAL):
                    self._delete(service, finalizer)
                else:
                    self._ensure(service, finalizer)
                return
        if claim := self._claim(service):
            if claim == EXTERNAL_NEGS and is_terminating(service):
                # The class alone is reason to clean up, finalizer or not.
                self._delete(service, claim)
            else:
                # Refused on a terminating Service, which is why L4 load balancers are not built again.
                self._ensure(self._kube.add_finalizer(service, claim), claim)

    def _claim(self, service: Json) -> str | None:
        by_class = "loadBalancerClass" in service["spec"]
        if _wants(service, internal=True):
            is_legacy = "gke.networking.io/l4-ilb-v1" in finalizers(service)
            return INTERNAL if by_class or (self._cloud.cluster.subsetting and not is_legacy) else None
        if not _wants(service, internal=False):
            return None
        if by_class:
            return EXTERNAL_NEGS
        return EXTERNAL_GROUPS if annotations(service).get("cloud.google.com/l4-rbs") == "enabled" else None

    def _rule(self, service: Json, finalizer: str) -> str:
        if finalizer != INTERNAL:
            return from_service_uid(service["metadata"]["uid"])
        namespace, name = key_of(service).split("/")
        return self._names.l4_rule(namespace, name, service["spec"]["ports"][0]["protocol"])

    def _ensure(self, service: Json, finalizer: str) -> None:
        cloud, spec, internal = self._cloud, service["spec"], finalizer == INTERNAL
        name, rule = self._names.l4_backend(*key_of(service).split("/")), self._rule(service, finalizer)
        protocol, ports = spec["ports"][0]["protocol"], sorted(port["port"] for port in spec["ports"])
        scheme = "INTERNAL" if internal else "EXTERNAL"
        description = _description(key_of(service))

        local = spec.get("externalTrafficPolicy") == "Local"
        check, check_port = (name, spec["healthCheckNodePort"]) if local else (self._shared_check, 10256)
        check_description = description if local else _shared_description("ILB" if internal else "XLB")
        check_link = cloud.ensure(
            f"{'global' if internal else cloud.region}/healthChecks/{check}",
            {"description": check_description, "type": "HTTP", "httpHealthCheck": {"port": check_port}},
        )["selfLink"]
        probes = {"IPProtocol": "tcp", "ports": [str(check_port)]}
        probes_description = description if local else _shared_description("")
        cloud.ensure_firewall(suffixed(check, "-fw"), probes_description, HEALTH_CHECK_RANGES, probes)

        common = {"description": description, "loadBalancingScheme": scheme}
        backend = f"{cloud.region}/backendServices/{name}"
        cloud.ensure(backend, common | {"protocol": protocol, "healthChecks": [check_link]})

        body: Json = common | {"IPProtocol": protocol, "backendService": cloud.link(backend)}
        if internal:
            body |= {"network": cloud.cluster.network, "subnetwork": cloud.cluster.subnetwork}
            body["ports"] = [str(port) for port in ports]
        else:
            body["portRange"] = f"{ports[0]}-{ports[-1]}"
        if "loadBalancerIP" in spec:
            body["IPAddress"] = spec["loadBalancerIP"]
        ip = cloud.ensure(f"{cloud.region}/forwardingRules/{rule}", body)["IPAddress"]

        traffic = {"IPProtocol": protocol.lower(), "ports": [str(port) for port in ports]}
        sources = spec.get("loadBalancerSourceRanges", ["0.0.0.0/0"])
        cloud.ensure_firewall(name, _description(key_of(service), ip), sources, traffic)

        if finalizer == EXTERNAL_GROUPS:
            groups = cloud.ensure_instance_groups(self._names.instance_group)
        else:
            groups = cloud.neg_links(name)
        cloud.ensure(
            backend, {"backends": [{"group": link, "balancingMode": "CONNECTION"} for link in groups]}
        )

        status = {
            f"{protocol.lower()}-forwarding-rule": rule,
            "backend-service": name,
            "healthcheck": check,
            "firewall-rule": name,
            "firewall-rule-for-hc": suffixed(check, "-fw"),
        }
        self._kube.publish_ip(service, ip)
        self._kube.annotate(service, {_STATUS + key: status.get(key) for key in _STATUS_KEYS})

    def _delete(self, service: Json, finalizer: str) -> None:
        cloud = self._cloud
        name, rule = self._names.l4_backend(*key_of(service).split("/")), self._rule(service, finalizer)
        cloud.delete(f"{cloud.region}/forwardingRules/{rule}")
        cloud.delete(f"{cloud.region}/addresses/{rule}")
        cloud.delete_firewall(name)
        cloud.delete_unless_used(f"{cloud.region}/backendServices/{name}")
        scope, other = ("global", cloud.region) if finalizer == INTERNAL else (cloud.region, "global")
        for check in (self._shared_check, name):
            deleted = cloud.delete_unless_used(f"{scope}/healthChecks/{check}")
            # The shared checks of both scopes rely on one firewall.
            if deleted and (check == name or cloud.get(f"{other}/healthChecks/{check}") is None):
                cloud.delete_firewall(suffixed(check, "-fw"))
        if finalizer == EXTERNAL_GROUPS:
            cloud.delete_instance_groups(self._names.instance_group)
        # The evidence goes before the finalizer does.
        self._kube.publish_ip(service, None)
        self._kube.annotate(service, {_STATUS + key: None for key in _STATUS_KEYS})
        self._kube.remove_finalizer(service, finalizer)

    @property
    def _shared_check(self) -> str:
        return self._names.l4_shared_health_check


def _description(service: str, ip: str | None = None) -> str:
    fields = {"networking.gke.io/service-name": service, "networking.gke.io/api-version": "ga"}
    if ip:
        fields["networking.gke.io/service-ip"] = ip
    return json.dumps(fields, separators=(",", ":"))


def _shared_description(family: str) -> str:
    """Names no Service. The text is data that a client may meet, so it is spelled as in the cloud."""
    text = f"This resource is shared by all L4 {family} Services using ExternalTrafficPolicy: Cluster."
    fields = json.loads(_description("")) | {"networking.gke.io/resource-description": text}
    return json.dumps(fields, separators=(",", ":"))
