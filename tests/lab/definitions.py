"""Custom resources of other projects, with schemas that take anything. Their controllers do not run."""

import contextlib
from collections.abc import Iterator

from lab.control_plane import wipe_configurations
from lab.kube import CUSTOM_RESOURCES, ApiError, Json, Kube
from lab.process import eventually

GATEWAY_API = ("gatewayclasses", "gateways")
KARPENTER = ("nodepools", "nodeclaims")

#: The controller of each GatewayClass that the tests have, by the class's name.
GATEWAY_CLASSES = {
    "alb": "gateway.k8s.aws/alb",
    "nlb": "gateway.k8s.aws/nlb",
    "envoy": "gateway.envoyproxy.io/gatewayclass-controller",
    "gke-l7-gxlb": "networking.gke.io/gateway",
    "gke-l7-gxlb-mc": "networking.gke.io/gateway",
    "azure-alb-external": "alb.networking.azure.io/alb-controller",
    "vendor": "example.com/gateway",
}


def definition_name(resource: str) -> str:
    return f"{resource}.{CUSTOM_RESOURCES[resource][0].split('/')[0]}"


def manifest(resource: str, name: str, spec: Json | None = None, **metadata: object) -> Json:
    api, kind, _ = CUSTOM_RESOURCES[resource]
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec or {}}


def install(kube: Kube, *resources: str) -> None:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for resource in resources:
        api, kind, is_namespaced = CUSTOM_RESOURCES[resource]
        group, version = api.split("/")
        served = {"served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
        spec = {
            "group": group,
            "names": {"kind": kind, "plural": resource},
            "scope": "Namespaced" if is_namespaced else "Cluster",
            "versions": [{"name": version, **served}],
        }
        approval = {"api-approved.kubernetes.io": "unapproved, for tests"}
        metadata = {"name": definition_name(resource), "annotations": approval}
        kube.create("customresourcedefinitions", {"metadata": metadata, "spec": spec})

    def are_served() -> object:
        with contextlib.suppress(ApiError):
            return all(kube.request("GET", kube.path(resource)) for resource in resources)
        return False

    eventually(are_served, "the CRDs")
    if "gatewayclasses" in resources:
        for name, controller in GATEWAY_CLASSES.items():
            kube.create("gatewayclasses", manifest("gatewayclasses", name, {"controllerName": controller}))


@contextlib.contextmanager
def installed(kube: Kube, *resources: str) -> Iterator[None]:
    """For an API server that later tests use too."""
    install(kube, *resources)
    yield
    wipe_configurations(kube)
    for resource in resources:
        kube.delete("customresourcedefinitions", definition_name(resource))

    def are_gone() -> bool:
        # A guard that is still running may put its finalizer back.
        for resource in resources:
            for item in kube.items(resource, everywhere=True):
                with contextlib.suppress(ApiError):
                    strip_finalizers(kube, resource, item)
        return not any(kube.find("customresourcedefinitions", definition_name(each)) for each in resources)

    eventually(are_gone, "no CRDs")


def strip_finalizers(kube: Kube, resource: str, item: Json) -> None:
    within = kube.within(item["metadata"].get("namespace", kube.namespace))
    within.patch(resource, item["metadata"]["name"], {"metadata": {"finalizers": None}})


def gateway(name: str, gateway_class: str, **metadata: object) -> Json:
    return manifest("gateways", name, {"gatewayClassName": gateway_class}, **metadata)


def publish_gateway(kube: Kube, name: str, address: str) -> None:
    kube.patch("gateways", f"{name}/status", {"status": {"addresses": [{"value": address}]}})
