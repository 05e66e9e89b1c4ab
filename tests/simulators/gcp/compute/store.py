"""The resources, and the rules that keep them consistent."""

import base64
import itertools
import re
from datetime import UTC, datetime

from . import addresses
from .catalog import LINK, QUOTA_METRICS, Location, canonical, kind, locate, references, scope_fields
from .wire import ApiError, Json, invalid, not_found

_NAME = re.compile("[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_IMMUTABLE = ("kind", "id", "name", "selfLink", "creationTimestamp", "region", "zone")
_IP_FIELDS = {"addresses": "address", "forwardingRules": "IPAddress"}
_DEFAULTS: dict[str, Json] = {
    "addresses": {"addressType": "EXTERNAL", "networkTier": "PREMIUM"},
    "backendServices": {"loadBalancingScheme": "EXTERNAL", "sessionAffinity": "NONE"},
    "firewalls": {"direction": "INGRESS", "priority": 1000},
    "forwardingRules": {"loadBalancingScheme": "EXTERNAL", "networkTier": "PREMIUM", "IPProtocol": "TCP"},
    "targetPools": {"sessionAffinity": "NONE"},
}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Store:
    def __init__(self) -> None:
        self.resources: dict[Location, Json] = {}
        # The instances of a group and the endpoints of a NEG, which the resource itself does not show.
        self.members: dict[Location, list[Json]] = {}
        # The paths that each resource keeps in use.
        self._held: dict[Location, set[str]] = {}
        self.quotas = {"TARGET_POOLS": 50}
        self._serial = itertools.count(1)
        self._hosts = itertools.count(1)

    def new_id(self) -> str:
        # Beyond int64 and the precision of a double, to catch a client that parses ids as either.
        return str(2**63 + next(self._serial))

    def get(self, at: Location) -> Json:
        if at not in self.resources:
            raise not_found(at.path)
        return self.resources[at]

    def view(self, at: Location) -> Json:
        """A copy of the resource, with the fields that the API derives."""
        resource: Json = canonical(self.get(at), at.project)
        if at.collection == "addresses":
            users = [
                rule["selfLink"]
                for other, rule in self.resources.items()
                if addresses.is_same(rule.get("IPAddress", ""), resource["address"])
                and other.parent == at.parent
            ]
            resource |= {"status": "IN_USE", "users": users} if users else {"status": "RESERVED"}
        elif at.collection in ("instanceGroups", "networkEndpointGroups"):
            resource["size"] = len(self.members.get(at, []))
        return resource

    def usage(self, project: str, metric: str) -> int:
        return sum(
            at.project == project and QUOTA_METRICS.get(at.collection) == metric for at in self.resources
        )

    def check_new(self, at: Location, body: Json) -> None:
        if not _NAME.fullmatch(at.name):
            raise invalid("resource.name", at.name, f"Must be a match of regex '{_NAME.pattern}'")
        if at in self.resources:
            raise ApiError(409, "alreadyExists", f"The resource '{at.path}' already exists")
        ip = body.get("address")
        if ip and any(other.get("address") == ip for other in self.resources.values()):
            raise invalid("resource.address", ip, "Specified IP address is already reserved.")
        self.check_references(at, body)

    def check_references(self, at: Location, body: Json) -> None:
        for path in references(canonical(body, at.project)):
            if locate(path) not in self.resources:
                raise not_found(path)

    def check_quota(self, at: Location) -> None:
        metric = QUOTA_METRICS.get(at.collection, "")
        if metric in self.quotas and self.usage(at.project, metric) >= self.quotas[metric]:
            message = f"Quota '{metric}' exceeded.  Limit: {self.quotas[metric]:.1f} globally."
            raise ApiError(403, "quotaExceeded", message)

    def check_unused(self, at: Location) -> None:
        path = at.path
        if at.collection == "disks" and (users := self.resources.get(at, {}).get("users")):
            message = f"The disk resource '{path}' is already being used by '{users[0]}'"
            raise ApiError(400, "resourceInUseByAnotherResource", message)
        for holder, held in self._held.items():
            if path in held:
                noun = re.sub("([A-Z])", r"_\1", kind(at.collection).removeprefix("compute#")).lower()
                message = f"The {noun} resource '{path}' is already being used by '{holder.path}'"
                raise ApiError(400, "resourceInUseByAnotherResource", message)

    def create(self, at: Location, body: Json) -> None:
        identity = {
            "kind": kind(at.collection),
            "id": self.new_id(),
            "name": at.name,
            "selfLink": LINK + at.path,
        }
        resource = {"creationTimestamp": timestamp()} | body | identity | scope_fields(at)
        resource.pop("privateKey", None)
        ip_field = _IP_FIELDS.get(at.collection)
        if ip_field and not resource.get(ip_field):
            resource |= addresses.assign(at, body, next(self._hosts))
        self._save(at, resource)

    def replace(self, at: Location, body: Json) -> None:
        kept = {key: value for key, value in self.get(at).items() if key in _IMMUTABLE}
        if (ip_field := _IP_FIELDS.get(at.collection)) and not body.get(ip_field):
            kept[ip_field] = self.get(at)[ip_field]
        self._save(at, body | kept)

    def remove(self, at: Location) -> None:
        self.get(at)
        del self.resources[at], self._held[at]
        self.members.pop(at, None)
        # A deleted instance leaves its groups, though not the target pools that list it.
        for group, members in self.members.items():
            self.members[group] = [each for each in members if each.get("instance") != LINK + at.path]

    def _save(self, at: Location, body: Json) -> None:
        # The API leaves out empty lists and nulls.
        present = {key: value for key, value in body.items() if value not in (None, [])}
        resource = _DEFAULTS.get(at.collection, {}) | canonical(present, at.project)
        if at.collection in ("backendServices", "forwardingRules", "instanceGroups", "urlMaps"):
            resource["fingerprint"] = base64.b64encode(next(self._serial).to_bytes(8)).decode()
        self.resources[at] = resource
        self._held[at] = set(references(resource))
