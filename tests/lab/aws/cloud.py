"""moto, seen through boto3."""

import copy
import http.client
import sys
import threading
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from lab.control_plane import service_controller
from lab.kube import Json, Kube
from lab.process import Process, free_port

ACCOUNT = "123456789012"
ACCOUNT_HEADER = "x-moto-account-id"
REGION = "us-east-1"
ZONES = ("us-east-1a", "us-east-1b")
TYPE = "service.beta.kubernetes.io/aws-load-balancer-type"
NLB = {TYPE: "nlb"}
CONTROLLER_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "controller", "AWS_SECRET_ACCESS_KEY": "controller"}

Resource = tuple[str, str]

# The proxy has many threads, and a boto3 session is for one at a time.
_NEW_ACCOUNT = threading.Lock()


class Moto:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        arguments: list[str | Path] = [
            sys.executable,
            Path(__file__).with_name("moto_server.py"),
            "127.0.0.1",
            str(self.port),
        ]
        self.process = Process(arguments, folder / "moto.log", {"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"})
        self._session = boto3.Session(
            aws_access_key_id="test", aws_secret_access_key="test", region_name=REGION
        )
        self.region = REGION
        self._accounts: dict[str, Moto] = {}
        self._regions: dict[str, Moto] = {REGION: self}
        self._sign_in(ACCOUNT)

    def _sign_in(self, account: str) -> None:
        self.account = account
        self.ec2, self.elb, self.elbv2 = map(self.client, ("ec2", "elb", "elbv2"))
        self._accounts[account] = self

    def client(self, name: str) -> Any:
        config = Config(proxies={}, retries={"max_attempts": 0})
        client = self._session.client(name, self.region, endpoint_url=self.url, config=config)
        client.meta.events.register(
            "before-sign", lambda request, **_: request.headers.add_header(ACCOUNT_HEADER, self.account)
        )
        return client

    def of_account(self, account: str) -> "Moto":
        """The same server, seen from this account."""
        with _NEW_ACCOUNT:
            if account not in self._accounts:
                copy.copy(self)._sign_in(account)
        return self._accounts[account]

    def in_region(self, region: str) -> "Moto":
        """The same server and account, seen from this region."""
        with _NEW_ACCOUNT:
            if region not in self._regions:
                other = self._regions[region] = copy.copy(self)
                other.region, other._accounts = region, {}
                other._sign_in(self.account)
        return self._regions[region]

    def through(self, port: int) -> "Moto":
        """The same server, reached by a proxy on this port."""
        other = copy.copy(self)
        other.port, other.url, other._accounts = port, f"http://127.0.0.1:{port}", {}
        other._sign_in(self.account)
        return other

    def reset(self) -> None:
        def has_reset() -> bool:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
            try:
                connection.request("POST", "/moto-api/reset")
                return connection.getresponse().status == 200
            finally:
                connection.close()

        self.process.wait_until(has_reset, "moto")

    def resources(self) -> set[Resource]:
        """Everything that load balancing makes, by the kinds and ids that cloudhold reports."""
        found = {("classic-load-balancer", item["LoadBalancerName"]) for item in self.classics()}
        found |= {("load-balancer", item["LoadBalancerArn"]) for item in self.balancers()}
        groups = self.elbv2.describe_target_groups()["TargetGroups"]
        found |= {("target-group", item["TargetGroupArn"]) for item in groups}
        for group in self.ec2.describe_security_groups()["SecurityGroups"]:
            if group["GroupName"].startswith("nodes"):
                found |= {("security-group-rule", rule) for rule in _rules(group)}
            elif group["GroupName"] != "default":
                found.add(("security-group", group["GroupId"]))
        return found

    def classics(self) -> list[Json]:
        return list(self.elb.describe_load_balancers(PageSize=400)["LoadBalancerDescriptions"])

    def balancers(self) -> list[Json]:
        return list(self.elbv2.describe_load_balancers(PageSize=400)["LoadBalancers"])


def _rules(group: Json) -> list[str]:
    rules = []
    for permission in group["IpPermissions"]:
        ports = "-".join(dict.fromkeys(str(permission.get(end)) for end in ("FromPort", "ToPort")))
        traffic = "all" if permission["IpProtocol"] == "-1" else f"{permission['IpProtocol']}:{ports}"
        for source in permission["UserIdGroupPairs"] + permission["IpRanges"]:
            rules.append(f"{group['GroupId']}/{traffic}/{source.get('GroupId') or source['CidrIp']}")
    return rules


def kinds(resources: set[Resource]) -> list[str]:
    return sorted(kind for kind, _ in resources)


def tags(pairs: dict[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in pairs.items()]


class Network:
    """A VPC with public subnets, tagged for a cluster."""

    def __init__(self, moto: Moto, cluster: str = "c1") -> None:
        self.moto, self.cluster = moto, cluster
        ec2 = moto.ec2
        self.vpc = ec2.create_vpc(CidrBlock="192.0.2.0/24")["Vpc"]["VpcId"]
        gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self.vpc)
        routes = ec2.create_route_table(VpcId=self.vpc)["RouteTable"]["RouteTableId"]
        ec2.create_route(RouteTableId=routes, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
        self.subnets = []
        for zone, block in zip(
            (f"{moto.region}a", f"{moto.region}b"), ("192.0.2.0/25", "192.0.2.128/25"), strict=True
        ):
            subnet = ec2.create_subnet(VpcId=self.vpc, CidrBlock=block, AvailabilityZone=zone)["Subnet"]
            ec2.associate_route_table(RouteTableId=routes, SubnetId=subnet["SubnetId"])
            self.subnets.append(subnet["SubnetId"])
        self.tag(self.vpc, routes, *self.subnets)
        self._gateway, self._routes = gateway, routes

    def delete_routing(self) -> None:
        """The route table and the internet gateway, if they are still there."""
        ec2 = self.moto.ec2
        for table in ec2.describe_route_tables()["RouteTables"]:
            if table["RouteTableId"] == self._routes:
                for association in table["Associations"]:
                    ec2.disassociate_route_table(AssociationId=association["RouteTableAssociationId"])
                ec2.delete_route_table(RouteTableId=self._routes)
                ec2.detach_internet_gateway(InternetGatewayId=self._gateway, VpcId=self.vpc)

    def named(self, cluster: str) -> "Network":
        """The same VPC, as a controller with this cluster name sees it."""
        network = copy.copy(self)
        network.cluster = cluster
        return network

    def tag(self, *resources: str) -> None:
        self.moto.ec2.create_tags(
            Resources=resources, Tags=tags({f"kubernetes.io/cluster/{self.cluster}": "owned"})
        )


class AwsCluster:
    """One cluster's node in a network, and its service controller."""

    def __init__(self, network: Network, admin: Kube, folder: Path, name: str = "nodes") -> None:
        self.network, self.admin, self.moto = network, admin, network.moto
        ec2 = self.moto.ec2
        self.node_group = ec2.create_security_group(GroupName=name, Description=name, VpcId=network.vpc)[
            "GroupId"
        ]
        placement: dict[str, Any] = {"SubnetId": network.subnets[0], "SecurityGroupIds": [self.node_group]}
        instance = ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1, **placement)[
            "Instances"
        ][0]
        self.instance, self.address = instance["InstanceId"], instance["PrivateIpAddress"]
        self.provider_id = f"aws:///{ZONES[0]}/{self.instance}"
        network.tag(self.node_group, self.instance)

        # With VPC, SubnetID and KubernetesClusterID all set, the controller skips instance metadata.
        config = (
            f"[Global]\nZone={ZONES[0]}\nVPC={network.vpc}\nSubnetID={network.subnets[0]}\n"
            f"KubernetesClusterID={network.cluster}\n"
        )
        for index, api in enumerate(["ec2", "elasticloadbalancing", "autoscaling", "kms", "sts"]):
            config += (
                f'[ServiceOverride "{index}"]\nService={api}\nRegion={REGION}\n'
                f"URL={self.moto.url}\nSigningRegion={REGION}\n"
            )
        self.config = folder / f"{name}.conf"
        self.config.write_text(config)
        self._controller: Process | None = None

    def register_node(self) -> None:
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.admin.create(
            "nodes", {"metadata": {"name": "n1"}, "spec": {"providerID": self.provider_id}, "status": ready}
        )

    def stop_machine(self) -> None:
        """It still exists, and fails every health check."""
        self.moto.ec2.stop_instances(InstanceIds=[self.instance])

    def destroy_machine(self) -> None:
        """AWS deletes an instance's interface along with it, which moto does not."""
        ec2 = self.moto.ec2
        (reservation,) = ec2.describe_instances(InstanceIds=[self.instance])["Reservations"]
        ec2.terminate_instances(InstanceIds=[self.instance])
        for interface in reservation["Instances"][0]["NetworkInterfaces"]:
            ec2.delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])

    def start_controller(self) -> None:
        self._controller = service_controller(self.admin, "aws", self.config, CONTROLLER_CREDENTIALS)

    def stop_controller(self) -> None:
        if self._controller:
            self._controller.stop()
            self._controller = None
