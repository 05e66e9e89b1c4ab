"""The AWS Load Balancer Controller's NLBs, in moto."""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab.aws import life
from lab.aws.cloud import REGION, AwsCluster, Moto, Network, tags
from lab.aws.proxy import CURRENT_REPAIR, REPAIR, Fault, Proxy, error
from lab.aws.stacks import NLB_CLASS, Stack
from lab.conformance.cloud import IGNORE, Balancer, Cloud, Tagger
from lab.definitions import gateway, publish_gateway
from lab.kube import Json, Kube, service

_IGNORED = tags({IGNORE: ""})


class Aws(Cloud):
    address_elsewhere = f"elsewhere-0123456789abcdef.elb.{REGION}.amazonaws.com"

    def __init__(self, kube: Kube, folder: Path, moto: Moto, proxy: Proxy) -> None:
        super().__init__(kube)
        moto.reset()
        self._moto, self._proxy, self._folder, self._key = moto, proxy, folder, REPAIR
        self._network = Network(moto)
        self._cluster = AwsCluster(self._network, kube, folder)
        self._cluster.register_node()

    def service(self, name: str) -> Json:
        return service(name, loadBalancerClass=NLB_CLASS)

    def environment(self) -> dict[str, str]:
        return self._proxy.environment(self._key) | {"AWS_REGION": REGION}

    def use_current_policies(self) -> None:
        self._key = CURRENT_REPAIR

    def sweep_flags(self) -> list[str]:
        return ["--cluster-name=c1", f"--aws-vpc-id={self._network.vpc}"]

    def resources(self) -> set[str]:
        return {identifier for _, identifier in self._moto.resources()}

    def seed(self, item: Json) -> Balancer:
        return self._stack(self._cluster, item, self._network)

    def seed_under_another_name(self, item: Json) -> Balancer:
        return self._stack(self._cluster, item, self._network.named("other"))

    def _stack(self, cluster: AwsCluster, item: Json, network: Network) -> Balancer:
        stack = Stack(cluster, item, network=network)
        _, group = stack.serve(item, publish=False)
        taggers: dict[str, Tagger] = {
            arn: partial(self._moto.elbv2.add_tags, ResourceArns=[arn], Tags=_IGNORED)
            for arn in (stack.arn, group)
        }
        taggers[stack.security_group] = partial(
            self._moto.ec2.create_tags, Resources=[stack.security_group], Tags=_IGNORED
        )
        return Balancer(stack.hostname, stack.arn, {group, *(each for _, each in stack.shared)}, taggers)

    def _neighbour(self) -> AwsCluster:
        return AwsCluster(self._network.named("c10"), self.kube, self._folder, f"nodes-{uuid.uuid4()}")

    def add_namesake(self, item: Json) -> None:
        neighbour = self._neighbour()
        self._stack(neighbour, self.never_created(item["metadata"]["name"]), neighbour.network)

    def add_users_own(self, item: Json) -> None:
        self._moto.elbv2.create_load_balancer(
            Name=f"k8s-{item['metadata']['name']}",
            Type="network",
            Subnets=self._network.subnets,
            Tags=tags({"kubernetes.io/cluster/c1": "owned"}),
        )

    def serve_stranger(self, balancer: Balancer) -> None:
        (group,) = (each for each in balancer.resources if ":targetgroup/" in each)
        target = {"Id": self._neighbour().instance, "Port": 8080}
        self._moto.elbv2.register_targets(TargetGroupArn=group, Targets=[target])

    def destroy_machines(self) -> None:
        self._cluster.destroy_machine()

    def register(self) -> Callable[[], object]:
        return life.register_with_eks(self._network)

    def leave_traces(self) -> Callable[[], object]:
        return life.add_control_plane_interface(self._network)

    def break_listing(self) -> None:
        self._proxy.page_size = 1
        self._proxy.faults = [Fault("DescribeLoadBalancers", error(500, "InternalFailure"), "Marker")]

    def throttle_once(self) -> Callable[[], int]:
        fault = Fault("DescribeLoadBalancers", error(400, "Throttling", "Rate exceeded"), times=1)
        self._proxy.faults = [fault]
        return lambda: fault.hits

    def enter_wrong_account(self) -> tuple[dict[str, str], list[str]]:
        self._proxy.faults = [Fault(".*", account="222222222222")]
        return {}, []

    def ignore_container(self) -> None:
        self._moto.ec2.create_tags(Resources=[self._network.vpc], Tags=_IGNORED)

    def protect(self, balancer: Balancer) -> None:
        attribute = {"Key": "deletion_protection.enabled", "Value": "true"}
        self._moto.elbv2.modify_load_balancer_attributes(
            LoadBalancerArn=balancer.front, Attributes=[attribute]
        )


class AwsGateways(Aws):
    """The same controller's ALBs for Gateways."""

    resource = "gateways"

    def __init__(self, kube: Kube, folder: Path, moto: Moto, proxy: Proxy, _gateway_api: None) -> None:
        super().__init__(kube, folder, moto, proxy)

    def service(self, name: str) -> Json:
        return gateway(name, "alb")

    def idle_object(self, name: str) -> Json:
        return gateway(name, "envoy")

    def publish(self, name: str, address: str) -> None:
        publish_gateway(self.kube, name, address)
