"""Why ARM refuses a change."""

from collections import Counter
from collections.abc import Collection, Iterable

from ..common.messages import ApiError, Json
from . import schema
from .ids import Id

# By the kind of the target and of the resource that links to it.
_IN_USE = {
    ("publicIPAddresses", "loadBalancers"): "PublicIPAddressCannotBeDeleted",
    ("publicIPAddresses", "applicationGateways"): "PublicIPAddressCannotBeDeleted",
    ("publicIPAddresses", "networkInterfaces"): "PublicIPAddressCannotBeDeleted",
    ("loadBalancers", "virtualMachineScaleSets"): "LoadBalancerInUseByVirtualMachineScaleSet",
    ("loadBalancers", "privateLinkServices"): "LoadBalancerInUseByPrivateLinkService",
}


def check_etag(resource: Json | None, if_match: str | None) -> None:
    if if_match and (resource is None or if_match not in ("*", resource.get("etag"))):
        raise ApiError(
            412, "PreconditionFailed", "The resource has changed.", detail="PreconditionFailedEtagMismatch"
        )


def check_content(resource: Json) -> None:
    """What can be told from the resource alone."""
    properties = resource["properties"]
    _unique((part["id"].lower() for part in schema.parts(resource)), "DuplicateResourceName")
    match Id.parse(resource["id"]).kind:
        case "loadBalancers" if not properties["frontendIPConfigurations"]:
            raise ApiError(400, "LoadBalancerMustHaveFrontend", "A load balancer needs a frontend.")
        case "networkSecurityGroups":
            rules = [rule["properties"] for rule in properties["securityRules"]]
            _unique((f"{r.get('direction')} {r.get('priority')}" for r in rules), "SecurityRuleConflict")
            for rule in rules:
                _check_destination(rule)


def check_links(resource: Json, existing: Collection[str], foreign: Iterable[schema.Link]) -> None:
    """Every link must lead somewhere, and a public IP has one user."""
    own = {part["id"].lower() for part in schema.parts(resource)}
    attached = {link.target for link in foreign if link.name == "publicIPAddress"}
    for link in schema.links(resource):
        if link.target not in own and link.target not in existing:
            raise ApiError(400, "InvalidResourceReference", f"{link.source} links to missing {link.target}.")
        if link.name == "publicIPAddress":
            if link.target in attached:
                raise ApiError(400, "PublicIPAddressInUse", f"{link.target} is attached already.")
            attached.add(link.target)


def check_unused(leaving: Collection[str], foreign: Iterable[schema.Link]) -> None:
    for link in foreign:
        kinds = (Id.parse(link.target).kind, Id.parse(link.source).kind)
        # A plain machine does not protect a pool: it is dropped from it, and loses its traffic.
        if link.target in leaving and kinds != ("loadBalancers", "networkInterfaces"):
            code = _IN_USE.get(kinds, "InUseResourceCannotBeDeleted")
            raise ApiError(400, code, f"{link.target} is in use by {link.source}.")


def check_no_endpoints(resource: Json) -> None:
    if resource["properties"].get("privateEndpointConnections"):
        code = "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted"
        raise ApiError(400, code, f"{resource['id']} still has connections.")


def check_detached(resource: Json) -> None:
    if resource["properties"].get("diskState", "Unattached") != "Unattached":
        raise ApiError(409, "OperationNotAllowed", f"{resource['id']} is in use.")


def _check_destination(rule: Json) -> None:
    ways = ("destinationAddressPrefix", "destinationAddressPrefixes", "destinationApplicationSecurityGroups")
    if sum(bool(rule.get(way)) for way in ways) != 1:
        code = "SecurityRuleParameterMissingOrInvalid"
        raise ApiError(400, code, "A security rule needs exactly one form of destination.")


def _unique(values: Iterable[str], code: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ApiError(400, code, f"{value} occurs {count} times.")
