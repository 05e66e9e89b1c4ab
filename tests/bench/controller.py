"""Stands in for Google's controllers, which would take many minutes over a thousand load balancers."""

import json
from dataclasses import dataclass

from bench import manifests
from bench.client import Connection
from lab.kube import Json
from simulators.gcp import Cluster
from simulators.gcp.names import Names, from_service_uid

_FINALIZERS = {
    "Service": "service.kubernetes.io/load-balancer-cleanup",
    "Ingress": "networking.gke.io/ingress-finalizer-V2",
}


@dataclass(frozen=True)
class LoadBalancer:
    item: Json
    resources: list[str]

    @property
    def uid(self) -> str:
        return str(self.item["metadata"]["uid"])


class Controller:
    def __init__(self, cluster: Cluster, kube_system_uid: str) -> None:
        self._cluster, self._compute = cluster, cluster.compute
        self._names = Names(cluster.uid, kube_system_uid)

    def provision(self, connection: Connection, manifest: Json) -> LoadBalancer:
        """Creates the object and its cloud resources, and gives it a finalizer and an address."""
        item = connection.call("POST", manifests.collection_path(manifest), manifest)
        design = self._for_service if item["kind"] == "Service" else self._for_ingress
        resources = design(item["metadata"])
        for path, body in resources.items():
            self._compute.add(path, body)
        rule = self._compute.get(next(iter(resources)))
        assert rule
        provisioned = {
            "metadata": {"finalizers": [_FINALIZERS[item["kind"]]]},
            "status": {"loadBalancer": {"ingress": [{"ip": rule["IPAddress"]}]}},
        }
        connection.call("PATCH", f"{manifests.path(item)}/status", provisioned)
        # An endpoint group is the backend Service's, and outlasts the Ingress.
        return LoadBalancer(item, [path for path in resources if "/networkEndpointGroups/" not in path])

    def clean_cloud(self, balancer: LoadBalancer) -> None:
        for path in balancer.resources:
            self._compute.discard(path)

    def let_go(self, connection: Connection, balancer: LoadBalancer) -> Json:
        patch = {"metadata": {"$deleteFromPrimitiveList/finalizers": [_FINALIZERS[balancer.item["kind"]]]}}
        return connection.call("PATCH", f"{manifests.path(balancer.item)}/status", patch)

    def _for_service(self, metadata: Json) -> dict[str, Json]:
        name, region = from_service_uid(metadata["uid"]), f"regions/{self._cluster.region}"
        owner = _described("service", metadata)
        pool = f"{region}/targetPools/{name}"
        return {
            f"{region}/forwardingRules/{name}": {**owner, "target": pool, "portRange": "80-80"},
            pool: {**owner, "instances": [self._cluster.instance(zone) for zone in self._cluster.zones]},
            f"global/firewalls/k8s-fw-{name}": {
                **owner,
                "network": self._cluster.network,
                "allowed": [{"IPProtocol": "tcp", "ports": ["80"]}],
                "sourceRanges": ["0.0.0.0/0"],
                "targetTags": [self._cluster.node_tag],
            },
        }

    def _for_ingress(self, metadata: Json) -> dict[str, Json]:
        namespace, name = metadata["namespace"], metadata["name"]
        frontend, port = self._names.v2(namespace, name), self._names.neg(namespace, name, 80)
        owner = _described("ingress", metadata)
        proxy = f"global/targetHttpProxies/{frontend.http_proxy}"
        url_map = f"global/urlMaps/{frontend.url_map}"
        backend, check = f"global/backendServices/{port}", f"global/healthChecks/{port}"
        group = f"zones/{self._cluster.zones[0]}/networkEndpointGroups/{port}"
        group_owner = {
            "cluster-uid": self._names.kube_system_uid,
            "namespace": namespace,
            "service-name": name,
            "port": "80",
        }
        return {
            f"global/forwardingRules/{frontend.http_rule}": {**owner, "target": proxy, "portRange": "80-80"},
            proxy: {**owner, "urlMap": url_map},
            url_map: {"defaultService": backend},
            backend: {
                **_described("service", metadata),
                "healthChecks": [check],
                "backends": [{"group": group, "balancingMode": "RATE"}],
            },
            check: {"type": "HTTP", "httpHealthCheck": {"portSpecification": "USE_SERVING_PORT"}},
            group: {"description": json.dumps(group_owner), "network": self._cluster.network},
        }


def _described(kind: str, metadata: Json) -> Json:
    owner = {f"kubernetes.io/{kind}-name": f"{metadata['namespace']}/{metadata['name']}"}
    return {"description": json.dumps(owner)}
