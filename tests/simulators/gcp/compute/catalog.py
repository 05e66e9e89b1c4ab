"""The collections that exist, where they live, and how they refer to one another."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

# Links name this host whichever one was called.
LINK = "https://www.googleapis.com/compute/v1/"

_BOTH = ("global", "regions")
SCOPES: dict[str, tuple[str, ...]] = {
    "addresses": _BOTH,
    "backendServices": _BOTH,
    "disks": ("regions", "zones"),
    "firewalls": ("global",),
    "forwardingRules": _BOTH,
    "healthChecks": _BOTH,
    "httpHealthChecks": ("global",),
    "instanceGroups": ("zones",),
    "instances": ("zones",),
    "networkAttachments": ("regions",),
    "networkEndpointGroups": ("global", "regions", "zones"),
    "networks": ("global",),
    "packetMirrorings": ("regions",),
    "routers": ("regions",),
    "routes": ("global",),
    "securityPolicies": _BOTH,
    "serviceAttachments": ("regions",),
    "snapshots": ("global",),
    "sslCertificates": _BOTH,
    "sslPolicies": _BOTH,
    "subnetworks": ("regions",),
    "targetHttpProxies": _BOTH,
    "targetHttpsProxies": _BOTH,
    "targetInstances": ("zones",),
    "targetPools": ("regions",),
    "targetVpnGateways": ("regions",),
    "urlMaps": _BOTH,
    "vpnGateways": ("regions",),
}

QUOTA_METRICS = {
    "addresses": "STATIC_ADDRESSES",
    "backendServices": "BACKEND_SERVICES",
    "firewalls": "FIREWALLS",
    "forwardingRules": "FORWARDING_RULES",
    "healthChecks": "HEALTH_CHECKS",
    "httpHealthChecks": "HEALTH_CHECKS",
    "networkEndpointGroups": "NETWORK_ENDPOINT_GROUPS",
    "sslCertificates": "SSL_CERTIFICATES",
    "targetPools": "TARGET_POOLS",
    "urlMaps": "URL_MAPS",
}

# A link in one of these fields must resolve, and keeps its target from being deleted. Addresses are not
# among them: releasing one that a rule uses succeeds, and the controllers rely on that.
_HOLDING = frozenset(
    {
        "backendService",
        "defaultService",
        "group",
        "healthChecks",
        "natSubnets",
        "network",
        "securityPolicy",
        "service",
        "sslCertificates",
        "sslPolicy",
        "subnetwork",
        "target",
        "urlMap",
    }
)
_LINKING = _HOLDING | {"instance", "instances", "nextHopInstance", "sourceDisk", "users"}
# The `service` in one of these is a bare name in Service Directory, not a backend service.
_WITHOUT_LINKS = "serviceDirectoryRegistrations"

_PATH = re.compile(
    r"projects/([^/]+)/(global|regions/[^/]+|zones/[^/]+)/([^/]+)(?:/([^/]+)(?:/([^/]+))?)?",
)


class Location(NamedTuple):
    project: str
    scope: str
    collection: str
    name: str = ""
    verb: str = ""

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/{self.scope}"

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.collection}/{self.name}"


def locate(path: str) -> Location | None:
    """Parses a path, unless the API has no such collection in that kind of scope."""
    match = _PATH.fullmatch(path)
    if not match:
        return None
    at = Location(*match.groups(""))
    known = at.collection == "operations" or at.scope.split("/")[0] in SCOPES.get(at.collection, ())
    return at if known else None


def kind(collection: str) -> str:
    return "compute#" + re.sub("(?<=ss)es$|s$", "", re.sub("ies$", "y", collection))


def scope_fields(at: Location) -> dict[str, str]:
    field = {"regions": "region", "zones": "zone"}.get(at.scope.split("/")[0])
    return {field: LINK + at.parent} if field else {}


def canonical(value: Any, project: str, field: str = "") -> Any:
    """A deep copy with every link, whether partial or on another host, spelled as the API returns it."""
    if field == _WITHOUT_LINKS:
        return deepcopy(value)
    if isinstance(value, dict):
        return {key: canonical(item, project, key) for key, item in value.items()}
    if isinstance(value, list):
        return [canonical(item, project, field) for item in value]
    if field in _LINKING and isinstance(value, str) and value:
        # The service controller doubles a slash in the links to a pool's instances.
        _, found, rest = value.replace("//", "/").partition("projects/")
        return f"{LINK}projects/{rest}" if found else f"{LINK}projects/{project}/{value}"
    return value


def references(value: Any, field: str = "") -> Iterator[str]:
    """The paths that a canonical resource keeps in use."""
    if field == _WITHOUT_LINKS:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from references(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from references(item, field)
    elif field in _HOLDING and value:
        yield value.removeprefix(LINK)
