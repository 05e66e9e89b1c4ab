"""Managed disks, in the Resource Manager simulator."""

import uuid
from datetime import UTC, datetime
from functools import partial

from lab.conformance.assets.cloud import Asset, Change, CloudWithAssets
from lab.conformance.azure import Azure
from lab.conformance.cloud import IGNORE
from lab.kube import Json
from lab.storage import SIZE_GIB, Volume
from simulators import azure
from simulators.azure.ids import group_id, resource_id

#: A StorageClass can put disks outside the group that AKS deletes.
_DISK_GROUP = "Data"


class AzureAssets(Azure, CloudWithAssets):
    driver = "disk.csi.azure.com"
    unmet = {**Azure.unmet, "the_disk_is_marked_for_another_cluster": "No tag of the driver names a cluster."}

    @property
    def cluster(self) -> azure.AzureCluster:
        return self._cluster

    def disk_of(self, volume: Volume) -> str:
        return volume.handle.lower()

    def add_disk(self, volume: str, claim: str, group: str = _DISK_GROUP) -> str:
        tags = {"k8s-azure-created-by": "kubernetes-azure-dd", "kubernetes.io-created-for-pv-name": volume}
        properties = {"diskSizeGB": SIZE_GIB, "diskState": "Unattached", "uniqueId": str(uuid.uuid4())}
        properties["timeCreated"] = datetime.now(UTC).isoformat()
        return str(
            self._cloud.put(resource_id("disks", volume, group), {"tags": tags, "properties": properties})[
                "id"
            ]
        )

    def add_snapshot(self, disk: str) -> str:
        body = {"properties": {"diskSizeGB": SIZE_GIB, "creationData": {"sourceResourceId": disk}}}
        return str(self._cloud.put(resource_id("snapshots", "backup", _DISK_GROUP), body)["id"]).lower()

    def _change(self, identifier: str, field: str, values: Json) -> None:
        with self._cloud.edit(identifier) as disk:
            disk[field] |= values

    def attach(self, disk: str, is_to_node: bool) -> Change:
        def give_to(machine: str | None) -> None:
            with self._cloud.edit(disk) as item:
                item["managedBy"] = machine
                item["properties"]["diskState"] = "Attached" if machine else "Unattached"

        node = self._cluster.nodes[0]["spec"]["providerID"].removeprefix("azure://")
        give_to(node if is_to_node else resource_id("virtualMachines", "node-0", "production"))
        return partial(give_to, None)

    def seed_assets(self) -> list[Asset]:
        disk = self.disk_of(self.volume("data"))
        tag = partial(self._change, disk, "tags", {IGNORE: ""})
        return [
            Asset(disk, "volumes", tag, partial(self._change, disk, "properties", {"diskState": "ActiveSAS"}))
        ]

    def seed_others_assets(self) -> set[str]:
        groups = (_DISK_GROUP, self._cluster.group)
        return {self.add_disk("pvc-anyones", "data", group).lower() for group in groups}

    def assets(self) -> set[str]:
        return {item["id"].lower() for item in self._cloud.resources()}

    def ignore_container(self) -> None:
        self._cloud.set_tags(group_id(_DISK_GROUP), {IGNORE: ""})

    def break_listing_of_disks(self) -> None:
        self._cloud.api.empty_first_page = True
        self._cloud.faults.fail_second_page(path="disks")

    def delete_network(self) -> None:
        self._cloud.delete(self._cluster.network)
