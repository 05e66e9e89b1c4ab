"""Hands out public and private addresses."""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from itertools import islice

from ..common.messages import ApiError, Json
from . import schema

_PUBLIC = {"IPv4": ip_network("198.18.0.0/15"), "IPv6": ip_network("2001:db8::/64")}
# Azure keeps the network address of a subnet and the three after it.
_RESERVED = 4


def public(version: str, serial: int) -> str:
    return str(_PUBLIC[version][serial])


def private_in_use(resources: Iterable[Json]) -> dict[str, str]:
    """The id of the holder of each private address."""
    return {
        part["properties"]["privateIPAddress"]: part["id"]
        for resource in resources
        for part in schema.parts(resource)
        if part["properties"].get("privateIPAddress")
    }


def assign_private(new: Json, old: Json | None, others: Iterable[Json], subnets: dict[str, Json]) -> None:
    """Gives an address to every part of `new` that sits in a subnet."""
    wanting = [link for link in schema.links(new) if link.name == "subnet"]
    if not wanting:
        return
    taken = set(private_in_use(others))
    before = {
        (link.source.lower(), link.target): link.holder["properties"]["privateIPAddress"]
        for link in (schema.links(old) if old else ())
        if link.name == "subnet"
    }
    for link in wanting:
        properties = link.holder["properties"]
        if properties.setdefault("privateIPAllocationMethod", "Dynamic").lower() != "static":
            properties["privateIPAddress"] = before.get((link.source.lower(), link.target))
    # Those that have an address go first, so that a newcomer cannot take it.
    for link in sorted(wanting, key=lambda link: not link.holder["properties"].get("privateIPAddress")):
        properties = link.holder["properties"]
        version = properties.setdefault("privateIPAddressVersion", "IPv4")
        address = _choose(properties.get("privateIPAddress"), version, subnets[link.target], taken)
        properties["privateIPAddress"] = address
        taken.add(address)


def _choose(wanted: str | None, version: str, subnet: Json, taken: set[str]) -> str:
    prefixes = subnet["properties"].get("addressPrefixes") or [subnet["properties"]["addressPrefix"]]
    networks = [network for network in map(ip_network, prefixes) if f"IPv{network.version}" == version]
    if wanted:
        if not any(ip_address(wanted) in network for network in networks):
            raise ApiError(400, "PrivateIPAddressNotInSubnet", f"{wanted} is outside {subnet['id']}.")
        if wanted in taken:
            raise ApiError(400, "PrivateIPAddressInUse", f"{wanted} is already allocated.")
        return wanted
    # The lowest free one, so that a freed address is reused at once.
    for network in networks:
        for address in map(str, islice(network.hosts(), _RESERVED - 1, None)):
            if address not in taken:
                return address
    raise ApiError(400, "SubnetIsFull", f"{subnet['id']} has no free {version} address.")
