"""The cloud controller manager's target pools, in the Compute simulator."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab.conformance.cloud import IGNORE, Balancer, Cloud, Tagger
from lab.gcp import GcpCluster, give_roles
from lab.kube import Json, Kube
from lab.released.rights import use_current_policies
from simulators.gcp import READ_WRITE, Cluster, Compute, Failure, Fault

_REGION, _ZONE = "regions/us-central1", "us-central1-a"


def path_of(link: str) -> str:
    return link[link.index("projects/") :]


class Gcp(Cloud):
    unmet = {
        "ignore_tag_on_the_container": "A network has no labels, and a project's would cover every cluster.",
        "deletion_protection": "Of all that Compute offers, only an instance has it.",
    }

    def __init__(self, kube: Kube, folder: Path, compute: Compute) -> None:
        super().__init__(kube)
        give_roles(compute)
        compute.quotas.clear()
        self.compute = self._compute = compute
        self._lab = GcpCluster(compute, kube, folder, on_gke=True)
        self._cluster = self._lab.cluster
        assert self._cluster.gke
        self._gke = self._cluster.gke
        compute.gke.remove(self._gke)

    def environment(self) -> dict[str, str]:
        return self._lab.environment(READ_WRITE)

    def use_current_policies(self) -> None:
        use_current_policies(self._compute)

    def sweep_flags(self) -> list[str]:
        where = [f"--gcp-project={self._compute.project}", "--gcp-region=us-central1"]
        return ["--cluster-name=c1", *where, f"--gcp-cluster-uid={self._cluster.uid}"]

    def resources(self) -> set[str]:
        return set(self._compute.paths())

    def seed(self, item: Json) -> Balancer:
        return self._pool(self._cluster, item)

    def _pool(self, cluster: Cluster, item: Json, name: str = "") -> Balancer:
        add, metadata, tagged = self._compute.add, item["metadata"], {"targetTags": [cluster.node_tag]}
        name = name or ("a" + metadata["uid"].replace("-", ""))[:32]
        owner = {"kubernetes.io/service-name": f"{metadata['namespace']}/{metadata['name']}"}
        described = {"description": json.dumps(owner)}
        add(f"global/firewalls/k8s-{cluster.uid}-node-http-hc", tagged)
        check = add(f"global/httpHealthChecks/k8s-{cluster.uid}-node")
        members = {"instances": [cluster.instance(_ZONE)], "healthChecks": [check]}
        pool = add(f"{_REGION}/targetPools/{name}", described | members)
        address = add(f"{_REGION}/addresses/{name}", described)
        ip = (self._compute.get(address) or {})["address"]
        rule = add(f"{_REGION}/forwardingRules/{name}", described | {"target": pool, "IPAddress": ip})
        firewall = add(f"global/firewalls/k8s-fw-{name}", described | tagged)
        taggers: dict[str, Tagger] = {
            path_of(link): partial(self._compute.update, link, {"labels": {IGNORE: ""}})
            for link in (rule, address)
        }
        return Balancer(ip, path_of(rule), set(map(path_of, (pool, address, rule, firewall))), taggers)

    def seed_under_another_name(self, item: Json) -> Balancer:
        return self._pool(self._cluster, item, f"k8s2-tcp-0ther1d0-{item['metadata']['name']}-abcdefgh")

    def add_namesake(self, item: Json) -> None:
        self._pool(Cluster(self._compute, "c10"), self.never_created(item["metadata"]["name"]))

    def add_users_own(self, item: Json) -> None:
        name = f"c1-{item['metadata']['name']}"
        pool = self._compute.add(
            f"{_REGION}/targetPools/{name}", {"instances": [self._cluster.instance(_ZONE)]}
        )
        self._compute.add(f"{_REGION}/forwardingRules/{name}", {"target": pool})

    def serve_stranger(self, balancer: Balancer) -> None:
        members = [each.instance(_ZONE) for each in (self._cluster, Cluster(self._compute, "c10"))]
        self._compute.update(balancer.front.replace("forwardingRules", "targetPools"), {"instances": members})

    def destroy_machines(self) -> None:
        self._compute.remove(self._cluster.instance(_ZONE))

    def register(self) -> Callable[[], object]:
        return partial(self._compute.gke.remove, self._compute.gke.add("c1", cluster_id=self._gke.id))

    def leave_traces(self) -> Callable[[], object]:
        tag = self._cluster.node_tag
        firewall = self._compute.add(f"global/firewalls/{tag.removesuffix('node')}vms", {"targetTags": [tag]})
        return partial(self._compute.remove, firewall)

    def break_listing(self) -> None:
        self._compute.page_size = 1
        self._compute.inject(Fault(Failure.SECOND_PAGE, path="forwardingRules"))

    def throttle_once(self) -> Callable[[], int]:
        fault = Fault(Failure.RATE_LIMIT, path="forwardingRules", times=1)
        self._compute.inject(fault)
        return lambda: fault.hits

    def enter_wrong_account(self) -> tuple[dict[str, str], list[str]]:
        self._compute.add_project("other-project")
        return {}, ["--gcp-project=other-project"]
