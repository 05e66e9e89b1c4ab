"""What keeps AWS from deleting a security group, a subnet or a VPC. moto overlooks most of it."""

from lab.aws.cloud import Moto
from lab.kube import Json


def _where(name: str, value: str) -> Json:
    return {"Filters": [{"Name": name, "Values": [value]}]}


def _interfaces(moto: Moto) -> list[Json]:
    return list(moto.ec2.describe_network_interfaces()["NetworkInterfaces"])


def of_security_group(moto: Moto, group: str) -> list[object]:
    referring = moto.ec2.describe_security_groups(**_where("ip-permission.group-id", group))
    found: list[object] = [item for item in referring["SecurityGroups"] if item["GroupId"] != group]
    found += [item for item in moto.classics() + moto.balancers() if group in item.get("SecurityGroups", [])]
    return found + [
        item for item in _interfaces(moto) if group in (each["GroupId"] for each in item.get("Groups", []))
    ]


def of_subnet(moto: Moto, subnet: str) -> list[object]:
    """A load balancer stands for its interfaces, which moto does not make."""
    found: list[object] = [item for item in _interfaces(moto) if item["SubnetId"] == subnet]
    found += [item for item in moto.classics() if subnet in item["Subnets"]]
    return found + [
        item
        for item in moto.balancers()
        if subnet in (zone["SubnetId"] for zone in item["AvailabilityZones"])
    ]


def of_vpc(moto: Moto, vpc: str) -> list[object]:
    ec2, within = moto.ec2, _where("vpc-id", vpc)
    groups = ec2.describe_security_groups(**within)["SecurityGroups"]
    endpoints = ec2.describe_vpc_endpoints(**within)["VpcEndpoints"]
    return [
        *ec2.describe_subnets(**within)["Subnets"],
        *ec2.describe_internet_gateways(**_where("attachment.vpc-id", vpc))["InternetGateways"],
        *(item for item in groups if item["GroupName"] != "default"),
        *(item for item in endpoints if item["State"] != "deleted"),
    ]


#: By action: the parameter that names what it deletes, and what depends on that.
CHECKS = {
    "DeleteSecurityGroup": ("GroupId", of_security_group),
    "DeleteSubnet": ("SubnetId", of_subnet),
    "DeleteVpc": ("VpcId", of_vpc),
}
