"""EBS volumes, Karpenter's machines, the CNI's interfaces and EKS's security group, in moto."""

from functools import partial

from lab.aws import assets
from lab.aws.cloud import tags
from lab.aws.proxy import Fault
from lab.conformance.assets.cloud import Asset, Change, CloudWithAssets
from lab.conformance.aws import Aws
from lab.conformance.cloud import IGNORE

GONE_INSTANCE = "i-0123456789abcdef0"


class AwsAssets(Aws, CloudWithAssets):
    driver = assets.DRIVER
    unmet = {}

    def add_disk(self, volume: str, claim: str) -> str:
        return assets.add_disk(self._network, volume, claim)

    def add_anothers_disk(self, volume: str, claim: str) -> str:
        return assets.add_disk(self._network.named("c10"), volume, claim, names_cluster=True)

    def add_snapshot(self, disk: str) -> str:
        return assets.add_snapshot(self._network, disk)

    def attach(self, disk: str, is_to_node: bool) -> Change:
        machine = (self._cluster if is_to_node else self._neighbour()).instance
        attachment = {"VolumeId": disk, "InstanceId": machine, "Device": "/dev/sdf"}
        self._moto.ec2.attach_volume(**attachment)
        return partial(self._moto.ec2.detach_volume, **attachment)

    def seed_assets(self) -> list[Asset]:
        network, ec2 = self._network, self._moto.ec2
        disk, group = self.volume("data").handle, assets.add_cluster_security_group(network)
        machine, interface = (
            assets.add_karpenter_machine(network),
            assets.add_cni_interface(network, GONE_INSTANCE),
        )

        def asset(identifier: str, category: str) -> Asset:
            return Asset(
                identifier,
                category,
                partial(ec2.create_tags, Resources=[identifier], Tags=tags({IGNORE: ""})),
            )

        made = [
            asset(disk, "volumes"),
            asset(machine, "machines"),
            asset(interface, "network"),
            asset(group, "network"),
        ]
        made[0].use = partial(self.attach, disk, is_to_node=False)
        made[1].protect = partial(
            ec2.modify_instance_attribute, InstanceId=machine, DisableApiTermination={"Value": True}
        )
        made[2].use = lambda: ec2.attach_network_interface(
            NetworkInterfaceId=interface, InstanceId=self._neighbour().instance, DeviceIndex=1
        )
        made[3].use = partial(ec2.create_network_interface, SubnetId=network.subnets[0], Groups=[group])
        return made

    def seed_others_assets(self) -> set[str]:
        neighbour, ec2 = self._network.named("c10"), self._moto.ec2
        group = ec2.create_security_group(
            GroupName="eks-cluster-sg-c1-mine", Description="-", VpcId=neighbour.vpc
        )
        interface = ec2.create_network_interface(SubnetId=neighbour.subnets[0], Description="database")
        by_hand = {group["GroupId"], interface["NetworkInterface"]["NetworkInterfaceId"]}
        self._network.tag(*by_hand)
        return by_hand | {
            assets.add_disk(neighbour, "pvc-theirs", names_cluster=True),
            assets.add_disk(neighbour, "pvc-anyones"),
            assets.add_cluster_security_group(neighbour),
            assets.add_karpenter_machine(neighbour),
            assets.add_cni_interface(neighbour, GONE_INSTANCE),
        }

    def assets(self) -> set[str]:
        return assets.existing(self._network)

    def break_listing_of_disks(self) -> None:
        self._proxy.faults = [Fault("DescribeVolumes", cut_short=True)]

    def delete_network(self) -> None:
        self._proxy.delete_as_installer(self._cluster)
