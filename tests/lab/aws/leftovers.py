"""What a cluster leaves in an account when it is destroyed with its Services, put into moto by hand."""

import uuid

from lab.aws.cloud import Network, tags


def add_classic(network: Network) -> set[str]:
    """The cloud controller manager's load balancer and security group. Returns their ids."""
    name, moto = f"a{uuid.uuid4().hex[:31]}", network.moto
    owned = {f"kubernetes.io/cluster/{network.cluster}": "owned"}
    group = moto.ec2.create_security_group(
        GroupName=f"k8s-elb-{name}",
        Description=f"Security group for Kubernetes ELB {name} (shop/web)",
        VpcId=network.vpc,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": tags(owned)}],
    )["GroupId"]
    moto.elb.create_load_balancer(
        LoadBalancerName=name,
        Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
        Subnets=network.subnets,
        SecurityGroups=[group],
        Tags=tags(owned | {"kubernetes.io/service-name": "shop/web"}),
    )
    return {name, group}


def add_target_group(network: Network, owner: dict[str, str] | None = None) -> str:
    """It is the Load Balancer Controller's, unless `owner` has other tags."""
    owner = owner or {"elbv2.k8s.aws/cluster": network.cluster, "service.k8s.aws/stack": "shop/api"}
    made = network.moto.elbv2.create_target_group(
        Name=f"k8s-shop-api-{uuid.uuid4().hex[:10]}",
        Protocol="TCP",
        Port=80,
        VpcId=network.vpc,
        TargetType="ip",
        Tags=tags(owner),
    )
    return str(made["TargetGroups"][0]["TargetGroupArn"])


def add_nlb(network: Network, owner: dict[str, str] | None = None) -> str:
    """It is the Load Balancer Controller's, unless `owner` has other tags."""
    owner = owner or {"elbv2.k8s.aws/cluster": network.cluster, "service.k8s.aws/stack": "shop/api"}
    made = network.moto.elbv2.create_load_balancer(
        Name=f"k8s-shop-api-{uuid.uuid4().hex[:10]}",
        Type="network",
        Subnets=network.subnets,
        Tags=tags(owner),
    )
    return str(made["LoadBalancers"][0]["LoadBalancerArn"])


def mark_as_eksctls(network: Network) -> None:
    """The VPC stays when a load balancer keeps eksctl from deleting it."""
    network.moto.ec2.create_tags(
        Resources=[network.vpc], Tags=tags({"alpha.eksctl.io/cluster-name": network.cluster})
    )
