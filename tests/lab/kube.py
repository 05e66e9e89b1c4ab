"""A small Kubernetes client, and kubectl for what users do with kubectl."""

import json
import subprocess
from pathlib import Path
from typing import Any

from lab import tools
from lab.connections import Connections
from lab.process import run

Json = dict[str, Any]

FINALIZER = "cloudhold.dev/cleanup"
SYSTEM = "cloudhold-system"
CONFIGURATIONS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
POLICY_RESOURCES = ("mutatingadmissionpolicybindings", "mutatingadmissionpolicies")
ALLOW_DELETE = {"metadata": {"annotations": {"cloudhold.dev/allow-delete": "true"}}}

#: Those of other projects, each with its API, its kind, and whether it is namespaced.
CUSTOM_RESOURCES = {
    "gatewayclasses": ("gateway.networking.k8s.io/v1", "GatewayClass", False),
    "gateways": ("gateway.networking.k8s.io/v1", "Gateway", True),
    "loadbalancerconfigurations": ("gateway.k8s.aws/v1", "LoadBalancerConfiguration", True),
    "ingressclassparams": ("elbv2.k8s.aws/v1beta1", "IngressClassParams", False),
    "targetgroupbindings": ("elbv2.k8s.aws/v1beta1", "TargetGroupBinding", True),
    "nodepools": ("karpenter.sh/v1", "NodePool", False),
    "nodeclaims": ("karpenter.sh/v1", "NodeClaim", False),
}

# Each resource's API, and whether it is namespaced.
_RESOURCES = {
    **{name: (f"apis/{api}", is_namespaced) for name, (api, _, is_namespaced) in CUSTOM_RESOURCES.items()},
    "services": ("api/v1", True),
    "pods": ("api/v1", True),
    "secrets": ("api/v1", True),
    "configmaps": ("api/v1", True),
    "serviceaccounts": ("api/v1", True),
    "events": ("api/v1", True),
    "persistentvolumeclaims": ("api/v1", True),
    "persistentvolumes": ("api/v1", False),
    "nodes": ("api/v1", False),
    "namespaces": ("api/v1", False),
    "deployments": ("apis/apps/v1", True),
    "ingresses": ("apis/networking.k8s.io/v1", True),
    "ingressclasses": ("apis/networking.k8s.io/v1", False),
    "leases": ("apis/coordination.k8s.io/v1", True),
    "footprints": ("apis/cloudhold.dev/v1alpha1", False),
    "serviceinstances": ("apis/servicecatalog.k8s.io/v1beta1", True),
    "validatingadmissionpolicies": ("apis/admissionregistration.k8s.io/v1", False),
    "validatingadmissionpolicybindings": ("apis/admissionregistration.k8s.io/v1", False),
    "mutatingadmissionpolicies": ("apis/admissionregistration.k8s.io/v1beta1", False),
    "mutatingadmissionpolicybindings": ("apis/admissionregistration.k8s.io/v1beta1", False),
    "clusterroles": ("apis/rbac.authorization.k8s.io/v1", False),
    "clusterrolebindings": ("apis/rbac.authorization.k8s.io/v1", False),
    "customresourcedefinitions": ("apis/apiextensions.k8s.io/v1", False),
    "mutatingwebhookconfigurations": ("apis/admissionregistration.k8s.io/v1", False),
    "validatingwebhookconfigurations": ("apis/admissionregistration.k8s.io/v1", False),
}


class ApiError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status} {body}")
        self.status = status


class Kube:
    def __init__(
        self,
        server: str,
        ca_file: Path,
        token: str,
        folder: Path,
        namespace: str = "default",
        connections: Connections | None = None,
    ) -> None:
        self.server, self.ca_file, self.token, self.namespace = server, ca_file, token, namespace
        self.folder = folder
        # The warnings of the latest request.
        self.warnings: list[str] = []
        self._connections = connections or Connections(server, ca_file)
        self.kubeconfig = folder / f"kubeconfig-{namespace}-{token[-8:]}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "lab", "cluster": {"server": server, "certificate-authority": str(ca_file)}}
            ],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}
            ],
            "current-context": "lab",
        }
        # Writing the same again would show an empty file to a program that is just starting.
        if not self.kubeconfig.exists() or self.kubeconfig.read_text() != json.dumps(config):
            self.kubeconfig.write_text(json.dumps(config))

    def within(self, namespace: str) -> "Kube":
        return Kube(self.server, self.ca_file, self.token, self.folder, namespace, self._connections)

    def as_service_account(self, namespace: str, name: str) -> "Kube":
        path = self.within(namespace).path("serviceaccounts", name) + "/token"
        token = self.request("POST", path, {"spec": {}})["status"]["token"]
        return Kube(self.server, self.ca_file, token, self.folder, self.namespace, self._connections)

    def text(self, method: str, path: str, body: object = None) -> str:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        with self._connections.borrow() as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        self.warnings = response.headers.get_all("Warning") or []
        if response.status >= 300:
            raise ApiError(response.status, text)
        return text

    def request(self, method: str, path: str, body: object = None) -> Json:
        answer: Json = json.loads(self.text(method, path, body))
        return answer

    def path(self, resource: str, name: str = "", everywhere: bool = False) -> str:
        api, namespaced = _RESOURCES[resource]
        namespace = f"/namespaces/{self.namespace}" if namespaced and not everywhere else ""
        return f"/{api}{namespace}/{resource}/{name}".rstrip("/")

    def _unless_missing(self, method: str, path: str) -> Json | None:
        try:
            return self.request(method, path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def find(self, resource: str, name: str) -> Json | None:
        return self._unless_missing("GET", self.path(resource, name))

    def get(self, resource: str, name: str) -> Json:
        return self.request("GET", self.path(resource, name))

    def items(self, resource: str, everywhere: bool = False) -> list[Json]:
        listing = self._unless_missing("GET", self.path(resource, everywhere=everywhere))
        return listing["items"] if listing else []

    def create(self, resource: str, body: Json, dry_run: bool = False) -> Json:
        return self.request("POST", self.path(resource) + ("?dryRun=All" if dry_run else ""), body)

    def patch(self, resource: str, name: str, body: Json) -> Json:
        """`name` may end in `/status`."""
        return self.request("PATCH", self.path(resource, name), body)

    def delete(self, resource: str, name: str = "") -> None:
        self._unless_missing("DELETE", self.path(resource, name))

    def kubectl(
        self, *arguments: str | Path, stdin: str = "", expect: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        program = tools.program(tools.KUBERNETES, "kubectl")
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        return run([program, *flags, *arguments], stdin=stdin, expect=expect)


def service(name: str, annotations: Json | None = None, **spec: object) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, **({"annotations": annotations} if annotations else {})},
        "spec": {"type": "LoadBalancer", "ports": [{"port": 80}], **spec},
    }


def ingress(name: str, annotations: Json | None = None, backend: str = "app", **spec: object) -> Json:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, **({"annotations": annotations} if annotations else {})},
        "spec": {"defaultBackend": {"service": {"name": backend, "port": {"number": 80}}}, **spec},
    }


def finalizers(item: Json) -> list[str]:
    return list(item["metadata"].get("finalizers", []))


def annotations(item: Json) -> dict[str, str]:
    return dict(item["metadata"].get("annotations", {}))
