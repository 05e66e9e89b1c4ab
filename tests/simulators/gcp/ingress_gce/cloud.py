"""The stand-in's Compute client. It reaches the simulator over HTTP only, so faults apply to it."""

import contextlib
import http.client
import json
import threading
from urllib.parse import urlencode, urlsplit

from ..cluster import Cluster
from ..compute.catalog import LINK
from ..compute.wire import Json

HEALTH_CHECK_RANGES = ["130.211.0.0/22", "35.191.0.0/16"]


class CloudError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.in_use = status == 400 and "being used by" in message


class Cloud:
    """Paths start at the scope: `global/urlMaps/NAME`."""

    def __init__(self, cluster: Cluster, token: str, stopped: threading.Event) -> None:
        self.cluster = cluster
        self.region = f"regions/{cluster.region}"
        self.zones = [f"zones/{zone}" for zone in cluster.zones]
        self._host = urlsplit(cluster.compute.url).netloc
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._stopped = stopped

    def link(self, path: str) -> str:
        compute = self.cluster.compute
        project = compute.network_project if path.startswith("global/firewalls") else compute.project
        return f"{LINK}projects/{project}/{path}"

    def get(self, path: str) -> Json | None:
        try:
            return self._call("GET", self.link(path))
        except CloudError as error:
            if error.status != 404:
                raise
            return None

    def items(self, collection: str) -> list[Json]:
        page = self._call("GET", self.link(collection))
        found: list[Json] = page.get("items", [])
        while token := page.get("nextPageToken"):
            page = self._call("GET", f"{self.link(collection)}?{urlencode({'pageToken': token})}")
            found += page.get("items", [])
        return found

    def write(self, method: str, path: str, body: Json | None = None) -> None:
        operation = self._call(method, self.link(path), body)
        while (operation := self._call("GET", operation["selfLink"]))["status"] != "DONE":
            self._stopped.wait(0.05)
        if "error" in operation:
            raise CloudError(operation["httpErrorStatusCode"], operation["error"]["errors"][0]["message"])

    def ensure(self, path: str, body: Json) -> Json:
        """Creates the resource, or patches the given fields if they differ."""
        collection, _, name = path.rpartition("/")
        current = self.get(path)
        if current is None:
            self.write("POST", collection, body | {"name": name})
        elif any(current.get(field, []) != value for field, value in body.items()):
            self.write("PATCH", path, body)
        else:
            return current
        return self._call("GET", self.link(path))

    def delete(self, path: str) -> None:
        try:
            self.write("DELETE", path)
        except CloudError as error:
            if error.status != 404:
                raise

    def delete_unless_used(self, path: str) -> bool:
        try:
            self.delete(path)
        except CloudError as error:
            if not error.in_use:
                raise
            return False
        return True

    def ensure_firewall(self, name: str, description: str, sources: list[str], allowed: Json) -> None:
        body = {
            "description": description,
            "network": self.cluster.network,
            "sourceRanges": sources,
            "targetTags": [self.cluster.node_tag],
            "allowed": [allowed],
        }
        try:
            self.ensure(f"global/firewalls/{name}", body)
        except CloudError as error:
            self._excuse_shared_vpc(error)

    def delete_firewall(self, name: str) -> None:
        try:
            self.delete(f"global/firewalls/{name}")
        except CloudError as error:
            self._excuse_shared_vpc(error)

    def ensure_instance_groups(self, name: str) -> list[str]:
        links = []
        for zone in self.cluster.zones:
            path = f"zones/{zone}/instanceGroups/{name}"
            group = self.ensure(path, {})
            if not group["size"]:
                members = [{"instance": self.cluster.instance(zone)}]
                self.write("POST", f"{path}/addInstances", {"instances": members})
            links.append(group["selfLink"])
        return links

    def delete_instance_groups(self, name: str) -> None:
        for zone in self.zones:
            self.delete_unless_used(f"{zone}/instanceGroups/{name}")

    def neg_links(self, name: str) -> list[str]:
        return [self.link(f"{zone}/networkEndpointGroups/{name}") for zone in self.zones]

    def _excuse_shared_vpc(self, error: CloudError) -> None:
        """Upstream leaves a firewall that it may not touch to the host project's administrator."""
        if error.status != 403 or self.cluster.compute.network_project == self.cluster.compute.project:
            raise error

    def _call(self, method: str, link: str, body: Json | None = None) -> Json:
        # Stopping is a crash: a sync under way gets no further.
        if self._stopped.is_set():
            raise InterruptedError("the controller was stopped")
        with contextlib.closing(http.client.HTTPConnection(self._host, timeout=10)) as connection:
            path = "/compute/v1/" + link.removeprefix(LINK)
            connection.request(method, path, json.dumps(body) if body else None, self._headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400:
            raise CloudError(response.status, text)
        answer: Json = json.loads(text)
        return answer
