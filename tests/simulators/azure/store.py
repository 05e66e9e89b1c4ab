"""The resources of every subscription, and what a write does to them."""

import itertools
import uuid
from collections import defaultdict
from copy import deepcopy

from ..common.messages import Json
from . import addresses, schema, validation
from .ids import LOCATION, Id, provider_of


class Store:
    """Not safe across threads: the simulator's lock guards it. What it returns are copies."""

    def __init__(self) -> None:
        self._resources: dict[str, Json] = {}
        self._links: dict[str, list[schema.Link]] = {}
        self._serials = itertools.count(1)

    def get(self, identifier: str) -> Json | None:
        """A top-level resource."""
        resource = self._resources.get(identifier.lower())
        return self._render([resource])[0] if resource else None

    def select(self, kind: str = "", group: str = "", subscription: str = "") -> list[Json]:
        """In order of id. An empty argument matches everything."""
        chosen = [
            resource
            for key, resource in sorted(self._resources.items())
            if kind in ("", (at := Id.parse(key)).kind)
            and group.lower() in ("", at.group)
            and subscription.lower() in ("", at.subscription)
        ]
        return self._render(chosen)

    def put(self, identifier: str, body: Json, state: str) -> None:
        key = identifier.lower()
        old = self._resources.get(key)
        new = normalize(old["id"] if old else identifier, body)
        others = [resource for other, resource in self._resources.items() if other != key]
        existing = {part["id"].lower(): part for other in others for part in schema.parts(other)}
        leaving = _ids(old) - _ids(new)
        validation.check_content(new)
        validation.check_links(new, existing, self._foreign_links(key))
        validation.check_unused(leaving, self._foreign_links(key))
        addresses.assign_private(new, old, others, existing)
        kept = old["properties"] if old else {}
        new["properties"]["resourceGuid"] = kept.get("resourceGuid") or str(uuid.uuid4())
        # Read-only, so a client's write leaves it out.
        if "virtualMachine" in kept:
            new["properties"]["virtualMachine"] = kept["virtualMachine"]
        if Id.parse(key).kind == "publicIPAddresses":
            version = new["properties"].setdefault("publicIPAddressVersion", "IPv4")
            new["properties"]["ipAddress"] = kept.get("ipAddress") or addresses.public(
                version, next(self._serials)
            )
        self._resources[key] = new
        self._relink(key, list(schema.links(new)), leaving)
        self.set_state(key, state)

    def check_removable(self, identifier: str) -> None:
        key = identifier.lower()
        validation.check_unused(_ids(self._resources[key]), self._foreign_links(key))
        validation.check_no_endpoints(self._resources[key])
        validation.check_detached(self._resources[key])

    def remove(self, identifier: str) -> None:
        key = identifier.lower()
        self._relink(key, [], _ids(self._resources.pop(key, None)))

    def set_state(self, identifier: str, state: str) -> None:
        for part in schema.parts(self._resources[identifier.lower()]):
            part["properties"]["provisioningState"] = state
        self._touch(identifier)

    def _touch(self, identifier: str) -> None:
        resource = self._resources.get(identifier.lower())
        # A disk has no ETag.
        if resource and Id.parse(identifier).kind != "disks":
            etag = f'W/"{uuid.uuid4()}"'
            for part in schema.parts(resource):
                part["etag"] = etag

    def _foreign_links(self, key: str) -> list[schema.Link]:
        return [link for other, links in self._links.items() if other != key for link in links]

    def _relink(self, key: str, links: list[schema.Link], leaving: set[str]) -> None:
        before = {link.target for link in self._links.pop(key, [])}
        if links:
            self._links[key] = links
        # Gaining or losing a user changes a resource's ETag, though nobody wrote to it.
        for target in before ^ {link.target for link in links}:
            self._touch(Id.parse(target).top)
        for link in self._foreign_links(key):
            if link.target in leaving and link.name == "loadBalancerBackendAddressPools":
                link.holder["properties"][link.name].remove(link.reference)
                owner = Id.parse(link.source).top.lower()
                self._links[owner] = list(schema.links(self._resources[owner]))

    def _render(self, resources: list[Json]) -> list[Json]:
        incoming = defaultdict(list)
        for key, links in self._links.items():
            for link in links:
                incoming[link.target].append((link, self._resources[key]))
        copies = deepcopy(resources)
        for part in itertools.chain.from_iterable(map(schema.parts, copies)):
            for link, user in incoming[part["id"].lower()]:
                if link.backlink == "ipConfiguration":
                    part["properties"][link.backlink] = {"id": link.source}
                elif link.backlink:
                    for source in schema.shown_sources(link, user):
                        part["properties"].setdefault(link.backlink, []).append({"id": source})
        return copies


def normalize(identifier: str, body: Json) -> Json:
    """A copy of `body` with the ids, types and empty lists that ARM fills in."""
    parsed = Id.parse(identifier)
    kind = f"{provider_of(parsed.kind)}/{parsed.kind}"
    resource = {"location": LOCATION, **deepcopy(body), "id": identifier, "name": parsed.name, "type": kind}
    properties = resource.setdefault("properties", {})
    for collection in schema.collections(parsed.kind):
        properties[collection] = properties.get(collection) or []
        for child in properties[collection]:
            child.update(id=f"{identifier}/{collection}/{child['name']}", type=f"{kind}/{collection}")
            child.setdefault("properties", {})
    schema.drop_derived(resource)
    return resource


def _ids(resource: Json | None) -> set[str]:
    return {part["id"].lower() for part in schema.parts(resource)} if resource else set()
