"""A stand-in for the Application Gateway ingress controller.

Like the original it has no finalizer and takes no notice of `deletionTimestamp`: an Ingress is served until
it vanishes or loses its class. Secrets are not read (every one named is taken to exist), and of the
annotations only `use-private-ip` and `ssl-redirect` are.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from ..common.client import CallError, call
from ..common.controller import Controller
from ..common.kubernetes import annotations_of
from ..common.messages import Json, Response
from .gateway_config import GatewayConfig, frontend_for
from .ids import TENANT
from .simulator import AzureSimulator

CONTROLLER_NAME = "azure/application-gateway"
INGRESS_CLASS: Json = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "IngressClass",
    "metadata": {"name": "azure-application-gateway"},
    "spec": {"controller": CONTROLLER_NAME},
}
_NETWORKING = "/apis/networking.k8s.io/v1"
_SILENT_NAMESPACES = ("kube-system", "kube-public")


class GatewayController(Controller):
    def __init__(
        self,
        api_server: str,
        ca_file: str | Path,
        token: str,
        cloud: AzureSimulator,
        gateway: str,
        *,
        prefix: str = "",
        default_class: bool = False,
        reconcile_period: float | None = None,
    ) -> None:
        """`gateway` is an id. With `default_class` it also serves Ingresses that name no class.

        With `reconcile_period` it undoes other people's edits of the gateway, which by default it does not.
        """
        super().__init__(api_server, ca_file, token, retry_delay=0)
        self._url = cloud.url
        self._credential = cloud.credentials["controller"]
        self._gateway = gateway
        self._prefix = prefix
        self._default_class = default_class
        self._reconcile_period = reconcile_period
        self._access_token = ""
        self._applied: dict[str, list[Json]] | None = None
        self._applied_etag = ""
        self._classes = self._watch(f"{_NETWORKING}/ingressclasses")
        self._ingresses = self._watch(f"{_NETWORKING}/ingresses", self._on_ingress)
        self._services = self._watch("/api/v1/services", self._on_backend)
        self._endpoints = self._watch("/api/v1/endpoints", self._on_backend)
        if reconcile_period:
            self._enqueue("periodic", reconcile_period)

    def _serves(self, ingress: Json) -> bool:
        # The annotation wins over the field, so changing the field alone may withdraw nothing.
        if annotated := annotations_of(ingress).get("kubernetes.io/ingress.class"):
            return annotated == CONTROLLER_NAME
        if (name := ingress["spec"].get("ingressClassName")) is None:
            return self._default_class
        controller = self._classes.objects.get(name, {}).get("spec", {}).get("controller")
        return bool(name == INGRESS_CLASS["metadata"]["name"] and controller == CONTROLLER_NAME)

    def _on_ingress(self, old: Json | None, new: Json | None) -> None:
        if any(each and _is_heard(each) and self._serves(each) for each in (old, new)):
            self._enqueue("event")

    def _on_backend(self, old: Json | None, new: Json | None) -> None:
        if any(each and _is_heard(each) for each in (old, new)):
            self._enqueue("event")

    def _backoff(self, failures: int) -> None:
        """The original drops an event that failed, and catches up only at the next one."""

    def _sync(self, key: str) -> None:
        if key == "periodic" and self._reconcile_period:
            self._enqueue(key, self._reconcile_period)
        self._sign_in()
        gateway = self._get(self._gateway)
        if key == "periodic":
            if gateway["etag"] == self._applied_etag:
                return
            self._applied = None
        served = [each for each in list(self._ingresses.objects.values()) if self._serves(each)]
        ingresses = sorted(
            (each for each in served if frontend_for(gateway, each)),
            key=lambda each: each["metadata"]["name"],
        )
        running = gateway["properties"]["operationalState"] in ("Running", "Starting")
        # The address is published before the gateway is written, so it proves nothing.
        for ingress in ingresses:
            self._publish(ingress, frontend_for(gateway, ingress) if running else None)
        if not running:
            return
        config = GatewayConfig(
            gateway, self._prefix, dict(self._services.objects), dict(self._endpoints.objects)
        )
        children = config.build(ingresses)
        # The comparison is with what it last wrote, not with what the gateway holds.
        if children != self._applied:
            self._applied = None
            gateway["properties"] |= children
            gateway.setdefault("tags", {})["managed-by-k8s-ingress"] = "stand-in"
            self._put(gateway)
            self._applied, self._applied_etag = children, self._get(self._gateway)["etag"]

    def _publish(self, ingress: Json, frontend: Json | None) -> None:
        status = []
        if frontend:
            properties = frontend["properties"]
            address = properties.get("privateIPAddress")
            status = [
                {"ip": address or self._get(properties["publicIPAddress"]["id"])["properties"]["ipAddress"]}
            ]
        if ingress["status"]["loadBalancer"].get("ingress", []) != status:
            metadata = ingress["metadata"]
            path = f"{_NETWORKING}/namespaces/{metadata['namespace']}/ingresses/{metadata['name']}/status"
            with suppress(CallError):
                self._api.call("PATCH", path, {"status": {"loadBalancer": {"ingress": status}}})

    def _sign_in(self) -> None:
        form = {
            "grant_type": "client_credentials",
            "client_id": self._credential.client_id,
            "client_secret": self._credential.secret,
            "scope": f"{self._url}/.default",
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = call("POST", f"{self._url}/{TENANT}/oauth2/v2.0/token", urlencode(form).encode(), headers)
        self._access_token = (reply.body or {})["access_token"]

    def _get(self, identifier: str) -> Json:
        return self._call("GET", self._address(identifier)).body or {}

    def _put(self, gateway: Json) -> None:
        # No If-Match: the original overwrites whatever others wrote.
        operation = self._call("PUT", self._address(gateway["id"]), gateway).headers["Azure-AsyncOperation"]
        while (status := (self._call("GET", operation).body or {})["status"]) == "InProgress":
            if self._stopping.wait(0.1):
                return
        if status != "Succeeded":
            raise RuntimeError(f"the update of the gateway ended as {status}")

    def _address(self, identifier: str) -> str:
        return f"{self._url}{identifier}?api-version=2021-03-01"

    def _call(self, method: str, url: str, body: Json | None = None) -> Response:
        return call(method, url, body, {"Authorization": f"Bearer {self._access_token}"})


def _is_heard(resource: Json) -> bool:
    """Changes in system namespaces start no sync, though their Ingresses are part of every one."""
    return resource["metadata"]["namespace"] not in _SILENT_NAMESPACES
