"""Routes an authorized request to the state. The caller holds the lock."""

from . import listing, writes
from .catalog import SCOPES, Location, locate
from .faults import Failure, not_ready
from .operations import Operations
from .projects import ALL_SCOPES, Projects
from .store import Store
from .wire import ApiError, Json, Request, invalid


class Api:
    def __init__(self) -> None:
        self.store = Store()
        self.operations = Operations(self.store)
        self.projects = Projects(self.store)

    def serve(
        self, request: Request, failure: Failure | None, *, page_size: int, in_use_in_operation: bool
    ) -> Json | None:
        """The body of a successful answer, or None if the API has no such URL."""
        _, given, *rest = request.path.split("/")
        project = self.projects.resolve(given)
        if request.method == "GET":
            match rest:
                case ["aggregated", collection] if SCOPES.get(collection, ("global",)) != ("global",):
                    where = Location(project, "", collection)
                    return listing.aggregated(self.store, where, ALL_SCOPES, request, page_size, failure)
            if (place := self.projects.read(project, rest, request.query.get("filter", ""))) is not None:
                return place
        at = locate("/".join(["projects", project, *rest]))
        if at is None:
            return None
        if at.scope not in ALL_SCOPES:
            level, name = at.scope.split("/")
            raise invalid(level[:-1], name, f"Unknown {level[:-1]}.")
        verb, at = at.verb, at._replace(verb="")
        if at.collection == "operations":
            known = at.name and (request.method, verb) in (("GET", ""), ("POST", "wait"))
            return self.operations.get(at) if known else None
        if request.is_write:
            return self.operations.repeated(request) or self._write(
                request, at, verb, failure, in_use_in_operation
            )
        return self._read(request, at, verb, page_size)

    def _read(self, request: Request, at: Location, verb: str, page_size: int) -> Json | None:
        if not at.name:
            return listing.scoped(self.store, at, request, page_size)
        resource = self.store.view(at)
        members = self.store.members.get(at, [])
        match request.method, at.collection, verb:
            case "GET", _, "":
                return resource
            case "POST", "instanceGroups", "listInstances":
                items = [member | {"status": "RUNNING"} for member in members]
            case "POST", "networkEndpointGroups", "listNetworkEndpoints":
                items = [{"networkEndpoint": member} for member in members]
            case "POST", "backendServices" | "targetPools", "getHealth":
                return {"healthStatus": [{"healthState": "HEALTHY"}]}
            case _:
                return None
        return {"items": items} if items else {}

    def _write(
        self, request: Request, at: Location, verb: str, failure: Failure | None, in_use_in_operation: bool
    ) -> Json | None:
        body = request.json()
        match request.method, bool(at.name), verb:
            case "POST", False, "":
                at = at._replace(name=body.get("name", ""))
                verb, effect = "insert", writes.insert(self.store, at, body)
            case "DELETE", True, "":
                verb, effect = (
                    "delete",
                    writes.delete(self.store, at, in_use_in_operation=in_use_in_operation),
                )
            case "PUT", True, "":
                verb, effect = "update", writes.update(self.store, at, body, merge=False)
            case "PATCH", True, "":
                verb, effect = "patch", writes.update(self.store, at, body, merge=True)
            case "POST", True, _ if verb in writes.VERBS:
                effect = writes.act(self.store, at, verb, body)
            case _:
                return None
        if self.operations.is_busy(at):
            raise not_ready(at.path)
        return self.operations.start(
            request, at, verb, _fail if failure is Failure.OPERATION_ERROR else effect
        )


def _fail() -> None:
    raise ApiError(503, "internalError", "Internal error. Please try again.")
