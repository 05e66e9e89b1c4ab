"""Azure Resource Manager's HTTP interface: paths, rights, paging and polling."""

import re
from urllib.parse import quote, urlencode

from ..common.messages import ApiError, Json, Request, Response
from . import schema, validation
from .identity import Credential
from .ids import KINDS, LOCATION, SUBSCRIPTION, TENANT, Id, group_id
from .operations import Operation, Operations
from .store import Store, normalize

_OPERATIONS = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Network/locations/{LOCATION}"


class Api:
    def __init__(self, store: Store, operations: Operations) -> None:
        #: The name of each resource group, by its lower-case form.
        self.groups: dict[str, str] = {}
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
        match request.method, path.lower().split("/")[1:]:
            case _, ["subscriptions", subscription, *_] if subscription != SUBSCRIPTION:
                raise ApiError(404, "SubscriptionNotFound", f"There is no subscription {subscription}.")
            case "GET", ["subscriptions", _]:
                return Response(body={"subscriptionId": SUBSCRIPTION, "tenantId": TENANT, "state": "Enabled"})
            case "GET", ["subscriptions", _, "providers", _, "locations", _, view, operation]:
                return _poll(request, self._operations.find(operation), view)
            case "GET", ["subscriptions", _, "providers", _, kind] if kind in KINDS:
                # What the caller may not read is left out without a word.
                found = self._store.select(KINDS[kind])
                visible = [item for item in found if caller.can_read(Id.parse(item["id"]).group)]
                return self._page(request, visible, page_size)
            case "GET", ["subscriptions", _, "resourcegroups"]:
                groups = [_group(name) for name in self.groups.values() if caller.can_read(name)]
                return self._page(request, groups, page_size)
            case "GET", ["subscriptions", _, "resourcegroups", group]:
                self._authorize(request, caller, group)
                return Response(body=_group(self.groups[group]))
            case _, ["subscriptions", _, "resourcegroups", group, "providers", _, kind, *_] if kind in KINDS:
                self._authorize(request, caller, group)
                return self._in_group(request, caller, Id.parse(path), page_size)
        raise ApiError(400, "InvalidResourceType", f"{request.method} {path} is not simulated.")

    def _authorize(self, request: Request, caller: Credential, group: str) -> None:
        writes = request.method != "GET"
        if not caller.can_read(group) or (writes and caller.read_only):
            raise ApiError(403, "AuthorizationFailed", f"{caller.name} may not {request.method} in {group}.")
        if group not in self.groups:
            raise ApiError(404, "ResourceGroupNotFound", f"There is no resource group {group}.")
        if writes and group in self.locked_groups and caller.name != "controller":
            raise ApiError(403, "DenyAssignmentAuthorizationFailed", f"A deny assignment covers {group}.")

    def _in_group(self, request: Request, caller: Credential, target: Id, page_size: int) -> Response:
        if not target.name and request.method == "GET":
            return self._page(request, self._store.select(target.kind, target.group), page_size)
        resource = self._store.get(target.top)
        if target.collection:
            if resource is None:
                raise ApiError(404, "ParentResourceNotFound", f"{target.top} was not found.")
            return self._child(request, resource, target, page_size)
        match request.method:
            case "PUT" if target.name:
                for link in schema.links(normalize(target.top, request.json())):
                    if not caller.can_read(Id.parse(link.target).group):
                        raise ApiError(403, "LinkedAuthorizationFailed", f"No right to join {link.target}.")
                headers = self._write(request, target.top, resource, request.json())
                return Response(200 if resource else 201, self._store.get(target.top), headers)
            case "DELETE" if target.name:
                return self._delete(request, resource) if resource else Response(204)
            case "GET" | "PATCH" if resource is None:
                raise ApiError(404, "ResourceNotFound", f"{target.top} was not found.")
            case "GET":
                assert resource
                return Response(200, resource, {"ETag": resource["etag"]})
            case "PATCH":
                assert resource
                tagged = resource | {"tags": request.json().get("tags", {})}
                headers = self._write(request, target.top, resource, tagged)
                return Response(200, self._store.get(target.top), headers)
        raise _not_allowed(request)

    def _child(self, request: Request, parent: Json, target: Id, page_size: int) -> Response:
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
    headers = {"Azure-AsyncOperation": f"{request.origin}{_OPERATIONS}/operations/{operation.id}?{query}"}
    if request.method == "DELETE":
        headers["Location"] = f"{request.origin}{_OPERATIONS}/operationResults/{operation.id}?{query}"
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


def _group(name: str) -> Json:
    properties = {"provisioningState": "Succeeded"}
    return {"id": group_id(name), "name": name, "location": LOCATION, "properties": properties}


def _named(children: list[Json], name: str) -> Json | None:
    return next((child for child in children if child["name"].lower() == name.lower()), None)


def _not_allowed(request: Request) -> ApiError:
    return ApiError(405, "MethodNotAllowed", f"{request.path} has no {request.method}.")
