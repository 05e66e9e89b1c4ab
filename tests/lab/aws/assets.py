"""What EKS, Karpenter, the VPC CNI and the EBS driver make, put into moto by hand with their tags."""

from lab import storage
from lab.aws.cloud import ZONES, Network, tags
from lab.kube import Json, Kube

DRIVER = "ebs.csi.aws.com"
POOL = "general"


def _tagged(kind: str, pairs: dict[str, str]) -> list[Json]:
    return [{"ResourceType": kind, "Tags": tags(pairs)}]


def add_cluster_security_group(network: Network) -> str:
    name = network.cluster
    owner = {"aws:eks:cluster-name": name, f"kubernetes.io/cluster/{name}": "owned"}
    ec2, description = network.moto.ec2, "EKS created security group"
    made = ec2.create_security_group(
        GroupName=f"eks-cluster-sg-{name}-123",
        Description=description,
        VpcId=network.vpc,
        TagSpecifications=_tagged("security-group", owner),
    )
    itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": made["GroupId"]}]}
    ec2.authorize_security_group_ingress(GroupId=made["GroupId"], IpPermissions=[itself])
    return str(made["GroupId"])


def add_karpenter_machine(network: Network, *groups: str, pool: str = POOL) -> str:
    name = network.cluster
    owner = {
        f"kubernetes.io/cluster/{name}": "owned",
        "eks:eks-cluster-name": name,
        "karpenter.sh/nodepool": pool,
    }
    made = network.moto.ec2.run_instances(
        ImageId="ami-12c6146b",
        MinCount=1,
        MaxCount=1,
        SubnetId=network.subnets[0],
        SecurityGroupIds=groups,
        TagSpecifications=_tagged("instance", owner),
    )
    return str(made["Instances"][0]["InstanceId"])


def add_cni_interface(network: Network, instance: str, *groups: str, made_at: str = "") -> str:
    """It is detached."""
    owner = {
        "cluster.k8s.amazonaws.com/name": network.cluster,
        "node.k8s.amazonaws.com/instance_id": instance,
    }
    made = network.moto.ec2.create_network_interface(
        SubnetId=network.subnets[0],
        Groups=groups,
        Description=f"aws-K8S-{instance}",
        TagSpecifications=_tagged(
            "network-interface", owner | ({"node.k8s.amazonaws.com/createdAt": made_at} if made_at else {})
        ),
    )
    return str(made["NetworkInterface"]["NetworkInterfaceId"])


def add_disk(network: Network, volume: str, claim: str = "data", names_cluster: bool = False) -> str:
    """The driver's chart names no cluster by default."""
    owner = {
        "CSIVolumeName": volume,
        "ebs.csi.aws.com/cluster": "true",
        "kubernetes.io/created-for/pvc/namespace": "default",
        "kubernetes.io/created-for/pvc/name": claim,
    }
    owner |= {f"kubernetes.io/cluster/{network.cluster}": "owned"} if names_cluster else {}
    made = network.moto.ec2.create_volume(
        AvailabilityZone=ZONES[0], Size=storage.SIZE_GIB, TagSpecifications=_tagged("volume", owner)
    )
    return str(made["VolumeId"])


def add_volume(kube: Kube, network: Network, name: str, policy: str = "Delete") -> storage.Volume:
    return storage.provision(
        kube, name, DRIVER, lambda volume, claim: add_disk(network, volume, claim), policy
    )


def add_snapshot(network: Network, disk: str) -> str:
    owner = _tagged("snapshot", {"CSIVolumeSnapshotName": "snapshot-1"})
    return str(network.moto.ec2.create_snapshot(VolumeId=disk, TagSpecifications=owner)["SnapshotId"])


def existing(network: Network) -> set[str]:
    """The ids of the account's instances, interfaces, security groups, disks and snapshots."""
    ec2 = network.moto.ec2
    instances = (each for item in ec2.describe_instances()["Reservations"] for each in item["Instances"])
    found = {item["InstanceId"] for item in instances if item["State"]["Name"] != "terminated"}
    found |= {item["NetworkInterfaceId"] for item in ec2.describe_network_interfaces()["NetworkInterfaces"]}
    found |= {item["GroupId"] for item in ec2.describe_security_groups()["SecurityGroups"]}
    found |= {item["VolumeId"] for item in ec2.describe_volumes()["Volumes"]}
    return found | {item["SnapshotId"] for item in ec2.describe_snapshots(OwnerIds=["self"])["Snapshots"]}
