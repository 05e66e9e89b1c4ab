"""Kubernetes Engine's list of clusters. It is another API than Compute's, with another error format."""

import hashlib
import re
from dataclasses import dataclass

from .projects import Projects, number
from .wire import ApiError, Json, Request, Response

#: The simulator serves this API below this path.
PREFIX = "/container/"
LIST_PERMISSION = "container.clusters.list"

_LIST = re.compile(f"{PREFIX}v1/projects/([^/]+)/locations/([^/]+)/clusters")


@dataclass
class GkeCluster:
    project: str
    name: str
    #: A zone or a region. One name can be in use in both.
    location: str
    #: 64 hex digits. The first eight are in the tag of its nodes.
    id: str
    status: str = "RUNNING"
    endpoint: str = "203.0.113.1"

    @property
    def node_tag(self) -> str:
        return f"gke-{self.name}-{self.id[:8]}-node"

    def render(self) -> Json:
        level = "zones" if self.location[-2] == "-" else "locations"
        path = f"projects/{self.project}/{level}/{self.location}/clusters/{self.name}"
        return {
            "name": self.name,
            "id": self.id,
            "location": self.location,
            "zone": self.location,
            "status": self.status,
            "endpoint": self.endpoint,
            "selfLink": f"https://container.googleapis.com/v1/{path}",
        }


class Gke:
    """Clusters are handed out as they are, so a test changes one by setting its fields."""

    def __init__(self, projects: Projects, project: str) -> None:
        self.clusters: list[GkeCluster] = []
        #: Locations that did not answer. The list succeeds, names them, and lacks their clusters.
        self.missing_zones: list[str] = []
        #: False is a project in which the API was never turned on.
        self.enabled = True
        self._projects, self._project = projects, project
        self._added = 0

    def add(
        self,
        name: str,
        location: str = "us-central1-a",
        *,
        status: str = "RUNNING",
        cluster_id: str = "",
        project: str = "",
    ) -> GkeCluster:
        """A cluster that is made again under its old name gets a new id."""
        self._added += 1
        cluster_id = cluster_id or hashlib.sha256(f"{name} {self._added}".encode()).hexdigest()
        self.clusters.append(
            cluster := GkeCluster(project or self._project, name, location, cluster_id, status)
        )
        return cluster

    def remove(self, cluster: GkeCluster) -> None:
        self.clusters.remove(cluster)

    def serve(self, request: Request, permissions: set[str]) -> Response:
        match = _LIST.fullmatch(request.path)
        if request.method != "GET" or not match:
            return refusal(404, "NOT_FOUND", "Method not found.")
        given, location = match.groups()
        try:
            project = self._projects.resolve(given)
        except ApiError:
            # Unlike Compute, it does not tell whether a project exists.
            return _denied(given)
        if not self.enabled:
            consumer = f"projects/{number(project)}"
            message = (
                f"Kubernetes Engine API has not been used in project {project} before or it is disabled."
            )
            return refusal(403, "PERMISSION_DENIED", message, "SERVICE_DISABLED", consumer=consumer)
        if LIST_PERMISSION not in permissions:
            return _denied(given)
        found = [
            cluster.render()
            for cluster in self.clusters
            if cluster.project == project
            and location in ("-", cluster.location)
            and cluster.location not in self.missing_zones
        ]
        # Empty lists are left out, so a project without clusters answers `{}`.
        body = {"clusters": found, "missingZones": list(self.missing_zones)}
        return Response({key: value for key, value in body.items() if value})


def refusal(code: int, status: str, message: str, reason: str = "", **metadata: str) -> Response:
    error: Json = {"code": code, "message": message, "status": status}
    if reason:
        error["details"] = [
            {
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "reason": reason,
                "domain": "googleapis.com",
                "metadata": {"service": "container.googleapis.com"} | metadata,
            }
        ]
    return Response({"error": error}, code)


def _denied(project: str) -> Response:
    return refusal(
        403, "PERMISSION_DENIED", f'Required "{LIST_PERMISSION}" permission(s) for "projects/{project}".'
    )
