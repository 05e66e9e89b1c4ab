"""What the AWS Load Balancer Controller and EKS Auto Mode make, put into moto by hand.

Neither can run here. The names and tags follow the former's source and the latter's IAM policy.
"""

import hashlib
import re

from lab.aws.cloud import AwsCluster, Network, Resource, tags
from lab.definitions import publish_gateway
from lab.kube import Json, service

NLB_CLASS = "service.k8s.aws/nlb"


def _name(*parts: str, hashed: str) -> str:
    short = (re.sub(r"[^A-Za-z0-9]", "", part)[: 8 if len(parts) == 2 else 17] for part in parts)
    return "-".join(["k8s", *short, hashlib.sha256(hashed.encode()).hexdigest()[:10]])


class Stack:
    """A load balancer with its security group and a node rule, for an object or a group of Ingresses."""

    def __init__(
        self,
        cluster: AwsCluster,
        item: Json,
        group: str = "",
        auto_mode: bool = False,
        network: Network | None = None,
    ) -> None:
        """`network` has the controller's account, VPC and cluster name, if those are not the Nodes'."""
        self._network = network = network or cluster.network
        self._cluster, self._elbv2, ec2 = cluster, network.moto.elbv2, network.moto.ec2
        metadata, name = item["metadata"], network.cluster
        self._is_beside_nodes = network.vpc == cluster.network.vpc
        self._is_service, is_ingress = item["kind"] == "Service", item["kind"] == "Ingress"
        stack = group or f"{metadata['namespace']}/{metadata['name']}"
        self._prefix = f"{item['kind'].lower()}.{'eks.amazonaws.com' if auto_mode else 'k8s.aws'}"
        if item["kind"] == "Gateway":
            self._prefix += f".{item['spec']['gatewayClassName']}"
        self._tags = {
            "eks:eks-cluster-name" if auto_mode else "elbv2.k8s.aws/cluster": name,
            f"{self._prefix}/stack": stack,
        }
        key = stack if is_ingress else metadata["uid"]
        group_key = stack if is_ingress else metadata["name"] + metadata["namespace"] + metadata["uid"]

        self.security_group = ec2.create_security_group(
            GroupName=_name(*stack.split("/"), hashed=name + group_key),
            Description="[k8s] Managed SecurityGroup for LoadBalancer",
            VpcId=network.vpc,
            TagSpecifications=[
                {"ResourceType": "security-group", "Tags": self._tagged("ManagedLBSecurityGroup")}
            ],
        )["GroupId"]
        balancer = self._elbv2.create_load_balancer(
            Name=_name(*stack.split("/"), hashed=name + key + "internal"),
            Type="network" if self._is_service else "application",
            Scheme="internal",
            Subnets=network.subnets,
            SecurityGroups=[self.security_group],
            Tags=self._tagged("LoadBalancer"),
        )["LoadBalancers"][0]
        self.arn, self.hostname = balancer["LoadBalancerArn"], balancer["DNSName"]
        self.shared: set[Resource] = {("load-balancer", self.arn), ("security-group", self.security_group)}
        source = {"GroupId": self.security_group, "Description": "elbv2.k8s.aws/targetGroupBinding=shared"}
        rule = {"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "UserIdGroupPairs": [source]}
        self._rule = {"GroupId": cluster.node_group, "IpPermissions": [rule]}
        if self._is_beside_nodes:
            ec2.authorize_security_group_ingress(**self._rule)
            self.shared.add(("security-group-rule", f"{cluster.node_group}/tcp:8080/{self.security_group}"))
        self._listeners: dict[str, str] = {}

    def _tagged(self, resource: str) -> list[Json]:
        return tags({**self._tags, f"{self._prefix}/resource": resource})

    def serve(self, item: Json, target: str = "", publish: bool = True) -> Resource:
        """Adds the object's target group, and publishes the address as its controller would."""
        namespace, name = item["metadata"]["namespace"], item["metadata"]["name"]
        backend = item["spec"]["defaultBackend"]["service"]["name"] if item["kind"] == "Ingress" else name
        part = f"{namespace}/{name}:80" if self._is_service else f"{namespace}/{name}-{backend}:80"
        if item["kind"] == "Gateway":
            backend, part = "route", f"{namespace}/{name}:{namespace}-route:HTTPRoute-{namespace}-app:80"
        # A load balancer in another VPC can reach the cluster only by address.
        target = target or (self._cluster.instance if self._is_beside_nodes else self._cluster.address)
        group = self.forward_to(_name(namespace, backend, hashed=part + self.arn), self._tagged(part), target)
        if publish and item["spec"].get("type") != "NodePort":
            self.publish(item)
        return group

    def forward_to(self, name: str, tagged: list[Json], target: str = "") -> Resource:
        """Adds a listener and a target group, which may be anyone's. Without `target`, the group is empty."""
        protocol = "TCP" if self._is_service else "HTTP"
        arn = self._elbv2.create_target_group(
            Name=name,
            Protocol=protocol,
            Port=8080,
            VpcId=self._network.vpc,
            TargetType="instance" if target.startswith("i-") else "ip",
            Tags=tagged,
        )["TargetGroups"][0]["TargetGroupArn"]
        if target:
            self._elbv2.register_targets(TargetGroupArn=arn, Targets=[{"Id": target, "Port": 8080}])
        self._listeners[arn] = self._elbv2.create_listener(
            LoadBalancerArn=self.arn,
            Protocol=protocol,
            Port=80 + len(self._listeners),
            DefaultActions=[{"Type": "forward", "TargetGroupArn": arn}],
        )["Listeners"][0]["ListenerArn"]
        return ("target-group", arn)

    def publish(self, item: Json) -> None:
        if item["kind"] == "Gateway":
            within = self._cluster.admin.within(item["metadata"]["namespace"])
            return publish_gateway(within, item["metadata"]["name"], self.hostname.lower())
        status = {"status": {"loadBalancer": {"ingress": [{"hostname": self.hostname}]}}}
        resource, metadata = "services" if item["kind"] == "Service" else "ingresses", item["metadata"]
        self._cluster.admin.within(metadata["namespace"]).patch(
            resource, f"{metadata['name']}/status", status
        )

    def stop_serving(self, target_group: Resource) -> None:
        self._elbv2.delete_listener(ListenerArn=self._listeners[target_group[1]])
        self._elbv2.delete_target_group(TargetGroupArn=target_group[1])

    def deregister(self, target_group: Resource) -> None:
        """moto calls every address healthy, also after its machine has gone."""
        health = self._elbv2.describe_target_health(TargetGroupArn=target_group[1])
        targets = [item["Target"] for item in health["TargetHealthDescriptions"]]
        self._elbv2.deregister_targets(TargetGroupArn=target_group[1], Targets=targets)

    def delete_balancer(self) -> None:
        """The first step of the controller's cleanup."""
        self._elbv2.delete_load_balancer(LoadBalancerArn=self.arn)

    def delete_security_group(self) -> None:
        ec2 = self._network.moto.ec2
        if self._is_beside_nodes:
            ec2.revoke_security_group_ingress(**self._rule)
        ec2.delete_security_group(GroupId=self.security_group)

    def delete(self) -> None:
        self.delete_balancer()
        for arn in self._listeners:
            self._elbv2.delete_target_group(TargetGroupArn=arn)
        self.delete_security_group()


class Nlb(Stack):
    """A new Service, and all that the Load Balancer Controller makes for it."""

    def __init__(
        self, cluster: AwsCluster, name: str, target: str = "", network: Network | None = None
    ) -> None:
        self.service = cluster.admin.create("services", service(name, loadBalancerClass=NLB_CLASS))
        super().__init__(cluster, self.service, network=network)
        self.target_group = self.serve(self.service, target)
        self.resources = {*self.shared, self.target_group}
