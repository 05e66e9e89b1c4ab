"""L7 backend services and health checks: one of each per Service port, shared by Ingresses."""

import json

from ..names import Names
from .cloud import Cloud
from .ingresses import Backend


def path_of(cloud: Cloud, backend: Backend, collection: str = "backendServices") -> str:
    return f"{'global' if backend.scheme == 'EXTERNAL' else cloud.region}/{collection}/{backend.name}"


def ensure(cloud: Cloud, names: Names, backend: Backend) -> None:
    purpose = {"INTERNAL_MANAGED": " for ILB", "EXTERNAL_MANAGED": " for Regional XLB"}.get(
        backend.scheme, " for NEG" if backend.neg else ""
    )
    probe = {"portSpecification": "USE_SERVING_PORT"} if backend.neg else {"port": backend.port}
    check = cloud.ensure(
        path_of(cloud, backend, "healthChecks"),
        {
            "description": f"Default kubernetes L7 Loadbalancing health check{purpose}.",
            "type": "HTTP",
            "httpHealthCheck": probe,
        },
    )
    port = backend.target.port
    # Upstream prints its Go struct here, not the bare number.
    printed = f"Name:,Number:{port}" if isinstance(port, int) else f"Name:{port},Number:0"
    description = {
        "kubernetes.io/service-name": backend.target.service,
        "kubernetes.io/service-port": f"&ServiceBackendPort{{{printed},}}",
    }
    path = path_of(cloud, backend)
    cloud.ensure(
        path,
        {
            "description": json.dumps(description, separators=(",", ":")),
            "protocol": "HTTP",
            "loadBalancingScheme": backend.scheme,
            "healthChecks": [check["selfLink"]],
        },
    )
    # A separate step, which fails until the NEG controller has made the groups.
    groups = (
        cloud.neg_links(backend.neg) if backend.neg else cloud.ensure_instance_groups(names.instance_group)
    )
    cloud.ensure(path, {"backends": [{"group": group, "balancingMode": "RATE"} for group in groups]})


def collect(cloud: Cloud, names: Names, keep: list[Backend]) -> None:
    """A backend that is in use is skipped without an error, and a health check is found only through one."""
    wanted = {path_of(cloud, backend) for backend in keep}
    for scope in (cloud.region, "global"):
        for found in cloud.items(f"{scope}/backendServices"):
            path = f"{scope}/backendServices/{found['name']}"
            is_l4 = "networking.gke.io/service-name" in found.get("description", "")
            if names.owns(found["name"]) and not is_l4 and path not in wanted:
                cloud.delete_unless_used(path)
                cloud.delete_unless_used(f"{scope}/healthChecks/{found['name']}")
