"""Resources that users, or controllers newer than the one in the tests, would have made."""

from collections.abc import Sequence

from ..common.messages import Json
from .ids import GROUP, Id, resource_id
from .simulator import AzureSimulator
from .store import normalize


def add_public_ip(
    cloud: AzureSimulator,
    name: str,
    group: str = GROUP,
    *,
    tags: dict[str, str] | None = None,
    version: str = "IPv4",
) -> Json:
    """Without tags it is a user's own."""
    properties = {"publicIPAllocationMethod": "Static", "publicIPAddressVersion": version}
    body = {"sku": {"name": "Standard"}, "tags": tags or {}, "properties": properties}
    return cloud.put(resource_id("publicIPAddresses", name, group), body)


def add_frontend(
    cloud: AzureSimulator,
    balancer: str,
    name: str,
    *,
    public_ip: str = "",
    subnet: str = "",
    version: str = "IPv4",
    rules: Sequence[str] = (),
) -> Json:
    """Adds a frontend, with a rule and a probe for each of `rules`, and the load balancer if it is missing.

    `balancer` is an id, and so is one of `public_ip` and `subnet`.
    """
    identifier = f"{balancer}/frontendIPConfigurations/{name}"
    private = {"subnet": {"id": subnet}, "privateIPAddressVersion": version}
    frontend = {"name": name, "properties": {"publicIPAddress": {"id": public_ip}} if public_ip else private}
    with cloud.lock:
        resource = cloud.find(balancer) or normalize(balancer, {"sku": {"name": "Standard"}})
        properties = resource["properties"]
        properties["frontendIPConfigurations"].append(frontend)
        for port, rule in enumerate(rules, start=80):
            links = {
                "frontendIPConfiguration": {"id": identifier},
                "probe": {"id": f"{balancer}/probes/{rule}"},
            }
            properties["probes"].append({"name": rule, "properties": {"protocol": "Tcp", "port": port}})
            properties["loadBalancingRules"].append(
                {"name": rule, "properties": {"frontendPort": port, **links}}
            )
        cloud.put(balancer, resource)
        return cloud.get(identifier)


def add_security_rule(
    cloud: AzureSimulator, security_group: str, name: str, destinations: Sequence[str]
) -> Json:
    """One destination goes in the singular property and several in the plural, as the controller has it."""
    rule: Json = {
        "access": "Allow",
        "direction": "Inbound",
        "protocol": "Tcp",
        "sourceAddressPrefix": "Internet",
    }
    if len(destinations) == 1:
        rule["destinationAddressPrefix"] = destinations[0]
    else:
        rule["destinationAddressPrefixes"] = list(destinations)
    with cloud.edit(security_group) as resource:
        rules = resource["properties"]["securityRules"]
        rule["priority"] = max((each["properties"]["priority"] for each in rules), default=499) + 1
        rules.append({"name": name, "properties": rule})
    return cloud.get(f"{security_group}/securityRules/{name}")


def add_private_link_service(
    cloud: AzureSimulator,
    name: str,
    frontend: str,
    group: str = GROUP,
    *,
    tags: dict[str, str] | None = None,
    connections: Sequence[str] = (),
) -> Json:
    """Attaches it to the frontend with the id `frontend`."""
    approved = {"privateLinkServiceConnectionState": {"status": "Approved"}}
    properties = {
        "loadBalancerFrontendIpConfigurations": [{"id": frontend}],
        "privateEndpointConnections": [{"name": each, "properties": dict(approved)} for each in connections],
    }
    body = {"tags": tags or {}, "properties": properties}
    return cloud.put(resource_id("privateLinkServices", name, group), body)


def add_scale_set(cloud: AzureSimulator, name: str, pool: str) -> Json:
    """A scale set of one machine in the pool with the id `pool`, which can then not be deleted."""
    identifier = resource_id("virtualMachineScaleSets", name, Id.parse(pool).group)
    configuration = {
        "id": f"{identifier}/virtualMachines/0/networkInterfaces/{name}/ipConfigurations/ipconfig1",
        "name": "ipconfig1",
        "properties": {"loadBalancerBackendAddressPools": [{"id": pool}]},
    }
    interface = {"name": name, "properties": {"ipConfigurations": [configuration]}}
    profile = {"networkProfile": {"networkInterfaceConfigurations": [interface]}}
    return cloud.put(identifier, {"properties": {"virtualMachineProfile": profile}})


def add_application_gateway(
    cloud: AzureSimulator, name: str = "gateway", group: str = GROUP, *, private_subnet: str = ""
) -> Json:
    """A running gateway with a public frontend, and a private one if given the id of a subnet."""
    address = add_public_ip(cloud, f"{name}-ip", group)
    frontends = [{"name": "public", "properties": {"publicIPAddress": {"id": address["id"]}}}]
    if private_subnet:
        frontends.append({"name": "private", "properties": {"subnet": {"id": private_subnet}}})
    properties = {
        "sku": {"name": "Standard_v2", "tier": "Standard_v2", "capacity": 1},
        "operationalState": "Running",
        "frontendIPConfigurations": frontends,
    }
    return cloud.put(resource_id("applicationGateways", name, group), {"properties": properties})
