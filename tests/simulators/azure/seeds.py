"""Resources that users, or controllers newer than the one in the tests, would have made."""

from collections.abc import Sequence

from ..common.messages import Json
from .ids import GROUP, SUBSCRIPTION, Id, resource_id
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
    if len(destinations) == 1:
        return _add_rule(cloud, security_group, name, {"destinationAddressPrefix": destinations[0]})
    return _add_rule(cloud, security_group, name, {"destinationAddressPrefixes": list(destinations)})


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


def add_scale_set(
    cloud: AzureSimulator,
    name: str,
    *pools: str,
    capacity: int = 1,
    tags: dict[str, str] | None = None,
    subscription: str = SUBSCRIPTION,
) -> Json:
    """Its machines are in the pools with these ids, which cannot be deleted even if it has none."""
    identifier = resource_id("virtualMachineScaleSets", name, Id.parse(pools[0]).group, subscription)
    configuration = {
        "id": f"{identifier}/virtualMachines/0/networkInterfaces/{name}/ipConfigurations/ipconfig1",
        "name": "ipconfig1",
        "properties": {"loadBalancerBackendAddressPools": [{"id": pool} for pool in pools]},
    }
    interface = {"name": name, "properties": {"ipConfigurations": [configuration]}}
    profile = {"networkProfile": {"networkInterfaceConfigurations": [interface]}}
    sku = {"name": "Standard_D2s_v5", "tier": "Standard", "capacity": capacity}
    body = {"sku": sku, "tags": tags or {}, "properties": {"virtualMachineProfile": profile}}
    return cloud.put(identifier, body)


def add_ip_pool(
    cloud: AzureSimulator, balancer: str, name: str, network: str, addresses: Sequence[str]
) -> Json:
    """A pool that lists addresses instead of interfaces. `balancer` and `network` are ids."""
    members = [
        {"name": f"member-{index}", "properties": {"ipAddress": address}}
        for index, address in enumerate(addresses)
    ]
    properties = {"virtualNetwork": {"id": network}, "loadBalancerBackendAddresses": members}
    with cloud.edit(balancer) as resource:
        resource["properties"]["backendAddressPools"].append({"name": name, "properties": properties})
    return cloud.get(f"{balancer}/backendAddressPools/{name}")


def add_application_security_rule(cloud: AzureSimulator, security_group: str, name: str) -> Json:
    """A user's rule whose destination is a new application security group of the same name."""
    at = Id.parse(security_group)
    members = cloud.put(resource_id("applicationSecurityGroups", name, at.group, at.subscription), {})
    destination = {"destinationApplicationSecurityGroups": [{"id": members["id"]}]}
    return _add_rule(cloud, security_group, name, destination)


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


def _add_rule(cloud: AzureSimulator, security_group: str, name: str, destination: Json) -> Json:
    rule: Json = {
        "access": "Allow",
        "direction": "Inbound",
        "protocol": "Tcp",
        "sourceAddressPrefix": "Internet",
    }
    with cloud.edit(security_group) as resource:
        rules = resource["properties"]["securityRules"]
        rule["priority"] = max((each["properties"]["priority"] for each in rules), default=499) + 1
        rules.append({"name": name, "properties": rule | destination})
    return cloud.get(f"{security_group}/securityRules/{name}")
