"""The parts of a resource that ARM interprets: its children and its links. The rest is kept as sent."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..common.messages import Json
from .ids import Id

_CHILDREN = {
    "loadBalancers": (
        "frontendIPConfigurations",
        "backendAddressPools",
        "loadBalancingRules",
        "probes",
        "inboundNatRules",
        "inboundNatPools",
        "outboundRules",
    ),
    "applicationGateways": (
        "gatewayIPConfigurations",
        "frontendIPConfigurations",
        "frontendPorts",
        "backendAddressPools",
        "backendHttpSettingsCollection",
        "probes",
        "httpListeners",
        "urlPathMaps",
        "requestRoutingRules",
        "redirectConfigurations",
        "sslCertificates",
    ),
    "networkInterfaces": ("ipConfigurations",),
    "networkSecurityGroups": ("securityRules",),
    "privateLinkServices": ("ipConfigurations", "privateEndpointConnections"),
    "trafficControllers": ("frontends",),
    "virtualNetworks": ("subnets",),
}

#: Children with a PUT and a DELETE of their own. The others change only with their parent.
WRITABLE_CHILDREN = {
    ("loadBalancers", "backendAddressPools"),
    ("networkSecurityGroups", "securityRules"),
    ("privateLinkServices", "privateEndpointConnections"),
    ("virtualNetworks", "subnets"),
}

# By kind: the way to a link, and the read-only property under which its target shows it, if any.
_LINKS = {
    "loadBalancers": {
        "frontendIPConfigurations.publicIPAddress": "ipConfiguration",
        "frontendIPConfigurations.subnet": "ipConfigurations",
        "backendAddressPools.virtualNetwork": "",
        "backendAddressPools.loadBalancerBackendAddresses.virtualNetwork": "",
        "loadBalancingRules.frontendIPConfiguration": "loadBalancingRules",
        "loadBalancingRules.backendAddressPool": "loadBalancingRules",
        "loadBalancingRules.probe": "loadBalancingRules",
        "inboundNatRules.frontendIPConfiguration": "inboundNatRules",
        "inboundNatPools.frontendIPConfiguration": "inboundNatPools",
        "outboundRules.frontendIPConfigurations": "outboundRules",
        "outboundRules.backendAddressPool": "outboundRules",
    },
    "applicationGateways": {
        "frontendIPConfigurations.publicIPAddress": "ipConfiguration",
        "frontendIPConfigurations.subnet": "ipConfigurations",
        "backendHttpSettingsCollection.probe": "",
        "httpListeners.frontendIPConfiguration": "",
        "httpListeners.frontendPort": "",
        "httpListeners.sslCertificate": "",
        "requestRoutingRules.httpListener": "",
        "requestRoutingRules.urlPathMap": "",
        "requestRoutingRules.backendAddressPool": "",
        "requestRoutingRules.backendHttpSettings": "",
        "urlPathMaps.pathRules.backendAddressPool": "",
        "urlPathMaps.pathRules.backendHttpSettings": "",
    },
    "networkInterfaces": {
        "ipConfigurations.subnet": "ipConfigurations",
        "ipConfigurations.publicIPAddress": "ipConfiguration",
        "ipConfigurations.loadBalancerBackendAddressPools": "backendIPConfigurations",
    },
    "networkSecurityGroups": {
        "securityRules.sourceApplicationSecurityGroups": "",
        "securityRules.destinationApplicationSecurityGroups": "",
    },
    "privateLinkServices": {
        "ipConfigurations.subnet": "ipConfigurations",
        "loadBalancerFrontendIpConfigurations": "",
    },
    "virtualMachineScaleSets": {
        "virtualMachineProfile.networkProfile.networkInterfaceConfigurations.ipConfigurations"
        ".loadBalancerBackendAddressPools": "backendIPConfigurations",
    },
}
_BACKLINKS = {name for links in _LINKS.values() for name in links.values() if name}


@dataclass(frozen=True)
class Link:
    #: The resource or child that holds the link, under the property `name`.
    holder: Json
    name: str
    reference: Json
    backlink: str
    #: The id of the holder or, if it has none, of the nearest thing around it that has.
    source: str

    @property
    def target(self) -> str:
        return str(self.reference.get("id", "")).lower()


def collections(kind: str) -> tuple[str, ...]:
    return _CHILDREN.get(kind, ())


def parts(resource: Json) -> Iterator[Json]:
    """The resource, then each of its children."""
    yield resource
    for collection in collections(Id.parse(resource["id"]).kind):
        yield from resource["properties"][collection]


def links(resource: Json) -> Iterator[Link]:
    for way, backlink in _LINKS.get(Id.parse(resource["id"]).kind, {}).items():
        *steps, name = way.split(".")
        holders = [(resource, resource["id"])]
        for step in steps:
            holders = [
                (found, found.get("id", source))
                for holder, source in holders
                for found in _under(holder, step)
            ]
        for holder, source in holders:
            for reference in _under(holder, name):
                yield Link(holder, name, reference, backlink, source)


def shown_sources(link: Link, resource: Json) -> list[str]:
    """What the target shows of a link in `resource`. A scale set shows as its instances, if it has any."""
    if Id.parse(resource["id"]).kind != "virtualMachineScaleSets":
        return [link.source]
    return [
        link.source.replace("/virtualMachines/0/", f"/virtualMachines/{index}/")
        for index in range(resource.get("sku", {}).get("capacity", 1))
    ]


def drop_derived(resource: Json) -> None:
    """Removes what clients echo but ARM works out itself: backlinks, and copies of linked resources."""
    own = collections(Id.parse(resource["id"]).kind)
    for part in parts(resource):
        for name in _BACKLINKS.difference(own) if part is resource else _BACKLINKS:
            part["properties"].pop(name, None)
    for link in links(resource):
        for name in link.reference.keys() - {"id"}:
            del link.reference[name]


def _under(node: Json, name: str) -> list[Json]:
    value = node.get("properties", node).get(name) or []
    return value if isinstance(value, list) else [value]
