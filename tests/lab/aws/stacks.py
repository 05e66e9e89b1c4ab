"""What the AWS Load Balancer Controller and EKS Auto Mode make, put into moto by hand.

Neither can run here. The names and tags follow the former's source and the latter's IAM policy.
"""

import hashlib
import re

from lab.aws.cloud import AwsCluster, Resource, tags
from lab.kube import Json


def _name(*parts: str, hashed: str) -> str:
    short = (re.sub(r"[^A-Za-z0-9]", "", part)[: 8 if len(parts) == 2 else 17] for part in parts)
    return "-".join(["k8s", *short, hashlib.sha256(hashed.encode()).hexdigest()[:10]])


class Stack:
    """A load balancer with its security group and a node rule, for an object or a group of Ingresses."""

    def __init__(self, cluster: AwsCluster, item: Json, group: str = "", auto_mode: bool = False) -> None:
        self._cluster, self._elbv2, ec2 = cluster, cluster.moto.elbv2, cluster.moto.ec2
        metadata, name = item["metadata"], cluster.network.cluster
        self._is_service = item["kind"] == "Service"
        stack = group or f"{metadata['namespace']}/{metadata['name']}"
        self._prefix = f"{item['kind'].lower()}.{'eks.amazonaws.com' if auto_mode else 'k8s.aws'}"
        self._tags = {
            "eks:eks-cluster-name" if auto_mode else "elbv2.k8s.aws/cluster": name,
            f"{self._prefix}/stack": stack,
        }
        key = metadata["uid"] if self._is_service else stack
        group_key = metadata["name"] + metadata["namespace"] + metadata["uid"] if self._is_service else stack

        self.security_group = ec2.create_security_group(
            GroupName=_name(*stack.split("/"), hashed=name + group_key),
            Description="[k8s] Managed SecurityGroup for LoadBalancer",
            VpcId=cluster.network.vpc,
            TagSpecifications=[
                {"ResourceType": "security-group", "Tags": self._tagged("ManagedLBSecurityGroup")}
            ],
        )["GroupId"]
        source = {"GroupId": self.security_group, "Description": "elbv2.k8s.aws/targetGroupBinding=shared"}
        rule = {"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "UserIdGroupPairs": [source]}
        ec2.authorize_security_group_ingress(GroupId=cluster.node_group, IpPermissions=[rule])
        balancer = self._elbv2.create_load_balancer(
            Name=_name(*stack.split("/"), hashed=name + key + "internal"),
            Type="network" if self._is_service else "application",
            Scheme="internal",
            Subnets=cluster.network.subnets,
            SecurityGroups=[self.security_group],
            Tags=self._tagged("LoadBalancer"),
        )["LoadBalancers"][0]
        self.arn, self.hostname = balancer["LoadBalancerArn"], balancer["DNSName"]
        self.shared: set[Resource] = {
            ("load-balancer", self.arn),
            ("security-group", self.security_group),
            ("security-group-rule", f"{cluster.node_group}/tcp:8080/{self.security_group}"),
        }
        self._listeners: dict[str, str] = {}

    def _tagged(self, resource: str) -> list[Json]:
        return tags({**self._tags, f"{self._prefix}/resource": resource})

    def serve(self, item: Json, target: str = "", publish: bool = True) -> Resource:
        """Adds the object's target group, and publishes the address as its controller would."""
        namespace, name = item["metadata"]["namespace"], item["metadata"]["name"]
        backend = name if self._is_service else item["spec"]["defaultBackend"]["service"]["name"]
        part = f"{namespace}/{name}:80" if self._is_service else f"{namespace}/{name}-{backend}:80"
        protocol, target = "TCP" if self._is_service else "HTTP", target or self._cluster.instance
        arn = self._elbv2.create_target_group(
            Name=_name(namespace, backend, hashed=part + self.arn),
            Protocol=protocol,
            Port=8080,
            VpcId=self._cluster.network.vpc,
            TargetType="instance" if target.startswith("i-") else "ip",
            Tags=self._tagged(part),
        )["TargetGroups"][0]["TargetGroupArn"]
        self._elbv2.register_targets(TargetGroupArn=arn, Targets=[{"Id": target, "Port": 8080}])
        self._listeners[arn] = self._elbv2.create_listener(
            LoadBalancerArn=self.arn,
            Protocol=protocol,
            Port=80 + len(self._listeners),
            DefaultActions=[{"Type": "forward", "TargetGroupArn": arn}],
        )["Listeners"][0]["ListenerArn"]
        if publish and item["spec"].get("type") != "NodePort":
            status = {"status": {"loadBalancer": {"ingress": [{"hostname": self.hostname}]}}}
            resource = "services" if self._is_service else "ingresses"
            self._cluster.admin.within(namespace).patch(resource, f"{name}/status", status)
        return ("target-group", arn)

    def stop_serving(self, target_group: Resource) -> None:
        self._elbv2.delete_listener(ListenerArn=self._listeners[target_group[1]])
        self._elbv2.delete_target_group(TargetGroupArn=target_group[1])
