"""Persistent disks, node routes and GKE's firewalls, in the Compute simulator."""

import json
import uuid
from functools import partial
from pathlib import Path

from lab.conformance.assets.cloud import Asset, Change, CloudWithAssets
from lab.conformance.cloud import IGNORE
from lab.conformance.gcp import Gcp, path_of
from lab.gcp import GcpCluster
from lab.kube import Kube
from lab.released.rights import enforce_on_gcp
from lab.storage import SIZE_GIB
from simulators.gcp import Cluster, Compute, Failure, Fault

_ZONE = "zones/us-central1-a"


class GcpAssets(Gcp, CloudWithAssets):
    driver = "pd.csi.storage.gke.io"
    labels_disks = True
    unmet = {
        "ignore_tag_on_the_container": Gcp.unmet["ignore_tag_on_the_container"],
        "deletion_protection": "No disk, route or firewall has it.",
    }

    @property
    def lab(self) -> GcpCluster:
        return self._lab

    def __init__(self, kube: Kube, folder: Path, compute: Compute) -> None:
        super().__init__(kube, folder, compute)
        enforce_on_gcp(compute)

    def add_disk(self, volume: str, claim: str, cluster: str = "") -> str:
        described = {"kubernetes.io/created-for/pv/name": volume, "kubernetes.io/created-for/pvc/name": claim}
        body = {"sizeGb": str(SIZE_GIB), "description": json.dumps(described), "status": "READY"}
        labels = {"labels": {"goog-k8s-cluster-name": cluster}} if cluster else {}
        return path_of(self._compute.add(f"{_ZONE}/disks/{volume}", body | labels))

    def add_anothers_disk(self, volume: str, claim: str) -> str:
        return self.add_disk(volume, claim, "c10")

    def add_snapshot(self, disk: str) -> str:
        body = {"sourceDisk": disk, "diskSizeGb": str(SIZE_GIB)}
        return path_of(self._compute.add(f"global/snapshots/snapshot-{uuid.uuid4()}", body))

    def attach(self, disk: str, is_to_node: bool) -> Change:
        machine = self._cluster.instance("us-central1-a") if is_to_node else f"{_ZONE}/instances/elsewhere"
        self._compute.update(disk, {"users": [machine]})
        return partial(self._compute.update, disk, {"users": []})

    def _add_route(self, cluster: Cluster, machine: str, description: str = "k8s-node-route") -> str:
        name = f"{cluster.node_tag.removesuffix('-node')}-{uuid.uuid4()}"
        body = {"network": cluster.network, "description": description, "nextHopInstance": machine}
        return path_of(self._compute.add(f"global/routes/{name}", body))

    def _add_firewall(self, cluster: Cluster, ending: str) -> str:
        name, body = cluster.node_tag.removesuffix("node") + ending, {"targetTags": [cluster.node_tag]}
        return path_of(self._compute.add(f"global/firewalls/{name}", body | {"network": cluster.network}))

    def seed_assets(self) -> list[Asset]:
        compute, disk, machine = self._compute, self.volume("data").handle, f"{_ZONE}/instances/scaled-down"
        compute.update(disk, {"labels": {"goog-k8s-cluster-name": "c1"}})
        attach = partial(self.attach, disk, is_to_node=False)
        return [
            Asset(disk, "volumes", partial(compute.update, disk, {"labels": {IGNORE: ""}}), attach),
            Asset(self._add_route(self._cluster, machine), "network", use=partial(compute.add, machine)),
            Asset(self._add_firewall(self._cluster, "mcsd"), "network"),
        ]

    def seed_others_assets(self) -> set[str]:
        namesake = Cluster(
            self._compute, "c1", ("us-east1-b",), gke=self._compute.gke.add("c1", "us-east1-b")
        )
        return {
            self.add_disk("pvc-theirs", "data", "c10"),
            self.add_disk("pvc-anyones", "data"),
            self._add_route(namesake, f"{_ZONE}/instances/theirs"),
            self._add_route(self._cluster, f"{_ZONE}/instances/nat", "by hand"),
            self._add_firewall(namesake, "vms"),
            self._add_firewall(self._cluster, "allow-istio"),
        }

    def assets(self) -> set[str]:
        return set(self._compute.paths())

    def break_listing_of_disks(self) -> None:
        self._compute.inject(Fault(Failure.UNREACHABLES, path="disks"))

    def delete_network(self) -> None:
        # An attempt before may have got this far.
        if self._compute.get(self._cluster.subnetwork):
            self._compute.remove(self._cluster.subnetwork)
        self._compute.remove(self._cluster.network)
