"""Azure Resource Manager's HTTP interface: paths, rights, paging and polling."""

import re
from copy import deepcopy
from urllib.parse import quote, urlencode

from ..common.messages import ApiError, Json, Request, Response
from . import rights, schema, validation
from .identity import Credential
from .ids import KINDS, LOCATION, SUBSCRIPTION, TENANT, Id, provider_of
from .operations import Operation, Operations
from .store import Store, normalize

_AKS_VERSION = "2025-02-01"


class Api:
    def __init__(self, store: Store, operations: Operations) -> None:
        self.subscriptions = {SUBSCRIPTION}
        #: Each resource group as a GET shows it, by its lower-case id.
        self.groups: dict[str, Json] = {}
        #: Lower-case names of the groups in which only the controller may write.
        self.locked_groups: set[str] = set()
        #: Start each listing with a page that has a link and no items.
        self.empty_first_page = False
        self._store = store
        self._operations = operations

    def serve(self, request: Request, caller: Credential, page_size: int) -> Response:
        if not request.query.get("api-version"):
            raise ApiError(400, "MissingApiVersionParameter", "api-version is required.")
        path = re.sub("/+", "/", request.path).rstrip("/")
        target = Id.parse(path)
        match request.method, path.lower().split("/")[1:]:
            case _, ["subscriptions", subscription, *_] if subscription not in self.subscriptions:
                raise ApiError(404, "SubscriptionNotFound", f"There is no subscription {subscription}.")
            case "GET", ["subscriptions", subscription]:
                return Response(body={"subscriptionId": subscription, "tenantId": TENANT, "state": "Enabled"})
            case "GET", ["subscriptions", _, "providers", _, "locations", _, view, operation]:
                return _poll(request, self._operations.find(operation), view)
            case "GET", ["subscriptions", subscription, "providers", provider, kind] if kind in KINDS:
                _check_type(request, provider, KINDS[kind])
                found = self._store.select(KINDS[kind], subscription=subscription)
                return self._page(request, _readable(caller, found), page_size)
            case "GET", ["subscriptions", subscription, "resourcegroups"]:
                found = [
                    group for key, group in self.groups.items() if Id.parse(key).subscription == subscription
                ]
                return self._page(request, _readable(caller, deepcopy(found)), page_size)
            case "GET", ["subscriptions", _, "resourcegroups", _]:
                self._authorize(request, caller, target)
                return Response(body=deepcopy(self.groups[path.lower()]))
            case _, ["subscriptions", _, "resourcegroups", _, "providers", provider, kind, *_] if (
                kind in KINDS
            ):
                self._authorize(request, caller, target)
                _check_type(request, provider, target.kind)
                return self._in_group(request, caller, target, page_size)
        raise ApiError(400, "InvalidResourceType", f"{request.method} {path} is not simulated.")

    def _authorize(self, request: Request, caller: Credential, target: Id) -> None:
        # Rights come first, so a caller without them cannot tell whether the group exists.
        rights.check_request(caller, request.method, target)
        group = target.group.lower()
        if target.group_id.lower() not in self.groups:
            raise ApiError(404, "ResourceGroupNotFound", f"There is no resource group {group}.")
        if request.method != "GET" and group in self.locked_groups and caller.name != "controller":
            raise ApiError(403, "DenyAssignmentAuthorizationFailed", f"A deny assignment covers {group}.")

    def _in_group(self, request: Request, caller: Credential, target: Id, page_size: int) -> Response:
        if not target.name and request.method == "GET":
            found = self._store.select(target.kind, target.group, target.subscription)
            return self._page(request, found, page_size)
        resource = self._store.get(target.top)
        if target.collection:
            if resource is None:
                raise ApiError(404, "ParentResourceNotFound", f"{target.top} was not found.")
            return self._child(request, caller, resource, target, page_size)
        match request.method:
            case "PUT" if target.name:
                rights.check_links(caller, normalize(target.top, request.json()), target.top)
                headers = self._write(request, target.top, resource, request.json())
                return Response(200 if resource else 201, self._store.get(target.top), headers)
            case "DELETE" if target.name:
                return self._delete(request, resource) if resource else Response(204)
            case "GET" | "PATCH" if resource is None:
                raise ApiError(404, "ResourceNotFound", f"{target.top} was not found.")
            case "GET":
                assert resource
                return Response(200, resource, {"ETag": resource["etag"]} if "etag" in resource else {})
            case "PATCH":
                assert resource
                tagged = resource | {"tags": request.json().get("tags", {})}
                headers = self._write(request, target.top, resource, tagged)
                return Response(200, self._store.get(target.top), headers)
        raise _not_allowed(request)

    def _child(
        self, request: Request, caller: Credential, parent: Json, target: Id, page_size: int
    ) -> Response:
        known = {name.lower(): name for name in schema.collections(target.kind)}
        if (collection := known.get(target.collection.lower())) is None:
            raise _not_allowed(request)
        children = parent["properties"][collection]
        child = _named(children, target.child)
        if request.method == "GET":
            if not target.child:
                return self._page(request, children, page_size)
            if child is None:
                raise ApiError(404, "NotFound", f"{request.path} was not found.")
            return Response(body=child)
        if not target.child or (target.kind, collection) not in schema.WRITABLE_CHILDREN:
            raise _not_allowed(request)
        parent["properties"][collection] = [other for other in children if other is not child]
        if request.method == "DELETE":
            return (
                Response(202, None, self._write(request, target.top, parent, parent))
                if child
                else Response(204)
            )
        if request.method != "PUT":
            raise _not_allowed(request)
        parent["properties"][collection].append(request.json() | {"name": target.child})
        rights.check_links(caller, normalize(target.top, parent), f"{target.top}/{collection}/{target.child}")
        headers = self._write(request, target.top, parent, parent)
        written = (self._store.get(target.top) or parent)["properties"][collection]
        return Response(200 if child else 201, _named(written, target.child), headers)

    def _write(self, request: Request, identifier: str, old: Json | None, new: Json) -> dict[str, str]:
        validation.check_etag(old, request.headers.get("if-match"))
        self._operations.check_writable(identifier)
        self._store.put(identifier, new, "Updating")
        return _polling_headers(request, self._operations.begin(identifier, deletes=False))

    def _delete(self, request: Request, resource: Json) -> Response:
        validation.check_etag(resource, request.headers.get("if-match"))
        self._operations.check_writable(resource["id"])
        self._store.check_removable(resource["id"])
        self._store.set_state(resource["id"], "Deleting")
        return Response(
            202, None, _polling_headers(request, self._operations.begin(resource["id"], deletes=True))
        )

    def _page(self, request: Request, items: list[Json], size: int) -> Response:
        # The token is the last id served, so a deletion between pages hides nothing.
        after = request.query.get("$skiptoken", "")
        rest = sorted((item for item in items if item["id"].lower() > after), key=lambda i: i["id"].lower())
        page = [] if self.empty_first_page and not after else rest[:size]
        body: Json = {"value": page}
        if len(page) < len(rest):
            query = request.query | {"$skiptoken": page[-1]["id"].lower() if page else "/"}
            body["nextLink"] = f"{request.origin}{quote(request.path)}?{urlencode(query)}"
        return Response(body=body)


def _polling_headers(request: Request, operation: Operation) -> dict[str, str]:
    # The signature fails a client that rebuilds the address instead of using it as given.
    query = urlencode({"api-version": request.query["api-version"], "s": operation.id[::-1]})
    subscription = Id.parse(operation.resource).subscription
    base = f"{request.origin}/subscriptions/{subscription}/providers/Microsoft.Network/locations/{LOCATION}"
    headers = {"Azure-AsyncOperation": f"{base}/operations/{operation.id}?{query}"}
    if request.method == "DELETE":
        headers["Location"] = f"{base}/operationResults/{operation.id}?{query}"
    return headers


def _poll(request: Request, operation: Operation, view: str) -> Response:
    if request.query.get("s") != operation.id[::-1]:
        raise ApiError(400, "InvalidOperationSignature", "The polling address was altered.")
    running = operation.status == "InProgress"
    headers = {"Retry-After": "1"} if running else {}
    if view == "operations":
        return Response(200, operation.render(), headers)
    if not running and operation.error:
        raise ApiError(400, operation.error, "The operation did not complete.")
    return Response(202 if running else 204, None, headers)


def _readable(caller: Credential, items: list[Json]) -> list[Json]:
    """A list of a whole subscription leaves out, without a word, what the caller may not read."""
    return [item for item in items if rights.may_read(caller, item["id"])]


def _check_type(request: Request, provider: str, kind: str) -> None:
    if provider != provider_of(kind).lower():
        raise ApiError(404, "InvalidResourceType", f"{provider} has no {kind}.")
    if kind == "managedClusters" and request.query["api-version"] != _AKS_VERSION:
        raise ApiError(400, "NoRegisteredProviderFound", f"Only {_AKS_VERSION} of {kind} is simulated.")


def _named(children: list[Json], name: str) -> Json | None:
    return next((child for child in children if child["name"].lower() == name.lower()), None)


def _not_allowed(request: Request) -> ApiError:
    return ApiError(405, "MethodNotAllowed", f"{request.path} has no {request.method}.")
