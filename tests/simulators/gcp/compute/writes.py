"""Turns a write into its effect. What the API refuses at once is raised here, the rest by the effect."""

from collections.abc import Callable
from typing import Any

from .catalog import Location, canonical
from .store import Store
from .wire import ApiError, Json

Effect = Callable[[], None]

# The field that each verb sets has the same name in the request and in the resource.
_SETTERS = {
    "setLabels": "labels",
    "setNamedPorts": "namedPorts",
    "setSslCertificates": "sslCertificates",
    "setTarget": "target",
    "setUrlMap": "urlMap",
}
_POOL_VERBS = ("addInstance", "removeInstance")
_MEMBER_VERBS = ("addInstances", "removeInstances", "attachNetworkEndpoints", "detachNetworkEndpoints")
VERBS = frozenset((*_SETTERS, *_POOL_VERBS, *_MEMBER_VERBS))


def insert(store: Store, at: Location, body: Json) -> Effect:
    store.check_new(at, body)

    def effect() -> None:
        store.check_new(at, body)
        store.check_quota(at)
        store.create(at, body)

    return effect


def delete(store: Store, at: Location, *, in_use_in_operation: bool) -> Effect:
    store.get(at)
    if not in_use_in_operation:
        store.check_unused(at)

    def effect() -> None:
        store.check_unused(at)
        store.remove(at)

    return effect


def update(store: Store, at: Location, body: Json, *, merge: bool) -> Effect:
    current = store.get(at).get("fingerprint")
    if body.get("fingerprint", current) != current:
        raise ApiError(412, "conditionNotMet", "Invalid fingerprint.")
    store.check_references(at, body)

    def effect() -> None:
        store.check_references(at, body)
        store.replace(at, store.get(at) | body if merge else body)

    return effect


def act(store: Store, at: Location, verb: str, body: Json) -> Effect:
    """One of `VERBS`."""
    store.get(at)
    body = canonical(body, at.project)
    if field := _SETTERS.get(verb):
        return update(store, at, {field: body.get(field)}, merge=True)
    given = body.get("instances") or body.get("networkEndpoints") or []

    def changed(current: list[Any], items: list[Any]) -> list[Any]:
        others = [item for item in current if item not in items]
        return others + items if verb.startswith(("add", "attach")) else others

    def effect() -> None:
        resource = store.get(at)
        if verb in _POOL_VERBS:
            instances = changed(resource.get("instances", []), [item["instance"] for item in given])
            store.replace(at, resource | {"instances": instances})
        else:
            store.members[at] = changed(store.members.get(at, []), given)

    return effect
